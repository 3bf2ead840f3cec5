#include "daemon/symbols/runtimes/confined/target.h"

#define CHARACTERS_MAX 1024
#define SMALLEST_PAGE 4096

bool target_read(struct target *target, uint64_t address, void *buffer, size_t size)
{
	if (target->reads_left) {
		target->reads_left--;
		if (pread(target->memory_fd, buffer, size, (off_t)address) == (ssize_t)size)
			return true;
	}
	memset(buffer, 0, size);
	target->failed = true;
	return false;
}

/* The page after the text's last may be missing. */
bool target_read_text(struct target *target, uint64_t address, char *text, size_t size)
{
	size_t first = MIN(size - 1, SMALLEST_PAGE - address % SMALLEST_PAGE);

	text[size - 1] = '\0';
	return target_read(target, address, text, first) &&
	       (memchr(text, '\0', first) ||
		target_read(target, address + first, text + first, size - 1 - first));
}

void *target_copy(struct target *target, uint64_t address, uint64_t size, size_t limit)
{
	__autofree void *copy = size <= limit ? malloc(size + 1) : NULL;

	if (copy && target_read(target, address, copy, size))
		return TAKE(copy);
	target->failed = true;
	return NULL;
}

/* The sandbox allows neither iconv's modules nor a locale to be loaded. */
static size_t put_utf8(uint32_t character, char *out)
{
	size_t length = 1 + (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

	for (size_t i = length - 1; i > 0; i--, character >>= 6)
		out[i] = (char)(0x80 | (character & 0x3f));
	out[0] = (char)(length == 1 ? character : 0xf00 >> length | character);
	return length;
}

bool target_append_characters(struct target *target, uint64_t address, uint64_t count, size_t width,
			      char *text, size_t size)
{
	union {
		uint8_t narrow[CHARACTERS_MAX];
		uint16_t wide[CHARACTERS_MAX];
		uint32_t widest[CHARACTERS_MAX];
	} raw;
	size_t length = strlen(text);

	count = MIN(count, CHARACTERS_MAX);
	target->failed |= width != 1 && width != 2 && width != 4;
	if (target->failed || !target_read(target, address, &raw, count * width))
		return false;
	for (size_t i = 0; i < count && length + sizeof(uint32_t) < size; i++) {
		uint32_t character = width == 1	  ? raw.narrow[i]
				     : width == 2 ? raw.wide[i]
						  : raw.widest[i];

		if (width == 2 && character >> 10 == 0x36 && i + 1 < count)
			character = 0x10000 + ((character & 0x3ff) << 10 | (raw.wide[++i] & 0x3ff));
		length += put_utf8(character, text + length);
	}
	text[length] = '\0';
	return true;
}
