/* Opens the DWARF of an ELF file, however its sections are compressed, and walks its entries. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include "daemon/symbols/parse/elf.h"

/* Zero it and give it __cleanup(dwarf_file_close). */
struct dwarf_file {
	Dwarf *dwarf;
	Dwfl_Module *module; /* For its symbols, whose addresses are DWARF's plus `bias`. */
	Dwarf_Addr bias;

	Dwfl *session;
	Dwarf *shared;
	Elf *shared_elf;
	char *copies[2];
};

/*
 * `shared` is what .gnu_debugaltlink names, a file of split DWARF, or NULL. -ENODATA if there is no
 * DWARF to read.
 */
int dwarf_file_open(struct dwarf_file *file, Elf *elf, Elf *shared);
void dwarf_file_close(struct dwarf_file *file);

/* Calls `each` for every function below an entry, until it fails. */
int dwarf_each_function(Dwarf_Die *parent, int (*each)(void *data, Dwarf_Die *function),
			void *data);
/* The name of a function or of an inlined call, as a symbol table would have it; or "". */
const char *dwarf_function_name(Dwarf_Die *function);

/* Entries nest no deeper than this in sound DWARF. */
#define DWARF_NESTING_MAX 256
