#include "lib/text.h"

#include <ctype.h>

/* The length of the printable character at the start of `text`, or 0. */
static size_t printable_length(const uint8_t *text, size_t left)
{
	static const uint32_t smallest[] = { 0, 0, 0xa0, 0x800, 0x10000 };
	size_t length;
	uint32_t code;

	if (text[0] < 0x80)
		return text[0] >= 0x20 && text[0] != 0x7f;
	if (text[0] < 0xc2 || text[0] > 0xf4)
		return 0;
	length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
	if (length > left)
		return 0;
	code = text[0] & (0x7fU >> length);
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3f);
	}
	if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	/* Line separators, bidirectional overrides and isolates, and what XML forbids. */
	if ((code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) ||
	    code == 0xfffe || code == 0xffff)
		return 0;
	return length;
}

bool text_is_clean(const char *text, size_t length)
{
	size_t at = 0;

	/* Every name that a query reads comes through here, and nearly all are plain ASCII. */
	while (at < length && text[at] >= ' ' && text[at] <= '~')
		at++;
	for (size_t step; at < length; at += step) {
		step = printable_length((const uint8_t *)text + at, length - at);
		if (!step)
			return false;
	}
	return true;
}

char *text_clean(const char *text, size_t length)
{
	char *clean = malloc(length * 4 + 1), *out = clean;

	if (!clean)
		return NULL;
	for (size_t at = 0; at < length;) {
		size_t step = printable_length((const uint8_t *)text + at, length - at);

		if (step)
			out = mempcpy(out, text + at, step);
		else
			out += sprintf(out, "\\x%02x", (uint8_t)text[at]);
		at += MAX(step, 1);
	}
	*out = '\0';
	return clean;
}

#define NEAREST_MAX 96

/* Insertions, deletions, changes and swaps of neighbours; letter case is free. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	uint8_t cost[NEAREST_MAX + 1][NEAREST_MAX + 1];

	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			int best = (int)(i + j);

			if (i && j) {
				bool same =
					tolower((uint8_t)a[i - 1]) == tolower((uint8_t)b[j - 1]);

				best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
				best = MIN(best, cost[i - 1][j - 1] + !same);
			}
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = (uint8_t)best;
		}
	}
	return cost[a_length][b_length];
}

void nearest_offer(struct nearest *nearest, const char *candidate)
{
	size_t typed = strlen(nearest->typed), length = strlen(candidate), distance;

	if (typed > NEAREST_MAX || length > NEAREST_MAX)
		return;
	distance = edit_distance(nearest->typed, typed, candidate, length);
	if (distance > MAX(typed / 3, 1) && !(typed >= 3 && strcasestr(candidate, nearest->typed)))
		return;
	if (!nearest->best || distance < nearest->distance) {
		nearest->best = candidate;
		nearest->distance = distance;
	}
}

uint64_t number_after(const char *text, const char *marker)
{
	const char *at = strstr(text, marker);

	return at ? strtoull(at + strlen(marker), NULL, 10) : 0;
}

void text_remove_addresses(char *name)
{
	/* The last digits of an address are not random, and still tell most names apart. */
	const size_t address_digits = 9, kept_digits = 3;

	while ((name = strstr(name, "0x"))) {
		size_t digits = strspn(name += 2, "0123456789abcdefABCDEF");
		const char *kept = name + digits - kept_digits;

		if (digits >= address_digits)
			memmove(mempcpy(name, "...", strlen("...")), kept, strlen(kept) + 1);
	}
}
