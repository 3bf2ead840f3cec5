/*
 * Names the stubs of the procedure linkage table. Linkers order them differently, so each stub is
 * read to see through which slot it jumps, and the slot's relocation gives the name.
 */
#include "daemon/symbols/parse/stubs.h"

#include <limits.h>

#include "daemon/symbols/parse/cursor.h"
#include "include/isa/arm64.h"
#include "lib/u64map.h"

#define STUB_SIZE 16
#define INDIRECT_JUMP_SIZE 6
#define JUMP 0xe9
#define JUMP_SIZE 5
#define SHORT_FUNCTION_SIZE 32

/* The address that an x86-64 stub jumps through, or 0. */
static uint64_t x86_slot(const uint8_t *stub, size_t size, uint64_t address)
{
	static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa }, jump[] = { 0xff, 0x25 };
	static const uint8_t load_index[] = { 0x41, 0xbb }; /* mold's: mov $index, %r11d */
	const uint8_t bnd = 0xf2;
	size_t at = memcmp(stub, endbr64, sizeof(endbr64)) == 0 ? sizeof(endbr64) : 0;
	int32_t distance;

	if (size == STUB_SIZE && memcmp(stub + at, load_index, sizeof(load_index)) == 0)
		at += sizeof(load_index) + sizeof(uint32_t);
	at += stub[at] == bnd;
	if (at + INDIRECT_JUMP_SIZE > size || memcmp(stub + at, jump, sizeof(jump)) != 0)
		return 0;
	memcpy(&distance, stub + at + sizeof(jump), sizeof(distance));
	return address + at + INDIRECT_JUMP_SIZE + distance;
}

/*
 * An arm64 stub is adrp x16 and ldr x17, perhaps after a landing pad, and then a few instructions
 * that end with br x17. Sets the size of one that starts at `at`, and returns its slot, or 0.
 */
static uint64_t arm64_slot(const struct elf_bytes *bytes, size_t at, uint64_t *ret_size)
{
	const uint32_t landing_pad = 0xd503245f, jump = 0xd61f0220;
	size_t first = at + (number_at(bytes, at, A64_SIZE) == landing_pad ? A64_SIZE : 0);
	uint32_t page = (uint32_t)number_at(bytes, first, A64_SIZE);
	uint32_t load = (uint32_t)number_at(bytes, first + A64_SIZE, A64_SIZE);

	*ret_size = A64_SIZE;
	if (!a64_is_adrp(page) || (load & 0xffc003ff) != 0xf9400211)
		return 0;
	for (size_t last = first; last <= first + STUB_SIZE; last += A64_SIZE) {
		if (number_at(bytes, last, A64_SIZE) != jump)
			continue;
		*ret_size = last + A64_SIZE - at;
		return a64_adr_value(page, bytes->address + first) + 8ULL * a64_bits(load, 10, 12);
	}
	return 0;
}

/* Adds the stubs with no name yet, and maps each one's slot to its index in the list. */
static int add_stubs(struct symbol_list *list, Elf *code, uint16_t machine, const char *name,
		     struct u64map *slots)
{
	struct symbol stub = { .size = A64_SIZE, .binding = STB_GLOBAL, .plt = true };
	struct elf_bytes bytes = elf_section_bytes(code, name);
	GElf_Shdr header;

	if (!elf_section_named(code, name, &header))
		return 0;
	if (machine == EM_X86_64)
		stub.size = header.sh_entsize == STUB_SIZE / 2 ? header.sh_entsize : STUB_SIZE;
	for (size_t at = 0; at + stub.size <= bytes.size; at += stub.size) {
		uint64_t slot;

		stub.address = header.sh_addr + at;
		slot = machine == EM_X86_64 ? x86_slot(bytes.start + at, stub.size, stub.address)
					    : arm64_slot(&bytes, at, &stub.size);
		if (slot && (u64map_set(slots, slot, list->symbols.count) < 0 ||
			     vec_push(&list->symbols, stub) < 0))
			return -ENOMEM;
	}
	return 0;
}

static const char *resolver_name(const struct symbol_list *list, uint64_t address)
{
	const char *best = NULL;

	vec_foreach(symbol, &list->symbols)
		if (symbol->indirect && symbol->address == address &&
		    (!best || strlen(symbol->name) < strlen(best)))
			best = symbol->name;
	return best;
}

static void name_stubs(struct symbol_list *list, Elf *code, Elf_Scn *section,
		       const GElf_Shdr *header, const struct u64map *slots)
{
	Elf_Scn *table = elf_getscn(code, header->sh_link);
	Elf_Data *relocations = elf_getdata(section, NULL), *symbols = elf_getdata(table, NULL);
	GElf_Shdr table_header;
	GElf_Rela relocation;

	for (int i = 0; i < INT_MAX && gelf_getrela(relocations, i, &relocation); i++) {
		const uint64_t *index = u64map_find(slots, relocation.r_offset);
		struct symbol *stub = index ? &list->symbols.items[*index] : NULL;
		GElf_Sym target;

		if (!stub)
			continue;
		if (GELF_R_TYPE(relocation.r_info) == R_X86_64_IRELATIVE ||
		    GELF_R_TYPE(relocation.r_info) == R_AARCH64_IRELATIVE)
			stub->name = resolver_name(list, relocation.r_addend);
		else if (gelf_getshdr(table, &table_header) &&
			 gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &target))
			stub->name = elf_strptr(code, table_header.sh_link, target.st_name);
	}
}

int stubs_add_plt(struct symbol_list *list, Elf *code)
{
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	__cleanup(u64map_free) struct u64map slots = { 0 };
	size_t kept = list->symbols.count;
	GElf_Ehdr file;
	GElf_Shdr header;
	int r = 0;

	if (!gelf_getehdr(code, &file) ||
	    (file.e_machine != EM_X86_64 && file.e_machine != EM_AARCH64))
		return 0;
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(sections); i++)
		r = add_stubs(list, code, file.e_machine, sections[i], &slots);
	for (Elf_Scn *section = NULL; r == 0 && (section = elf_nextscn(code, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA &&
		    (header.sh_flags & SHF_ALLOC))
			name_stubs(list, code, section, &header, &slots);
	for (size_t i = kept; i < list->symbols.count; i++)
		if (list->symbols.items[i].name && list->symbols.items[i].name[0])
			list->symbols.items[kept++] = list->symbols.items[i];
	list->symbols.count = kept;
	return r;
}

uint64_t stubs_final_jump(Elf *code, const struct symbol *function)
{
	struct elf_bytes bytes = elf_bytes_from(code, function->address);
	uint64_t at = function->size - JUMP_SIZE;

	if (function->size > SHORT_FUNCTION_SIZE || number_at(&bytes, at, 1) != JUMP)
		return 0;
	return function->address + function->size + (int32_t)number_at(&bytes, at + 1, 4);
}
