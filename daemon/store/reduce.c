/*
 * What a roll-up gives up. Rare stacks fold under their leaf. If the flat table is still too long,
 * light rows lose whichever labels make it long, and then rare leaves fold into their object.
 */
#include "daemon/store/reduce.h"

#include "daemon/store/reduce_calls.h"
#include "daemon/store/reduce_events.h"
#include "daemon/store/reduce_processes.h"
#include "include/bpf/buckets.h"

#define BIT(label) LABEL_BIT(LABEL_##label)
#define IDS (BIT(PID) | BIT(TID) | BIT(PPID))
#define PROCESS (IDS | BIT(THREAD) | BIT(RUN))
#define NAMES (BIT(COMM) | BIT(COMMAND) | BIT(PARENT))
#define GROUP (PROCESS | BIT(UID) | BIT(CGROUP) | BIT(UNIT) | BIT(CONTAINER))
#define BLOCKER_IDS (BIT(BLOCKER_PID) | BIT(BLOCKER_TID) | BIT(DEADLOCK))
#define BLOCKER_PROCESS (BLOCKER_IDS | BIT(BLOCKER_THREAD) | BIT(CHAIN))
#define BLOCKER_GROUP                                                                              \
	(BLOCKER_PROCESS | BIT(BLOCKER_CGROUP) | BIT(BLOCKER_CONTAINER) | BIT(BLOCKER_COMMAND))
/* All that a roll-up may drop. Without any other label a row would count towards the wrong total.
 */
#define DISPENSABLE                                                                                \
	(GROUP | NAMES | BIT(CPU) | BIT(DURING_BUCKETS) | BIT(FIELDS) | BIT(LOCK) | BIT(CLASS) |   \
	 BIT(CALLER) | BIT(OWNER) | BLOCKER_GROUP | BIT(BLOCKER))

/* Tried in this order. Labels that imply each other only help when they go together. */
static const label_mask drop_order[] = {
	BIT(DURING_BUCKETS),
	BIT(OWNER),
	BIT(TID),
	BIT(TID) | BIT(BLOCKER_TID),
	BIT(TID) | BIT(THREAD),
	BIT(CPU),
	BIT(LOCK),
	BIT(FIELDS),
	BIT(PID) | BIT(TID),
	IDS,
	PROCESS,
	PROCESS | BIT(DURING_BUCKETS) | BIT(OWNER) | BIT(LOCK),
	PROCESS | BIT(LOCK) | BLOCKER_IDS,
	PROCESS | BIT(LOCK) | BLOCKER_PROCESS,
	GROUP,
	GROUP | BIT(PARENT),
	GROUP | NAMES,
	GROUP | NAMES | BLOCKER_GROUP,
};

/* What stacks take in the store, roughly, in bytes. */
#define STACK_COST(depth) (2 + (depth) / 6)
#define STACK_ROW_COST 2

int64_t rollup_frame_add(void *dict, const struct stored_frame *stored)
{
	struct frame frame = {
		.object = stored->object << 1 | (stored->function != 0),
		.offset = stored->function ?: stored->offset,
		.start = stored->in_runtime,
	};

	return dict_add_frame(dict, &frame);
}

struct stored_frame rollup_frame_stored(const struct dict *dict, uint32_t id)
{
	const struct frame *frame = dict_frame(dict, id);

	if (frame->object & 1)
		return (struct stored_frame){ frame->object >> 1, (uint32_t)frame->offset, 0,
					      frame->start };
	return (struct stored_frame){ frame->object >> 1, 0, frame->offset, frame->start };
}

static enum frame_role role_of(const void *dict, uint32_t frame)
{
	return stored_frame_role(rollup_frame_stored(dict, frame));
}

static uint64_t weight_of(const struct table *table, size_t index)
{
	const void *row = table_row(table, index);

	if (table_has_samples(table->kind))
		return ((const struct sample *)row)->value + ((const struct sample *)row)->count;
	return ((const struct timing *)row)->sum_ns + ((const struct timing *)row)->count;
}

struct reducer {
	struct table *table;
	size_t limit;
	bool labels_only; /* The limit is on label sets. */
	size_t rows;	  /* What is being limited, as last counted. */
	bool changed;
	struct intern leaves;
	VEC(uint32_t) leaf_of_stack;
};

static void reducer_free(struct reducer *reducer)
{
	intern_free(&reducer->leaves);
	vec_free(&reducer->leaf_of_stack);
}

/* Call this before leaf_id(), and again once stacks were added. The empty stack's leaf is 0. */
static int find_leaves(struct reducer *reducer)
{
	const struct dict *dict = reducer->table->dict;
	bool any_managed = false;

	for (uint32_t frame = 0; !any_managed && frame < dict->frames.count; frame++)
		any_managed = role_of(dict, frame) == ROLE_MANAGED;
	while (reducer->leaf_of_stack.count < intern_count(&dict->stacks)) {
		size_t depth;
		const uint32_t *frames =
			dict_stack(dict, (uint32_t)reducer->leaf_of_stack.count, &depth);
		struct leaf leaf =
			leaf_from_stack(frames, any_managed ? depth : MIN(depth, 1), role_of, dict);
		int64_t id = intern_add(&reducer->leaves, &leaf, sizeof(leaf));

		if (id < 0 || vec_push(&reducer->leaf_of_stack, (uint32_t)id) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* What tells rows with the same labels apart in the flat table: a leaf's id, or a bucket. */
static uint32_t leaf_id(const struct reducer *reducer, size_t row)
{
	if (!table_has_samples(reducer->table->kind))
		return ((const struct timing *)table_row(reducer->table, row))->bucket;
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every dictionary has a stack. */
	return reducer->leaf_of_stack.items[*table_stack(reducer->table, row)];
}

static struct leaf leaf_of(const struct reducer *reducer, size_t row)
{
	return *(const struct leaf *)intern_data(&reducer->leaves, leaf_id(reducer, row));
}

/* A label set, a leaf or a stack that may be kept. */
struct keep_candidate {
	uint64_t weight;
	uint32_t cost, id;
};

static int compare_candidates(const void *left, const void *right)
{
	const struct keep_candidate *a = left, *b = right;

	return a->weight != b->weight ? COMPARE(b->weight, a->weight) : COMPARE(a->id, b->id);
}

/*
 * Keeps the heaviest candidates, which are indexed by id, until their costs reach the budget. Sets
 * `dropped[id]` for the others, and returns whether there are any. Those without a cost stay.
 */
static bool keep_heaviest(struct keep_candidate *list, size_t count, size_t budget,
			  uint32_t *dropped)
{
	size_t entered = 0, spent = 0;

	for (uint32_t id = 0; id < count; id++) {
		if (!list[id].cost)
			continue;
		spent += list[id].cost;
		list[entered] = list[id];
		list[entered++].id = id;
	}
	if (spent <= budget)
		return false;
	qsort(list, entered, sizeof(*list), compare_candidates);
	spent = 0;
	for (size_t i = 0; i < entered; i++) {
		spent += list[i].cost;
		dropped[list[i].id] = spent > budget;
	}
	return true;
}

/* How to count the rows of the flat table. Each field may be NULL. */
struct count_options {
	const uint32_t *relabel; /* Count as if each label set were replaced by this one. */
	struct keep_candidate *by_labels,
		*by_leaf; /* Get their weight, and their rows as the cost. */
};

/* The number of distinct pairs of labels and leaf, or -ENOMEM. */
static ssize_t count_flat_rows(struct reducer *reducer, struct count_options options)
{
	const struct table *table = reducer->table;
	int r = find_leaves(reducer);
	size_t leaves = MAX(intern_count(&reducer->leaves), BUCKET_COUNT), count = 0;
	__autofree uint32_t *ends = calloc(leaves + 1, sizeof(*ends));
	__autofree uint32_t *sorted = calloc(table->rows.count + 1, sizeof(*sorted));
	/* By label set: the last leaf that it was seen with, plus 1. */
	__autofree uint32_t *seen = calloc(intern_count(&table->dict->label_sets), sizeof(*seen));

	if (r < 0 || !ends || !sorted || !seen)
		return -ENOMEM;
	/* A counting sort of the rows' labels by leaf. */
	for (size_t row = 0; row < table->rows.count; row++)
		ends[leaf_id(reducer, row) + 1]++;
	for (size_t leaf = 1; leaf < leaves; leaf++)
		ends[leaf] += ends[leaf - 1];
	for (size_t row = 0; row < table->rows.count; row++) {
		uint32_t labels = *table_labels(table, row), leaf = leaf_id(reducer, row);

		sorted[ends[leaf]++] = options.relabel ? options.relabel[labels] : labels;
		if (options.by_labels)
			options.by_labels[labels].weight += weight_of(table, row);
		if (options.by_leaf)
			options.by_leaf[leaf].weight += weight_of(table, row);
	}
	for (uint32_t leaf = 0, at = 0; leaf < leaves; leaf++) {
		for (uint32_t stamp = reducer->labels_only ? 1 : leaf + 1; at < ends[leaf]; at++) {
			if (seen[sorted[at]] == stamp)
				continue;
			seen[sorted[at]] = stamp;
			count++;
			if (options.by_labels)
				options.by_labels[sorted[at]].cost++;
			if (options.by_leaf)
				options.by_leaf[leaf].cost++;
		}
	}
	return (ssize_t)count;
}

static int recount(struct reducer *reducer)
{
	ssize_t rows = (ssize_t)reducer->table->rows.count;

	if ((size_t)rows > reducer->limit)
		rows = count_flat_rows(reducer, (struct count_options){ 0 });
	reducer->rows = (size_t)rows;
	return rows < 0 ? (int)rows : 0;
}

static int merge_changed(struct reducer *reducer)
{
	reducer->changed = true;
	return reducer->table->dict->failed ? -ENOMEM : table_merge_rows(reducer->table);
}

/*
 * Takes the labels in `mask` from the light rows, if that leaves at most `enough` rows. The label
 * sets that weigh most for each row stay whole, with up to `kept` rows between them.
 */
static int drop_labels(struct reducer *reducer, label_mask mask, size_t kept, size_t enough)
{
	struct table *table = reducer->table;
	size_t count = intern_count(&table->dict->label_sets);
	__autofree struct keep_candidate *sets = calloc(count, sizeof(*sets));
	__autofree uint32_t *relabel = calloc(count, sizeof(*relabel));
	label_mask dropped = 0;
	ssize_t rows;

	if (!sets || !relabel ||
	    count_flat_rows(reducer, (struct count_options){ .by_labels = sets }) < 0)
		return -ENOMEM;
	for (size_t id = 0; id < count; id++)
		sets[id].weight /= MAX(sets[id].cost, 1);
	keep_heaviest(sets, count, kept, relabel);
	for (uint32_t id = 0; id < count; id++) {
		struct labels labels = *dict_labels(table->dict, id);

		dropped |= relabel[id] ? mask & labels_in_use(&labels) : 0;
		for (int label = 0; relabel[id] && label < LABEL_COUNT; label++)
			if (mask & LABEL_BIT(label))
				labels.value[label] = 0;
		relabel[id] = relabel[id] ? dict_add_labels(table->dict, &labels) : id;
	}
	if (table->dict->failed || !dropped)
		return table->dict->failed ? -ENOMEM : 0;
	rows = count_flat_rows(reducer, (struct count_options){ .relabel = relabel });
	if (rows < 0 || (size_t)rows > enough) {
		intern_truncate(&table->dict->label_sets, count);
		return rows < 0 ? -ENOMEM : 0;
	}
	for (size_t row = 0; row < table->rows.count; row++)
		*table_labels(table, row) = relabel[*table_labels(table, row)];
	table->dropped.labels |= dropped;
	reducer->rows = (size_t)rows;
	return merge_changed(reducer);
}

static label_mask labels_in_dict(const struct dict *dict)
{
	label_mask mask = 0;

	for (uint32_t id = 0; id < intern_count(&dict->label_sets); id++)
		mask |= labels_in_use(dict_labels(dict, id));
	return mask;
}

/* Drops those labels whose loss makes the table clearly shorter. */
static int drop_labels_that_help(struct reducer *reducer)
{
	label_mask in_use, before = reducer->table->dropped.labels;
	size_t limit = reducer->limit;
	int r = recount(reducer);

	if (r < 0 || reducer->rows <= limit)
		return r;
	in_use = labels_in_dict(reducer->table->dict);
	/* Labels that some rows have lost already go first, so that the others stay complete. */
	if (before)
		r = drop_labels(reducer, before, limit / 16, reducer->rows);
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(drop_order); i++) {
		if (!(drop_order[i] & in_use))
			continue;
		if (reducer->rows > limit && reducer->rows < 2 * limit)
			r = drop_labels(reducer, drop_order[i], limit / 2, limit * 3 / 4);
		if (r == 0 && reducer->rows > limit)
			r = drop_labels(reducer, drop_order[i], limit / 16, reducer->rows * 4 / 5);
	}
	return r;
}

/* What a rare leaf keeps when it becomes [other]. */
enum fold {
	FOLD_UNDER_MANAGED, /* Its object, and its managed function. */
	FOLD_IN_OBJECT,
	FOLD_WHOLLY,
};

/* If the table is too long, leaves about `kept` rows their leaves. */
static int fold_leaves(struct reducer *reducer, size_t kept, enum fold fold)
{
	struct table *table = reducer->table;
	__autofree struct keep_candidate *leaves = NULL;
	__autofree uint32_t *dropped = NULL;
	size_t count;
	int r;

	if (reducer->rows <= reducer->limit)
		return 0;
	r = find_leaves(reducer);
	count = intern_count(&reducer->leaves) + 1;
	leaves = calloc(count, sizeof(*leaves));
	dropped = calloc(count, sizeof(*dropped));
	if (r < 0 || !leaves || !dropped ||
	    count_flat_rows(reducer, (struct count_options){ .by_leaf = leaves }) < 0)
		return -ENOMEM;
	leaves[0].cost = 0;
	if (!keep_heaviest(leaves, count, kept, dropped))
		return 0;
	for (size_t row = 0; row < table->rows.count; row++) {
		struct leaf leaf = leaf_of(reducer, row);
		struct stored_frame rare = rollup_frame_stored(table->dict, leaf.frames[0]);
		struct stored_frame other = { rare.object, 0, OFFSET_OTHER, rare.in_runtime };

		if (!dropped[leaf_id(reducer, row)] ||
		    (fold == FOLD_UNDER_MANAGED &&
		     role_of(table->dict, leaf.frames[0]) == ROLE_MANAGED))
			continue;
		leaf.frames[0] = fold != FOLD_WHOLLY && other.object
					 ? (uint32_t)rollup_frame_add(table->dict, &other)
					 : FRAME_OTHER;
		*table_stack(table, row) = dict_add_stack(
			table->dict, leaf.frames, fold == FOLD_UNDER_MANAGED ? leaf.depth : 1);
	}
	table->dropped.leaves = true;
	r = merge_changed(reducer);
	return r < 0 ? r : recount(reducer);
}

/* Replaces the callers of the lightest stacks by [other], but for the innermost managed one. */
static int fold_stacks(struct reducer *reducer, size_t budget)
{
	struct table *table = reducer->table;
	size_t count = intern_count(&table->dict->stacks), depth;
	__autofree struct keep_candidate *stacks = calloc(count, sizeof(*stacks));
	__autofree uint32_t *dropped = calloc(count, sizeof(*dropped));

	if (!stacks || !dropped || find_leaves(reducer) < 0)
		return -ENOMEM;
	for (size_t row = 0; row < table->rows.count; row++) {
		const uint32_t *frames = dict_stack(table->dict, *table_stack(table, row), &depth);
		struct keep_candidate *stack = &stacks[*table_stack(table, row)];

		if (depth < 2 ||
		    (depth <= LEAF_FRAMES + 1 &&
		     depth - (frames[depth - 1] == FRAME_OTHER) == leaf_of(reducer, row).depth))
			continue;
		stack->cost += STACK_ROW_COST + (stack->cost ? 0 : STACK_COST(depth));
		stack->weight += weight_of(table, row);
	}
	if (!keep_heaviest(stacks, count, budget, dropped))
		return 0;
	for (size_t row = 0; row < table->rows.count; row++) {
		uint32_t folded[LEAF_FRAMES + 1];
		struct leaf leaf;

		if (!dropped[*table_stack(table, row)])
			continue;
		leaf = leaf_of(reducer, row);
		memcpy(folded, leaf.frames, leaf.depth * sizeof(*folded));
		folded[leaf.depth] = FRAME_OTHER;
		*table_stack(table, row) = dict_add_stack(table->dict, folded, leaf.depth + 1);
	}
	table->dropped.stacks = true;
	return merge_changed(reducer);
}

/* For samples and timings. */
static int reduce_labelled(struct table *table, const struct quota *quota)
{
	bool samples = table_has_samples(table->kind);
	size_t limit = quota->rows;
	__cleanup(reducer_free) struct reducer reducer = { table,
							   quota->keep_labels ? limit / 2 : limit,
							   .labels_only = quota->keep_labels };
	int r = drop_labels_that_help(&reducer);

	if (r == 0 && quota->keep_labels) {
		reducer.limit = limit;
		reducer.labels_only = false;
		r = recount(&reducer);
	}
	for (enum fold fold = 0; r == 0 && samples && fold <= FOLD_WHOLLY; fold++)
		r = fold_leaves(&reducer, fold == FOLD_UNDER_MANAGED ? limit * 7 / 8 : limit / 2,
				fold);
	if (r == 0 && reducer.rows > limit)
		r = drop_labels(&reducer, DISPENSABLE, limit / 4, SIZE_MAX);
	if (r == 0 && samples)
		r = fold_stacks(&reducer, quota->stack_bytes);
	return r < 0 ? r : reducer.changed;
}

static int compare_first_sums(const void *a, const void *b, void *layout)
{
	const struct field *key = ((const struct layout *)layout)->fields, *sum = key;

	while (sum->type != FIELD_NUMBER || (sum->merge != MERGE_SUM && sum->merge != MERGE_LAST))
		sum++;
	if (field_get(sum, a) != field_get(sum, b))
		return COMPARE(field_get(sum, b), field_get(sum, a));
	return COMPARE(field_get(key, a), field_get(key, b));
}

/* Keeps the rows with the most in the first summed field. A cgroup's account is in its parent's
 * too. */
static void keep_heaviest_rows(struct table *table, size_t limit)
{
	qsort_r(table->rows.items, table->rows.count, table->layout.row_size, compare_first_sums,
		&table->layout);
	table->rows.count = limit;
	table->dropped.labels |= labels_in_dict(table->dict);
}

static int reduce_counters(struct table *table, size_t limit)
{
	for (size_t row = limit; row < table->rows.count; row++) {
		struct counter *counter = table_row(table, row);

		/* Readers look these up by name, and they are few for each probe. */
		if (counter->kind != COUNTER_PROBE)
			counter->name = dict_frame(table->dict, FRAME_OTHER)->symbol;
	}
	return table_merge_rows(table) < 0 ? -ENOMEM : 1;
}

int table_reduce(struct table *table, const struct quota *quota)
{
	int r = table_merge_rows(table);

	if (r < 0)
		return r;
	if (table->kind == TABLE_CALLS)
		return reduce_calls(table, quota->calls);
	if (table_has_samples(table->kind) || table->kind == TABLE_TIMINGS ||
	    table->kind == TABLE_LOCK_TIMINGS)
		return reduce_labelled(table, quota);
	if (table->rows.count <= quota->rows)
		return 0;
	if (table->kind == TABLE_PROCESSES)
		return reduce_processes(table, quota->rows);
	if (table->kind == TABLE_COUNTERS)
		return reduce_counters(table, quota->rows);
	if (table->kind == TABLE_EVENTS)
		return reduce_events(table, quota->rows);
	keep_heaviest_rows(table, quota->rows);
	return 1;
}
