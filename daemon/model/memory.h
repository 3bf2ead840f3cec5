/* The rows of the memory signal, which LABEL_STATE tells apart. */
#pragma once

#include "daemon/model/interval.h"

enum memory_row {
	MEMORY_GAINED,	 /* In the interval, and still held at its end or at that of the process. */
	MEMORY_RELEASED, /* Gained in an earlier interval, and given back in this one. */
	MEMORY_ENDED,	 /* All that a stack held when its process ended. */
};

/* The values of LABEL_STATE. */
extern const char *const memory_row_states[];

/* The values of LABEL_TYPE. */
#define MEMORY_PRIVATE "private"
#define MEMORY_SHARED "shared"

enum memory_row memory_row_of(const struct dict *dict, const struct sample *sample);
/* Takes up to `*bytes` from both a row and `*bytes`. The row's count shrinks in step. */
void memory_cancel(struct sample *sample, uint64_t *bytes);
/* Cancels each release against the gains of the same labels and stack, and drops empty rows. */
int memory_net(struct interval *interval);
