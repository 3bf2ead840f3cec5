#include "daemon/symbols/parse/dwarf.h"

#include <zstd.h>

#define COMPRESSED_WITH_ZSTD 2 /* ELFCOMPRESS_ZSTD, which glibc has from 2.37. */
#define UNPACKED_MAX (4 * GIB)
#define ZSTD_RATIO_MAX (128 * KIB / 4) /* Its largest block takes at least four bytes. */

struct image {
	char *bytes;
	size_t size;
};

/* libelf unpacks sections, and libdwfl relocates them, by writing to the image. */
static bool will_be_written(Elf *elf)
{
	GElf_Shdr section;
	GElf_Ehdr header;

	for (Elf_Scn *it = NULL; (it = elf_nextscn(elf, it));)
		if (gelf_getshdr(it, &section) && (section.sh_flags & SHF_COMPRESSED))
			return true;
	return elf_section_named(elf, ".zdebug_info", &section) ||
	       (gelf_getehdr(elf, &header) && header.e_type == ET_REL);
}

/* Points a section's header, in the copy of its file, at new bytes. */
static void move_section(Elf *elf, Elf_Scn *section, const struct image *copy, size_t offset)
{
	bool wide = gelf_getclass(elf) == ELFCLASS64;
	size_t size = wide ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr), at;
	Elf32_Shdr narrow;
	GElf_Shdr header;
	GElf_Ehdr file;

	if (!gelf_getehdr(elf, &file) || !gelf_getshdr(section, &header))
		return;
	header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
	header.sh_offset = offset;
	header.sh_size = copy->size - offset;
	narrow = (Elf32_Shdr){ header.sh_name,	 header.sh_type,   header.sh_flags,
			       header.sh_addr,	 header.sh_offset, header.sh_size,
			       header.sh_link,	 header.sh_info,   header.sh_addralign,
			       header.sh_entsize };
	at = file.e_shoff + elf_ndxscn(section) * size;
	if (at < offset && size <= offset - at)
		memcpy(copy->bytes + at, wide ? (void *)&header : (void *)&narrow, size);
}

/* libelf knows zstd only from 0.189, so such a section is unpacked to the end of the copy. */
static int unpack_zstd(Elf *elf, Elf_Scn *section, struct image *copy)
{
	size_t skip = gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT), offset = roundup(copy->size, 8);
	const Elf_Data *packed;
	GElf_Chdr header;
	char *grown;

	if (!gelf_getchdr(section, &header) || header.ch_type != COMPRESSED_WITH_ZSTD)
		return 0;
	packed = elf_rawdata(section, NULL);
	if (!packed || packed->d_size < skip || header.ch_size > UNPACKED_MAX ||
	    header.ch_size / ZSTD_RATIO_MAX > packed->d_size)
		return -ENODATA;
	grown = realloc(copy->bytes, offset + header.ch_size);
	if (!grown)
		return -ENOMEM;
	*copy = (struct image){ grown, offset + header.ch_size };
	if (ZSTD_decompress(grown + offset, header.ch_size, (char *)packed->d_buf + skip,
			    packed->d_size - skip) != header.ch_size)
		return -ENODATA;
	move_section(elf, section, copy, offset);
	return 0;
}

/* The file as libdw can read it. If that takes a copy, *ret_copy is to be freed. */
static int readable_image(Elf *elf, struct image *ret, char **ret_copy)
{
	const char *mapped = ret->bytes = elf_rawfile(elf, &ret->size);
	int r = 0;

	if (!mapped)
		return -ENODATA;
	if (!will_be_written(elf))
		return 0;
	ret->bytes = malloc(ret->size);
	if (!ret->bytes)
		return -ENOMEM;
	memcpy(ret->bytes, mapped, ret->size);
	for (Elf_Scn *section = NULL; r == 0 && (section = elf_nextscn(elf, section));)
		r = unpack_zstd(elf, section, ret);
	*ret_copy = ret->bytes;
	return r;
}

static int no_other_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
			 const char *file, const char *link, GElf_Word crc, char **ret_path)
{
	return -1;
}

int dwarf_file_open(struct dwarf_file *file, Elf *elf, Elf *shared)
{
	static const Dwfl_Callbacks callbacks = {
		.find_debuginfo = no_other_file,
		.section_address = dwfl_offline_section_address,
	};
	struct image image;
	int r = readable_image(elf, &image, &file->copies[0]);

	if (r < 0)
		return r;
	/* libdwfl applies a kernel module's relocations to its DWARF. */
	file->session = dwfl_begin(&callbacks);
	file->module = dwfl_report_offline_memory(file->session, "", "", image.bytes, image.size);
	dwfl_report_end(file->session, NULL, NULL);
	file->dwarf = file->module ? dwfl_module_getdwarf(file->module, &file->bias) : NULL;
	if (!file->dwarf)
		return -ENODATA;
	if (!shared || readable_image(shared, &image, &file->copies[1]) < 0)
		return 0;
	file->shared_elf = elf_memory(image.bytes, image.size);
	file->shared = dwarf_begin_elf(file->shared_elf, DWARF_C_READ, NULL);
	if (file->shared)
		dwarf_setalt(file->dwarf, file->shared);
	return 0;
}

void dwarf_file_close(struct dwarf_file *file)
{
	dwfl_end(file->session);
	dwarf_end(file->shared);
	elf_end(file->shared_elf);
	free(file->copies[0]);
	free(file->copies[1]);
}

/* The code of a local class or a lambda may be described inside the function that has it. */
static int walk(Dwarf_Die *parent, unsigned int depth, int (*each)(void *data, Dwarf_Die *function),
		void *data)
{
	Dwarf_Die die;
	int r = 0;

	if (depth > DWARF_NESTING_MAX || dwarf_child(parent, &die) != 0)
		return 0;
	do {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_subprogram)
			r = each(data, &die);
		if (r == 0 && tag != DW_TAG_inlined_subroutine)
			r = walk(&die, depth + 1, each, data);
	} while (r == 0 && dwarf_siblingof(&die, &die) == 0);
	return r;
}

int dwarf_each_function(Dwarf_Die *parent, int (*each)(void *data, Dwarf_Die *function), void *data)
{
	return walk(parent, 0, each, data);
}

const char *dwarf_function_name(Dwarf_Die *function)
{
	Dwarf_Attribute attribute;
	const char *linked = dwarf_formstring(
		dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute)
			?: dwarf_attr_integrate(function, DW_AT_MIPS_linkage_name, &attribute));

	/* Only a mangled name says more: C's may be an internal alias, such as __GI_memcpy. */
	if (linked && (skip_prefix(linked, "_Z") || skip_prefix(linked, "_R")))
		return linked;
	return dwarf_diename(function) ?: "";
}
