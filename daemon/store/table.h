/*
 * The store sees each part of an interval as a table: an array of one struct, which a layout
 * describes field by field. So one packer, one unpacker and one merge serve every part.
 */
#pragma once

#include "daemon/store/store.h"

/* How a field is stored. */
enum field_type {
	FIELD_LABELS, /* Only as the first field. */
	FIELD_STACK,  /* Only as the second, after the labels. */
	FIELD_STRING,
	FIELD_NUMBER,
	FIELD_SIGNED,
	FIELD_TIME,    /* As the distance from the start of the interval. */
	FIELD_WEIGHT,  /* A sample's value, as the difference from its count times a period. */
	FIELD_PRESENT, /* A bit for each of the fields after it, set if that one has a value. */
	FIELD_TYPE_COUNT
};

/* What becomes of a field when rows are summed. */
enum field_merge {
	MERGE_KEY, /* Rows that agree in all such fields become one. These lie side by side. */
	MERGE_KEEP,
	MERGE_SUM,
	MERGE_MAX,
	MERGE_OR,
	MERGE_LAST, /* The later row's value. */
};

struct field {
	/* As stored, so never change it. It ends in its unit; a final "_" takes the signal's. */
	const char *name;
	enum field_type type;
	enum field_merge merge;
	uint16_t offset, size;
	uint32_t bound; /* If not 0, every value is below it. */
};

struct layout {
	const char *name; /* As stored. */
	size_t member;	  /* The offset of the rows in `struct interval`. */
	size_t row_size;
	const struct field *fields;
	size_t field_count;
};

struct layout layout_of(enum table_kind kind);

/* What roll-ups have taken from a table. */
struct detail_dropped {
	label_mask labels;
	bool stacks, leaves;
};

struct table {
	enum table_kind kind;
	struct layout layout;
	struct dict *dict; /* Borrowed. */
	VEC(char) rows;	   /* Counted in rows, not in bytes. */
	int64_t start_ns;  /* Of its interval. */
	struct detail_dropped dropped;
};

struct table table_empty(enum table_kind kind, struct dict *dict);
void table_release(struct table *table);
/* Makes the table a view of the interval's rows, or the interval a view of the table's. */
void table_borrow(struct table *table, const struct interval *interval);
void table_lend(const struct table *table, struct interval *interval);
/* Appends at least one zeroed row. 0 or -ENOMEM. */
int table_grow(struct table *table, size_t extra);
/* Leaves one row for each key, in order of first appearance. 0 or -ENOMEM. */
int table_merge_rows(struct table *table);

static inline bool table_has_samples(enum table_kind kind)
{
	return (int)kind < SIGNAL_COUNT || kind == TABLE_PROBE_EVENTS;
}

static inline bool table_has_labels(const struct table *table)
{
	return table->layout.fields[0].type == FIELD_LABELS;
}

static inline bool table_has_stacks(const struct table *table)
{
	return table->layout.fields[1].type == FIELD_STACK;
}

static inline void *table_row(const struct table *table, size_t index)
{
	return table->rows.items + index * table->layout.row_size;
}

/* These two are only for tables that have such a field. */
static inline uint32_t *table_labels(const struct table *table, size_t index)
{
	return table_row(table, index);
}

static inline uint32_t *table_stack(const struct table *table, size_t index)
{
	return table_labels(table, index) + 1;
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

static inline label_mask labels_in_use(const struct labels *labels)
{
	label_mask mask = 0;

	for (int label = 0; label < LABEL_COUNT; label++)
		mask |= (label_mask)(labels->value[label] != 0) << label;
	return mask;
}
