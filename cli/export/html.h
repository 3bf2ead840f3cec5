/* One web page that holds its data, its style and its script, and may load nothing else. */
#pragma once

#include "cli/export/report.h"

int html_write(const struct report *report, FILE *stream);
