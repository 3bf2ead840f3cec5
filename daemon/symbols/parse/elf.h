/*
 * The outline of an ELF file. Like everything in this folder, it runs only in a confined parser
 * (daemon/symbols/helper/sandbox.h).
 */
#pragma once

#include <gelf.h>

#include "daemon/symbols/key.h"
#include "lib/vec.h"

DEFINE_CLEANUP(Elf *, elf_end)

/* NULL if `fd` is negative or the file is not ELF. It stays mapped until the parser ends. */
Elf *elf_from_fd(int fd);
/* NULL if there is no such section, or it has no bytes in the file. */
Elf_Scn *elf_section_named(Elf *elf, const char *name, GElf_Shdr *ret_header);

/* Bytes of a file, and the address that they are linked at. */
struct elf_bytes {
	const uint8_t *start;
	size_t size;
	uint64_t address;
};

/* A section as it is in the file. Empty if there is none. */
struct elf_bytes elf_section_bytes(Elf *elf, const char *name);
/* The bytes from an address to the end of its segment. Empty if the file has none there. */
struct elf_bytes elf_bytes_from(Elf *elf, uint64_t address);
bool elf_is_go(Elf *elf);

/* What it takes to name a file in the cache and to find its debug files. */
struct elf_facts {
	char build_id[BUILD_ID_SIZE];
	char debuglink[256];
	uint32_t debuglink_crc;
	char alt_build_id[BUILD_ID_SIZE], alt_path[1024]; /* Of DWARF shared through dwz. */
	uint64_t bias;
	/* Bytes, since a parser may leave any value in them. */
	uint8_t has_bias, has_symtab, has_dwarf;
};

void elf_read_facts(Elf *elf, struct elf_facts *ret);

/* How a file's offsets and addresses correspond. */
struct segment {
	uint64_t offset, address;
	uint64_t size; /* Of code, in the file; of data, in memory. */
	bool code;
};

struct layout {
	VEC(struct segment) segments;
};

/* With no `elf`, code lies at its offset plus `bias`. */
int layout_read(Elf *elf, uint64_t bias, struct layout *ret);
void layout_free(struct layout *layout);
/* The segment of code, or else of data, that holds an address. NULL if there is none. */
const struct segment *layout_segment(const struct layout *layout, uint64_t address, bool code);
bool layout_offset(const struct layout *layout, uint64_t address, bool code, uint64_t *ret);
/* For code only. */
bool layout_address(const struct layout *layout, uint64_t offset, uint64_t *ret);
