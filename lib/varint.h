/* Numbers of variable length (unsigned LEB128): seven bits to a byte, the lowest first. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define VARINT_MAX_BYTES 10

/* Writes at most VARINT_MAX_BYTES, and returns where they end. */
static inline uint8_t *varint_put(uint8_t *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = (uint8_t)(value | 0x80);
	*out++ = (uint8_t)value;
	return out;
}

/* Reads one number and moves `*at` past it. False if it is too long, or is cut off by `end`. */
static inline __attribute__((always_inline)) bool varint_get(const uint8_t **at, const uint8_t *end,
							     uint64_t *ret)
{
	if (__builtin_expect(*at != end && **at < 0x80, true)) {
		*ret = *(*at)++;
		return true;
	}
	*ret = 0;
	for (int shift = 0; shift < 64 && *at != end; shift += 7) {
		uint8_t byte = *(*at)++;

		*ret |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return true;
	}
	return false;
}

/* Maps differences of 0, -1, 1, -2... to 0, 1, 2, 3..., so that small ones make short varints. */
static inline uint64_t zigzag_encode(uint64_t difference)
{
	return difference << 1 ^ -(difference >> 63);
}

static inline uint64_t zigzag_decode(uint64_t value)
{
	return value >> 1 ^ -(value & 1);
}
