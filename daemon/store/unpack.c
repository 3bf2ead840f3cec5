#include "daemon/store/unpack.h"

#include "daemon/store/thin.h"
#include "daemon/store/unpack_stacks.h"
#include "daemon/store/unpack_sums.h"

static int get_labels(struct table_decoder *decoder)
{
	const struct summing *summing = &decoder->unpacker->summing;
	int r = decoder_get_runs(decoder,
				 decoder->thinning == THIN_LIGHT ? summing->labels : ALL_LABELS);
	size_t row = 0;

	vec_foreach(run, &decoder->runs)
		for (size_t end = row + run->length; row < end; row++)
			*(uint32_t *)decoder_row(decoder, row) = run->labels;
	return r;
}

/* Until the stacks are known, the field holds the leaf's number + 1. */
static void get_leaf_column(struct table_decoder *decoder)
{
	size_t size = decoder->table->layout.row_size;
	uint64_t leaves = decoder->leaves.list.count;
	char *at = (char *)decoder_stack(decoder, 0);
	struct cursor cursor = decoder->cursor; /* Copies can stay in registers. */

	vec_foreach(run, &decoder->runs) {
		uint64_t rank = 0;

		for (uint32_t left = run->length; left; left--, at += size) {
			rank += cursor_get_below(&cursor, leaves - rank + 1);
			*(uint32_t *)at = (uint32_t)rank;
		}
	}
	decoder->cursor = cursor;
}

static void get_numbers(struct table_decoder *decoder, const struct field field)
{
	struct cursor cursor = decoder->cursor;
	uint64_t period = field.type == FIELD_WEIGHT ? cursor_get(&cursor) : 0;
	size_t count = decoder->count, size = decoder->table->layout.row_size;
	uint64_t base_ns = (uint64_t)decoder->table->start_ns;
	char *row = decoder_row(decoder, 0);

	for (size_t i = 0; i < count; i++, row += size) {
		uint64_t value = cursor_get(&cursor);

		if (field.type == FIELD_NUMBER) {
			if (value > (uint64_t)field.bound - 1)
				value = cursor_fail(&cursor);
		} else if (field.type == FIELD_WEIGHT) {
			value = zigzag_decode(value) + ((struct sample *)row)->count * period;
		} else if (field.type == FIELD_TIME) {
			int64_t time = (int64_t)(zigzag_decode(value) + base_ns);

			if (decoder->flags & FLAT_TIME_DELTAS)
				base_ns = (uint64_t)time;
			value = (uint64_t)CLAMP(time, -STORE_MAX_TIME, STORE_MAX_TIME);
		} else {
			value = zigzag_decode(value);
		}
		if (value) /* The row was zeroed, and whole columns are often zero. */
			field_set(&field, row, value);
	}
	decoder->cursor = cursor;
}

/* The stored bits are for the columns that follow, and a row's for the fields that follow. */
static uint64_t get_presence(struct table_decoder *decoder, const struct stored_column *column,
			     const struct stored_column *end)
{
	struct bitset stored = cursor_get_bitset(&decoder->cursor);
	uint64_t present = 0;

	for (int at = 0; (at = bitset_next(stored, at)) >= 0 && at + 1 < end - column; at++)
		if (column->field && column[at + 1].field && column[at + 1].field > column->field)
			present |= UINT64_C(1) << (column[at + 1].field - column->field - 1);
	return present;
}

/* The rarer types, and any column that this build does not know and only reads past. */
static void get_other_column(struct table_decoder *decoder, const struct stored_column *column,
			     const struct stored_column *end)
{
	if (column->type == FIELD_WEIGHT)
		cursor_get(&decoder->cursor);
	for (size_t i = 0; i < decoder->count; i++) {
		uint64_t value = column->type == FIELD_STRING ? decoder_get_string(decoder)
				 : column->type == FIELD_PRESENT
					 ? get_presence(decoder, column, end)
					 : cursor_get(&decoder->cursor);

		if (column->field)
			field_set(column->field, decoder_row(decoder, i), value);
	}
}

/* What the flat half has before its columns. */
static int get_header(struct table_decoder *decoder, label_mask *ret_dropped)
{
	size_t columns = decoder->stored->columns.count;
	struct cursor *cursor = &decoder->cursor;
	int r = frames_unpack(cursor, &decoder->leaves);

	if (r < 0)
		return r;
	store_format_labels(decoder->format, cursor_get_bitset(cursor), ret_dropped, 1);
	decoder->flags = cursor_get(cursor);
	if (cursor_get(cursor) != columns)
		return -EBADMSG;
	decoder->count = cursor_get_count(cursor, columns - 1);
	if (!decoder->count)
		return -EBADMSG;
	decoder->thinning = thin_choose(decoder);
	return decoder_charge(decoder, decoder->count * decoder->table->layout.row_size);
}

static int get_columns(struct table_decoder *decoder)
{
	const struct stored_column *column = decoder->stored->columns.items,
				   *end = column + decoder->stored->columns.count;
	int r = decoder_frames(decoder, &decoder->leaves, &decoder->leaf_frames);

	if (r == 0)
		r = table_grow(decoder->table, decoder->count);
	for (; r == 0 && column < end; column++) {
		if (column->type == FIELD_LABELS)
			r = get_labels(decoder);
		else if (column->type == FIELD_STACK)
			get_leaf_column(decoder);
		else if (!column->field || column->type == FIELD_STRING ||
			 column->type == FIELD_PRESENT)
			get_other_column(decoder, column, end);
		else
			get_numbers(decoder, *column->field);
	}
	return r < 0 ? r : decoder_charge(decoder, 0);
}

static int make_leaf_stacks(struct table_decoder *decoder)
{
	const uint32_t *frames = decoder->leaf_frames.list.items;
	bool has_managed = decoder->flags & FLAT_HAS_MANAGED;

	for (size_t i = 0; i < decoder->count; i++) {
		uint32_t *stack = decoder_stack(decoder, i);
		size_t managed = 0;

		if (has_managed)
			managed =
				cursor_get_below(&decoder->cursor, decoder->leaves.list.count + 1);
		if (*stack)
			*stack = decoder_leaf_stack(decoder, frames[*stack - 1],
						    managed ? frames[managed - 1] : 0);
	}
	return decoder_charge(decoder, has_managed ? decoder->count * DICT_ENTRY_COST : 0);
}

static int get_rows(struct table_decoder *decoder, const struct bytes *deep)
{
	int r = get_columns(decoder);

	if (r < 0 || !table_has_stacks(decoder->table))
		return r;
	if (decoder->unpacker->detail == DETAIL_LEAF)
		return make_leaf_stacks(decoder);
	decoder->cursor = cursor_over(deep);
	if (decoder->thinning == THIN_NONE)
		return unpack_stacks(decoder);
	r = thin_rows(decoder);
	if (r == 0)
		r = unpack_stacks(decoder);
	if (r == 0)
		thin_remove_empty(decoder);
	return r;
}

int table_unpack(struct table *table, const struct unpacker *unpacker,
		 const struct store_format *format, const struct bytes halves[static HALF_COUNT])
{
	__cleanup(table_decoder_free) struct table_decoder decoder = {
		.table = table,
		.unpacker = unpacker,
		.format = format,
		.stored = &format->tables.items[format->positions[table->kind]],
		.first = table->rows.count,
		.cursor = cursor_over(&halves[HALF_FLAT]),
	};
	label_mask dropped = 0;
	int r = get_header(&decoder, &dropped);

	if (r == 0)
		r = can_unpack_sums(&decoder) ? unpack_sums(&decoder)
					      : get_rows(&decoder, &halves[HALF_DEEP]);
	if (r == 0)
		r = decoder_charge(&decoder, decoder.strings.count * DICT_ENTRY_COST);
	if (r < 0 || table->dict->failed) {
		table->rows.count = decoder.first;
		return table->dict->failed ? -ENOMEM : r;
	}
	table->dropped.labels |= dropped;
	table->dropped.stacks |= (decoder.flags & FLAT_STACKS_DROPPED) != 0;
	table->dropped.leaves |= (decoder.flags & FLAT_LEAVES_DROPPED) != 0;
	return 0;
}
