/* Reads an ELF file's headers and notes. */
#include "daemon/symbols/parse/elf.h"

#include <elfutils/libdwelf.h>
#include <sys/mman.h>

#define SEGMENTS_MAX 64

/*
 * libelf would map the file itself, but falls back on read() where it may not call fstat(), as on
 * FUSE, and then takes a failed read for a missing section. That must not reach the cache.
 */
Elf *elf_from_fd(int fd)
{
	off_t size = lseek(fd, 0, SEEK_END);
	void *image = size > 0 ? mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0) : MAP_FAILED;
	Elf *elf;

	/* Only for FUSE's direct I/O, since the kernel writes uprobes into a private mapping. */
	if (size > 0 && image == MAP_FAILED)
		image = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
	elf_version(EV_CURRENT);
	elf = image == MAP_FAILED ? NULL : elf_memory(image, size);
	if (elf_kind(elf) == ELF_K_ELF)
		return elf;
	elf_end(elf);
	return NULL;
}

Elf_Scn *elf_section_named(Elf *elf, const char *name, GElf_Shdr *ret_header)
{
	size_t names;

	if (!elf || elf_getshdrstrndx(elf, &names) < 0)
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const char *found =
			gelf_getshdr(section, ret_header) && ret_header->sh_type != SHT_NOBITS
				? elf_strptr(elf, names, ret_header->sh_name)
				: NULL;

		if (found && streq(found, name))
			return section;
	}
	return NULL;
}

struct elf_bytes elf_section_bytes(Elf *elf, const char *name)
{
	GElf_Shdr header;
	const Elf_Data *data = elf_rawdata(elf_section_named(elf, name, &header), NULL);

	if (!data || !data->d_buf)
		return (struct elf_bytes){ 0 };
	return (struct elf_bytes){ data->d_buf, MIN(data->d_size, UINT32_MAX), header.sh_addr };
}

struct elf_bytes elf_bytes_from(Elf *elf, uint64_t address)
{
	size_t size = 0;
	const uint8_t *image = (const uint8_t *)elf_rawfile(elf, &size);
	GElf_Phdr header;

	for (int i = 0; i < SEGMENTS_MAX && gelf_getphdr(elf, i, &header); i++) {
		uint64_t into = address - header.p_vaddr, offset = header.p_offset + into;

		if (header.p_type == PT_LOAD && into < header.p_filesz && offset < size)
			return (struct elf_bytes){ image + offset,
						   MIN(header.p_filesz - into, size - offset),
						   address };
	}
	return (struct elf_bytes){ 0 };
}

static bool has_section(Elf *elf, const char *name)
{
	GElf_Shdr header;

	return elf_section_named(elf, name, &header);
}

bool elf_is_go(Elf *elf)
{
	return has_section(elf, ".gopclntab") || has_section(elf, ".go.buildinfo") ||
	       has_section(elf, ".note.go.buildid");
}

/* The section holds a path, a NUL and a build id. */
static void read_alt_link(Elf *elf, struct elf_facts *facts)
{
	struct elf_bytes link = elf_section_bytes(elf, ".gnu_debugaltlink");
	size_t length = link.size ? strnlen((const char *)link.start, link.size) + 1 : 0;

	if (length >= link.size || length > sizeof(facts->alt_path) ||
	    link.size - length > BUILD_ID_MAX_BYTES)
		return;
	memcpy(facts->alt_path, link.start, length);
	hex_encode(link.start + length, link.size - length, facts->alt_build_id);
}

static void read_bias(Elf *elf, struct elf_facts *facts)
{
	__cleanup(layout_free) struct layout layout = { 0 };

	if (layout_read(elf, 0, &layout) < 0)
		return;
	vec_foreach(segment, &layout.segments) {
		if (!segment->code)
			continue;
		if (facts->has_bias && facts->bias != segment->address - segment->offset) {
			facts->has_bias = false;
			return;
		}
		facts->bias = segment->address - segment->offset;
		facts->has_bias = true;
	}
}

void elf_read_facts(Elf *elf, struct elf_facts *ret)
{
	const void *id;
	ssize_t id_size = dwelf_elf_gnu_build_id(elf, &id);
	const char *link;

	*ret = (struct elf_facts){
		.has_symtab = has_section(elf, ".symtab"),
		.has_dwarf = has_section(elf, ".debug_info") || has_section(elf, ".zdebug_info"),
	};
	if (id_size >= 2 && id_size <= BUILD_ID_MAX_BYTES)
		hex_encode(id, id_size, ret->build_id);
	link = dwelf_elf_gnu_debuglink(elf, &ret->debuglink_crc);
	if (link)
		snprintf(ret->debuglink, sizeof(ret->debuglink), "%s", link);
	read_alt_link(elf, ret);
	read_bias(elf, ret);
}

int layout_read(Elf *elf, uint64_t bias, struct layout *ret)
{
	size_t count = 0;

	if (!elf)
		return vec_push(&ret->segments, (struct segment){ 0, bias, INT64_MAX, true });
	elf_getphdrnum(elf, &count);
	for (size_t i = 0; i < MIN(count, UINT16_MAX) && ret->segments.count < SEGMENTS_MAX; i++) {
		GElf_Phdr header;
		bool code;

		if (!gelf_getphdr(elf, (int)i, &header) || header.p_type != PT_LOAD)
			continue;
		code = header.p_flags & PF_X;
		if (vec_push(&ret->segments,
			     (struct segment){ header.p_offset, header.p_vaddr,
					       code ? header.p_filesz : header.p_memsz, code }) < 0)
			return -ENOMEM;
	}
	return 0;
}

void layout_free(struct layout *layout)
{
	vec_free(&layout->segments);
}

const struct segment *layout_segment(const struct layout *layout, uint64_t address, bool code)
{
	vec_foreach(segment, &layout->segments)
		if (segment->code == code && address - segment->address < segment->size)
			return segment;
	return NULL;
}

bool layout_offset(const struct layout *layout, uint64_t address, bool code, uint64_t *ret)
{
	const struct segment *segment = layout_segment(layout, address, code);

	if (segment)
		*ret = address - segment->address + segment->offset;
	return segment;
}

bool layout_address(const struct layout *layout, uint64_t offset, uint64_t *ret)
{
	vec_foreach(segment, &layout->segments) {
		if (segment->code && offset - segment->offset < segment->size) {
			*ret = offset - segment->offset + segment->address;
			return true;
		}
	}
	return false;
}
