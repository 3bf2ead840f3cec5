/* One signal's part of the HTML report. */
#pragma once

#include "cli/client/profile.h"

/* The labels to fetch a signal with. */
label_mask report_labels(const struct signal *signal);
/* SignalData, as cli/web/report/data.js describes it. NULL: out of memory. */
json_t *report_signal(const struct profile *profile);
/* What the page needs of a signal's row in lib/signals.c. NULL: out of memory. */
json_t *report_describe(const struct signal *signal);
