#include "daemon/query/sums.h"

/*
 * An entry of `by_stack` notes where the stack's innermost frame is, which is slow to look up. If
 * the rows keep no labels, it also holds the number of the stack's row, counted from 1.
 */
#define LEAF_IN_KERNEL (1U << 30)
#define LEAF_IN_USER (1U << 31)
#define LEAF_UNKNOWN (LEAF_IN_KERNEL | LEAF_IN_USER)
#define ROW_NUMBER (LEAF_IN_KERNEL - 1)
/* A batch of stacks takes about this part of the limit on memory. */
#define BATCH_FRACTION 64

static uint32_t leaf_bits(const struct dict *dict, const struct sample *sample)
{
	uint32_t leaf = stack_leaf(dict, sample->stack);

	if (!dict_frame(dict, leaf)->object)
		return LEAF_UNKNOWN;
	return dict_frame_is_kernel(dict, leaf) ? LEAF_IN_KERNEL : LEAF_IN_USER;
}

static inline bool in_kernel(struct sums *sums, const struct sample *sample)
{
	uint32_t *entry = &sums->by_stack.items[sample->stack], leaf;

	if (!(*entry & LEAF_UNKNOWN))
		*entry |= leaf_bits(sums->query->dict, sample);
	leaf = *entry & LEAF_UNKNOWN;
	return leaf == LEAF_UNKNOWN ? query_in_kernel(sums->query, sample) : leaf == LEAF_IN_KERNEL;
}

static inline struct sample *row_of(struct sums *sums, const struct sample *sample)
{
	struct query *query = sums->query;
	uint32_t *entry;

	if (sums->labels) {
		struct sample_key key = { query_keep_labels(query, sample->labels, sums->labels),
					  sums->labels_only ? 0 : sample->stack };

		return table_find(query->pool, &sums->rows, key);
	}
	entry = &sums->by_stack.items[sample->stack];
	if (!(*entry & ROW_NUMBER)) {
		if (array_push(query->pool, &sums->rows,
			       (struct sample){ .stack = sample->stack }) < 0)
			return NULL;
		*entry |= (uint32_t)sums->rows.count;
	}
	return &sums->rows.items[(*entry & ROW_NUMBER) - 1];
}

int sums_add(struct sums *sums, const struct interval *interval)
{
	struct query *query = sums->query;
	bool unfiltered = query_matches_all(query, sums->signal);
	bool by_stack = !sums->labels || !sums->no_kernel_total;

	if (by_stack &&
	    !array_at(query->pool, &sums->by_stack, intern_count(&query->dict->stacks) - 1))
		return -ENOMEM;
	vec_foreach(sample, &interval->samples[sums->signal]) {
		struct sample *row;

		sums->total.all += sample->value;
		if (!unfiltered && !query_match_sample(query, sums->signal, sample))
			continue;
		row = row_of(sums, sample);
		if (!row)
			return -ENOMEM;
		row->count += sample->count;
		row->value += sample->value;
		row->max = MAX(row->max, sample->max);
		sums->total.count += sample->count;
		sums->total.value += sample->value;
		if (!sums->no_kernel_total && in_kernel(sums, sample))
			sums->total.kernel += sample->value;
	}
	return 0;
}

static int add_interval(void *data, const struct interval *interval)
{
	struct sums *sums = data;
	struct query *query = sums->query;
	int r = sums_add(sums, interval);
	struct sample_totals total = sums->total;

	if (r < 0 || !sums->take_batch ||
	    intern_bytes(&query->dict->stacks) < query->limits->turns->memory / BATCH_FRACTION)
		return r;
	r = sums->take_batch(sums->batch_data);
	sums_clear(sums);
	sums->total = total;
	intern_free(&query->dict->stacks);
	dict_add_stack(query->dict, NULL, 0);
	query->cache.shown_stacks.count = 0;
	return r < 0 ? r : query_check(query, NULL);
}

int sums_scan(struct sums *sums, enum detail detail, struct error *error)
{
	struct scan scan = {
		.parts = PART_SAMPLES(sums->signal),
		.detail = detail,
		.step_ns = sums->step_ns,
		.coarse = sums->estimate || sums->labels_only,
		.labels = sums->labels,
		.summing.by = sums->labels_only ? SUM_BY_OBJECT : SUM_BY_FUNCTION,
		.summing.estimate = sums->estimate,
		.each = add_interval,
		.data = sums,
	};

	return query_scan(sums->query, &scan, error);
}

bool sums_thin(struct sums *sums, size_t rows)
{
	struct sample *all = sums->rows.items, *last = NULL, dropped = { 0 };
	size_t count = sums->rows.count, kept = 0;
	uint64_t weight = sums->total.value / rows, light = 0;

	if (count <= rows)
		return false;
	for (size_t i = 0; i < count; i++) {
		struct sample row = all[i];

		if (row.value < weight) {
			/* A row is kept with a chance in proportion to its value. */
			dropped.count += row.count;
			dropped.value += row.value;
			light += row.value;
			if (last && light < weight)
				continue;
			light %= weight;
			row.count = dropped.count;
			row.value = dropped.value;
			dropped = (struct sample){ 0 };
			last = &all[kept];
		}
		all[kept++] = row;
	}
	if (last) {
		last->count += dropped.count;
		last->value += dropped.value;
	}
	sums->rows.count = kept;
	return kept < count;
}

void sums_clear(struct sums *sums)
{
	table_clear(sums->query->pool, &sums->rows);
	pool_release(sums->query->pool, sums->by_stack.items);
	memset(&sums->by_stack, 0, sizeof(sums->by_stack));
	sums->total = (struct sample_totals){ 0 };
}

int compare_samples(const void *left, const void *right)
{
	const struct sample *a = left, *b = right;

	if (a->value != b->value)
		return COMPARE(b->value, a->value);
	if (a->labels != b->labels)
		return COMPARE(a->labels, b->labels);
	return COMPARE(a->stack, b->stack);
}
