/* One symbol of a file, and a list of them. */
#pragma once

#include "daemon/symbols/parse/dwarf.h"

struct symbol {
	uint64_t address, size;
	const char *name; /* As the file has it. */
	uint8_t binding;  /* STB_GLOBAL... */
	bool data, plt;
	bool indirect;	  /* A resolver, which picks the real function when the file is loaded. */
	bool unsized;	  /* Then `size` reaches to the end of its section. */
	bool old_version; /* Kept for old programs: memcpy@GLIBC_2.2.5. */
};

/* Zero it and give it __cleanup(symbol_list_free). Names are borrowed from the files. */
struct symbol_list {
	VEC(struct symbol) symbols;
	bool complete; /* Static functions are listed too. */
	bool only_go;  /* But only Go's: a stripped program with cgo has others. */
	struct dwarf_file dwarf;
	Elf *mini;
	char *mini_image;
};
