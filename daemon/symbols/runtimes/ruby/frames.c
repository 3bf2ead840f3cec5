#include "daemon/symbols/runtimes/ruby/frames.h"

#include "daemon/symbols/runtimes/ruby/objects.h"
#include "include/bpf/runtimes/ruby.h"

#define LABEL_SIZE (FRAME_NAME_SIZE / 2)
#define DEFINITION_KIND_MASK 0xf
#define DEFINITION_IN_RUBY 0
#define DEFINITION_IN_C 1

/* In an iseq's body. In 3.1 the first line is a tagged word, which moves what follows by 8. */
#define BODY_FIRST_LINE 88
#define BODY_LINES 112

/* The index of lines starts with a count of 7 bits for each of the first positions. */
#define DIRECT_WORDS 6
#define COUNTS_IN_A_WORD 9
#define DIRECT_POSITIONS ((uint64_t)DIRECT_WORDS * COUNTS_IN_A_WORD)
#define BLOCK_POSITIONS 512

/* rb_method_definition_t */
struct definition {
	uint64_t kind, iseq, unused[2], original_id;
};

/* What an iseq's body has from BODY_LINES. */
struct body_rest {
	uint64_t lines, positions;
	uint32_t line_count;
	uint64_t line_index, variables, handlers, parent;
	uint64_t outermost; /* The iseq that its blocks are all within. */
};

struct line_entry {
	int32_t line, node, events;
};

/* The rest of the index: a bit for each position where an entry of the lines starts. */
struct index_block {
	uint32_t count_before;
	uint64_t counts_within; /* Of 9 bits: the ones before each word of `bits` but the first. */
	uint64_t bits[BLOCK_POSITIONS / 64];
};

/* How many entries start at or before a position. */
static uint64_t count_entries(struct target *target, uint64_t index, uint64_t position)
{
	struct index_block block;
	uint64_t word;

	if (position < DIRECT_POSITIONS)
		return target_word(target, index + position / COUNTS_IN_A_WORD * sizeof(word)) >>
			       (position % COUNTS_IN_A_WORD * 7) &
		       0x7f;
	position -= DIRECT_POSITIONS;
	block = TARGET_GET(struct index_block, target,
			   index + DIRECT_WORDS * sizeof(word) +
				   position / BLOCK_POSITIONS * sizeof(block));
	word = position % BLOCK_POSITIONS / 64;
	return block.count_before + (word ? block.counts_within >> ((word - 1) * 9) & 0x1ff : 0) +
	       (uint64_t)__builtin_popcountll(block.bits[word] << (63 - position % 64));
}

/* A frame's position is that of its next instruction. */
static uint32_t find_line(const struct ruby *ruby, uint64_t body, const struct body_rest *rest,
			  uint64_t position)
{
	struct target *target = ruby->target;
	uint64_t count = rest->line_count;
	int32_t line = 0;

	if (position && count > 1)
		count = count_entries(target, rest->line_index, position - 1);
	if (position && count && count <= rest->line_count)
		line = TARGET_GET(struct line_entry, target,
				  rest->lines + (count - 1) * sizeof(struct line_entry))
			       .line;
	if (line <= 0)
		line = TARGET_GET(int32_t, target, body + BODY_FIRST_LINE) >>
		       (ruby->build->minor == 1);
	return (uint32_t)MAX(line, 0);
}

/* A path is a string, or an array of the path as it was given and the real one, which may be nil.
 */
static bool read_path(const struct ruby *ruby, uint64_t path, char *text, size_t size)
{
	return ruby_read_string(ruby, path, text, size) ||
	       ruby_read_string(ruby, ruby_array_item(ruby, path, 1), text, size) ||
	       ruby_read_string(ruby, ruby_array_item(ruby, path, 0), text, size);
}

static bool name_c_method(const struct ruby *ruby, const struct ruby_method *method,
			  struct reader_answer *answer)
{
	struct definition definition =
		TARGET_GET(struct definition, ruby->target, method->definition);
	char name[FRAME_NAME_SIZE];

	ruby_read_qualifier(ruby, method->owner, name, LABEL_SIZE);
	if ((definition.kind & DEFINITION_KIND_MASK) != DEFINITION_IN_C ||
	    !ruby_read_symbol(ruby, definition.original_id, name + strlen(name), LABEL_SIZE))
		return false;
	answer_add(answer, name, "", 0);
	return true;
}

/* The label "block in total" ends with the base label "total", and the class goes before that. */
static bool name_iseq(const struct ruby *ruby, uint64_t address, uint64_t position,
		      const struct ruby_method *method, struct reader_answer *answer)
{
	char label[LABEL_SIZE], base[LABEL_SIZE], qualifier[LABEL_SIZE] = "";
	char name[FRAME_NAME_SIZE], file[FRAME_FILE_SIZE];
	struct target *target = ruby->target;
	struct ruby_iseq_body body = TARGET_GET(struct ruby_iseq_body, target, address);
	struct body_rest rest = TARGET_GET(
		struct body_rest, target, address + BODY_LINES + (ruby->build->minor == 1 ? 8 : 0));
	struct definition definition = { 0 };
	size_t split;

	if (!ruby_read_string(ruby, body.label, label, sizeof(label)) ||
	    !ruby_read_string(ruby, body.base_label, base, sizeof(base)) ||
	    !read_path(ruby, body.path, file, sizeof(file)))
		return false;
	if (method->definition)
		definition = TARGET_GET(struct definition, target, method->definition);
	split = has_suffix(label, base) ? strlen(label) - strlen(base) : 0;
	if ((definition.kind & DEFINITION_KIND_MASK) == DEFINITION_IN_RUBY &&
	    definition.iseq == rest.outermost && has_suffix(label, base))
		ruby_read_qualifier(ruby, method->owner, qualifier, sizeof(qualifier));
	stpcpy(stpcpy(mempcpy(name, label, split), qualifier), label + split);
	answer_add(answer, name, file, find_line(ruby, address, &rest, position));
	return true;
}

static bool is_what_was_sampled(struct target *target, const uint64_t words[2])
{
	uint64_t iseq = ruby_word_address(words[0]), entry = ruby_word_address(words[1]), check = 0;

	if (entry) {
		struct ruby_method method = TARGET_GET(struct ruby_method, target, entry);

		if (!ruby_is_internal(method.flags, RUBY_METHOD_ENTRY))
			return false;
		check = ruby_check_method(&method);
	}
	if (iseq) {
		struct ruby_iseq_body body = TARGET_GET(struct ruby_iseq_body, target,
							target_word(target, iseq + RUBY_ISEQ_BODY));

		if (!ruby_is_internal(target_word(target, iseq), RUBY_ISEQ))
			return false;
		check = ruby_check_iseq(check, &body);
	}
	return ruby_word(entry, check) == words[1];
}

bool ruby_name(struct target *target, const struct runtime_build *build, const uint64_t words[2],
	       struct reader_answer *answer)
{
	const struct ruby ruby = { target,
				   RUNTIME_WORDS_AS(const struct ruby_build, build->reader_words) };
	uint64_t iseq = ruby_word_address(words[0]), entry = ruby_word_address(words[1]);
	struct ruby_method method = { 0 };
	bool named;

	if (entry)
		method = TARGET_GET(struct ruby_method, target, entry);
	named = iseq ? name_iseq(&ruby, target_word(target, iseq + RUBY_ISEQ_BODY),
				 words[0] >> RUBY_ADDRESS_BITS, &method, answer)
		     : name_c_method(&ruby, &method, answer);
	/* The objects may have been freed at any time, so this comes last. */
	return named && is_what_was_sampled(target, words);
}
