/* Recognises HotSpot's library, and makes the layout for BPF from a process that runs it. */
#include "daemon/symbols/runtimes/hotspot/hotspot.h"

#include "daemon/symbols/runtimes/hotspot/frames.h"

#define KNOWN_MAJORS (1U << 8 | 1U << 11 | 1U << 17 | 0x3fU << 20)
#define MAJORS_ON_ARM64 (1U << 17 | 1U << 21)
#define VERSION_TEXT_SIZE 96
#define START_PAUSE_US 5000
#define START_PAUSES_MAX 100

/* The JVM describes itself as "OpenJDK 64-Bit Server VM (17.0.15+6) for linux-amd64 JRE (...". */
static uint32_t read_version(const struct image *image, struct runtime_build *build)
{
	static const char before[] = "Server VM (", after[] = ") for linux";
	char text[VERSION_TEXT_SIZE + 1] = "";
	const char *version = text + strlen(before);
	bool is_old;

	for (uint64_t at = 0; !strstr(text, after);) {
		const char *bytes;

		at = image_search(image, at + 1, before, strlen(before));
		bytes = at ? image_bytes(image, at, VERSION_TEXT_SIZE) : NULL;
		if (!bytes)
			return 0;
		memcpy(text, bytes, VERSION_TEXT_SIZE);
	}
	/* To 8 the JVM has numbers of its own: 8u472 is "25.472-b08". Later ones have three parts.
	 */
	is_old = skip_prefix(version, "25.") && version[3] != '0' &&
		 version[3 + strspn(version + 3, "0123456789")] == '-';
	if (is_old)
		version += strlen("25.");
	snprintf(build->version, sizeof(build->version), "%s%.*s", is_old ? "8u" : "",
		 (int)MIN(strspn(version, "0123456789."), 24), version);
	return (uint32_t)strtoul(build->version, NULL, 10);
}

static bool inspect(const struct image *image, struct runtime_build *build)
{
	struct jvm *jvm = RUNTIME_WORDS_AS(struct jvm, build->reader_words);

	if (!jvm_find_symbols(image, jvm))
		return false;
	jvm->major = read_version(image, build);
	if (jvm->major >= 32 || !(KNOWN_MAJORS >> jvm->major & 1))
		return build_refuse(build, "profd knows the server VMs of 8, 11, 17 and 20 to 25");
	if (ARCH_ELF_MACHINE == EM_AARCH64 && !(MAJORS_ON_ARM64 >> jvm->major & 1))
		return build_refuse(build, "on arm64 profd knows the server VMs of 17 and 21");
	return true;
}

/* A JVM generates its interpreter and its stubs before it starts its second Java thread. */
static bool await_start(struct target *target, const struct jvm *jvm)
{
	for (int i = 0; i < START_PAUSES_MAX && !target->failed; i++) {
		if (TARGET_GET(int32_t, target, jvm->at[THREAD_COUNT]) > 1)
			return true;
		usleep(START_PAUSE_US);
	}
	return false;
}

static bool read_heaps(struct target *target, const struct jvm *jvm, struct hotspot_layout *layout)
{
	const uint64_t *at = jvm->at;
	uint64_t list = at[CODE_HEAPS];
	uint32_t count = 1;

	if (jvm->major > 8) {
		uint64_t array = target_word(target, list);

		count = TARGET_GET(uint32_t, target, array + at[ARRAY_LENGTH]);
		list = target_word(target, array + at[ARRAY_DATA]);
	}
	for (size_t i = 0; i < MIN(count, HOTSPOT_HEAPS_MAX); i++) {
		uint64_t heap = target_word(target, list + i * sizeof(uint64_t));

		layout->heaps[i] = (struct hotspot_heap){
			target_word(target, heap + at[HEAP_MEMORY] + at[SPACE_START]),
			target_word(target, heap + at[HEAP_MEMORY] + at[SPACE_END]),
			target_word(target, heap + at[HEAP_SEGMENT_MAP] + at[SPACE_START]),
		};
		layout->segment_shift = TARGET_GET(uint16_t, target, heap + at[HEAP_SEGMENT_SHIFT]);
	}
	return count && count <= HOTSPOT_HEAPS_MAX;
}

static struct hotspot_continuations read_continuations(struct target *target, const struct jvm *jvm)
{
	uint64_t values[SYMBOL_COUNT] = { 0 };

	for (size_t i = SYMBOL_RETURN_BARRIER; i < SYMBOL_COUNT; i++) {
		if (!jvm->at[REFERENCE_BASE] || (!jvm->symbols[i] && i < SYMBOL_CHUNK_BOTTOM))
			return (struct hotspot_continuations){ 0 };
		if (jvm->symbols[i])
			values[i] = target_word(target, target->base + jvm->symbols[i]);
	}
	return (struct hotspot_continuations){
		.return_barrier = values[SYMBOL_RETURN_BARRIER],
		.reference_base = target_word(target, jvm->at[REFERENCE_BASE]),
		.references_are_compressed = (uint8_t)values[SYMBOL_COMPRESSES_REFERENCES],
		.reference_shift = TARGET_GET(uint16_t, target, jvm->at[REFERENCE_SHIFT]),
		.tail = values[SYMBOL_CONTINUATION_TAIL],
		.chunk_parent = values[SYMBOL_CHUNK_PARENT],
		.chunk_sp = values[SYMBOL_CHUNK_SP],
		.chunk_bottom = values[SYMBOL_CHUNK_BOTTOM] ?: values[SYMBOL_CHUNK_SIZE],
		.chunk_arguments = values[SYMBOL_CHUNK_ARGUMENTS],
		.chunk_stack = values[SYMBOL_CHUNK_STACK],
	};
}

static bool attach(struct target *target, struct runtime_build *build)
{
	struct hotspot_layout *layout =
		RUNTIME_WORDS_AS(struct hotspot_layout, build->layout.words);
	struct jvm *jvm = RUNTIME_WORDS_AS(struct jvm, build->reader_words);
	const uint64_t *at = jvm->at;
	uint64_t queue, interpreter;

	if (!jvm_read_tables(target, jvm) || !await_start(target, jvm))
		return false;
	queue = target_word(target, at[INTERPRETER_CODE]);
	interpreter = target_word(target, queue + at[QUEUE_BUFFER]);
	*layout = (struct hotspot_layout){
		.interpreter_start = interpreter,
		.interpreter_end =
			interpreter + TARGET_GET(uint32_t, target, queue + at[QUEUE_SIZE]),
		.call_stub_return = target_word(target, at[CALL_STUB_RETURN]),
		.continuations = read_continuations(target, jvm),
		.major = jvm->major,
		.block_header_size = at[BLOCK_HEADER_SIZE],
		.nmethod_size = at[NMETHOD_SIZE],
		.const_method_size = at[CONST_METHOD_SIZE],
		.blob_name = at[BLOB_NAME],
		.blob_header_size = at[BLOB_HEADER_SIZE],
		.blob_code = at[BLOB_CODE],
		.blob_code_end = at[BLOB_CODE_END],
		.blob_frame_size = at[BLOB_FRAME_SIZE],
		.blob_frame_complete = at[BLOB_FRAME_COMPLETE],
		.nmethod_compile_id = at[NMETHOD_COMPILE_ID],
		.nmethod_entry = at[NMETHOD_ENTRY],
		.nmethod_original_pc = at[NMETHOD_ORIGINAL_PC],
		.nmethod_deopt_handlers = { at[NMETHOD_DEOPT_HANDLER],
					    at[NMETHOD_DEOPT_HANDLE_HANDLER] },
		.method_const = at[METHOD_CONST],
		.const_method_pool = at[CONST_METHOD_POOL],
		.const_method_code_size = at[CONST_METHOD_CODE_SIZE],
		.pool_class = at[POOL_CLASS],
		.class_name = at[CLASS_NAME],
		.thread_monitor = at[THREAD_MONITOR],
		.thread_os = at[THREAD_OS],
		.thread_stack_base = at[THREAD_STACK_BASE],
		.os_thread_id = at[OS_THREAD_ID],
		.monitor_owner = at[MONITOR_OWNER],
	};
	return read_heaps(target, jvm, layout) && !target->failed;
}

const struct runtime_ops hotspot_runtime = { inspect, attach, hotspot_name };
