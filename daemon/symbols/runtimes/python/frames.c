#include "daemon/symbols/runtimes/python/frames.h"

#include "include/bpf/runtimes/python.h"

#define LINE_TABLE_MAX_BYTES (4 * MIB)
#define NO_LINE_3_10 (-128)

/* The kinds of entry in a table of 3.11 or later. Those before these keep the line. */
enum {
	LOCATION_ONE_LINE = 10, /* And the next two: they add 0, 1 and 2 to the line. */
	LOCATION_NO_COLUMNS = 13,
	LOCATION_LONG,
	LOCATION_NONE,
};

struct line_table {
	const uint8_t *at, *end;
	int64_t line;
};

/* Pairs of steps, in bytes of code and in lines. */
static int64_t line_to_3_9(struct line_table table, uint64_t position)
{
	for (uint64_t start = 0; table.end - table.at >= 2; table.at += 2) {
		start += table.at[0];
		if (start > position)
			break;
		table.line += (int8_t)table.at[1];
	}
	return table.line;
}

/* Pairs of a length of code and the step to its line. */
static int64_t line_of_3_10(struct line_table table, uint64_t position)
{
	for (uint64_t end = 0; table.end - table.at >= 2 && end <= 2 * position; table.at += 2) {
		end += table.at[0];
		if ((int8_t)table.at[1] != NO_LINE_3_10)
			table.line += (int8_t)table.at[1];
	}
	return table.line;
}

/* Six bits to a byte, with the sign in the lowest. */
static int64_t read_line_step(struct line_table *table)
{
	uint64_t value = 0;

	for (int shift = 0; table->at < table->end && shift < 32; shift += 6) {
		value |= (uint64_t)(*table->at & 0x3f) << shift;
		if (!(*table->at++ & 0x40))
			break;
	}
	return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* Only an entry's first byte has its top bit set. It holds the kind and the length of code. */
static int64_t line_from_3_11(struct line_table table, uint64_t position)
{
	for (uint64_t end = 0; table.at < table.end && end <= position;) {
		uint8_t first = *table.at++, kind = first >> 3 & 0xf;

		if (!(first & 0x80))
			continue;
		end += (first & 7) + 1;
		if (kind == LOCATION_NO_COLUMNS || kind == LOCATION_LONG)
			table.line += read_line_step(&table);
		else if (kind >= LOCATION_ONE_LINE && kind != LOCATION_NONE)
			table.line += kind - LOCATION_ONE_LINE;
	}
	return table.line;
}

static uint32_t find_line(struct target *target, const struct runtime_build *build, uint64_t lines,
			  uint32_t first_line, uint64_t position)
{
	const struct python_objects *objects =
		RUNTIME_WORDS_AS(const struct python_objects, build->reader_words);
	uint32_t minor = RUNTIME_WORDS_AS(const struct python_layout, build->layout.words)->minor;
	uint64_t size = target_word(target, lines + objects->bytes_size);
	__autofree uint8_t *bytes = NULL;
	struct line_table table;
	int64_t line;

	if (size > LINE_TABLE_MAX_BYTES)
		return 0;
	bytes = target_copy(target, lines + objects->bytes_data, size, LINE_TABLE_MAX_BYTES);
	if (!bytes)
		return 0;
	table = (struct line_table){ bytes, bytes + size, first_line };
	line = minor <= 9    ? line_to_3_9(table, position)
	       : minor == 10 ? line_of_3_10(table, position)
			     : line_from_3_11(table, position);
	return (uint32_t)CLAMP(line, 0, INT32_MAX);
}

/* The state has the width of a character, and above that the flags "compact" and "ASCII". */
static bool read_string(struct target *target, const struct python_objects *objects,
			uint64_t string, char *text, size_t size)
{
	uint32_t state = TARGET_GET(uint32_t, target, string + objects->string_state) >>
			 (objects->string_kind_bit % 32);
	uint64_t header = objects->string_ascii_data;

	/* Other text follows fields for its UTF-8 form and, to 3.11, for its wchar_t form. */
	if (!(state & 0x10))
		header += header - objects->string_state + sizeof(uint64_t);
	text[0] = '\0';
	return state & 0x8 &&
	       target_append_characters(target, string + header,
					target_word(target, string + objects->string_length),
					state & 0x7, text, size);
}

static uint64_t read_check(struct target *target, const struct python_layout *layout, uint64_t code)
{
	uint64_t start = code + layout->code_start;
	uint64_t name = target_word(target, start + layout->code_name);

	return python_check(target_word(target, name + layout->string_hash),
			    TARGET_GET(uint32_t, target, start),
			    target_word(target, start + layout->code_file),
			    target_word(target, start + layout->code_lines));
}

bool python_name(struct target *target, const struct runtime_build *build, const uint64_t words[2],
		 struct reader_answer *answer)
{
	const struct python_objects *objects =
		RUNTIME_WORDS_AS(const struct python_objects, build->reader_words);
	const struct python_layout *layout =
		RUNTIME_WORDS_AS(const struct python_layout, build->layout.words);
	uint64_t code = words[0], start = code + layout->code_start,
		 position = words[1] & PYTHON_POSITION_MASK;
	uint64_t name_at = objects->code_qualified_name ? code + objects->code_qualified_name
							: start + layout->code_name;
	uint32_t line = TARGET_GET(uint32_t, target, start);
	char name[FRAME_NAME_SIZE], file[FRAME_FILE_SIZE];

	if (!read_string(target, objects, target_word(target, name_at), name, sizeof(name)) ||
	    !read_string(target, objects, target_word(target, start + layout->code_file), file,
			 sizeof(file)))
		return false;
	if (position)
		line = find_line(target, build, target_word(target, start + layout->code_lines),
				 line, position - 1);
	/* The object may have been freed at any time, so this comes last. */
	if (read_check(target, layout, code) != (words[1] & ~PYTHON_POSITION_MASK) ||
	    target_word(target, code + objects->type) != target->base + objects->code_type)
		return false;
	/* From 3.13 the interpreter runs code of its own under __init__, which has that as its
	 * file. */
	if (!streq(file, "__init__"))
		answer_add(answer, name, file, line);
	return true;
}
