#include "daemon/symbols/runtimes/hotspot/loops.h"

#define REX_B 0x41
#define TEST 0x85
#define LONG_JUMP_SIZE 6

/* Only conditional jumps count, since a slow path ends with a plain jump back to where it began. */
bool loop_ends_after(const uint8_t code[static LOOP_END_SIZE], size_t at)
{
	if (code[code[0] == REX_B] != TEST)
		return false;
	for (; at <= LOOP_END_SIZE - LONG_JUMP_SIZE; at++) {
		int32_t distance;

		memcpy(&distance, code + at + 2, sizeof(distance));
		if (code[at] >> 4 == 0x7 && (int64_t)at + 2 + (int8_t)code[at + 1] <= 0)
			return true;
		if (code[at] == 0x0f && code[at + 1] >> 4 == 0x8 &&
		    (int64_t)at + LONG_JUMP_SIZE + distance <= 0)
			return true;
	}
	return false;
}
