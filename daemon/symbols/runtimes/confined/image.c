#include "daemon/symbols/runtimes/confined/image.h"

#include <dwarf.h>

#include "daemon/symbols/parse/elf.h"
#include "include/arch.h"
#include "lib/u64map.h"

/* Fewer jumps to one function than this may be bytes that only look like jumps. */
#define COLD_PART_LEAST_JUMPS 3

/* The index that linkers write in .eh_frame_hdr. */
struct function_index {
	uint8_t version, frame_encoding, count_encoding, entry_encoding;
	int32_t frame;
	uint32_t count;
	struct {
		int32_t start, description;
	} entries[];
};

struct wanted_symbol {
	const char *name;
	struct extent extent;
};

static bool next_segment(const struct image *image, int *index, uint32_t type, GElf_Phdr *ret)
{
	while (gelf_getphdr(image->elf, (*index)++, ret))
		if (ret->p_type == type)
			return true;
	return false;
}

int image_open(Elf *elf, struct image *ret)
{
	struct image image = { .elf = elf };
	uint64_t largest = 0;
	GElf_Phdr segment;
	GElf_Ehdr header;

	if (!elf || !gelf_getehdr(elf, &header) || header.e_machine != ARCH_ELF_MACHINE ||
	    gelf_getclass(elf) != ELFCLASS64)
		return -ENOEXEC;
	for (int i = 0; next_segment(&image, &i, PT_LOAD, &segment);) {
		if (segment.p_flags & PF_X && segment.p_filesz > largest) {
			largest = segment.p_filesz;
			image.bias = segment.p_vaddr - segment.p_offset;
		}
	}
	if (!largest)
		return -ENOEXEC;
	*ret = image;
	return 0;
}

bool image_each_symbol(const struct image *image,
		       bool (*each)(void *data, const char *name, struct extent extent), void *data)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
		Elf_Data *symbols;
		GElf_Shdr header;
		GElf_Sym symbol;

		if (!gelf_getshdr(section, &header) ||
		    (header.sh_type != SHT_DYNSYM && header.sh_type != SHT_SYMTAB))
			continue;
		symbols = elf_getdata(section, NULL);
		for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
			const char *name = elf_strptr(image->elf, header.sh_link, symbol.st_name);
			uint64_t start = symbol.st_value;

			if (GELF_ST_TYPE(symbol.st_info) != STT_TLS)
				start -= image->bias;
			if (name && symbol.st_shndx != SHN_UNDEF &&
			    each(data, name, (struct extent){ start, start + symbol.st_size }))
				return true;
		}
	}
	return false;
}

static bool match_symbol(void *data, const char *name, struct extent extent)
{
	struct wanted_symbol *wanted = data;
	const char *suffix = name[0] == wanted->name[0] ? skip_prefix(name, wanted->name) : NULL;

	if (!suffix || (*suffix && (*suffix != '.' || strstr(suffix, ".cold"))))
		return false;
	wanted->extent = extent;
	return true;
}

struct extent image_symbol(const struct image *image, const char *name)
{
	struct wanted_symbol wanted = { .name = name };

	image_each_symbol(image, match_symbol, &wanted);
	return wanted.extent;
}

/* A note holds three addresses, the probe's first, and then its provider and its name. */
uint64_t image_probe(const struct image *image, const char *name)
{
	const size_t addresses = 3 * sizeof(uint64_t), length = strlen(name) + 1;
	GElf_Shdr header;
	Elf_Scn *section = elf_section_named(image->elf, ".note.stapsdt", &header);
	Elf_Data *notes = section ? elf_getdata(section, NULL) : NULL;
	size_t owner_at, text_at;
	GElf_Nhdr note;

	for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &owner_at, &text_at));) {
		const char *text = (const char *)notes->d_buf + text_at;
		size_t skipped =
			note.n_descsz > addresses
				? addresses + strnlen(text + addresses, note.n_descsz - addresses) +
					  1
				: note.n_descsz;
		uint64_t address;

		if (skipped + length > note.n_descsz || memcmp(text + skipped, name, length) != 0)
			continue;
		memcpy(&address, text, sizeof(address));
		return address - image->bias;
	}
	return 0;
}

/* A segment's bytes, or NULL if the file is shorter than it claims. */
static const uint8_t *segment_bytes(const struct image *image, const GElf_Phdr *segment)
{
	size_t size = 0;
	const char *file = elf_rawfile(image->elf, &size);

	return file && segment->p_offset <= size && segment->p_filesz <= size - segment->p_offset
		       ? (const uint8_t *)file + segment->p_offset
		       : NULL;
}

const void *image_bytes(const struct image *image, uint64_t address, size_t size)
{
	GElf_Phdr segment;

	for (int i = 0; next_segment(image, &i, PT_LOAD, &segment);) {
		const uint8_t *bytes = segment_bytes(image, &segment);
		uint64_t at = address + image->bias - segment.p_vaddr;

		if (bytes && at <= segment.p_filesz && size <= segment.p_filesz - at)
			return bytes + at;
	}
	return NULL;
}

static uint64_t search_segments(const struct image *image, uint32_t flags, uint64_t from,
				const void *bytes, size_t size)
{
	GElf_Phdr segment;

	for (int i = 0; next_segment(image, &i, PT_LOAD, &segment);) {
		const uint8_t *all = segment_bytes(image, &segment), *found;
		uint64_t start = segment.p_vaddr - image->bias, skip = MAX(from, start) - start;

		if (!all || skip >= segment.p_filesz || (segment.p_flags & flags) != flags)
			continue;
		found = memmem(all + skip, segment.p_filesz - skip, bytes, size);
		if (found)
			return start + (uint64_t)(found - all);
	}
	return 0;
}

uint64_t image_search(const struct image *image, uint64_t from, const void *bytes, size_t size)
{
	return search_segments(image, 0, from, bytes, size);
}

static Elf_Data *relocations(const struct image *image)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_section_named(image->elf, ".rela.dyn", &header);

	return section ? elf_getdata(section, NULL) : NULL;
}

/* Some linkers leave a pointer's value in place, and some only in its relocation. */
bool image_each_pointer_to(const struct image *image, uint64_t target,
			   bool (*each)(void *data, uint64_t address), void *data)
{
	uint64_t value = target + image->bias;
	Elf_Data *list = relocations(image);
	GElf_Rela entry;

	for (int i = 0; list && gelf_getrela(list, i, &entry); i++)
		if (!GELF_R_SYM(entry.r_info) && (uint64_t)entry.r_addend == value &&
		    each(data, entry.r_offset - image->bias))
			return true;
	for (uint64_t at = 0; (at = search_segments(image, PF_W, at + 1, &value, sizeof(value)));)
		if (at % sizeof(value) == 0 && each(data, at))
			return true;
	return false;
}

uint64_t image_pointer(const struct image *image, uint64_t address)
{
	const void *bytes = image_bytes(image, address, sizeof(uint64_t));
	Elf_Data *list = relocations(image);
	uint64_t value = 0;
	GElf_Rela entry;

	if (bytes)
		memcpy(&value, bytes, sizeof(value));
	for (int i = 0; !value && list && gelf_getrela(list, i, &entry); i++)
		if (!GELF_R_SYM(entry.r_info) && entry.r_offset - image->bias == address)
			value = (uint64_t)entry.r_addend;
	return value ? value - image->bias : 0;
}

struct extent image_function(const struct image *image, uint64_t address)
{
	const struct function_index *index;
	uint64_t origin, start, description;
	const uint32_t *fields;
	size_t low = 0, high;
	GElf_Phdr segment;
	int i = 0;

	if (!next_segment(image, &i, PT_GNU_EH_FRAME, &segment))
		return (struct extent){ 0 };
	origin = segment.p_vaddr - image->bias;
	index = image_bytes(image, origin, MAX(segment.p_filesz, sizeof(*index)));
	if (!index || (uintptr_t)index % sizeof(uint32_t) || !index->count ||
	    index->entry_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
	    sizeof(*index) + index->count * sizeof(index->entries[0]) > segment.p_filesz)
		return (struct extent){ 0 };
	for (high = index->count; high - low > 1;) {
		size_t middle = (low + high) / 2;

		*(origin + (uint64_t)index->entries[middle].start <= address ? &low : &high) =
			middle;
	}
	start = origin + (uint64_t)index->entries[low].start;
	description = origin + (uint64_t)index->entries[low].description;
	/* Its length, its common entry, the function's start and the function's size. */
	fields = image_bytes(image, description, 4 * sizeof(uint32_t));
	if (!fields || (uintptr_t)fields % sizeof(uint32_t) || address - start >= fields[3])
		return (struct extent){ 0 };
	return (struct extent){ start, start + fields[3] };
}

/* The other function that most jumps of one kind in this one lead to. */
static struct extent usual_jump_target(const struct image *image, struct extent function,
				       bool conditional)
{
	const uint8_t *code = image_bytes(image, function.start, function.end - function.start);
	__cleanup(u64map_free) struct u64map jumps = { 0 };
	uint64_t most = COLD_PART_LEAST_JUMPS - 1;
	struct extent best = { 0 };

	for (uint64_t at = function.start; code && at + sizeof(__u64) <= function.end;
	     at += ARCH_INSTRUCTION_ALIGNMENT) {
		struct extent part;
		uint64_t *count;
		__u64 bytes;

		memcpy(&bytes, code + (at - function.start), sizeof(bytes));
		if (!arch_jump_distance(bytes, conditional))
			continue;
		part = image_function(image, at + (uint64_t)arch_jump_distance(bytes, conditional));
		if (!part.end || part.start == function.start)
			continue;
		count = u64map_slot(&jumps, part.start);
		if (count && ++*count > most) {
			most = *count;
			best = part;
		}
	}
	return best;
}

/* No other function is the target of conditional jumps. */
struct extent image_cold_part(const struct image *image, struct extent function)
{
	return usual_jump_target(image, function, true);
}

struct extent image_hot_part(const struct image *image, struct extent cold)
{
	struct extent hot = usual_jump_target(image, cold, false);

	return hot.end && image_cold_part(image, hot).start == cold.start ? hot
									  : (struct extent){ 0 };
}
