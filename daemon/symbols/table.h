/*
 * The table of one file's names, as the cache holds it: a header, entries in order of offset, and
 * strings. A parser wrote it and a disk kept it, so nothing in it is trusted. Each entry has its
 * own checksum, so that a lookup notices damage without reading the whole table.
 */
#pragma once

#include "lib/util.h"

/* Changes whenever a file would get another table. Part of a cached table's name. */
#define NAME_TABLE_VERSION 4
#define SYMBOL_NAME_MAX 1024

/* Two values that no small damage turns into each other. */
#define NAME_TABLE_COMPLETE 0x6d616e70
#define NAME_TABLE_STRIPPED 0x70697274 /* Only some of the functions are listed. */

struct name_header {
	uint32_t magic;
	uint32_t count, string_bytes;
};

struct name_entry {
	uint64_t offset; /* In the file. */
	uint32_t size, name, checksum;
} __attribute__((packed));

struct name_table {
	const struct name_entry *entries;
	const char *strings;
	uint32_t count, string_bytes;
	bool stripped;
	bool damaged; /* A lookup has met a wrong checksum. */
	void *mapping;
	size_t size, lookups;
};

uint32_t name_entry_checksum(const struct name_entry *entry, const char *name);

/* The descriptor may be closed afterwards. -EBADMSG if the file is not a table. */
int name_table_map(int fd, struct name_table *ret);
/* Serves as a cleanup on a zeroed table. */
void name_table_unmap(struct name_table *table);
/* The name, borrowed from the table, or NULL. A function with no name may still have a start. */
const char *name_table_find(struct name_table *table, uint64_t offset, uint64_t *ret_start);
