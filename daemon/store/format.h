/*
 * A format says what the positions in stored intervals mean. Each build of profd writes labels,
 * tables and fields in the order of its own enums, and stores a description that names them in that
 * order. A reader matches the names with its own, and passes over those that it does not know.
 * docs/internals/store.md has the description's syntax.
 */
#pragma once

#include "daemon/store/blob.h"
#include "daemon/store/table.h"

/* Version 1 stored no description. Its intervals have this id, and its description is built in. */
#define FORMAT_VERSION_1 0

struct stored_column {
	enum field_type type;
	const struct field *field; /* NULL if this build does not know it. */
};

struct stored_table {
	int kind; /* An `enum table_kind`, or -1 if this build does not know it. */
	VEC(struct stored_column) columns;
};

struct store_format {
	int64_t id;
	VEC(int) labels; /* By position: an `enum label`, or -1. */
	VEC(struct stored_table) tables;
	int positions[TABLE_COUNT]; /* Those of this build's tables, or -1. */
	/* What this build has and the format lacks, and whether the format has anything more. */
	label_mask labels_lacked;
	table_mask tables_lacked;
	bool has_unknown;
};

/* The description of what this build writes, which the caller frees. NULL: out of memory. */
char *store_format_describe(void);
/* A hash of a description, which is never FORMAT_VERSION_1. */
int64_t store_format_id(const char *description, size_t length);

/* The description is untrusted: -EBADMSG if it makes no sense. Version 1 needs none. */
int store_format_parse(int64_t id, const char *description, struct store_format **ret);
/* The format that this build writes. */
int store_format_own(struct store_format **ret);
void store_format_free(struct store_format *format);
DEFINE_CLEANUP(struct store_format *, store_format_free)

/* Adds a stored set of positions to this build's masks. A set holds `count` masks, end to end. */
void store_format_labels(const struct store_format *format, struct bitset set, label_mask *masks,
			 size_t count);
void store_format_tables(const struct store_format *format, struct bitset set, table_mask *masks,
			 size_t count);
