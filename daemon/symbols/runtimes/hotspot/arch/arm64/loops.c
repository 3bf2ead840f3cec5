#include "daemon/symbols/runtimes/hotspot/loops.h"

#include "include/isa/arm64.h"

/* Only conditional jumps count, since a slow path ends with a plain jump back to where it began. */
bool loop_ends_after(const uint8_t code[static LOOP_END_SIZE], size_t at)
{
	uint32_t words[LOOP_END_SIZE / A64_SIZE];

	memcpy(words, code, sizeof(words));
	if ((words[0] & 0xfffffc1f) != 0xb940001f) /* ldr wzr, [xN] */
		return false;
	for (size_t i = at / A64_SIZE; i < ARRAY_SIZE(words); i++)
		if (a64_is_conditional(words[i]) &&
		    (int64_t)(A64_SIZE * i) + a64_distance(words[i]) <= 0)
			return true;
	return false;
}
