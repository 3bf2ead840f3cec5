/*
 * Finds the loop that an instruction of compiled code is in. A loop's record is at its poll for a
 * safepoint, and C2 may put any part of the loop after that poll, even all of an unrolled body.
 */
#pragma once

#include "lib/util.h"

/* How much code is looked at on each side of a poll. */
#define LOOP_REACH 8192

/* Code that ends at a record, and the offsets in it of the two records before that one. */
struct loop_code {
	uint16_t machine; /* As in an ELF header. */
	const uint8_t *bytes;
	size_t size; /* At most twice LOOP_REACH. */
	size_t before, next;
};

/* Both are about an instruction between those two records. */

/* Whether `before` is a poll, and control can go back to it without passing another record. */
bool loop_has_record_before(const struct loop_code *code, size_t at);
/* Whether control can go on to `next` and come back, without passing another record. */
bool loop_has_next_record(const struct loop_code *code, size_t at);
