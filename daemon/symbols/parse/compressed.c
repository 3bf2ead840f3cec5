/* elf_compress() would write to the file's image, which is mapped read-only, and lacks zstd. */
#include "daemon/symbols/parse/compressed.h"

#include <zlib.h>
#include <zstd.h>

#include "daemon/symbols/parse/cursor.h"

#define UNPACKED_MAX (256 * MIB)
/* The old form: "ZLIB", and the size with its high byte first. */
#define OLD_HEADER_SIZE 12

static struct elf_bytes unpack(struct elf_bytes packed, size_t header_size, uint64_t size,
			       bool is_zstd, void **ret_copy)
{
	__autofree uint8_t *copy = size <= UNPACKED_MAX ? malloc(size) : NULL;
	const uint8_t *from = packed.start + header_size;
	size_t left = packed.size - header_size;

	if (!copy || packed.size < header_size ||
	    (is_zstd ? ZSTD_decompress(copy, size, from, left) != size
		     : uncompress(copy, &size, from, left) != Z_OK))
		return (struct elf_bytes){ 0 };
	*ret_copy = TAKE(copy);
	return (struct elf_bytes){ *ret_copy, .size = size };
}

struct elf_bytes elf_debug_section(Elf *elf, const char *name, void **ret_copy)
{
	struct elf_bytes bytes;
	char full_name[64];
	GElf_Shdr header;
	GElf_Chdr packed;

	snprintf(full_name, sizeof(full_name), ".zdebug_%s", name);
	bytes = elf_section_bytes(elf, full_name);
	if (bytes.size)
		return unpack(bytes, OLD_HEADER_SIZE, __builtin_bswap64(number_at(&bytes, 4, 8)),
			      false, ret_copy);
	snprintf(full_name, sizeof(full_name), ".debug_%s", name);
	bytes = elf_section_bytes(elf, full_name);
	if (!bytes.size || !gelf_getchdr(elf_section_named(elf, full_name, &header), &packed))
		return bytes;
	return unpack(bytes, gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT), packed.ch_size,
		      packed.ch_type != ELFCOMPRESS_ZLIB, ret_copy);
}
