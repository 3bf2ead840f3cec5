/* The frame description entries (FDEs) of .eh_frame and .debug_frame. */
#pragma once

#include "daemon/symbols/parse/cursor.h"

struct cfi_section {
	Elf *elf;
	struct elf_bytes bytes;
	bool is_eh_frame;
};

/* Empty if the file is NULL or has none. It is found even without section headers. */
struct cfi_section cfi_find_eh_frame(Elf *elf);

/* An FDE, with what it takes from its common information entry (CIE). */
struct fde {
	uint64_t offset;	/* In its section. */
	uint64_t address, size; /* Of its code. */
	uint64_t code_factor, data_factor, return_column;
	bool is_signal;
	struct cursor common_code, code; /* The two programs that give its rows. */
};

/* Reads the first sound FDE from *offset on, and moves past it. A damaged one is left out. */
bool fde_next(const struct cfi_section *section, uint64_t *offset, struct fde *ret);
