#include "daemon/store/unpack.h"

#include "daemon/store/version1.h"

/* About what the dictionary spends on an entry, beside its bytes. */
#define ENTRY_COST 48
#define WALKS_AT_ONCE 16

struct table_decoder {
	struct table *table;
	const struct unpacker *unpacker;
	const struct store_format *format;
	size_t first, count; /* The rows that are being filled. */
	bool *starts_run;    /* By row: its labels differ from those of the row before. */
	uint64_t flags;
	struct cursor cursor;
	struct stored_frames leaves;
	struct ids strings, leaf_frames;
	VEC(struct node) nodes;
};

static void decoder_free(struct table_decoder *decoder)
{
	free(decoder->starts_run);
	vec_free(&decoder->leaves.list);
	vec_free(&decoder->strings.list);
	vec_free(&decoder->leaf_frames.list);
	vec_free(&decoder->nodes);
}

static void *row_at(const struct table_decoder *decoder, size_t index)
{
	return table_row(decoder->table, decoder->first + index);
}

static uint32_t *stack_at(const struct table_decoder *decoder, size_t index)
{
	return table_stack(decoder->table, decoder->first + index);
}

static int charge(const struct table_decoder *decoder, uint64_t bytes)
{
	return decoder->cursor.failed ? -EBADMSG : blob_charge(decoder->unpacker->codec, bytes);
}

int frames_unpack(struct cursor *cursor, struct stored_frames *ret)
{
	size_t count = cursor_get_count(cursor, 3);
	static const struct stored_frame none;

	ret->list.count = 0;
	if (vec_reserve(&ret->list, count) < 0)
		return -ENOMEM;
	for (int column = 0; column < 3; column++) {
		for (size_t i = 0; i < count; i++) {
			struct stored_frame *it = &ret->list.items[i];
			const struct stored_frame *last = i ? it - 1 : &none;

			if (column == 0)
				*it = (struct stored_frame){ .object = (last->object +
									cursor_get_signed(cursor)) &
								       MAX_OBJECT_ID };
			else if (column == 1)
				it->function = (uint32_t)cursor_get_signed(cursor) +
					       (it->object == last->object ? last->function : 0);
			else if (it->object == last->object && it->function == last->function)
				it->offset = last->offset + cursor_get_signed(cursor);
			else
				it->offset = cursor_get(cursor);
		}
	}
	ret->list.count = count;
	return cursor->failed ? -EBADMSG : 0;
}

static int64_t frame_of(const struct table_decoder *decoder, struct stored_frame frame)
{
	const struct unpacker *unpacker = decoder->unpacker;

	if (!frame.object)
		return frame.offset <= FRAME_OTHER && !frame.function ? (int64_t)frame.offset
								      : -EBADMSG;
	if (frame.function && unpacker->detail != DETAIL_OFFSETS)
		frame.offset = 0;
	return unpacker->frame_of(unpacker->data, &frame);
}

static int get_frames(struct table_decoder *decoder, struct stored_frames *stored, struct ids *ret)
{
	int r = frames_unpack(&decoder->cursor, stored);

	if (r == 0)
		r = charge(decoder, stored->list.count * 2 * ENTRY_COST);
	if (r == 0)
		r = vec_reserve(&ret->list, stored->list.count);
	for (size_t i = 0; r == 0 && i < stored->list.count; i++) {
		int64_t frame = frame_of(decoder, stored->list.items[i]);

		if (frame < 0)
			return (int)frame;
		ret->list.items[ret->list.count++] = (uint32_t)frame;
	}
	return r;
}

static uint32_t get_string(struct table_decoder *decoder)
{
	uint64_t number = cursor_get_below(&decoder->cursor, decoder->strings.list.count + 2);
	struct dict *dict = decoder->table->dict;
	const char *text;
	size_t length;
	uint32_t id;

	if (number != 1)
		return number ? decoder->strings.list.items[number - 2] : 0;
	text = cursor_get_text(&decoder->cursor, &length);
	id = dict_add_field(dict, text, length);
	if (vec_push(&decoder->strings.list, id) < 0) {
		dict->failed = true;
		cursor_fail(&decoder->cursor);
	}
	return id;
}

static void get_label_columns(struct table_decoder *decoder, struct labels *sets, size_t count)
{
	struct bitset used = cursor_get_bitset(&decoder->cursor);
	const struct store_format *format = decoder->format;

	for (int at = 0; !decoder->cursor.failed && (at = bitset_next(used, at)) >= 0; at++) {
		int label = (size_t)at < format->labels.count ? format->labels.items[at]
							      : (int)cursor_fail(&decoder->cursor);

		for (size_t run = 0; run < count; run++) {
			uint32_t value = get_string(decoder);

			if (label >= 0)
				sets[run].value[label] = value;
		}
	}
	for (size_t run = 0; format->id == FORMAT_VERSION_1 && run < count; run++)
		version1_hide_label_addresses(decoder->table->dict, &sets[run]);
}

static int get_labels(struct table_decoder *decoder)
{
	size_t runs = cursor_get_below(&decoder->cursor, decoder->count + 1), row = 0;
	int r = charge(decoder, runs * (2 * sizeof(struct labels) + ENTRY_COST));
	__autofree struct labels *sets = r < 0 ? NULL : calloc(runs + 1, sizeof(*sets));
	uint32_t id = 0;

	if (!sets)
		return r < 0 ? r : -ENOMEM;
	for (size_t run = 0; run < runs; run++) {
		size_t length = cursor_get_below(&decoder->cursor, decoder->count - row + 1);

		if (!length)
			return -EBADMSG;
		decoder->starts_run[row] = true;
		row += length;
	}
	if (row != decoder->count)
		return -EBADMSG;
	get_label_columns(decoder, sets, runs);
	for (size_t i = 0, run = 0; i < decoder->count; i++) {
		if (decoder->starts_run[i])
			id = dict_add_labels(decoder->table->dict, &sets[run++]);
		*(uint32_t *)row_at(decoder, i) = id;
	}
	return 0;
}

/* Until the stacks are known, the field holds the leaf's number + 1. */
static void get_leaf_column(struct table_decoder *decoder)
{
	size_t count = decoder->count, size = decoder->table->layout.row_size;
	uint64_t rank = 0, leaves = decoder->leaves.list.count;
	const bool *starts_run = decoder->starts_run;
	char *at = (char *)stack_at(decoder, 0);
	struct cursor cursor = decoder->cursor; /* Copies can stay in registers. */

	for (size_t i = 0; i < count; i++, at += size) {
		if (starts_run[i])
			rank = 0;
		rank += cursor_get_below(&cursor, leaves - rank + 1);
		*(uint32_t *)at = (uint32_t)rank;
	}
	decoder->cursor = cursor;
}

static void get_numbers(struct table_decoder *decoder, const struct field field)
{
	struct cursor cursor = decoder->cursor;
	uint64_t period = field.type == FIELD_WEIGHT ? cursor_get(&cursor) : 0;
	size_t count = decoder->count, size = decoder->table->layout.row_size;
	char *row = row_at(decoder, 0);

	for (size_t i = 0; i < count; i++, row += size) {
		uint64_t value = cursor_get(&cursor);

		if (field.type == FIELD_NUMBER) {
			if (value > (uint64_t)field.bound - 1)
				value = cursor_fail(&cursor);
		} else if (field.type == FIELD_WEIGHT) {
			value = zigzag_decode(value) + ((struct sample *)row)->count * period;
		} else if (field.type == FIELD_TIME) {
			int64_t time = (int64_t)(zigzag_decode(value) +
						 (uint64_t)decoder->table->start_ns);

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
		uint64_t value = column->type == FIELD_STRING ? get_string(decoder)
				 : column->type == FIELD_PRESENT
					 ? get_presence(decoder, column, end)
					 : cursor_get(&decoder->cursor);

		if (column->field)
			field_set(column->field, row_at(decoder, i), value);
	}
}

static int get_flat(struct table_decoder *decoder, label_mask *ret_dropped)
{
	const struct store_format *format = decoder->format;
	const struct stored_table *stored =
		&format->tables.items[format->positions[decoder->table->kind]];
	const struct stored_column *column = stored->columns.items,
				   *end = column + stored->columns.count;
	struct cursor *cursor = &decoder->cursor;
	int r = get_frames(decoder, &decoder->leaves, &decoder->leaf_frames);

	if (r < 0)
		return r;
	store_format_labels(format, cursor_get_bitset(cursor), ret_dropped, 1);
	decoder->flags = cursor_get(cursor);
	if (cursor_get(cursor) != stored->columns.count)
		return -EBADMSG;
	decoder->count = cursor_get_count(cursor, stored->columns.count - 1);
	r = decoder->count ? charge(decoder, decoder->count * decoder->table->layout.row_size)
			   : -EBADMSG;
	if (r < 0)
		return r;
	decoder->starts_run = calloc(decoder->count, sizeof(bool));
	r = decoder->starts_run ? table_grow(decoder->table, decoder->count) : -ENOMEM;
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
	return r < 0 ? r : charge(decoder, decoder->strings.list.count * ENTRY_COST);
}

static int make_leaf_stacks(struct table_decoder *decoder)
{
	struct ids *known = decoder->unpacker->leaf_stacks;
	const uint32_t *frames = decoder->leaf_frames.list.items;
	struct dict *dict = decoder->table->dict;

	if (vec_reserve(&known->list, dict->frames.count - known->list.count) < 0)
		return -ENOMEM;
	while (known->list.count < dict->frames.count)
		known->list.items[known->list.count++] = 0;
	for (size_t i = 0; i < decoder->count; i++) {
		uint32_t *stack = stack_at(decoder, i), pair[2];
		size_t managed = 0;

		if (decoder->flags & FLAT_HAS_MANAGED)
			managed =
				cursor_get_below(&decoder->cursor, decoder->leaves.list.count + 1);
		if (!*stack)
			continue;
		pair[0] = frames[*stack - 1];
		*stack = known->list.items[pair[0]];
		if (managed) {
			pair[1] = frames[managed - 1];
			*stack = dict_add_stack(dict, pair, 2);
		} else if (!*stack) {
			*stack = known->list.items[pair[0]] = dict_add_stack(dict, pair, 1);
		}
	}
	return charge(decoder, decoder->flags & FLAT_HAS_MANAGED ? decoder->count * ENTRY_COST : 0);
}

static int get_nodes(struct table_decoder *decoder)
{
	__cleanup(vec_free) struct stored_frames stored = { 0 };
	__cleanup(vec_free) struct ids frames = { 0 };
	int r = get_frames(decoder, &stored, &frames);
	size_t count = cursor_get_count(&decoder->cursor, 1);

	if (r == 0)
		r = count > TABLE_MAX_FRAMES ? -EBADMSG
					     : charge(decoder, count * sizeof(struct node));
	if (r == 0)
		r = vec_reserve(&decoder->nodes, count + 1);
	if (r < 0)
		return r;
	decoder->nodes.items[decoder->nodes.count++] = (struct node){ 0 };
	for (size_t i = 0; i < count; i++) {
		size_t number = cursor_get_below(&decoder->cursor, frames.list.count);

		if (decoder->cursor.failed)
			return -EBADMSG;
		decoder->nodes.items[decoder->nodes.count++].frame = frames.list.items[number];
	}
	return 0;
}

struct branches {
	struct cursor parents, lengths, offsets;
	uint32_t linked; /* The nodes that have their caller. */
	size_t frames;	 /* In the stacks so far. */
};

/* A row's walk from its leaf to the root. */
struct walk {
	uint32_t *stack;
	uint32_t node, depth;
	uint32_t frames[STORE_MAX_DEPTH];
};

/* The node of the next row's innermost caller. A caller comes before its callee: no cycles. */
static uint32_t get_branch(struct table_decoder *decoder, struct branches *branches)
{
	uint32_t node = (uint32_t)cursor_get_below(&branches->parents, branches->linked);
	size_t added =
		cursor_get_below(&branches->lengths, decoder->nodes.count - branches->linked + 1);

	for (; added; added--) {
		decoder->nodes.items[branches->linked].caller = node;
		node = branches->linked++;
	}
	return node;
}

/* In a large tree many steps miss the cache. Walking side by side lets the misses overlap. */
static void walk_to_root(const struct node *nodes, struct walk *walks, size_t count)
{
	bool going = true;

	for (uint32_t depth = 1; going && depth < STORE_MAX_DEPTH; depth++) {
		going = false;
		for (struct walk *it = walks; it < walks + count; it++) {
			if (!it->node)
				continue;
			it->frames[it->depth++] = nodes[it->node].frame;
			it->node = nodes[it->node].caller;
			going = true;
		}
	}
}

static int64_t get_leaf_frame(struct table_decoder *decoder, size_t number, struct cursor *offsets)
{
	struct stored_frame frame = decoder->leaves.list.items[number];

	if (frame.function && decoder->unpacker->detail == DETAIL_OFFSETS) {
		frame.offset = cursor_get(offsets);
		if (frame.offset)
			return frame_of(decoder, frame);
	}
	return decoder->leaf_frames.list.items[number];
}

static int add_stacks(struct table_decoder *decoder, struct branches *branches, struct walk *walks,
		      size_t count)
{
	struct dict *dict = decoder->table->dict;

	walk_to_root(decoder->nodes.items, walks, count);
	for (const struct walk *it = walks; it < walks + count; it++)
		intern_prefetch(&dict->stacks, it->frames, it->depth * sizeof(*it->frames));
	for (const struct walk *it = walks; it < walks + count; it++) {
		int r = charge(decoder, it->depth * sizeof(*it->frames));

		branches->frames += it->depth;
		if (r < 0 || it->node || branches->frames > TABLE_MAX_FRAMES)
			return r < 0 ? r : -EBADMSG;
		*it->stack = dict_add_stack(dict, it->frames, it->depth);
	}
	return 0;
}

static int make_stacks(struct table_decoder *decoder)
{
	__autofree struct walk *walks = malloc(WALKS_AT_ONCE * sizeof(*walks));
	struct branches branches = { .linked = 1 };
	int r = walks ? get_nodes(decoder) : -ENOMEM;
	size_t count = 0;

	branches.parents = cursor_get_sized(&decoder->cursor);
	branches.lengths = cursor_get_sized(&decoder->cursor);
	branches.offsets = cursor_get_sized(&decoder->cursor);
	for (size_t i = 0; r == 0 && i < decoder->count; i++) {
		struct walk *walk = &walks[count];
		int64_t leaf;

		walk->stack = stack_at(decoder, i);
		if (!*walk->stack)
			continue;
		leaf = get_leaf_frame(decoder, *walk->stack - 1, &branches.offsets);
		if (leaf < 0)
			return (int)leaf;
		walk->node = get_branch(decoder, &branches);
		walk->depth = 1;
		walk->frames[0] = (uint32_t)leaf;
		if (branches.parents.failed || branches.lengths.failed || branches.offsets.failed)
			return -EBADMSG;
		if (++count == WALKS_AT_ONCE) {
			r = add_stacks(decoder, &branches, walks, count);
			count = 0;
		}
	}
	return r < 0 ? r : add_stacks(decoder, &branches, walks, count);
}

int table_unpack(struct table *table, const struct unpacker *unpacker,
		 const struct store_format *format, const struct bytes halves[static HALF_COUNT])
{
	__cleanup(decoder_free) struct table_decoder decoder = {
		.table = table,
		.unpacker = unpacker,
		.format = format,
		.first = table->rows.count,
		.cursor = cursor_over(&halves[HALF_FLAT]),
	};
	label_mask dropped = 0;
	int r = get_flat(&decoder, &dropped);

	if (r == 0 && table_has_stacks(table) && unpacker->detail == DETAIL_LEAF) {
		r = make_leaf_stacks(&decoder);
	} else if (r == 0 && table_has_stacks(table)) {
		decoder.cursor = cursor_over(&halves[HALF_DEEP]);
		r = make_stacks(&decoder);
	}
	if (r < 0 || table->dict->failed) {
		table->rows.count = decoder.first;
		return table->dict->failed ? -ENOMEM : r;
	}
	table->dropped.labels |= dropped;
	table->dropped.stacks |= (decoder.flags & FLAT_STACKS_DROPPED) != 0;
	table->dropped.leaves |= (decoder.flags & FLAT_LEAVES_DROPPED) != 0;
	return 0;
}
