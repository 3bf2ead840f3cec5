/* Reads a perf map once, and matches each entry with the sorted questions. */
#include "daemon/symbols/parse/perfmap.h"

#include "daemon/symbols/table.h"
#include "lib/search.h"
#include "lib/text.h"

/* Of a longer map, only the end is read. */
#define PERF_MAP_MAX_BYTES (256 * MIB)

/* Returns what follows the number and its blanks, or NULL. It is quicker than strtoull(). */
static char *read_hex(char *text, uint64_t *ret)
{
	const char *first;

	if (text[0] == '0' && (text[1] | 0x20) == 'x')
		text += 2;
	for (first = text, *ret = 0;; text++) {
		unsigned int digit = (uint8_t)*text - '0', letter = ((uint8_t)*text | 0x20) - 'a';

		if (digit > 9 && letter > 5)
			break;
		*ret = *ret << 4 | (digit <= 9 ? digit : letter + 10);
	}
	if (text == first || text - first > 16 || (*text != ' ' && *text != '\t'))
		return NULL;
	return text + strspn(text, " \t");
}

struct match {
	uint64_t start;
	uint32_t generation;
	char *name; /* NULL if no entry has covered the question. */
};

static int read_line(char *line, uint64_t shift, const struct records *questions,
		     struct match *matches)
{
	const struct record *asked = questions->list.items;
	size_t count = questions->list.count;
	uint64_t start, size;
	char *name = read_hex(line, &start);

	name = name ? read_hex(name, &size) : NULL;
	if (!name)
		return 0;
	start += shift;
	for (size_t i = partition_point(at, count, asked[at].offset < start);
	     i < count && asked[i].offset - start < size; i++) {
		struct match *match = &matches[i];

		name[MIN(strcspn(name, "\r\n"), SYMBOL_NAME_MAX - 1)] = '\0';
		if (!name[0] || (match->name && match->start == start && streq(match->name, name)))
			continue;
		match->generation += match->name != NULL;
		match->start = start;
		free(match->name);
		match->name = strdup(name);
		if (!match->name)
			return -ENOMEM;
	}
	return 0;
}

int perf_map_answer(int fd, uint64_t shift, const struct records *questions, struct bytes *answers)
{
	__autofree struct match *matches = calloc(questions->list.count + 1, sizeof(*matches));
	off_t skipped = MAX(lseek(fd, 0, SEEK_END) - (off_t)PERF_MAP_MAX_BYTES, 0);
	__cleanup(fclosep) FILE *file = fdopen(fd, "r");
	__autofree char *line = NULL;
	size_t room = 0;
	int r = 0;

	if (!matches || !file || fseeko(file, skipped, SEEK_SET) < 0)
		return -errno;
	for (bool whole = !skipped; r == 0 && getline(&line, &room, file) > 0; whole = true)
		r = whole ? read_line(line, shift, questions, matches) : 0;
	for (uint32_t i = 0; i < questions->list.count; i++) {
		__autofree char *name = matches[i].name;

		if (!name)
			continue;
		text_remove_addresses(name);
		record_put(answers, &(struct record){ i, matches[i].generation,
						      .start = matches[i].start, .name = name });
	}
	return ferror(file) ? -EIO : r;
}
