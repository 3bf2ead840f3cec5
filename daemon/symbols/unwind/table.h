/* Makes the table by which BPF unwinds through one file's code. */
#pragma once

#include "daemon/symbols/parse/symbol.h"

/* Changes whenever a file would get another table. Part of a cached table's name. */
#define UNWIND_TABLE_VERSION 7

/*
 * Writes the table at the descriptor's position, which is the start of an empty file. Works for
 * an image of the vDSO too. `debug` is the file's debug file, or NULL. -ENODATA if the file has no
 * code of this architecture. Makes no system call but to read, write and allocate.
 */
int unwind_table_write(Elf *elf, Elf *debug, int out_fd);
/* Lists, with the name "", the functions for which that would derive rows. */
int unwind_list_derived(Elf *elf, struct symbol_list *ret);
