/* Turns a table into bytes, column by column, in an order that compresses well. */
#include "daemon/store/codec.h"
#include "lib/u64map.h"

#define USE_CLASSES 32

#define PREFETCH_ROWS 8

struct placed_row {
	uint32_t labels, rank; /* Rows are stored in this order. */
	uint32_t row, depth;
	const uint32_t *frames;
};

struct packer {
	const struct table *table;
	const struct site *sites;
	size_t count;
	struct placed_row *order;
	uint32_t *strings; /* By id in the dictionary: its number in the blob, or 0. */
	uint32_t string_count;
};

struct used_site {
	struct site site;
	uint32_t frame, uses;
};

static int compare_sites(const struct site *a, const struct site *b)
{
	return COMPARE(a->object, b->object)	  ?:
		       COMPARE(a->function, b->function) ?:
							   COMPARE(a->offset, b->offset);
}

static int compare_used_sites(const void *a, const void *b)
{
	return compare_sites(&((const struct used_site *)a)->site,
			     &((const struct used_site *)b)->site);
}

static void put_site_list(struct bytes *out, const struct site *list, size_t count)
{
	static const struct site none;

	bytes_put(out, count);
	for (int column = 0; column < 3; column++) {
		for (size_t i = 0; i < count; i++) {
			const struct site *site = &list[i], *last = i ? site - 1 : &none;
			bool near = site->object == last->object;

			if (column == 0)
				bytes_put_signed(out, (uint64_t)site->object - last->object);
			else if (column == 1)
				bytes_put_signed(out, (uint64_t)site->function -
							      (near ? last->function : 0));
			else if (near && site->function == last->function)
				bytes_put_signed(out, site->offset - last->offset);
			else
				bytes_put(out, site->offset);
		}
		bytes_cut(out);
	}
}

/* Sites that are used about as often share a class; the commonest have class 0. */
static size_t class_of(uint32_t uses)
{
	return (size_t)__builtin_clz(uses);
}

/* Gives each site the uses of all its frames, and finds where each class begins. */
static size_t place_classes(struct used_site *used, size_t count, size_t starts[USE_CLASSES])
{
	size_t total = 0;

	for (size_t first = 0, end; first < count; first = end) {
		for (end = first + 1; end < count && !compare_used_sites(&used[first], &used[end]);
		     end++) {
			used[first].uses += used[end].uses;
			used[end].uses = 0;
		}
		starts[class_of(used[first].uses)]++;
	}
	for (size_t class = 0; class < USE_CLASSES; class ++) {
		size_t size = starts[class];

		starts[class] = total;
		total += size;
	}
	return total;
}

/*
 * Writes the sites of the frames that have `uses`, and replaces each count by the site's number.
 * Common sites get small numbers; within a class they are sorted, so that differences are small.
 */
static int put_sites(const struct packer *packer, uint32_t *uses, bool offsets, struct bytes *out)
{
	__cleanup(vec_free) VEC(struct used_site) used = { 0 };
	__autofree struct site *list = NULL;
	size_t starts[USE_CLASSES] = { 0 }, total, number = 0;

	for (uint32_t frame = 0; frame < packer->table->dict->frames.count; frame++) {
		struct used_site entry;

		if (!uses[frame])
			continue;
		entry = (struct used_site){ packer->sites[frame], frame, uses[frame] };
		if (entry.site.function && !offsets)
			entry.site.offset = 0;
		if (vec_push(&used, entry) < 0)
			return -ENOMEM;
	}
	vec_sort(&used, compare_used_sites);
	total = place_classes(used.items, used.count, starts);
	list = calloc(total + 1, sizeof(*list));
	if (!list)
		return -ENOMEM;
	vec_foreach(entry, &used) {
		if (entry->uses) {
			number = starts[class_of(entry->uses)]++;
			list[number] = entry->site;
		}
		uses[entry->frame] = (uint32_t)number;
	}
	put_site_list(out, list, total);
	return 0;
}

/* Writes the list of leaves, and ranks each row by its leaf's number + 1, or 0 if it has none. */
static int put_leaves(struct packer *packer, struct bytes *out)
{
	__autofree uint32_t *uses = calloc(packer->table->dict->frames.count, sizeof(*uses));
	size_t depth, total = 0;
	int r;

	if (!uses)
		return -ENOMEM;
	for (size_t row = 0; row < packer->count; row++) {
		struct placed_row *it = &packer->order[row];

		it->frames =
			dict_stack(packer->table->dict, table_stack(packer->table, row), &depth);
		it->depth = (uint32_t)MIN(depth, STORE_MAX_DEPTH);
		if (depth) {
			uses[it->frames[0]]++;
			it->rank = it->frames[0] + 1;
		}
		total += it->depth;
	}
	r = total > TABLE_MAX_FRAMES ? -E2BIG : put_sites(packer, uses, false, out);
	for (size_t row = 0; r == 0 && row < packer->count; row++)
		if (packer->order[row].rank)
			packer->order[row].rank = uses[packer->order[row].rank - 1] + 1;
	return r;
}

static int compare_rows(const void *left, const void *right)
{
	const struct placed_row *a = left, *b = right;

	if (a->labels != b->labels)
		return COMPARE(a->labels, b->labels);
	return COMPARE(a->rank, b->rank) ?: COMPARE(a->row, b->row);
}

/* 0 is the empty string, 1 a new one that follows, and 2 the first of those that went before. */
static void put_string(struct packer *packer, uint32_t id, struct bytes *out)
{
	if (!id || packer->strings[id]) {
		bytes_put(out, packer->strings[id]);
		return;
	}
	packer->strings[id] = 2 + packer->string_count++;
	bytes_put(out, 1);
	bytes_put_text(out, dict_string(packer->table->dict, id));
}

/* The rows are in runs with the same labels: writes each run's length, then each label in use. */
static int put_labels(struct packer *packer, struct bytes *out)
{
	__cleanup(vec_free) VEC(uint32_t) starts = { 0 };
	const struct placed_row *order = packer->order;
	const struct dict *dict = packer->table->dict;
	uint32_t mask = 0;

	for (uint32_t i = 0; i < packer->count; i++)
		if ((!i || order[i].labels != order[i - 1].labels) && vec_push(&starts, i) < 0)
			return -ENOMEM;
	bytes_put(out, starts.count);
	for (size_t run = 0; run < starts.count; run++) {
		const struct labels *labels = dict_labels(dict, order[starts.items[run]].labels);
		size_t end = run + 1 < starts.count ? starts.items[run + 1] : packer->count;

		bytes_put(out, end - starts.items[run]);
		for (int label = 0; label < LABEL_COUNT; label++)
			mask |= (uint32_t)(labels->value[label] != 0) << label;
	}
	bytes_put(out, mask);
	for (int label = 0; label < LABEL_COUNT; label++) {
		if (!(mask >> label & 1))
			continue;
		bytes_cut(out);
		vec_foreach(start, &starts)
			put_string(packer, dict_labels(dict, order[*start].labels)->value[label],
				   out);
	}
	return 0;
}

static void put_leaf_column(const struct packer *packer, struct bytes *out)
{
	for (size_t i = 0; i < packer->count; i++) {
		const struct placed_row *row = &packer->order[i];

		bytes_put(out, row->rank - (i && row[-1].labels == row->labels ? row[-1].rank : 0));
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

static void put_column(struct packer *packer, const struct field *field, struct bytes *out)
{
	const struct table *table = packer->table;
	uint64_t period = field->type == FIELD_WEIGHT ? usual_period(table) : 0;

	if (field->type == FIELD_WEIGHT)
		bytes_put(out, period);
	for (size_t i = 0; i < packer->count; i++) {
		const void *row = table_row(table, packer->order[i].row);
		uint64_t value = field_get(field, row);

		if (field->type == FIELD_STRING)
			put_string(packer, (uint32_t)value, out);
		else if (field->type == FIELD_WEIGHT)
			bytes_put_signed(out, value - ((const struct sample *)row)->count * period);
		else if (field->type == FIELD_TIME)
			bytes_put_signed(out, value - (uint64_t)table->start_ns);
		else if (field->type == FIELD_SIGNED)
			bytes_put_signed(out, value);
		else
			bytes_put(out, field->bound ? MIN(value, field->bound - 1) : value);
	}
}

static int put_flat(struct packer *packer, struct bytes *out)
{
	const struct table *table = packer->table;
	const struct layout *layout = &table->layout;
	int r = 0;

	for (uint32_t row = 0; row < packer->count; row++) {
		packer->order[row].row = row;
		packer->order[row].labels = layout->labelled ? table_labels(table, row) : 0;
		if (table->kind == TABLE_TIMINGS || table->kind == TABLE_LOCK_TIMINGS)
			packer->order[row].rank = ((struct timing *)table_row(table, row))->bucket;
	}
	if (layout->stack_field >= 0)
		r = put_leaves(packer, out);
	else
		put_site_list(out, NULL, 0);
	if (r < 0)
		return r;
	qsort(packer->order, packer->count, sizeof(*packer->order), compare_rows);

	bytes_put(out, table->wear.labels_gone);
	bytes_put(out, table->wear.stacks_folded | table->wear.leaves_folded << 1);
	bytes_put(out, layout->field_count);
	bytes_put(out, packer->count);
	for (size_t i = 0; r == 0 && i < layout->field_count; i++) {
		if (layout->fields[i].type == FIELD_LABELS)
			r = put_labels(packer, out);
		else if (layout->fields[i].type == FIELD_STACK)
			put_leaf_column(packer, out);
		else
			put_column(packer, &layout->fields[i], out);
		bytes_cut(out);
	}
	return r;
}

/*
 * The callers of all rows, as a tree that grows from the outermost frame. Each row names the last
 * node that it shares with the rows before it, and adds a branch of new nodes.
 */
struct tree {
	VEC(struct node) nodes;
	struct u64map forks; /* By caller and frame: the nodes that do not follow their caller. */
	uint32_t *uses;	     /* By frame. */
	struct bytes joints, lengths, offsets; /* Columns, with a number for each row. */
};

static void tree_free(struct tree *tree)
{
	vec_free(&tree->nodes);
	u64map_free(&tree->forks);
	free(tree->uses);
	bytes_free(&tree->joints);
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

/* `callers` is innermost first. */
static int add_callers(struct tree *tree, const uint32_t *callers, size_t left)
{
	uint32_t node = 0;

	for (uint32_t next; left && (next = find_callee(tree, node, callers[left - 1])); left--)
		node = next;
	bytes_put(&tree->joints, node);
	bytes_put(&tree->lengths, left);
	if (!left)
		return 0;
	if (vec_reserve(&tree->nodes, left) < 0 ||
	    u64map_set(&tree->forks, (uint64_t)node << 32 | callers[left - 1], tree->nodes.count) <
		    0)
		return -ENOMEM;
	while (left--) {
		tree->uses[callers[left]]++;
		tree->nodes.items[tree->nodes.count] = (struct node){ callers[left], node };
		node = (uint32_t)tree->nodes.count++;
	}
	return 0;
}

static int grow_tree(const struct packer *packer, struct tree *tree)
{
	int r = tree->uses ? vec_push(&tree->nodes, (struct node){ 0 }) : -ENOMEM;

	for (size_t i = 0; r == 0 && i < packer->count; i++) {
		const struct placed_row *it = &packer->order[i];
		const struct placed_row *soon =
			i + PREFETCH_ROWS < packer->count ? it + PREFETCH_ROWS : it;

		/* In this order the stacks lie all over memory. */
		for (uint32_t at = 0; at < soon->depth; at += 64 / sizeof(uint32_t))
			__builtin_prefetch(soon->frames + at);
		if (!it->depth)
			continue;
		r = add_callers(tree, it->frames + 1, it->depth - 1);
		if (packer->sites[it->frames[0]].function)
			bytes_put(&tree->offsets, packer->sites[it->frames[0]].offset);
	}
	return r;
}

static void put_sized(struct bytes *out, const struct bytes *column)
{
	bytes_cut(out);
	bytes_put(out, column->data.count);
	bytes_put_raw(out, column->data.items, column->data.count);
	out->failed |= column->failed;
}

static int put_deep(const struct packer *packer, struct bytes *out)
{
	__cleanup(tree_free) struct tree tree = {
		.uses = calloc(packer->table->dict->frames.count, sizeof(uint32_t)),
	};
	int r = grow_tree(packer, &tree) ?: put_sites(packer, tree.uses, true, out);

	if (r < 0)
		return r;
	bytes_put(out, tree.nodes.count - 1);
	for (size_t node = 1; node < tree.nodes.count; node++)
		bytes_put(out, tree.uses[tree.nodes.items[node].frame]);
	put_sized(out, &tree.joints);
	put_sized(out, &tree.lengths);
	put_sized(out, &tree.offsets);
	return 0;
}

int table_pack(const struct table *table, const struct site *sites, struct bytes *flat,
	       struct bytes *deep)
{
	__autofree struct placed_row *order = calloc(table->rows.count + 1, sizeof(*order));
	__autofree uint32_t *strings =
		calloc(intern_count(&table->dict->strings), sizeof(*strings));
	struct packer packer = { table, sites, table->rows.count, order, strings, 0 };
	int r = order && strings ? put_flat(&packer, flat) : -ENOMEM;

	if (r == 0 && table->layout.stack_field >= 0)
		r = put_deep(&packer, deep);
	if (r < 0)
		return r;
	if (flat->failed || deep->failed)
		return -ENOMEM;
	return MAX(flat->data.count, deep->data.count) > BLOB_MAX_BYTES ? -E2BIG : 0;
}
