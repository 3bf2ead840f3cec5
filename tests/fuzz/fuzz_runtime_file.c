/* Any ELF file can be inspected for a runtime. */
#include <assert.h>

#include "daemon/symbols/parse/elf.h"
#include "daemon/symbols/runtimes/confined/reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__cleanup(elf_endp) Elf *elf =
		elf_version(EV_CURRENT) ? elf_memory((char *)data, size) : NULL;
	static struct runtime_build build;
	struct image image;

	if (elf_kind(elf) != ELF_K_ELF || image_open(elf, &image) < 0)
		return 0;
	runtime_inspect(elf, &build);
	/* Few inputs are a runtime, so what only those reach is called here. */
	build_add_part(&build, &image, image_probe(&image, "gc__start"), PART_GARBAGE_COLLECTOR);
	build_add_part(&build, &image, image_symbol(&image, "main").start, PART_REGEX);
	image_pointer(&image, image_search(&image, 0, "main", 4));
	assert(build.part_count <= BUILD_PARTS_MAX);
	return 0;
}
