/* Recognises CPython, and works out where the fields of its structs are. */
#include "daemon/symbols/runtimes/python/python.h"

#include "daemon/symbols/runtimes/python/frames.h"
#include "include/bpf/runtimes/python.h"

#define OLDEST_MINOR 8
#define NEWEST_MINOR 15
#define FIRST_SELF_DESCRIBING_MINOR 13
#define RELEASE_CANDIDATE 0xc
#define DEBUG_OFFSETS_WORDS 128
#define METHOD_WORDS 4

enum field {
	RUNTIME_INTERPRETERS,
	INTERPRETER_NEXT,
	INTERPRETER_THREADS,
	THREAD_NEXT,
	THREAD_ID,
	THREAD_FRAME,
	FRAME_PREVIOUS,
	FRAME_CODE,
	FRAME_POSITION,
	FRAME_BOUNDARY,
	FRAME_BYTECODE_COPY,
	CODE_FIRST_LINE,
	CODE_FILE,
	CODE_NAME,
	CODE_QUALIFIED_NAME,
	CODE_LINES,
	CODE_BYTECODE,
	CODE_BYTECODE_COPIES,
	OBJECT_TYPE,
	BYTES_SIZE,
	BYTES_DATA,
	STRING_LENGTH,
	STRING_STATE,
	STRING_ASCII_DATA,
	THREAD_CFRAME,
	CFRAME_PREVIOUS,
	CFRAME_FRAME,
	FIELD_COUNT
};

/*
 * To 3.12, each field's offset. From 3.13 _PyRuntime starts with a table of offsets, and this is
 * the field's place in that, or 0. All come from the headers of each version.
 */
/* clang-format off */
static const uint8_t fields[FIELD_COUNT][NEWEST_MINOR - OLDEST_MINOR + 1] = {
	/*                          3.8  3.9 3.10 3.11 3.12  3.13 3.14 3.15 */
	[RUNTIME_INTERPRETERS] = {   32,  32,  32,  40,  40,    5,   5,   5 },
	[INTERPRETER_NEXT]     = {    0,   0,   0,   0,   0,    8,   8,   8 },
	[INTERPRETER_THREADS]  = {    8,   8,   8,  16,  72,    9,   9,   9 },
	[THREAD_NEXT]          = {    8,   8,   8,   8,   8,   21,  24,  24 },
	[THREAD_ID]            = {  176, 176, 176, 152, 136,   24,  27,  30 },
	[THREAD_FRAME]         = {   24,  24,  24,   0,   0,   23,  26,  26 },
	[FRAME_PREVIOUS]       = {   24,  24,  24,  48,   8,   29,  32,  40 },
	[FRAME_CODE]           = {   32,  32,  32,  32,   0,   30,  33,  41 },
	[FRAME_POSITION]       = {  104, 104,  96,  56,  56,   31,  34,  42 },
	[FRAME_BOUNDARY]       = {   24,  24,  24,  68,  70,   33,  36,  44 },
	[FRAME_BYTECODE_COPY]  = {    0,   0,   0,   0,   0,    0,  38,  46 },
	[CODE_FIRST_LINE]      = {   40,  40,  40,  72,  68,   39,  44,  52 },
	[CODE_FILE]            = {  104, 104, 104, 112, 112,   35,  40,  48 },
	[CODE_NAME]            = {  112, 112, 112, 120, 120,   36,  41,  49 },
	[CODE_QUALIFIED_NAME]  = {    0,   0,   0, 128, 128,   37,  42,  50 },
	[CODE_LINES]           = {  120, 120, 120, 136, 136,   38,  43,  51 },
	[CODE_BYTECODE]        = {    0,   0,   0, 184, 192,   43,  48,  56 },
	[CODE_BYTECODE_COPIES] = {    0,   0,   0,   0,   0,    0,  49,  57 },
	[OBJECT_TYPE]          = {    8,   8,   8,   8,   8,   45,  51,  59 },
	[BYTES_SIZE]           = {   16,  16,  16,  16,  16,   65,  75,  87 },
	[BYTES_DATA]           = {   32,  32,  32,  32,  32,   66,  76,  88 },
	[STRING_LENGTH]        = {   16,  16,  16,  16,  16,   69,  79,  91 },
	[STRING_STATE]         = {   32,  32,  32,  32,  32,   68,  78,  90 },
	[STRING_ASCII_DATA]    = {   48,  48,  48,  48,  40,   70,  80,  92 },
	[THREAD_CFRAME]        = {    0,   0,  48,  56,  56,    0,   0,   0 },
	[CFRAME_PREVIOUS]      = {    0,   0,   8,  16,   8,    0,   0,   0 },
	[CFRAME_FRAME]         = {    0,   0,   0,   8,   0,    0,   0,   0 },
};
/* clang-format on */

struct debug_offsets {
	union {
		struct {
			char cookie[8];
			uint64_t version, free_threaded;
		};
		uint64_t words[DEBUG_OFFSETS_WORDS];
	};
};

/* As sys.hexversion. Before 3.11 only what is exported tells, and then only the minor version. */
static uint32_t read_version(const struct image *image)
{
	static const char *const new_in[] = {
		[8] = "PyConfig_Read", [9] = "PyFrame_GetBack", [10] = "Py_NewRef"
	};
	uint64_t address = image_symbol(image, "Py_Version").start;
	const void *bytes = address ? image_bytes(image, address, sizeof(uint32_t)) : NULL;
	uint32_t version = 0;

	if (bytes)
		memcpy(&version, bytes, sizeof(version));
	for (uint32_t minor = ARRAY_SIZE(new_in) - 1; !version && minor >= OLDEST_MINOR; minor--)
		if (image_symbol(image, new_in[minor]).start)
			version = 3 << 24 | minor << 16 | 0xf0;
	return version;
}

static void set_layouts(struct runtime_build *build, uint32_t minor, const uint32_t *at)
{
	uint32_t frame = MIN(at[FRAME_PREVIOUS], at[FRAME_CODE]), code = at[CODE_FIRST_LINE];
	uint32_t frame_end = MAX(at[FRAME_POSITION] + 8, at[FRAME_BOUNDARY] + 1);

	*RUNTIME_WORDS_AS(struct python_layout, build->layout.words) = (struct python_layout){
		.first_interpreter = at[RUNTIME_INTERPRETERS],
		.interpreter_next = at[INTERPRETER_NEXT],
		.interpreter_threads = at[INTERPRETER_THREADS],
		.thread_next = at[THREAD_NEXT],
		.thread_id = at[THREAD_ID],
		.thread_frame = at[THREAD_FRAME],
		.thread_cframe = at[THREAD_CFRAME],
		.cframe_previous = at[CFRAME_PREVIOUS],
		.cframe_frame = at[CFRAME_FRAME],
		.frame_start = frame,
		.frame_size = roundup(frame_end - frame, 8),
		.frame_previous = at[FRAME_PREVIOUS] - frame,
		.frame_code = at[FRAME_CODE] - frame,
		.frame_position = at[FRAME_POSITION] - frame,
		.frame_boundary = at[FRAME_BOUNDARY] - frame,
		.frame_bytecode_copy = at[FRAME_BYTECODE_COPY] - frame,
		.code_start = code,
		.code_size = roundup(at[CODE_LINES] + 8 - code, 8),
		.code_file = at[CODE_FILE] - code,
		.code_name = at[CODE_NAME] - code,
		.code_lines = at[CODE_LINES] - code,
		.code_bytecode = at[CODE_BYTECODE],
		.code_bytecode_copies = at[CODE_BYTECODE_COPIES],
		.string_hash = at[STRING_LENGTH] + 8,
		.minor = minor,
	};
	*RUNTIME_WORDS_AS(struct python_objects, build->reader_words) = (struct python_objects){
		.type = at[OBJECT_TYPE],
		.code_qualified_name = at[CODE_QUALIFIED_NAME],
		.bytes_size = at[BYTES_SIZE],
		.bytes_data = at[BYTES_DATA],
		.string_length = at[STRING_LENGTH],
		.string_state = at[STRING_STATE],
		.string_ascii_data = at[STRING_ASCII_DATA],
		/* The free-threaded builds that copy bytecode also give "interned" a whole byte. */
		.string_kind_bit = at[CODE_BYTECODE_COPIES] ? 8 : 2,
	};
}

struct regex_search {
	const struct image *image;
	struct runtime_build *build;
};

/* A method's entry is its name, its function, flags and its help. A zeroed one ends the table. */
static bool add_regex_methods(void *data, uint64_t help_at)
{
	const size_t size = METHOD_WORDS * sizeof(uint64_t);
	const struct regex_search *search = data;
	uint64_t entry = help_at + sizeof(uint64_t) - size;

	for (size_t i = 0; i < BUILD_PARTS_MAX && image_pointer(search->image, entry);
	     i++, entry += size) {
		const char *name =
			image_bytes(search->image, image_pointer(search->image, entry), 1);

		if (!name || *name == '_')
			break;
		build_add_part(search->build, search->image,
			       image_pointer(search->image, entry + sizeof(uint64_t)), PART_REGEX);
	}
	return false;
}

/* Distributions strip their builds, so the engine is found by the help of its first methods. */
static void add_parts(const struct image *image, struct runtime_build *build)
{
	static const char *const collectors[] = { "gc_collect_main", "_PyGC_Collect", "collect" };
	static const char *const helps[] = { "match($self, /, string",
					     "prefixmatch($self, /, string", "match($self, /)\n",
					     "prefixmatch($self, /)\n" };

	build_add_part(build, image, image_probe(image, "gc__start"), PART_GARBAGE_COLLECTOR);
	for (size_t i = 0; i < ARRAY_SIZE(collectors); i++)
		build_add_part(build, image, image_symbol(image, collectors[i]).start,
			       PART_GARBAGE_COLLECTOR);
	for (size_t i = 0; i < ARRAY_SIZE(helps); i++)
		for (uint64_t at = 0;
		     (at = image_search(image, at + 1, helps[i], strlen(helps[i])));)
			image_each_pointer_to(image, at, add_regex_methods,
					      &(struct regex_search){ image, build });
}

static bool inspect(const struct image *image, struct runtime_build *build)
{
	struct python_layout *layout = RUNTIME_WORDS_AS(struct python_layout, build->layout.words);
	struct extent loop = image_symbol(image, "_PyEval_EvalFrameDefault"), cold;
	uint64_t runtime = loop.start ? image_symbol(image, "_PyRuntime").start : 0;
	uint32_t version, minor, at[FIELD_COUNT];
	struct debug_offsets offsets = { 0 };
	const void *table;

	if (!runtime)
		return false;
	version = read_version(image);
	minor = version >> 16 & 0xff;
	table = image_bytes(image, runtime, sizeof(offsets));
	if (table && minor >= FIRST_SELF_DESCRIBING_MINOR)
		memcpy(&offsets, table, sizeof(offsets));
	if (minor > 10)
		snprintf(build->version, sizeof(build->version), "%u.%u.%u%s", version >> 24, minor,
			 version >> 8 & 0xff, offsets.free_threaded ? "t" : "");
	else
		snprintf(build->version, sizeof(build->version), minor ? "3.%u" : "before 3.8",
			 minor);
	if (version >> 24 != 3 || minor < OLDEST_MINOR || minor > NEWEST_MINOR ||
	    (version >> 4 & 0xf) < RELEASE_CANDIDATE)
		return build_refuse(build, "profd knows the releases of 3.8 to 3.15");
	if (minor < FIRST_SELF_DESCRIBING_MINOR
		    ? image_symbol(image, "_Py_ForgetReference").start
		    : memcmp(offsets.cookie, "xdebugpy", sizeof(offsets.cookie)) != 0)
		return build_refuse(build, "this build lays its objects out in another way");
	for (size_t i = 0; i < FIELD_COUNT; i++) {
		at[i] = fields[i][minor - OLDEST_MINOR];
		if (minor >= FIRST_SELF_DESCRIBING_MINOR && at[i])
			at[i] = (uint32_t)offsets.words[at[i]];
	}
	set_layouts(build, minor, at);
	cold = image_cold_part(image, loop);
	layout->first_interpreter += runtime;
	layout->loop[0].start = loop.start;
	layout->loop[0].end = loop.end;
	layout->loop[1].start = cold.start;
	layout->loop[1].end = cold.end;
	RUNTIME_WORDS_AS(struct python_objects, build->reader_words)->code_type =
		image_symbol(image, "PyCode_Type").start;
	add_parts(image, build);
	return true;
}

const struct runtime_ops python_runtime = { .inspect = inspect, .name = python_name };
