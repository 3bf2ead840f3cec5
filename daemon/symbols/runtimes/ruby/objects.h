/* Reads Ruby's strings, arrays and symbols, and the names of its classes. */
#pragma once

#include "daemon/symbols/runtimes/confined/runtime.h"

/* What the reader needs beside `struct ruby_layout`. */
struct ruby_build {
	uint32_t minor;
	/* These two are from the file's base. */
	struct extent data;  /* Its initialised variables. */
	uint64_t vm_pointer; /* ruby_current_vm_ptr. Only 3.2 needs it. */
	/* These two are found in the process. */
	uint64_t symbols; /* ruby_global_symbols */
	uint64_t shapes;  /* 3.2's array of them. */
};

struct ruby {
	struct target *target;
	const struct ruby_build *build;
};

/* Sets `symbols` and `shapes`. False if Ruby has not made them yet. */
bool ruby_find_tables(struct target *target, struct ruby_build *build);

/* These are false if the object is of another type. They cut text to fit. */
bool ruby_read_string(const struct ruby *ruby, uint64_t string, char *text, size_t size);
bool ruby_read_symbol(const struct ruby *ruby, uint64_t id, char *text, size_t size);
/* 0 if it is not an array, or is too short. */
uint64_t ruby_array_item(const struct ruby *ruby, uint64_t array, uint64_t index);

/* What stands before the name of a class's method: "Cart#", "Cart.", or "" if it has no name. */
void ruby_read_qualifier(const struct ruby *ruby, uint64_t class, char *text, size_t size);
