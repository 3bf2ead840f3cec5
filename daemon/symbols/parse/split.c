/*
 * libdw joins a unit with its skeleton only by opening the file itself, which a parser may not. So
 * it is given a small ELF file, made in memory, that has the unit's parts from both files.
 */
#include "daemon/symbols/parse/split.h"

#include "daemon/symbols/parse/cursor.h"

#define INDEX_HEADER_BYTES 16

static const struct part {
	const char *name;
	uint32_t column; /* Its id in the index of a .dwp file; 0 if all units share it. */
	/* For one that comes from the program: its section there, and where the unit's starts. */
	const char *in_program;
	unsigned int starts[2];
} parts[] = {
	{ ".debug_info.dwo", .column = DW_SECT_INFO },
	{ ".debug_abbrev.dwo", .column = DW_SECT_ABBREV },
	{ ".debug_str_offsets.dwo", .column = DW_SECT_STR_OFFSETS },
	{ ".debug_rnglists.dwo", .column = DW_SECT_RNGLISTS },
	{ ".debug_str.dwo", .column = 0 },
	{ ".debug_addr.dwo", 0, ".debug_addr", { DW_AT_addr_base, DW_AT_GNU_addr_base } },
	{ ".debug_ranges.dwo",
	  0,
	  ".debug_ranges",
	  { DW_AT_GNU_ranges_base, DW_AT_GNU_ranges_base } },
};

/* DWARF 5 and GNU's extension of DWARF 4 have different names for the same things. */
static Dwarf_Attribute *either(Dwarf_Die *die, unsigned int first, unsigned int second,
			       Dwarf_Attribute *ret)
{
	return dwarf_attr(die, first, ret) ?: dwarf_attr(die, second, ret);
}

bool split_unit_path(Dwarf_Die *skeleton, char *path, size_t size)
{
	Dwarf_Attribute attribute;
	const char *name =
		dwarf_formstring(either(skeleton, DW_AT_dwo_name, DW_AT_GNU_dwo_name, &attribute));
	const char *directory = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));

	/* With -fsplit-dwarf-inlining, the skeleton has the inlined calls too. */
	if (!name || dwarf_haschildren(skeleton) > 0)
		return false;
	if (name[0] == '/' || !directory)
		snprintf(path, size, "%s", name);
	else
		snprintf(path, size, "%s/%s", directory, name);
	return true;
}

static struct elf_bytes slice(struct elf_bytes bytes, uint64_t offset, uint64_t size)
{
	if (offset >= bytes.size)
		return (struct elf_bytes){ 0 };
	return (struct elf_bytes){ bytes.start + offset, .size = MIN(size, bytes.size - offset) };
}

/*
 * A unit's piece of a section of a .dwp file. The index has a header, a hash table of the units'
 * ids and then of their rows, a row with the id of each column, rows of offsets and rows of sizes.
 */
static struct elf_bytes piece_in_package(struct elf_bytes section, const struct elf_bytes *index,
					 uint64_t id, uint32_t column)
{
	uint64_t columns = MIN(number_at(index, 4, 4), UINT8_MAX), units = number_at(index, 8, 4);
	uint64_t slots = MIN(number_at(index, 12, 4), index->size / 12);
	uint64_t table = INDEX_HEADER_BYTES + 12 * slots, row = 0;

	for (uint64_t i = 0; !row && i < slots; i++)
		if (number_at(index, INDEX_HEADER_BYTES + 8 * i, 8) == id)
			row = number_at(index, INDEX_HEADER_BYTES + 8 * slots + 4 * i, 4);
	for (uint64_t i = 0; row && i < columns; i++)
		if (number_at(index, table + 4 * i, 4) == column)
			return slice(
				section, number_at(index, table + 4 * (row * columns + i), 4),
				number_at(index, table + 4 * ((row + units) * columns + i), 4));
	return (struct elf_bytes){ 0 };
}

static struct elf_bytes bytes_of_part(const struct part *part, const struct dwarf_file *file,
				      Dwarf_Die *skeleton, uint64_t id)
{
	struct elf_bytes index = elf_section_bytes(file->shared_elf, ".debug_cu_index");
	struct elf_bytes section = elf_section_bytes(file->shared_elf, part->name);
	Dwarf_Attribute attribute;
	Dwarf_Word start = 0;

	if (!part->in_program)
		return index.size && part->column
			       ? piece_in_package(section, &index, id, part->column)
			       : section;
	dwarf_formudata(either(skeleton, part->starts[0], part->starts[1], &attribute), &start);
	return slice(elf_section_bytes(dwarf_getelf(file->dwarf), part->in_program), start,
		     UINT64_MAX);
}

static Elf64_Shdr add_section(struct bytes *image, struct bytes *names, const char *name,
			      struct elf_bytes content)
{
	Elf64_Shdr header = { names->data.count, SHT_PROGBITS, .sh_offset = image->data.count,
			      .sh_size = content.size, .sh_addralign = 1 };

	bytes_put_raw(image, content.start, content.size);
	bytes_put_raw(names, name, strlen(name) + 1);
	return header;
}

static void make_image(struct bytes *image, const struct dwarf_file *file, Dwarf_Die *skeleton,
		       uint64_t id)
{
	__cleanup(bytes_free) struct bytes names = { 0 };
	Elf64_Shdr sections[ARRAY_SIZE(parts) + 2] = { 0 };
	Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_REL,
		.e_version = EV_CURRENT,
		.e_ehsize = sizeof(header),
		.e_shentsize = sizeof(*sections),
		.e_shnum = ARRAY_SIZE(sections),
		.e_shstrndx = ARRAY_SIZE(sections) - 1,
	};

	bytes_put_raw(image, &header, sizeof(header));
	bytes_put_raw(&names, "", 1);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		sections[i + 1] = add_section(image, &names, parts[i].name,
					      bytes_of_part(&parts[i], file, skeleton, id));
	sections[header.e_shstrndx] = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
						    .sh_offset = image->data.count,
						    .sh_size = names.data.count };
	bytes_put_raw(image, names.data.items, names.data.count);
	bytes_put_raw(image, &(uint64_t){ 0 }, -image->data.count % sizeof(uint64_t));
	header.e_shoff = image->data.count;
	bytes_put_raw(image, sections, sizeof(sections));
	image->failed |= names.failed;
	if (!image->failed)
		memcpy(image->data.items, &header, sizeof(header));
}

static uint64_t id_of(Dwarf_Die *unit)
{
	uint64_t id = 0;

	dwarf_cu_info(unit->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL);
	return id;
}

bool split_unit_open(struct split_unit *unit, const struct dwarf_file *file, Dwarf_Die *skeleton)
{
	uint64_t id = id_of(skeleton);
	Dwarf_CU *next = NULL;

	if (!file->shared_elf || !id)
		return false;
	make_image(&unit->image, file, skeleton, id);
	if (unit->image.failed)
		return false;
	unit->elf = elf_memory((char *)unit->image.data.items, unit->image.data.count);
	unit->dwarf = dwarf_begin_elf(unit->elf, DWARF_C_READ, NULL);
	if (dwarf_lowpc(skeleton, &unit->base) < 0)
		unit->base = 0;
	while (dwarf_get_units(unit->dwarf, next, &next, NULL, NULL, &unit->die, NULL) == 0)
		if (unit->die.addr && id_of(&unit->die) == id)
			return true;
	return false;
}

void split_unit_close(struct split_unit *unit)
{
	dwarf_end(unit->dwarf);
	elf_end(unit->elf);
	bytes_free(&unit->image);
}
