/*
 * The store sees each part of an interval as a table: rows of one struct, which a layout
 * describes field by field. So one packer, one unpacker and one merge serve every part.
 */
#pragma once

#include "daemon/model/interval.h"

/* Stored: never renumber. A signal's samples have its number; each is its bit in `scan.parts`. */
enum table_kind {
	TABLE_TIMINGS = 8,
	TABLE_LOCK_TIMINGS,
	TABLE_CALLS,
	TABLE_EVENTS,
	TABLE_ACCOUNTS,
	TABLE_MACHINE = 14,
	TABLE_COUNTERS,
	TABLE_KIND_COUNT
};

enum field_type {
	FIELD_LABELS,
	FIELD_STACK,
	FIELD_STRING,
	FIELD_NUMBER,
	FIELD_SIGNED,
	FIELD_TIME,   /* Stored as the distance from the start of the interval. */
	FIELD_WEIGHT, /* A sample's nanoseconds, stored as the difference from count times period.
		       */
};

/* What becomes of a field when two rows with the same key become one. */
enum field_merge {
	MERGE_KEEP,
	MERGE_SUM,
	MERGE_MAX,
	MERGE_OR,
};

struct field {
	enum field_type type;
	enum field_merge merge;
	uint16_t offset, size;
	uint32_t bound; /* If not 0, every value is below it. */
};

#define LAYOUT_MAX_FIELDS 32

struct layout {
	size_t row_size;
	size_t key_size; /* Rows that agree in this many leading bytes merge. 0: none do. */
	size_t field_count;
	struct field fields[LAYOUT_MAX_FIELDS]; /* Labels, if there are any, come first. */
	int stack_field;			/* Its index, or -1. */
	bool labelled;
};

/* What roll-ups have taken from a table. */
struct wear {
	uint32_t labels_gone;
	bool stacks_folded, leaves_folded;
};

struct table {
	enum table_kind kind;
	struct layout layout;
	struct dict *dict; /* Borrowed. */
	struct {
		void *items;
		size_t count, capacity;
	} rows;
	int64_t start_ns; /* Of its interval. */
	struct wear wear;
};

/* An empty table. False if no table has that number. */
bool table_init(struct table *table, enum table_kind kind, struct dict *dict);
void table_release(struct table *table);
/* Makes the table a view of the interval's rows. Do not free it. */
void table_borrow(struct table *table, struct interval *interval);
/* Makes the interval a view of the table's rows. */
void table_lend(const struct table *table, struct interval *interval);
/* Appends zeroed rows. 0 or -ENOMEM. */
int table_grow(struct table *table, size_t extra);
/* Leaves one row for each key, in order of first appearance. 0 or -ENOMEM. */
int table_merge_rows(struct table *table);

static inline bool table_has_samples(enum table_kind kind)
{
	return (int)kind < SIGNAL_COUNT || kind == TABLE_EVENTS;
}

static inline void *table_row(const struct table *table, size_t index)
{
	return (char *)table->rows.items + index * table->layout.row_size;
}

static inline uint64_t field_get(const struct field *field, const void *row)
{
	const void *at = (const char *)row + field->offset;

	if (field->size == sizeof(uint64_t))
		return *(const uint64_t *)at;
	return field->size == sizeof(uint32_t) ? *(const uint32_t *)at : *(const bool *)at;
}

static inline void field_set(const struct field *field, void *row, uint64_t value)
{
	void *at = (char *)row + field->offset;

	if (field->size == sizeof(uint64_t))
		*(uint64_t *)at = value;
	else if (field->size == sizeof(uint32_t))
		*(uint32_t *)at = (uint32_t)value;
	else
		*(bool *)at = value;
}

/* Only for a layout that has them. */
static inline uint32_t table_labels(const struct table *table, size_t index)
{
	return *(const uint32_t *)table_row(table, index);
}

static inline uint32_t table_stack(const struct table *table, size_t index)
{
	const struct field *field = &table->layout.fields[table->layout.stack_field];

	return (uint32_t)field_get(field, table_row(table, index));
}
