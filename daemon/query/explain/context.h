/* All of a finding but its causes: what changed, what is ruled out, the chart, and what to run
 * next. */
#pragma once

#include "daemon/query/explain/inquiry.h"

/* Call it once the causes have been found. */
int add_context(struct inquiry *inquiry);
