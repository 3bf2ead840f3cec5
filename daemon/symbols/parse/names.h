/* What is made from a file's symbols. */
#pragma once

#include "daemon/symbols/parse/symbol.h"

/*
 * Writes a table (daemon/symbols/table.h). `bias` serves only if there is no `code`. `derived` has
 * the bounds of functions that the file itself does not list.
 */
int names_write(Elf *code, Elf *debug, uint64_t bias, const struct symbol_list *derived,
		int out_fd);

/*
 * The file offset of a function, by its plain or demangled name. -ENOENT: there is none, or
 * -ENODATA if the file is stripped. -ENOTUNIQ: there are several. -ELIBACC: it is a resolver.
 */
int names_find_function(Elf *code, Elf *debug, const char *name, uint64_t *ret_offset);

struct function_extent {
	uint64_t offset, size, address;
	uint16_t machine;
};

/* The function that holds a file offset. -ENOENT if no symbol covers it. */
int names_function_at(Elf *code, Elf *debug, uint64_t offset, struct function_extent *ret);
