/* Names for code that only jumps elsewhere, which are found by reading it. */
#pragma once

#include "daemon/symbols/parse/symbol.h"

/* Adds the stubs of the procedure linkage table, each named for the function that it calls. */
int stubs_add_plt(struct symbol_list *list, Elf *code);
/* Where a short function of x86 leads, if it ends with a direct jump. Otherwise 0. */
uint64_t stubs_final_jump(Elf *code, const struct symbol *function);
