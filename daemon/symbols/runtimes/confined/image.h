/*
 * A runtime's ELF file, as its inspect() sees it. Every address here is relative: the distance from
 * where a process has the file's offset 0, which BPF calls the base. For code that is the file
 * offset.
 */
#pragma once

#include <gelf.h>

#include "lib/util.h"

struct image {
	Elf *elf;
	uint64_t bias; /* A link-time address less this is relative. */
};

struct extent {
	uint64_t start, end;
};

/* -ENOEXEC unless it is a file of this architecture that has code. */
int image_open(Elf *elf, struct image *ret);

/* Calls `each` for every defined symbol, exported or not, until it returns true. */
bool image_each_symbol(const struct image *image,
		       bool (*each)(void *data, const char *name, struct extent extent),
		       void *data);
/* A symbol, also under a compiler's suffix such as ".lto_priv.0". Zeros if there is none. */
struct extent image_symbol(const struct image *image, const char *name);
/* Where the SystemTap probe of this name is, or 0. A stripped file keeps these. */
uint64_t image_probe(const struct image *image, const char *name);

/* The file's bytes at an address, or NULL if it has fewer than `size` there. */
const void *image_bytes(const struct image *image, uint64_t address, size_t size);
/* The address of the first copy of these bytes at or after `from`, or 0. */
uint64_t image_search(const struct image *image, uint64_t from, const void *bytes, size_t size);
/* Calls `each` for every word of data that will hold `target` once loaded, until it returns true.
 */
bool image_each_pointer_to(const struct image *image, uint64_t target,
			   bool (*each)(void *data, uint64_t address), void *data);
/* What the pointer at an address will point to, within the file, once loaded. 0 if nothing. */
uint64_t image_pointer(const struct image *image, uint64_t address);

/* The function that holds an address, by the unwind information, which stripping leaves. */
struct extent image_function(const struct image *image, uint64_t address);
/* The rarely run part that the compiler split off a function, or zeros. */
struct extent image_cold_part(const struct image *image, struct extent function);
/* The function that such a part was split off, or zeros if it is not one. */
struct extent image_hot_part(const struct image *image, struct extent cold);
