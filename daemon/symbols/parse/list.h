/* All the symbols of a file, from wherever it keeps them. */
#pragma once

#include "daemon/symbols/parse/symbol.h"

/* Either file may be NULL. */
int symbol_list_read(struct symbol_list *list, Elf *code, Elf *debug);
/*
 * Leaves the best name for each address, and ends each symbol before the next. Adds functions
 * with the name "" where .eh_frame tells of one that has no symbol.
 */
int symbol_list_settle(struct symbol_list *list, Elf *code);
/* Adds to a settled list those of `functions`, which are in order, that overlap none in it. */
int symbol_list_add_between(struct symbol_list *list, const struct symbol_list *functions);
void symbol_list_free(struct symbol_list *list);
/* Adds the functions in Go's own table. */
int symbol_list_add_go(struct symbol_list *list, Elf *code);
