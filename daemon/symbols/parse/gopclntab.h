/* The table that Go's runtime keeps for its own stack traces. It survives stripping. */
#pragma once

#include "daemon/symbols/parse/elf.h"

/* A table starts with the number of the release that brought its layout. */
#define GO_MAGIC_1_2 0xfffffffb
#define GO_MAGIC_1_16 0xfffffffa
#define GO_MAGIC_1_18 0xfffffff0
#define GO_MAGIC_1_20 0xfffffff1

struct go_table {
	struct elf_bytes bytes;
	uint32_t magic;
	size_t word, field; /* The sizes of a pointer, and of an entry or a position in a pair. */
	uint64_t count;
	uint64_t text;				/* The address from which its entries count. */
	uint64_t names, values, pairs, records; /* The offsets of its parts. */
};

struct go_function {
	uint64_t address, size;
	uint64_t record; /* Its offset in the table. */
	const char *name;
};

/* False if the bytes do not start with a table. */
bool go_table_parse(struct elf_bytes bytes, struct go_table *ret);
/* False if there is none, or nothing tells where its code is. */
bool go_table_find(Elf *code, struct go_table *ret);
/* They are in order of address. False past the last, and for one that is damaged. */
bool go_table_function(const struct go_table *table, uint64_t index, struct go_function *ret);
