/*
 * What a roll-up gives up. Rare stacks fold under their leaf. If the flat table is still too long,
 * light rows lose whichever labels make it long, and then rare leaves fold into their object.
 */
#include "daemon/store/reduce.h"

#include "lib/hash.h"

#define BIT(label) (1U << LABEL_##label)
#define PROCESS (BIT(PID) | BIT(THREAD) | BIT(RUN))
#define GROUP (PROCESS | BIT(UID) | BIT(CGROUP) | BIT(UNIT) | BIT(CONTAINER))
/* Without these a row would count towards the wrong total. */
#define ESSENTIAL                                                                                  \
	(BIT(CONTEXT) | BIT(DURING) | BIT(PROBE) | BIT(ERROR) | BIT(STATE) | BIT(CAUSE) |          \
	 BIT(IDLE) | BIT(TYPE))
#define DISPENSABLE (((UINT64_C(1) << LABEL_COUNT) - 1) & ~ESSENTIAL)

/* Tried in this order. Labels that imply each other only help when they go together. */
static const uint32_t sheddings[] = {
	BIT(DURING_BUCKETS),
	BIT(OWNER),
	BIT(THREAD),
	BIT(CPU),
	BIT(LOCK),
	BIT(FIELDS),
	BIT(PID),
	PROCESS,
	PROCESS | BIT(DURING_BUCKETS) | BIT(OWNER) | BIT(LOCK),
	GROUP,
	GROUP | BIT(COMM),
};

/* What stacks take in the store, roughly, in bytes. */
#define STACK_COST(depth) (2 + (depth) / 6)
#define STACK_ROW_COST 2

#define PREFETCH_ROWS 32

int64_t reduced_frame(void *dict, const struct site *site)
{
	struct frame frame = {
		.object = site->object << 1 | (site->function != 0),
		.offset = site->function ?: site->offset,
	};

	return dict_add_frame(dict, &frame);
}

struct site reduced_site(const struct dict *dict, uint32_t id)
{
	const struct frame *frame = dict_frame(dict, id);

	if (frame->object & 1)
		return (struct site){ frame->object >> 1, (uint32_t)frame->offset, 0 };
	return (struct site){ frame->object >> 1, 0, frame->offset };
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
	/* By stack: its leaf + 1, or 0. They are read many times, and the stacks fill the cache. */
	VEC(uint32_t) leaves;
};

static void reducer_free(struct reducer *reducer)
{
	vec_free(&reducer->leaves);
}

/* Call this before leaf_of(), and again once stacks were added. */
static int learn_leaves(struct reducer *reducer)
{
	const struct dict *dict = reducer->table->dict;
	size_t count = intern_count(&dict->stacks), depth;

	if (vec_reserve(&reducer->leaves, count - reducer->leaves.count) < 0)
		return -ENOMEM;
	while (reducer->leaves.count < count) {
		const uint32_t *frames = dict_stack(dict, (uint32_t)reducer->leaves.count, &depth);

		reducer->leaves.items[reducer->leaves.count++] = depth ? frames[0] + 1 : 0;
	}
	return 0;
}

/* What tells rows with the same labels apart in the flat table: a leaf + 1, or a bucket. */
static uint32_t leaf_of(const struct reducer *reducer, size_t index)
{
	const struct table *table = reducer->table;

	if (!table_has_samples(table->kind))
		return ((const struct timing *)table_row(table, index))->bucket;
	return reducer->leaves.items[table_stack(table, index)];
}

/* A label set, a leaf or a stack, which competes with the others of its kind to be kept. */
struct rival {
	uint64_t weight;
	uint32_t cost, id;
};

static int compare_rivals(const void *left, const void *right)
{
	const struct rival *a = left, *b = right;

	return COMPARE(b->weight, a->weight) ?: COMPARE(a->id, b->id);
}

/*
 * Keeps the heaviest of `rivals`, which are indexed by id, until their costs reach the budget.
 * Sets `losers[id]` for the others, and returns how many they are. Those without a cost stay.
 */
static size_t compete(struct rival *rivals, size_t count, size_t budget, uint32_t *losers)
{
	size_t entered = 0, spent = 0, lost = 0;

	for (uint32_t id = 0; id < count; id++) {
		if (!rivals[id].cost)
			continue;
		spent += rivals[id].cost;
		rivals[entered] = rivals[id];
		rivals[entered++].id = id;
	}
	if (spent <= budget)
		return 0;
	qsort(rivals, entered, sizeof(*rivals), compare_rivals);
	spent = 0;
	for (size_t i = 0; i < entered; i++) {
		spent += rivals[i].cost;
		if (spent > budget) {
			losers[rivals[i].id] = 1;
			lost++;
		}
	}
	return lost;
}

/* A way to count rows. Each field may be zero. */
struct census {
	const uint32_t *relabel; /* Count as if each label set were replaced by this one. */
	bool labels_only;
	struct rival *by_labels, *by_leaf; /* Get the weight, and as cost the flat rows. */
};

/* A row's labels and leaf, inverted so as never to be 0. */
static uint64_t flat_key(const struct reducer *reducer, const struct census *census, size_t row)
{
	uint32_t labels = table_labels(reducer->table, row);

	return ~((uint64_t)(census->relabel ? census->relabel[labels] : labels) << 32 |
		 (census->labels_only ? 0 : leaf_of(reducer, row)));
}

static size_t home_of(uint64_t key, size_t size)
{
	return (hash_u64(key) >> 32) * size >> 32;
}

/* The number of rows in the flat table, or -ENOMEM. */
static ssize_t count_flat(struct reducer *reducer, struct census census)
{
	const struct table *table = reducer->table;
	size_t rows = table->rows.count, count = 0;
	size_t most = census.labels_only ? MIN(rows, intern_count(&table->dict->label_sets)) : rows;
	size_t size = most * 3 / 2 + 1;
	__autofree uint64_t *seen = calloc(size, sizeof(*seen));
	uint64_t keys[PREFETCH_ROWS];

	if (!seen || learn_leaves(reducer) < 0)
		return -ENOMEM;
	for (size_t first = 0; first < rows; first += PREFETCH_ROWS) {
		size_t batch = MIN(rows - first, PREFETCH_ROWS);

		for (size_t i = 0; i < batch; i++) {
			keys[i] = flat_key(reducer, &census, first + i);
			__builtin_prefetch(&seen[home_of(keys[i], size)]);
		}
		for (size_t i = 0; i < batch; i++) {
			size_t at = home_of(keys[i], size);
			struct rival *rival =
				census.by_labels ? &census.by_labels[table_labels(table, first + i)]
				: census.by_leaf ? &census.by_leaf[(uint32_t)~keys[i]]
						 : NULL;

			while (seen[at] && seen[at] != keys[i])
				at = at + 1 < size ? at + 1 : 0;
			count += !seen[at];
			if (rival) {
				rival->cost += !seen[at];
				rival->weight += weight_of(table, first + i);
			}
			seen[at] = keys[i];
		}
	}
	return (ssize_t)count;
}

static int recount(struct reducer *reducer)
{
	ssize_t rows = (ssize_t)reducer->table->rows.count;

	if ((size_t)rows > reducer->limit)
		rows = count_flat(reducer, (struct census){ .labels_only = reducer->labels_only });
	reducer->rows = (size_t)rows;
	return rows < 0 ? (int)rows : 0;
}

static int merge_changed(struct reducer *reducer)
{
	reducer->changed = true;
	return reducer->table->dict->failed ? -ENOMEM : table_merge_rows(reducer->table);
}

/* Maps each label set to one without `mask`, but for the densest, which may have `spared` rows. */
static int64_t map_labels(struct reducer *reducer, uint32_t mask, size_t spared, uint32_t *relabel)
{
	struct dict *dict = reducer->table->dict;
	size_t count = intern_count(&dict->label_sets);
	__autofree struct rival *sets = calloc(count, sizeof(*sets));
	struct census census = { .labels_only = reducer->labels_only, .by_labels = sets };
	uint32_t gone = 0;

	if (!sets || count_flat(reducer, census) < 0)
		return -ENOMEM;
	for (size_t id = 0; id < count; id++)
		sets[id].weight /= MAX(sets[id].cost, 1);
	compete(sets, count, spared, relabel);
	for (uint32_t id = 0; id < count; id++) {
		struct labels labels = *dict_labels(dict, id);

		for (int label = 0; relabel[id] && label < LABEL_COUNT; label++) {
			if (mask >> label & 1 && labels.value[label]) {
				labels.value[label] = 0;
				gone |= 1U << label;
			}
		}
		relabel[id] = relabel[id] ? dict_add_labels(dict, &labels) : id;
	}
	return dict->failed ? -ENOMEM : (int64_t)gone;
}

/* Takes labels from the light rows, if that leaves at most `enough` rows. */
static int shed_labels(struct reducer *reducer, uint32_t mask, size_t spared, size_t enough)
{
	struct table *table = reducer->table;
	__autofree uint32_t *relabel =
		calloc(intern_count(&table->dict->label_sets), sizeof(*relabel));
	int64_t gone = relabel ? map_labels(reducer, mask, spared, relabel) : -ENOMEM;
	ssize_t rows;

	if (gone <= 0)
		return (int)gone;
	rows = count_flat(reducer, (struct census){ .relabel = relabel,
						    .labels_only = reducer->labels_only });
	if (rows < 0 || (size_t)rows > enough)
		return rows < 0 ? -ENOMEM : 0;
	for (size_t row = 0; row < table->rows.count; row++)
		*(uint32_t *)table_row(table, row) = relabel[table_labels(table, row)];
	table->wear.labels_gone |= (uint32_t)gone;
	reducer->rows = (size_t)rows;
	return merge_changed(reducer);
}

static uint32_t labels_in_use(const struct dict *dict)
{
	uint32_t mask = 0;

	for (uint32_t id = 0; id < intern_count(&dict->label_sets); id++)
		for (int label = 0; label < LABEL_COUNT; label++)
			mask |= (uint32_t)(dict_labels(dict, id)->value[label] != 0) << label;
	return mask;
}

/* Sheds the labels in one of `sheddings`, if the table gets clearly shorter. */
static int try_shedding(struct reducer *reducer, uint32_t mask)
{
	size_t limit = reducer->limit;
	int r = reducer->rows > limit && reducer->rows < 2 * limit
			? shed_labels(reducer, mask, limit / 2, limit * 3 / 4)
			: 0;

	if (r < 0 || reducer->rows <= limit)
		return r;
	return shed_labels(reducer, mask, limit / 16, reducer->rows * 4 / 5);
}

static int shed_what_helps(struct reducer *reducer)
{
	int r = recount(reducer);
	uint32_t in_use;

	if (r < 0 || reducer->rows <= reducer->limit)
		return r;
	in_use = labels_in_use(reducer->table->dict);
	/* What has begun to go goes on going, before anything else is tried. */
	if (reducer->table->wear.labels_gone)
		r = shed_labels(reducer, reducer->table->wear.labels_gone, reducer->limit / 16,
				reducer->rows);
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(sheddings); i++)
		if (sheddings[i] & in_use)
			r = try_shedding(reducer, sheddings[i]);
	return r;
}

static void restack(struct table *table, size_t row, uint32_t stack)
{
	((struct sample *)table_row(table, row))->stack = stack;
}

/* Leaves about `kept` rows their leaves. The others get [other], in their object or in none. */
static int fold_leaves(struct reducer *reducer, size_t kept, bool keep_objects)
{
	struct table *table = reducer->table;
	size_t count = table->dict->frames.count + 1;
	__autofree struct rival *leaves = NULL;
	__autofree uint32_t *losers = NULL;

	if (reducer->rows <= reducer->limit || !table_has_samples(table->kind))
		return 0;
	leaves = calloc(count, sizeof(*leaves));
	losers = calloc(count, sizeof(*losers));
	if (!leaves || !losers || count_flat(reducer, (struct census){ .by_leaf = leaves }) < 0)
		return -ENOMEM;
	leaves[0].cost = 0;
	if (!compete(leaves, count, kept, losers))
		return 0;
	for (size_t row = 0; row < table->rows.count; row++) {
		uint32_t leaf = leaf_of(reducer, row), other = FRAME_OTHER;
		struct site site = { .offset = SITE_OTHER };

		if (!losers[leaf])
			continue;
		site.object = reduced_site(table->dict, leaf - 1).object;
		if (keep_objects && site.object)
			other = (uint32_t)reduced_frame(table->dict, &site);
		restack(table, row, dict_add_stack(table->dict, &other, 1));
	}
	table->wear.leaves_folded = true;
	return merge_changed(reducer) ?: recount(reducer);
}

static int fold_stacks(struct reducer *reducer, size_t budget)
{
	struct table *table = reducer->table;
	size_t count = intern_count(&table->dict->stacks), depth;
	__autofree struct rival *stacks = calloc(count, sizeof(*stacks));
	__autofree uint32_t *losers = calloc(count, sizeof(*losers));

	if (!stacks || !losers || learn_leaves(reducer) < 0)
		return -ENOMEM;
	for (size_t row = 0; row < table->rows.count; row++) {
		const uint32_t *frames = dict_stack(table->dict, table_stack(table, row), &depth);
		struct rival *stack = &stacks[table_stack(table, row)];

		if (depth < 2 || (depth == 2 && frames[1] == FRAME_OTHER))
			continue;
		stack->cost += STACK_ROW_COST + (stack->cost ? 0 : STACK_COST(depth));
		stack->weight += weight_of(table, row);
	}
	if (!compete(stacks, count, budget, losers))
		return 0;
	for (size_t row = 0; row < table->rows.count; row++) {
		uint32_t folded[] = { leaf_of(reducer, row) - 1, FRAME_OTHER };

		if (losers[table_stack(table, row)])
			restack(table, row, dict_add_stack(table->dict, folded, 2));
	}
	table->wear.stacks_folded = true;
	return merge_changed(reducer);
}

static int reduce_labelled(struct table *table, const struct quota *quota)
{
	size_t limit = quota->rows;
	__cleanup(reducer_free) struct reducer reducer = { table, quota->twin ? limit / 2 : limit,
							   .labels_only = quota->twin };
	int r = shed_what_helps(&reducer);

	if (r == 0 && quota->twin) {
		reducer.limit = limit;
		reducer.labels_only = false;
		r = recount(&reducer);
	}
	r = r ?: fold_leaves(&reducer, limit * 7 / 8, true);
	r = r ?: fold_leaves(&reducer, limit / 2, true);
	r = r ?: fold_leaves(&reducer, limit / 2, false);
	if (r == 0 && reducer.rows > limit)
		r = shed_labels(&reducer, DISPENSABLE, limit / 4, SIZE_MAX);
	if (r == 0 && table_has_samples(table->kind))
		r = fold_stacks(&reducer, quota->stack_bytes);
	return r ?: reducer.changed;
}

static int compare_accounts(const void *left, const void *right)
{
	const struct account *a = left, *b = right;

	return COMPARE(b->value[ACCOUNT_CPU_NS], a->value[ACCOUNT_CPU_NS])
		       ?: COMPARE(a->labels, b->labels);
}

/* What a cgroup used is in its parent's account too, so the lightest can simply go. */
static int reduce_accounts(struct table *table, size_t limit)
{
	if (table->rows.count <= limit)
		return 0;
	qsort(table->rows.items, table->rows.count, sizeof(struct account), compare_accounts);
	table->rows.count = limit;
	table->wear.labels_gone |= BIT(CGROUP) | BIT(UNIT) | BIT(CONTAINER);
	return 1;
}

static int reduce_counters(struct table *table, size_t limit)
{
	if (table->rows.count <= limit)
		return 0;
	for (size_t row = limit; row < table->rows.count; row++) {
		struct counter *counter = table_row(table, row);

		/* Readers look these up by name, and they are few for each probe. */
		if (counter->kind != COUNTER_PROBE)
			counter->name = dict_frame(table->dict, FRAME_OTHER)->symbol;
	}
	return table_merge_rows(table) ?: 1;
}

int table_reduce(struct table *table, const struct quota *quota)
{
	int r = table_merge_rows(table);

	if (r < 0 || table->kind == TABLE_MACHINE)
		return r;
	if (table->kind == TABLE_CALLS)
		return reduce_calls(table, quota->calls);
	if (table->kind == TABLE_ACCOUNTS)
		return reduce_accounts(table, quota->rows);
	if (table->kind == TABLE_COUNTERS)
		return reduce_counters(table, quota->rows);
	return reduce_labelled(table, quota);
}
