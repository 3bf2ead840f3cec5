#include "daemon/store/unpack_sums.h"

#include "lib/u64map.h"

/* For a leaf, or for all those of an object: the last row that it was given. */
struct last_row {
	uint32_t labels, managed; /* What that row's samples agree in. */
	uint32_t number;	  /* Counted from 1; 0 if there is no row yet. */
	uint32_t frame;
};

struct columns {
	struct cursor leaves, counts, values, maxima, managed;
	uint64_t period;
};

bool can_unpack_sums(const struct table_decoder *decoder)
{
	const struct layout *layout = &decoder->table->layout;
	bool same = decoder->stored->columns.count == layout->field_count;

	for (size_t i = 0; same && i < layout->field_count; i++)
		same = decoder->stored->columns.items[i].field == &layout->fields[i];
	return same && decoder->unpacker->summing.by && decoder->unpacker->detail == DETAIL_LEAF &&
	       table_has_samples(decoder->table->kind);
}

/* Both arrays are indexed by a leaf's number + 1. `shared` says whose last row a leaf uses. */
static int list_functions(struct table_decoder *decoder, struct last_row *last, uint32_t *shared)
{
	int r = decoder_frames(decoder, &decoder->leaves, &decoder->leaf_frames);

	for (uint32_t i = 0; r == 0 && i < decoder->leaves.list.count; i++) {
		shared[i + 1] = i + 1;
		last[i + 1].frame = decoder->leaf_frames.list.items[i];
	}
	return r;
}

/* The same, but the first leaf of each object stands for the others, and no name is read. */
static int list_objects(struct table_decoder *decoder, struct last_row *last, uint32_t *shared)
{
	const struct stored_frame *leaves = decoder->leaves.list.items;
	__cleanup(u64map_free) struct u64map firsts = { 0 };

	for (uint32_t i = 0; i < decoder->leaves.list.count; i++) {
		struct stored_frame other = { leaves[i].object, .offset = OFFSET_OTHER };
		uint64_t *first;
		int64_t frame;

		if (i && leaves[i - 1].object == other.object) {
			shared[i + 1] = shared[i];
			continue;
		}
		first = u64map_slot(&firsts, other.object);
		if (!first)
			return -ENOMEM;
		*first = *first ?: i + 1;
		shared[i + 1] = (uint32_t)*first;
		frame = other.object ? decoder_frame(decoder, other) : FRAME_OTHER;
		if (frame < 0)
			return (int)frame;
		last[*first].frame = (uint32_t)frame;
	}
	return decoder_charge(decoder, decoder->leaves.list.count * sizeof(*last) +
					       firsts.count * 2 * DICT_ENTRY_COST);
}

/* A column that is all zeros, as most are, gets a cursor with nothing to read. */
static struct columns find_columns(struct table_decoder *decoder)
{
	struct cursor *cursor = &decoder->cursor;
	struct columns columns = { .leaves = cursor_get_column(cursor, decoder->count) };

	columns.counts = cursor_get_column(cursor, decoder->count);
	columns.period = cursor_get(cursor);
	columns.values = cursor_get_column(cursor, decoder->count);
	columns.maxima = cursor_get_column(cursor, decoder->count);
	if (decoder->flags & FLAT_HAS_MANAGED)
		columns.managed = cursor_get_column(cursor, decoder->count);
	if (decoder->unpacker->summing.by == SUM_BY_OBJECT)
		columns.managed = (struct cursor){ 0 };
	return columns;
}

static inline __attribute__((always_inline)) uint64_t next_in(struct cursor *column)
{
	return column->at ? cursor_get(column) : 0;
}

static int add_row(struct table_decoder *decoder, struct last_row *last, bool has_leaf,
		   uint32_t labels, uint32_t managed)
{
	struct table *table = decoder->table;
	struct sample row = { .labels = labels };

	if (has_leaf)
		row.stack = decoder_leaf_stack(
			decoder, last->frame,
			managed ? decoder->leaf_frames.list.items[managed - 1] : 0);
	if (table_grow(table, 1) < 0)
		return -ENOMEM;
	*(struct sample *)table_row(table, table->rows.count - 1) = row;
	*last = (struct last_row){ labels, managed, (uint32_t)table->rows.count, last->frame };
	return 0;
}

static int add_rows(struct table_decoder *decoder, struct last_row *lasts, const uint32_t *shared)
{
	struct columns columns = find_columns(decoder);
	uint64_t leaves = decoder->leaves.list.count;
	struct sample *rows = NULL;

	vec_foreach(run, &decoder->runs) {
		uint32_t labels = run->labels;
		uint64_t rank = 0;

		for (uint32_t left = run->length; left; left--) {
			uint64_t step = next_in(&columns.leaves), count = next_in(&columns.counts);
			uint64_t managed = next_in(&columns.managed);
			uint64_t max = next_in(&columns.maxima);
			struct last_row *last;
			struct sample *row;

			if (step > leaves - rank || managed > leaves)
				return -EBADMSG;
			rank += step;
			last = &lasts[shared[rank]];
			if (!last->number || last->labels != labels || last->managed != managed) {
				if (add_row(decoder, last, rank, labels, (uint32_t)managed) < 0)
					return -ENOMEM;
				rows = table_row(decoder->table, 0);
			}
			row = &rows[last->number - 1];
			row->count += count;
			row->value +=
				count * columns.period + zigzag_decode(next_in(&columns.values));
			row->max = MAX(row->max, max);
		}
	}
	if (columns.leaves.failed || columns.counts.failed || columns.values.failed ||
	    columns.maxima.failed || columns.managed.failed)
		return -EBADMSG;
	return decoder_charge(
		decoder, decoder->flags & FLAT_HAS_MANAGED ? decoder->count * DICT_ENTRY_COST : 0);
}

int unpack_sums(struct table_decoder *decoder)
{
	const struct summing *summing = &decoder->unpacker->summing;
	__autofree struct last_row *last = calloc(decoder->leaves.list.count + 1, sizeof(*last));
	__autofree uint32_t *shared = calloc(decoder->leaves.list.count + 1, sizeof(*shared));
	int r;

	if (!last || !shared)
		return -ENOMEM;
	r = (summing->by == SUM_BY_OBJECT ? list_objects : list_functions)(decoder, last, shared);
	if (r == 0)
		r = decoder_get_runs(decoder, summing->labels);
	return r < 0 ? r : add_rows(decoder, last, shared);
}
