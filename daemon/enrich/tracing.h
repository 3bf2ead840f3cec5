/* Takes the frames of BPF and tracing out of stacks. Kernel frames must have been named. */
#pragma once

#include "daemon/model/interval.h"

bool is_tracing_frame(const struct dict *dict, uint32_t frame);
/* A CPU sample that lands in the tracing itself keeps those frames, since the time went there. */
void tracing_trim(struct interval *interval);
