/* Turns a table into bytes, column by column, in an order that compresses well. */
#include "daemon/store/pack.h"

#include "lib/u64map.h"

#define USE_CLASSES 32
#define PREFETCH_ROWS 8
/* A shorter column does not repay compression statistics of its own. */
#define SHORTEST_COLUMN 512

struct sorted_row {
	uint32_t labels, rank; /* Rows are stored in this order. */
	uint32_t row, depth;
	const uint32_t *frames;
};

struct packer {
	const struct table *table;
	const struct stored_frame *stored;
	size_t count;
	struct sorted_row *order;
	uint32_t *strings; /* By id in the dictionary: its number in the blob, or 0. */
	uint32_t string_count;
	uint32_t *numbers; /* By frame: first its uses, then its number in the half's list. */
	bool has_managed;
	struct bytes out;
	VEC(size_t) cuts;
};

static void packer_free(struct packer *packer)
{
	free(packer->order);
	free(packer->strings);
	free(packer->numbers);
	bytes_free(&packer->out);
	vec_free(&packer->cuts);
}

static void end_column(struct packer *packer)
{
	size_t last = packer->cuts.count ? packer->cuts.items[packer->cuts.count - 1] : 0;

	if (packer->out.data.count - last >= SHORTEST_COLUMN)
		packer->out.failed |= vec_push(&packer->cuts, packer->out.data.count) < 0;
}

static void put_frame_list(struct packer *packer, const struct stored_frame *list, size_t count)
{
	static const struct stored_frame none;
	struct bytes *out = &packer->out;

	bytes_put(out, count);
	for (int column = 0; column < 3; column++) {
		for (size_t i = 0; i < count; i++) {
			const struct stored_frame *it = &list[i], *last = i ? it - 1 : &none;
			bool near = it->object == last->object;

			if (column == 0)
				bytes_put_signed(out, (uint64_t)it->object - last->object);
			else if (column == 1)
				bytes_put_signed(out, (uint64_t)it->function -
							      (near ? last->function : 0));
			else if (near && it->function == last->function)
				bytes_put_signed(out, it->offset - last->offset);
			else
				bytes_put(out, it->offset);
		}
		end_column(packer);
	}
}

struct used_frame {
	struct stored_frame stored;
	uint32_t frame, uses;
};

static int compare_used(const void *left, const void *right)
{
	const struct stored_frame *a = left, *b = right;

	if (a->object != b->object)
		return COMPARE(a->object, b->object);
	return a->function != b->function ? COMPARE(a->function, b->function)
					  : COMPARE(a->offset, b->offset);
}

/* Frames that are used about as often share a class; the commonest have class 0. */
static size_t class_of(uint32_t uses)
{
	return (size_t)__builtin_clz(uses);
}

/* Gives the first of equal frames the uses of all, and finds where each class begins. */
static size_t find_classes(struct used_frame *used, size_t count, size_t starts[USE_CLASSES])
{
	size_t total = 0;

	for (size_t first = 0, end; first < count; first = end) {
		for (end = first + 1; end < count && !compare_used(&used[first], &used[end]);
		     end++) {
			used[first].uses += used[end].uses;
			used[end].uses = 0;
		}
		starts[class_of(used[first].uses)]++;
	}
	for (size_t i = 0; i < USE_CLASSES; i++) {
		total += starts[i];
		starts[i] = total - starts[i];
	}
	return total;
}

/*
 * Writes the frames that have uses, and numbers them. Common frames get small numbers; within a
 * class they are sorted, so that differences are small.
 */
static int put_used_frames(struct packer *packer, bool offsets)
{
	__cleanup(vec_free) VEC(struct used_frame) used = { 0 };
	__autofree struct stored_frame *list = NULL;
	size_t starts[USE_CLASSES] = { 0 }, total, number = 0;

	for (uint32_t frame = 0; frame < packer->table->dict->frames.count; frame++) {
		struct used_frame entry;

		if (!packer->numbers[frame])
			continue;
		entry = (struct used_frame){ packer->stored[frame], frame, packer->numbers[frame] };
		if (entry.stored.function && !offsets)
			entry.stored.offset = 0;
		if (vec_push(&used, entry) < 0)
			return -ENOMEM;
	}
	vec_sort(&used, compare_used);
	total = find_classes(used.items, used.count, starts);
	list = calloc(total + 1, sizeof(*list));
	if (!list)
		return -ENOMEM;
	vec_foreach(entry, &used) {
		if (entry->uses) {
			number = starts[class_of(entry->uses)]++;
			list[number] = entry->stored;
		}
		packer->numbers[entry->frame] = (uint32_t)number;
	}
	put_frame_list(packer, list, total);
	return 0;
}

static enum frame_role role_of(const void *stored, uint32_t frame)
{
	return stored_frame_role(((const struct stored_frame *)stored)[frame]);
}

/* The second frame of the row's `struct leaf`, or 0. */
static uint32_t managed_caller(const struct packer *packer, const struct sorted_row *row)
{
	return leaf_from_stack(row->frames, row->depth, role_of, packer->stored).frames[1];
}

/* Writes the flat half's frames, and ranks each row by its leaf's number + 1, or 0 for none. */
static int put_leaves(struct packer *packer)
{
	bool any_managed = false;
	struct sorted_row *end = packer->order + packer->count;
	size_t depth, total = 0;
	int r;

	for (size_t frame = 0; frame < packer->table->dict->frames.count; frame++)
		any_managed |= (packer->stored[frame].function & FUNCTION_MANAGED) != 0;
	for (struct sorted_row *it = packer->order; it < end; it++) {
		uint32_t managed;

		it->frames = dict_stack(packer->table->dict, *table_stack(packer->table, it->row),
					&depth);
		it->depth = (uint32_t)MIN(depth, STORE_MAX_DEPTH);
		total += it->depth;
		if (depth) {
			packer->numbers[it->frames[0]]++;
			it->rank = it->frames[0] + 1;
		}
		managed = any_managed ? managed_caller(packer, it) : 0;
		packer->numbers[managed] += managed != 0;
		packer->has_managed |= managed != 0;
	}
	r = total > TABLE_MAX_FRAMES ? -E2BIG : put_used_frames(packer, false);
	for (struct sorted_row *it = packer->order; it < end; it++)
		if (it->rank)
			it->rank = packer->numbers[it->rank - 1] + 1;
	return r;
}

static int compare_rows(const void *left, const void *right)
{
	const struct sorted_row *a = left, *b = right;

	if (a->labels != b->labels)
		return COMPARE(a->labels, b->labels);
	return a->rank != b->rank ? COMPARE(a->rank, b->rank) : COMPARE(a->row, b->row);
}

/* 0 is the empty string, 1 a new one that follows, and 2 the first of those that went before. */
static void put_string(struct packer *packer, uint32_t id)
{
	if (!id || packer->strings[id]) {
		bytes_put(&packer->out, packer->strings[id]);
		return;
	}
	packer->strings[id] = 2 + packer->string_count++;
	bytes_put(&packer->out, 1);
	bytes_put_text(&packer->out, dict_string(packer->table->dict, id));
}

/* The rows are in runs with the same labels: writes each run's length, then each label in use. */
static void put_label_runs(struct packer *packer)
{
	__cleanup(vec_free) VEC(uint32_t) starts = { 0 };
	const struct sorted_row *order = packer->order;
	const struct dict *dict = packer->table->dict;
	label_mask mask = 0;

	for (uint32_t i = 0; i < packer->count; i++)
		if (!i || order[i].labels != order[i - 1].labels)
			packer->out.failed |= vec_push(&starts, i) < 0;
	bytes_put(&packer->out, starts.count);
	for (size_t run = 0; run < starts.count; run++) {
		size_t end = run + 1 < starts.count ? starts.items[run + 1] : packer->count;

		bytes_put(&packer->out, end - starts.items[run]);
		mask |= labels_in_use(dict_labels(dict, order[starts.items[run]].labels));
	}
	bytes_put(&packer->out, mask);
	for (int label = 0; label < LABEL_COUNT; label++) {
		if (!(mask & LABEL_BIT(label)))
			continue;
		end_column(packer);
		vec_foreach(start, &starts)
			put_string(packer, dict_labels(dict, order[*start].labels)->value[label]);
	}
}

/* The weight that most samples have, if there is one: Boyer and Moore's majority vote. */
static uint64_t usual_period(const struct table *table)
{
	uint64_t period = 0, lead = 0;

	for (size_t row = 0; row < table->rows.count; row++) {
		const struct sample *sample = table_row(table, row);
		uint64_t own = sample->count > 1 ? sample->value / sample->count : sample->value;

		if (!lead)
			period = own;
		lead = own == period ? lead + 1 : lead - 1;
	}
	return lead > 1 || table->rows.count == 1 ? period : 0;
}

static void put_time(struct bytes *out, uint64_t time_ns, uint64_t *last_ns)
{
	bytes_put_signed(out, time_ns - *last_ns);
	*last_ns = time_ns;
}

static void put_column(struct packer *packer, const struct field *field)
{
	const struct table *table = packer->table;
	uint64_t period = field->type == FIELD_WEIGHT ? usual_period(table) : 0;
	uint64_t last_ns = (uint64_t)table->start_ns;
	struct bytes *out = &packer->out;

	if (field->type == FIELD_WEIGHT)
		bytes_put(out, period);
	for (size_t i = 0; i < packer->count; i++) {
		const struct sorted_row *it = &packer->order[i];
		const void *row = table_row(table, it->row);

		if (field->type == FIELD_STACK)
			bytes_put(out,
				  it->rank - (i && it[-1].labels == it->labels ? it[-1].rank : 0));
		else if (field->type == FIELD_STRING)
			put_string(packer, (uint32_t)field_get(field, row));
		else if (field->type == FIELD_WEIGHT)
			bytes_put_signed(out, field_get(field, row) -
						      ((const struct sample *)row)->count * period);
		else if (field->type == FIELD_TIME)
			put_time(out, field_get(field, row), &last_ns);
		else if (field->type == FIELD_SIGNED)
			bytes_put_signed(out, field_get(field, row));
		else
			bytes_put(out, MIN(field_get(field, row), (uint64_t)field->bound - 1));
	}
}

static int put_flat(struct packer *packer)
{
	const struct table *table = packer->table;
	const struct layout *layout = &table->layout;
	int r;

	for (uint32_t row = 0; row < packer->count; row++) {
		packer->order[row].row = row;
		packer->order[row].labels = table_has_labels(table) ? *table_labels(table, row) : 0;
		if (table->kind == TABLE_TIMINGS || table->kind == TABLE_LOCK_TIMINGS)
			packer->order[row].rank = ((struct timing *)table_row(table, row))->bucket;
	}
	r = table_has_stacks(table) ? put_leaves(packer) : 0;
	if (r < 0)
		return r;
	if (!table_has_stacks(table))
		put_frame_list(packer, NULL, 0);
	qsort(packer->order, packer->count, sizeof(*packer->order), compare_rows);

	bytes_put(&packer->out, table->dropped.labels);
	bytes_put(&packer->out, (table->dropped.stacks ? FLAT_STACKS_DROPPED : 0) |
					(table->dropped.leaves ? FLAT_LEAVES_DROPPED : 0) |
					(packer->has_managed ? FLAT_HAS_MANAGED : 0) |
					FLAT_TIME_DELTAS);
	bytes_put(&packer->out, layout->field_count);
	bytes_put(&packer->out, packer->count);
	for (size_t i = 0; i < layout->field_count; i++) {
		if (layout->fields[i].type == FIELD_LABELS)
			put_label_runs(packer);
		else
			put_column(packer, &layout->fields[i]);
		end_column(packer);
	}
	for (size_t i = 0; packer->has_managed && i < packer->count; i++) {
		uint32_t managed = managed_caller(packer, &packer->order[i]);

		bytes_put(&packer->out, managed ? packer->numbers[managed] + 1 : 0);
	}
	return 0;
}

/*
 * The callers of all rows, as a tree that grows from the outermost frame. Each row names the last
 * node that it shares with the rows before it, and adds a branch of new nodes.
 */
struct tree {
	VEC(struct node) nodes;
	struct u64map forks; /* By caller and frame: the nodes that do not follow their caller. */
	struct bytes parents, lengths, offsets; /* Columns, with a number for each row. */
};

static void tree_free(struct tree *tree)
{
	vec_free(&tree->nodes);
	u64map_free(&tree->forks);
	bytes_free(&tree->parents);
	bytes_free(&tree->lengths);
	bytes_free(&tree->offsets);
}

static uint32_t find_callee(const struct tree *tree, uint32_t node, uint32_t frame)
{
	const struct node *next = &tree->nodes.items[node + 1];
	const uint64_t *fork;

	if (node + 1 < tree->nodes.count && next->caller == node && next->frame == frame)
		return node + 1;
	fork = u64map_find(&tree->forks, (uint64_t)node << 32 | frame);
	return fork ? (uint32_t)*fork : 0;
}

/* `callers` is innermost first. Counts the `uses` of the frames in new nodes. */
static int add_callers(struct tree *tree, const uint32_t *callers, size_t left, uint32_t *uses)
{
	uint32_t node = 0;

	for (uint32_t next; left && (next = find_callee(tree, node, callers[left - 1])); left--)
		node = next;
	bytes_put(&tree->parents, node);
	bytes_put(&tree->lengths, left);
	if (!left)
		return 0;
	if (vec_reserve(&tree->nodes, left) < 0 ||
	    u64map_set(&tree->forks, (uint64_t)node << 32 | callers[left - 1], tree->nodes.count) <
		    0)
		return -ENOMEM;
	while (left--) {
		uses[callers[left]]++;
		tree->nodes.items[tree->nodes.count] = (struct node){ callers[left], node };
		node = (uint32_t)tree->nodes.count++;
	}
	return 0;
}

static void put_sized(struct packer *packer, const struct bytes *column)
{
	end_column(packer);
	bytes_put_sized(&packer->out, column);
}

static int put_deep(struct packer *packer)
{
	__cleanup(tree_free) struct tree tree = { 0 };
	int r = vec_push(&tree.nodes, (struct node){ 0 });

	memset(packer->numbers, 0, packer->table->dict->frames.count * sizeof(*packer->numbers));
	for (size_t i = 0; r == 0 && i < packer->count; i++) {
		const struct sorted_row *it = &packer->order[i];
		const struct sorted_row *soon =
			i + PREFETCH_ROWS < packer->count ? it + PREFETCH_ROWS : it;

		/* In this order the stacks lie all over memory. */
		for (uint32_t at = 0; at < soon->depth; at += 64 / sizeof(uint32_t))
			__builtin_prefetch(soon->frames + at);
		if (!it->depth)
			continue;
		r = add_callers(&tree, it->frames + 1, it->depth - 1, packer->numbers);
		if (packer->stored[it->frames[0]].function)
			bytes_put(&tree.offsets, packer->stored[it->frames[0]].offset);
	}
	if (r == 0)
		r = put_used_frames(packer, true);
	if (r < 0)
		return r;
	bytes_put(&packer->out, tree.nodes.count - 1);
	for (size_t node = 1; node < tree.nodes.count; node++)
		bytes_put(&packer->out, packer->numbers[tree.nodes.items[node].frame]);
	put_sized(packer, &tree.parents);
	put_sized(packer, &tree.lengths);
	put_sized(packer, &tree.offsets);
	return 0;
}

int table_pack(const struct table *table, const struct stored_frame *stored,
	       struct blob_codec *codec, struct bytes ret[static HALF_COUNT])
{
	__cleanup(packer_free) struct packer packer = {
		.table = table,
		.stored = stored,
		.count = table->rows.count,
		.order = calloc(table->rows.count + 1, sizeof(*packer.order)),
		.strings = calloc(intern_count(&table->dict->strings), sizeof(*packer.strings)),
		.numbers = calloc(table->dict->frames.count, sizeof(*packer.numbers)),
	};
	int r = packer.order && packer.strings && packer.numbers ? 0 : -ENOMEM;

	for (int half = HALF_FLAT; r == 0 && half < (table_has_stacks(table) ? 2 : 1); half++) {
		packer.out.data.count = packer.cuts.count = 0;
		r = half == HALF_FLAT ? put_flat(&packer) : put_deep(&packer);
		if (r == 0)
			r = blob_compress(codec, &packer.out, packer.cuts.items, packer.cuts.count,
					  &ret[half]);
	}
	return r;
}
