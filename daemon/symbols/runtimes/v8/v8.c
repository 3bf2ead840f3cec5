/* Recognises V8, and works out where the fields of its objects are. */
#include "daemon/symbols/runtimes/v8/v8.h"

#include "daemon/symbols/runtimes/v8/frames.h"
#include "daemon/symbols/runtimes/v8/heap.h"

#define INTERNAL "_ZN2v88internal"
/* Until V8 12 the last of the types of functions is not published. */
#define OLD_FUNCTION_TYPES 16
#define MAGLEV_WITHOUT_POSITIONS 13

/* What Node's builds publish for debuggers, and may depend on how they were configured. */
enum constant {
	MAJOR,
	MINOR,
	BUILD,
	TAGGED_SIZE,
	FUNCTION_TYPE,
	SHARED_TYPE,
	SCRIPT_TYPE,
	SCOPE_TYPE,
	CODE_TYPE,
	BYTECODE_TYPE,
	DEBUG_INFO_TYPE,
	INTERPRETER_DATA_TYPE,
	BUILTIN_EXIT_FRAME,
	FUNCTION_SHARED,
	SHARED_FLAGS,
	SCOPE_VARIABLES,
	BYTECODE_START,
	BASELINE_KIND,
	FIRST_OPTIONAL,
	LAST_FUNCTION_TYPE = FIRST_OPTIONAL,
	WRAPPER_TYPE,
	REGEX_FRAME,
	WASM_FRAME,
	CONSTANT_COUNT
};

static const char *const constant_names[CONSTANT_COUNT] = {
	[MAJOR] = "_ZN2v88internal7Version6major_E",
	[MINOR] = "_ZN2v88internal7Version6minor_E",
	[BUILD] = "_ZN2v88internal7Version6build_E",
	[TAGGED_SIZE] = "v8dbg_TaggedSize",
	[FUNCTION_TYPE] = "v8dbg_type_JSFunction__JS_FUNCTION_TYPE",
	[SHARED_TYPE] = "v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE",
	[SCRIPT_TYPE] = "v8dbg_type_Script__SCRIPT_TYPE",
	[SCOPE_TYPE] = "v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE",
	[CODE_TYPE] = "v8dbg_type_Code__CODE_TYPE",
	[BYTECODE_TYPE] = "v8dbg_type_BytecodeArray__BYTECODE_ARRAY_TYPE",
	[DEBUG_INFO_TYPE] = "v8dbg_type_DebugInfo__DEBUG_INFO_TYPE",
	[INTERPRETER_DATA_TYPE] = "v8dbg_type_InterpreterData__INTERPRETER_DATA_TYPE",
	[BUILTIN_EXIT_FRAME] = "v8dbg_frametype_BuiltinExitFrame",
	[FUNCTION_SHARED] = "v8dbg_class_JSFunction__shared__SharedFunctionInfo",
	[SHARED_FLAGS] = "v8dbg_class_SharedFunctionInfo__flags__int",
	[SCOPE_VARIABLES] = "v8dbg_scopeinfo_idx_first_vars",
	[BYTECODE_START] = "v8dbg_class_BytecodeArray__data__uintptr_t",
	[BASELINE_KIND] = "v8dbg_CodeKindBaseline",
	[LAST_FUNCTION_TYPE] = "v8dbg_LastJSFunctionType",
	[WRAPPER_TYPE] = "v8dbg_type_SharedFunctionInfoWrapper__SHARED_FUNCTION_INFO_WRAPPER_TYPE",
	[REGEX_FRAME] = "v8dbg_frametype_IrregexpFrame",
	[WASM_FRAME] = "v8dbg_frametype_WasmFrame",
};

/* What some versions do not publish. The names are those of struct v8_layout and v8_objects. */
static const struct version {
	uint8_t major, minor;
	uint8_t shared_name, shared_script, bytecode_positions;
	uint8_t code_data, code_positions, code_flags, code_size, code_stream, instructions;
	uint8_t data_literals, data_shared, data_inlining, position_flag_bits;
} versions[] = {
	/* clang-format off */
	{ 10, 2,  16, 32, 32,  16, 24, 48, 40,  0, 128,  2, 6, 7, 1 }, /* Node 18 */
	{ 11, 3,  16, 32, 32,  16, 24, 48, 56, 32,  16,  2, 6, 7, 1 }, /* Node 20 */
	{ 12, 4,  16, 32, 24,   8, 16, 48, 52, 32,  32,  2, 6, 7, 1 }, /* Node 22 */
	{ 13, 6,  24, 40, 24,   8, 16, 52, 56, 32,  32,  3, 7, 8, 1 }, /* Node 24 */
	{ 14, 6,  24, 40, 24,   8, 16, 52, 56, 32,  32,  3, 7, 8, 2 }, /* Node 26 */
	/* clang-format on */
};

/* The starts of mangled names. */
static const struct {
	const char *symbol, *name;
} parts[] = {
	{ "4Heap14CollectGarbageE", PART_GARBAGE_COLLECTOR },
	{ "18IncrementalMarking4StepE", PART_GARBAGE_COLLECTOR },
	{ "18IncrementalMarking19AdvanceOnAllocationE", PART_GARBAGE_COLLECTOR },
	{ "19IrregexpInterpreter13MatchInternalE", PART_REGEX },
	{ "10RegExpImpl7CompileE", PART_REGEX },
};

struct search {
	const struct image *image;
	struct runtime_build *build;
	uint32_t constants[CONSTANT_COUNT];
	struct extent bytecode_sizes;
};

static bool note_symbol(void *data, const char *name, struct extent extent)
{
	const char *internal = skip_prefix(name, INTERNAL);
	struct search *search = data;

	if (!internal && !skip_prefix(name, "v8dbg_"))
		return false;
	for (size_t i = 0; i < CONSTANT_COUNT; i++) {
		const void *value = strcmp(name, constant_names[i]) == 0
					    ? image_bytes(search->image, extent.start, sizeof(int))
					    : NULL;

		if (value)
			memcpy(&search->constants[i], value, sizeof(int));
	}
	for (size_t i = 0; internal && i < ARRAY_SIZE(parts); i++)
		if (skip_prefix(internal, parts[i].symbol))
			build_add_part(search->build, search->image, extent.start, parts[i].name);
	if (internal && strcmp(internal, "11interpreter9Bytecodes14kBytecodeSizesE") == 0)
		search->bytecode_sizes = extent;
	return false;
}

static void copy_bytecode_sizes(const struct search *search, struct v8_objects *objects)
{
	size_t size = search->bytecode_sizes.end - search->bytecode_sizes.start;
	const uint8_t *sizes = image_bytes(search->image, search->bytecode_sizes.start, size);
	size_t count = size / V8_OPERAND_SCALES;

	for (size_t i = 0; sizes && count <= V8_BYTECODES_MAX && i < V8_OPERAND_SCALES; i++)
		memcpy(objects->bytecode_sizes[i], sizes + i * count, count);
}

static void set_layouts(const struct search *search, const struct version *version)
{
	struct v8_objects *objects =
		RUNTIME_WORDS_AS(struct v8_objects, search->build->reader_words);
	const uint32_t *constants = search->constants;

	*RUNTIME_WORDS_AS(struct v8_layout, search->build->layout.words) = (struct v8_layout){
		.first_function_type = constants[FUNCTION_TYPE],
		.last_function_type = constants[LAST_FUNCTION_TYPE]
					      ?: constants[FUNCTION_TYPE] + OLD_FUNCTION_TYPES - 1,
		.function_shared = constants[FUNCTION_SHARED],
		.shared_name = version->shared_name,
		.shared_script = version->shared_script,
		.shared_literal = constants[SHARED_FLAGS] + sizeof(uint32_t),
		.builtin_exit_frame = constants[BUILTIN_EXIT_FRAME],
		.regex_frame = constants[REGEX_FRAME],
		.wasm_frame = constants[WASM_FRAME],
	};
	*objects = (struct v8_objects){
		.shared_type = constants[SHARED_TYPE],
		.script_type = constants[SCRIPT_TYPE],
		.scope_type = constants[SCOPE_TYPE],
		.code_type = constants[CODE_TYPE],
		.bytecode_type = constants[BYTECODE_TYPE],
		.debug_info_type = constants[DEBUG_INFO_TYPE],
		.interpreter_data_type = constants[INTERPRETER_DATA_TYPE],
		.wrapper_type = constants[WRAPPER_TYPE],
		.scope_variables = constants[SCOPE_VARIABLES],
		.bytecode_positions = version->bytecode_positions,
		.bytecode_start = constants[BYTECODE_START],
		.code_data = version->code_data,
		.code_positions = version->code_positions,
		.code_flags = version->code_flags,
		.code_size = version->code_size,
		.code_stream = version->code_stream,
		.instructions = version->instructions,
		.baseline_kind = constants[BASELINE_KIND],
		.maglev_kind = version->major == MAGLEV_WITHOUT_POSITIONS
				       ? constants[BASELINE_KIND] + 1
				       : 0,
		.data_literals = version->data_literals,
		.data_shared = version->data_shared,
		.data_inlining = version->data_inlining,
		.position_flag_bits = version->position_flag_bits,
	};
	copy_bytecode_sizes(search, objects);
}

static bool inspect(const struct image *image, struct runtime_build *build)
{
	struct search search = { image, .build = build };
	const uint32_t *constants = search.constants;
	const struct version *version = NULL;

	image_each_symbol(image, note_symbol, &search);
	if (!constants[MAJOR])
		return false;
	snprintf(build->version, sizeof(build->version), "%hu.%hu.%hu", (uint16_t)constants[MAJOR],
		 (uint16_t)constants[MINOR], (uint16_t)constants[BUILD]);
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
		if (versions[i].major == constants[MAJOR] && versions[i].minor == constants[MINOR])
			version = &versions[i];
	if (!version)
		return build_refuse(build, "profd knows the V8 of Node 18, 20, 22, 24 and 26");
	for (size_t i = TAGGED_SIZE; i < FIRST_OPTIONAL; i++)
		if (!constants[i])
			return build_refuse(build, "this build does not describe its objects");
	if (constants[TAGGED_SIZE] != sizeof(uint64_t))
		return build_refuse(build, "this build compresses its pointers");
	set_layouts(&search, version);
	return true;
}

/* The file tells all that the step needs, in JIT code too. */
static bool attach(struct target *target, struct runtime_build *build)
{
	return true;
}

const struct runtime_ops v8_runtime = { .inspect = inspect, .attach = attach, .name = v8_name };
