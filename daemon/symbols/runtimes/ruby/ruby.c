/* Recognises Ruby, and finds what the step needs by symbols that even a stripped file exports. */
#include "daemon/symbols/runtimes/ruby/ruby.h"

#include <setjmp.h>

#include "daemon/symbols/parse/elf.h"
#include "daemon/symbols/runtimes/ruby/frames.h"
#include "daemon/symbols/runtimes/ruby/objects.h"
#include "include/arch.h"
#include "include/bpf/runtimes/ruby.h"

#define OLDEST_MINOR 1
#define NEWEST_MINOR 4
#define TLS_MAX_WORDS 64
#define BUILTIN_JUMP_BUFFER_WORDS 5

/* Zeros if there is none. */
static GElf_Phdr find_segment(const struct image *image, uint32_t type)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(image->elf, i, &segment); i++)
		if (segment.p_type == type)
			return segment;
	return (GElf_Phdr){ 0 };
}

static struct extent find_section(const struct image *image, const char *name)
{
	GElf_Shdr header = { 0 };

	if (!elf_section_named(image->elf, name, &header))
		return (struct extent){ 0 };
	return (struct extent){ header.sh_addr - image->bias,
				header.sh_addr - image->bias + header.sh_size };
}

static bool read_constant(const struct image *image, const char *name, void *value, size_t size)
{
	struct extent symbol = image_symbol(image, name);
	const void *bytes = NULL;

	size = MIN(size, symbol.end - symbol.start);
	if (size)
		bytes = image_bytes(image, symbol.start, size);
	if (bytes)
		memcpy(value, bytes, size);
	return bytes;
}

/* A relocation without a symbol is about the file itself. */
static uint64_t find_own_relocation(const struct image *image, const char *name, uint32_t type)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_section_named(image->elf, name, &header);
	Elf_Data *list = section ? elf_getdata(section, NULL) : NULL;
	GElf_Rela entry;

	for (int i = 0; list && gelf_getrela(list, i, &entry); i++)
		if (entry.r_info == type && !entry.r_addend)
			return entry.r_offset - image->bias;
	return 0;
}

static bool find_tls(const struct image *image, struct ruby_layout *layout)
{
	static const char glibc[] = "libc.so.6";
	uint64_t descriptor = find_own_relocation(image, ".rela.plt", R_AARCH64_TLSDESC)
				      ?: find_own_relocation(image, ".rela.dyn", R_AARCH64_TLSDESC);
	struct extent variable = image_symbol(image, "ruby_current_ec");

	if (!variable.end)
		variable.end = find_segment(image, PT_TLS).p_memsz;
	layout->tls_start = (uint32_t)variable.start;
	layout->tls_words =
		(uint32_t)MIN((variable.end - variable.start) / sizeof(uint64_t), TLS_MAX_WORDS);
	layout->tls_table = ARCH_TLS_TABLE;
	layout->tls_entry_size = image_search(image, 0, glibc, sizeof(glibc)) ? 16 : 8;
	layout->tls_module = find_own_relocation(image, ".rela.dyn", ARCH_RELOCATION_TLS_MODULE);
	/* A descriptor is a function and its argument, which is a distance unless dlopen() was
	 * used. */
	layout->tls_distance = descriptor ? descriptor + sizeof(uint64_t) : 0;
	return layout->tls_words &&
	       (layout->tls_module || descriptor || find_segment(image, PT_INTERP).p_type);
}

/* The largest function that one ends by jumping to, or zeros. */
static struct extent find_tail_call(const struct image *image, struct extent function)
{
	struct extent best = { 0 };

	for (uint64_t at = function.start; at < function.end; at += ARCH_INSTRUCTION_ALIGNMENT) {
		const void *bytes = image_bytes(image, at, sizeof(__u64));
		struct extent callee;
		uint64_t target;
		__u64 code;

		if (!bytes)
			break;
		memcpy(&code, bytes, sizeof(code));
		target = at + (uint64_t)arch_jump_distance(code, false);
		callee = target == at ? best : image_function(image, target);
		if (callee.start == target && callee.end - callee.start > best.end - best.start)
			best = callee;
	}
	return best;
}

/* From 3.3 it is not exported. Without it, Ruby's frames all stand outside the native ones. */
static struct extent find_loop(const struct image *image)
{
	struct extent loop = image_symbol(image, "rb_vm_exec");

	return loop.end ? loop : find_tail_call(image, image_symbol(image, "rb_iseq_eval"));
}

/*
 * A tag is two words, a buffer for setjmp(), and the pointer. The buffer is the compiler's, unless
 * the build imports a longjmp() from the C library.
 */
static uint32_t find_tag_previous(const struct image *image)
{
	static const char jump[] = "longjmp";
	struct extent names = find_section(image, ".dynstr");
	const void *bytes = image_bytes(image, names.start, names.end - names.start);
	bool imports = bytes && memmem(bytes, names.end - names.start, jump, strlen(jump));

	return 2 * sizeof(uint64_t) +
	       (imports ? sizeof(jmp_buf) : BUILTIN_JUMP_BUFFER_WORDS * sizeof(uint64_t));
}

static void add_parts(const struct image *image, struct runtime_build *build)
{
	static const char *const engines[] = { "onig_match", "onig_search", "onig_search_gpos" };
	static const char *const collectors[] = { "gc_start",	       "gc_rest",
						  "gc_continue",       "gc_marks_continue",
						  "gc_sweep_continue", "gc_sweep_step" };

	for (size_t i = 0; i < ARRAY_SIZE(engines); i++)
		build_add_part(build, image, image_symbol(image, engines[i]).start, PART_REGEX);
	for (size_t i = 0; i < ARRAY_SIZE(collectors); i++)
		build_add_part(build, image, image_symbol(image, collectors[i]).start,
			       PART_GARBAGE_COLLECTOR);
	build_add_part(build, image, image_probe(image, "gc__mark__begin"), PART_GARBAGE_COLLECTOR);
	build_add_part(build, image, image_probe(image, "gc__sweep__begin"),
		       PART_GARBAGE_COLLECTOR);
}

static bool inspect(const struct image *image, struct runtime_build *build)
{
	struct ruby_layout *layout = RUNTIME_WORDS_AS(struct ruby_layout, build->layout.words);
	int32_t version[2] = { 0 }, patch_level = -1;
	struct extent code, loop;

	if (!read_constant(image, "ruby_api_version", version, sizeof(version)) ||
	    !read_constant(image, "ruby_version", build->version, sizeof(build->version) - 1))
		return false;
	read_constant(image, "ruby_patchlevel", &patch_level, sizeof(patch_level));
	/* A preview has no patch level. */
	if (version[0] != 3 || version[1] < OLDEST_MINOR || version[1] > NEWEST_MINOR ||
	    patch_level < 0)
		return build_refuse(build, "profd knows the releases of 3.1 to 3.4");
	if (!find_tls(image, layout))
		return build_refuse(build,
				    "this build reaches its thread-local variables in another way");
	code = find_section(image, ".text");
	loop = find_loop(image);
	layout->code = (struct ruby_range){ code.start, code.end };
	layout->loop = (struct ruby_range){ loop.start, loop.end };
	layout->frame_size = version[1] >= 3 ? 56 : 64;
	layout->tag_previous = find_tag_previous(image);
	*RUNTIME_WORDS_AS(struct ruby_build, build->reader_words) = (struct ruby_build){
		.minor = (uint32_t)version[1],
		.data = find_section(image, ".data"),
		.vm_pointer = image_symbol(image, "ruby_current_vm_ptr").start,
	};
	add_parts(image, build);
	return true;
}

static bool attach(struct target *target, struct runtime_build *build)
{
	return ruby_find_tables(target, RUNTIME_WORDS_AS(struct ruby_build, build->reader_words));
}

const struct runtime_ops ruby_runtime = { .inspect = inspect, .attach = attach, .name = ruby_name };
