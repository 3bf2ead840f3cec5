#include "daemon/symbols/runtimes/v8/functions.h"

#include <ctype.h>

#include "daemon/symbols/runtimes/v8/outline.h"

#define DEBUG_INFO_SCRIPT 24
#define TOP_LEVEL_LITERAL 0
#define SCRIPT_SOURCE 8
#define SCRIPT_NAME 16
#define SCRIPT_FIRST_LINE 24

/* A ScopeInfo is a row of words. Its flags say which of the optional ones it has. */
#define SCOPE_WORD(index) (8 + 8 * (uint64_t)(index))
#define SCOPE_FLAGS 0
#define SCOPE_VARIABLE_COUNT 2
#define SCOPE_FIXED_START 3 /* From V8 13. Until then the start follows the names. */
#define SCOPE_INLINE_NAMES_LIMIT 75
#define SCOPE_HAS_NAME (3 << 12)
#define SCOPE_HAS_INFERRED_NAME (1 << 14)

#define SOURCE_PIECE_LENGTH 16384
#define OUTLINES_MAX 1024
#define OUTLINES_BYTES_MAX (8 * MIB)

struct function {
	uint64_t name, inferred_name;
	int32_t start;
};

struct known_script {
	uint64_t script, id;
	struct outline outline;
};

static VEC(struct known_script) known_scripts;
static size_t known_bytes;

static bool read_scope(const struct v8_heap *heap, uint64_t scope, struct function *ret)
{
	uint64_t flags = v8_field(heap, scope, SCOPE_WORD(SCOPE_FLAGS));
	uint32_t count = (uint32_t)v8_integer(heap, scope, SCOPE_WORD(SCOPE_VARIABLE_COUNT));
	bool start_is_fixed = heap->objects->scope_variables > SCOPE_FIXED_START;
	/* Each variable has a word of properties, and a name unless one table has them all. */
	uint64_t at = (uint64_t)heap->objects->scope_variables + count +
		      (count < SCOPE_INLINE_NAMES_LIMIT ? count : 1);

	if (!start_is_fixed)
		flags >>= V8_SMI_SHIFT;
	if (flags & SCOPE_HAS_NAME) {
		ret->name = v8_field(heap, scope, SCOPE_WORD(at));
		at += 2;
	}
	if (flags & SCOPE_HAS_INFERRED_NAME)
		ret->inferred_name = v8_field(heap, scope, SCOPE_WORD(at++));
	ret->start = v8_integer(heap, scope, SCOPE_WORD(start_is_fixed ? SCOPE_FIXED_START : at));
	return ret->start >= 0;
}

/* One byte for a character that outline_parse() will take in the same way. */
static uint8_t narrow(uint16_t character)
{
	if (character == 0x2028 || character == 0x2029)
		return '\n';
	return character == 0xfeff ? ' ' : (uint8_t)MIN(character, 0xff);
}

static uint8_t *copy_source(struct target *target, struct v8_text source)
{
	uint16_t piece[SOURCE_PIECE_LENGTH];
	uint8_t *text;

	if (source.width == 1)
		return target_copy(target, source.address, source.length, SOURCE_LENGTH_MAX);
	text = malloc(source.length + 1);
	for (size_t done = 0; text && done < source.length; done += ARRAY_SIZE(piece)) {
		size_t count = MIN(source.length - done, ARRAY_SIZE(piece));

		target_read(target, source.address + done * sizeof(*piece), piece,
			    count * sizeof(*piece));
		for (size_t i = 0; i < count; i++)
			text[done + i] = narrow(piece[i]);
	}
	return text;
}

static void forget_scripts(void)
{
	vec_foreach(known, &known_scripts)
		outline_free(&known->outline);
	vec_free(&known_scripts);
	known_bytes = 0;
}

/* It is good until the next call. */
static const struct outline *outline_of(const struct v8_heap *heap, uint64_t script,
					struct v8_text source)
{
	struct known_script added = { script, .id = v8_field(heap, script, V8_SCRIPT_ID) };
	__autofree uint8_t *text = NULL;
	struct v8_text after = { 0 };

	vec_foreach(known, &known_scripts)
		if (known->script == script && known->id == added.id)
			return &known->outline;
	if (known_scripts.count == OUTLINES_MAX || known_bytes > OUTLINES_BYTES_MAX)
		forget_scripts();
	text = copy_source(heap->target, source);
	/* The collector may have moved the source while it was being read. */
	v8_string_text(heap, v8_field(heap, script, SCRIPT_SOURCE), &after);
	heap->target->failed |= after.address != source.address;
	if (!text || heap->target->failed || vec_reserve(&known_scripts, 1) < 0)
		return NULL;
	text[source.length] = '\0';
	if (outline_parse(text, source.length, &added.outline) < 0)
		return NULL;
	known_bytes += added.outline.line_starts.capacity * sizeof(uint32_t) +
		       added.outline.spans.capacity * sizeof(struct class_span);
	known_scripts.items[known_scripts.count] = added;
	return &known_scripts.items[known_scripts.count++].outline;
}

/* An ES module is named by a URL. */
static void read_file_name(const struct v8_heap *heap, uint64_t script,
			   char file[static FRAME_FILE_SIZE])
{
	const char *from;

	file[0] = '\0';
	v8_append_string(heap, v8_field(heap, script, SCRIPT_NAME), file, FRAME_FILE_SIZE);
	if (!file[0])
		snprintf(file, FRAME_FILE_SIZE, "[eval]");
	from = skip_prefix(file, "file://");
	if (!from)
		return;
	for (; *from && *from != '?'; from++) {
		if (from[0] == '%' && isxdigit((uint8_t)from[1]) && isxdigit((uint8_t)from[2])) {
			*file++ = (char)strtoul((char[]){ from[1], from[2], '\0' }, NULL, 16);
			from += 2;
		} else {
			*file++ = *from;
		}
	}
	*file = '\0';
}

static void add_source_function(const struct v8_heap *heap, uint64_t script,
				const struct function *function, int32_t position,
				struct reader_answer *answer)
{
	char own[FRAME_NAME_SIZE / 2] = "", class[FRAME_NAME_SIZE / 2] = "";
	char name[FRAME_NAME_SIZE], file[FRAME_FILE_SIZE];
	uint32_t first_line = 0, line = 0;
	const struct outline *outline = NULL;
	struct v8_text source;

	v8_append_string(heap, function->name, own, sizeof(own));
	if (v8_string_text(heap, v8_field(heap, script, SCRIPT_SOURCE), &source) &&
	    source.length <= SOURCE_LENGTH_MAX)
		outline = outline_of(heap, script, source);
	if (outline) {
		struct class_name found = outline_class(outline, (uint32_t)function->start);
		uint32_t above = (uint32_t)v8_integer(heap, script, SCRIPT_FIRST_LINE);

		first_line = above + outline_line(outline, (uint32_t)function->start);
		line = position < 0 ? first_line
				    : above + outline_line(outline, (uint32_t)position);
		if (own[0])
			target_append_characters(
				heap->target, source.address + (uint64_t)found.start * source.width,
				found.length, source.width, class, sizeof(class));
	}
	/* V8 infers "Cart.total" from an assignment to Cart.prototype.total. */
	if (!own[0])
		v8_append_string(heap, function->inferred_name, own, sizeof(own));
	if (!own[0])
		snprintf(name, sizeof(name), function->start ? "<anonymous:%u>" : "<module>",
			 first_line);
	else if (class[0] && strcmp(class, own) != 0) /* A constructor has its class's name. */
		snprintf(name, sizeof(name), "%s.%s", class, own);
	else
		snprintf(name, sizeof(name), "%s", own);
	read_file_name(heap, script, file);
	answer_add(answer, name, file, line);
}

bool v8_add_function(const struct v8_heap *heap, uint64_t shared, int32_t position,
		     struct reader_answer *answer)
{
	const struct v8_objects *objects = heap->objects;
	char name[FRAME_NAME_SIZE] = "";
	uint64_t name_or_scope, script;
	struct function function = { 0 };
	uint32_t literal;

	if (!v8_is(heap, shared, objects->shared_type))
		return false;
	name_or_scope = v8_field(heap, shared, heap->layout->shared_name);
	script = v8_field(heap, shared, heap->layout->shared_script);
	if (v8_is(heap, script, objects->debug_info_type))
		script = v8_field(heap, script, DEBUG_INFO_SCRIPT);
	literal = v8_literal(heap, shared);
	if (literal == V8_NO_LITERAL) {
		v8_append_string(heap, name_or_scope, name, sizeof(name));
		if (name[0])
			answer_add(answer, name, "", 0);
		return true;
	}
	if (!v8_is(heap, script, objects->script_type) ||
	    !v8_is(heap, name_or_scope, objects->scope_type))
		return false;
	/* A script's top level has no name, and a module lays its scope out in another way. */
	if (literal != TOP_LEVEL_LITERAL && !read_scope(heap, name_or_scope, &function))
		return false;
	add_source_function(heap, script, &function, position, answer);
	return true;
}
