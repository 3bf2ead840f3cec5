/* The dynamic symbols of a file that has no section headers, found as the loader finds them. */
#pragma once

#include "daemon/symbols/parse/elf.h"

struct dynamic_symbols {
	Elf_Data *symbols; /* For gelf_getsym(); NULL if there are none. */
	struct elf_bytes strings;
};

struct dynamic_symbols dynamic_symbols_find(Elf *elf);
/* NULL if the name is not whole. */
const char *dynamic_symbol_name(const struct dynamic_symbols *table, const GElf_Sym *symbol);
