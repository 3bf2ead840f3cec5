/* Recognises PHP, and says where the fields of its structs are. */
#include "daemon/symbols/runtimes/php/php.h"

#include "daemon/symbols/runtimes/php/frames.h"
#include "include/bpf/runtimes/php.h"

#define PART_COMPILER "[compiler]"
#define VERSION_MARK "X-Powered-By: PHP/"
/* A loop that only calls each instruction's handler is far smaller than one that holds them. */
#define LOOP_WITH_HANDLERS_LEAST_BYTES (16 * KIB)

/* Offsets of fields, from the headers of each version. */
/* clang-format off */
static const struct version {
	const char *prefix;
	uint16_t current_frame, function_count, function_instructions, function_file, generator_child;
} versions[] = {
	{ "8.0.", 488, 68,  72, 144, 176 },
	{ "8.1.", 488, 68,  72, 144, 168 },
	{ "8.2.", 488, 80,  88, 152, 168 },
	{ "8.3.", 488, 76,  80, 144, 168 },
	{ "8.4.", 488, 96, 104, 168, 168 },
	{ "8.5.", 512, 96, 104, 168, 168 },
};
/* clang-format on */

/* Copies the version's text into the build. NULL if it is not a known one. */
static const struct version *read_version(const struct image *image, struct runtime_build *build)
{
	const size_t mark_size = strlen(VERSION_MARK), size = sizeof(build->version) - 1;
	uint64_t mark = image_search(image, 0, VERSION_MARK, mark_size);
	const char *text = mark ? image_bytes(image, mark + mark_size, size) : NULL;

	snprintf(build->version, sizeof(build->version), "%.*s", (int)size, text ?: "unknown");
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
		if (skip_prefix(build->version, versions[i].prefix))
			return &versions[i];
	return NULL;
}

static struct php_extent for_bpf(struct extent extent)
{
	return (struct php_extent){ extent.start, extent.end };
}

/* A return address in the loop's body, where it has its whole frame. 0 if the JIT has its own. */
static uint64_t find_place_in_loop(const struct image *image, struct extent loop)
{
	uint64_t middle = roundup((loop.start + loop.end) / 2, ARCH_INSTRUCTION_ALIGNMENT);

	if (loop.end - loop.start < LOOP_WITH_HANDLERS_LEAST_BYTES)
		return 0;
	if (!ARCH_HAS_LINK_REGISTER)
		return middle;
	/* The step then goes by the frame pointer, so the walk checks that a call comes before. */
	for (uint64_t at = middle; at < loop.end; at += ARCH_INSTRUCTION_ALIGNMENT) {
		const void *bytes = image_bytes(image, at - sizeof(__u64), sizeof(__u64));
		__u64 code;

		if (bytes && arch_ends_with_call(*(__u64 *)memcpy(&code, bytes, sizeof(code))))
			return at;
	}
	return 0;
}

static bool inspect(const struct image *image, struct runtime_build *build)
{
	struct extent loop = image_symbol(image, "execute_ex");
	const struct version *version;
	uint64_t globals;

	if (!loop.start || !image_symbol(image, "zend_execute_ex").start)
		return false;
	version = read_version(image, build);
	globals = image_symbol(image, "executor_globals").start;
	if (!version)
		return build_refuse(build, "profd knows PHP 8.0 to 8.5");
	if (!globals)
		return build_refuse(build, "profd does not read thread-safe (ZTS) builds");
	*RUNTIME_WORDS_AS(struct php_layout, build->layout.words) = (struct php_layout){
		.current_frame = globals + version->current_frame,
		.loop = { for_bpf(loop), for_bpf(image_cold_part(image, loop)) },
		.callers_of_loop = { for_bpf(image_symbol(image, "zend_call_function")),
				     for_bpf(image_symbol(image, "zend_execute")),
				     for_bpf(image_symbol(image, "zend_generator_resume")) },
		.inside_loop = find_place_in_loop(image, loop),
		.function_count = version->function_count,
		.function_instructions = version->function_instructions - version->function_count,
		.function_file = version->function_file - version->function_count,
		.generator_child = version->generator_child,
	};
	build_add_part(build, image, image_symbol(image, "zend_gc_collect_cycles").start,
		       PART_GARBAGE_COLLECTOR);
	build_add_part(build, image, image_symbol(image, "compile_file").start, PART_COMPILER);
	return true;
}

/* The file tells everything. Having this function gets the step called in JIT code. */
static bool attach(struct target *target, struct runtime_build *build)
{
	return true;
}

const struct runtime_ops php_runtime = { .inspect = inspect, .attach = attach, .name = php_name };
