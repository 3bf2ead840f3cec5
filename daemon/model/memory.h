/*
 * The rows of the memory signal. A row is bytes that a stack gained in the interval and still held
 * at its end; or, if its LABEL_STATE is MEMORY_RELEASED, bytes of earlier intervals that it gave
 * back.
 */
#pragma once

#include "daemon/model/interval.h"

#define MEMORY_RELEASED "released"

/* The values of LABEL_TYPE. */
#define MEMORY_PRIVATE "private"
#define MEMORY_SHARED "shared"

static inline bool memory_is_release(const struct dict *dict, const struct sample *sample)
{
	return dict_labels(dict, sample->labels)->value[LABEL_STATE] != 0;
}

/* Takes up to `*bytes` from both a row and `*bytes`. The row's count shrinks in step. */
void memory_cancel(struct sample *sample, uint64_t *bytes);
/* Cancels each release against the gains of the same labels and stack, and drops empty rows. */
int memory_net(struct interval *interval);
