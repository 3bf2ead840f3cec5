/*
 * Any bytes, as a function's code and as a whole ELF file, are refused or give instructions that
 * tile the code and probe sites that lie in the file.
 */
#include <assert.h>

#include "daemon/symbols/code/exits.h"
#include "daemon/symbols/code/walk.h"

#define FUNCTIONS_TRIED 16

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_code(struct decoder *decoder, uint16_t machine, const uint8_t *data, size_t size)
{
	__cleanup(walk_free) struct walk walk = { decoder, .machine = machine };
	uint64_t address = 0x1000, bad;

	if (walk_decode(&walk, data, size, address, &bad) == 0)
		bad = address + size;
	if (walk.code.count)
		walk_trace(&walk, walk.code.items);
	vec_foreach(instruction, &walk.code) {
		assert(instruction->address == address && instruction->depth >= 0);
		assert(instruction->size >= 1 && instruction->size <= 15);
		address += instruction->size;
	}
	assert(address == bad);
}

static void check_file(struct decoder *decoder, Elf *elf, size_t size)
{
	__cleanup(code_image_free) struct code_image image = { 0 };
	static struct function_exits exits;
	uint64_t offset;

	if (code_image_read(&image, elf, NULL, decoder) < 0)
		return;
	for (size_t i = 0; i < MIN(image.functions.symbols.count, FUNCTIONS_TRIED); i++) {
		if (!layout_offset(&image.layout, image.functions.symbols.items[i].address, true,
				   &offset) ||
		    exits_find(&image, offset, &exits) < 0)
			continue;
		assert(exits.sites.count >= 1 && exits.sites.count <= PROBE_SITES_MAX);
		for (size_t j = 0; j < exits.sites.count; j++) {
			assert(exits.sites.site[j].offset < size);
			assert(!(exits.sites.site[j].flags & SITE_ENTRY) ==
			       (j + 1 < exits.sites.count));
		}
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct decoder *wide, *narrow;
	__cleanup(elf_endp) Elf *elf =
		elf_version(EV_CURRENT) ? elf_memory((char *)data, size) : NULL;
	struct error error;

	if (!wide &&
	    (decoder_new(EM_X86_64, &wide, &error) < 0 || decoder_new(EM_386, &narrow, &error) < 0))
		abort();
	check_code(wide, EM_X86_64, data, size);
	check_code(narrow, EM_386, data, size);
	check_code(NULL, EM_AARCH64, data, size);
	if (elf_kind(elf) == ELF_K_ELF)
		check_file(wide, elf, size);
	return 0;
}
