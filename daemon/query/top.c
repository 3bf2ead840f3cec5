/*
 * Rows with different labels never merge, so each label set is summed by itself. After each one,
 * only the rows that can still be within the limit are kept. With no labels among the keys, whole
 * stacks are ranked in batches and then forgotten, so a window of any size fits in memory.
 */
#include "daemon/query/top.h"

#include "daemon/query/hints.h"
#include "daemon/query/inlining.h"

/* Rows are sorted and cut to the limit when there are twice as many, and this many more. */
#define SPARE_ROWS 64

struct ranking {
	struct query *query;
	struct top
		*top; /* Its rows are the best so far, and from `kept` on those of one label set. */
	struct sums sums;
	struct hints hints;
	struct inlining inlining;
	bool whole_stacks;
	uint32_t earlier;	/* The number of samples in the batches before this one. */
	ARRAY(uint32_t) row_at; /* By location: where it last stood in the rows. */
	size_t kept, limit;
	bool cut; /* The first `limit` rows are in order, and a worse one cannot be shown. */
};

/* Samples are numbered from 1. One counts once for a row, however often it is on its stack. */
static struct top_row *count_for(struct ranking *ranking, uint32_t number, uint32_t location)
{
	const struct sample *sample = &ranking->sums.rows.items[number - 1];
	uint32_t *at = array_at(ranking->query->pool, &ranking->row_at, location);
	struct top *top = ranking->top;
	struct top_row *row;

	if (!at)
		return NULL;
	number += ranking->earlier;
	if (*at < ranking->kept || *at >= top->rows.count ||
	    top->rows.items[*at].group.location != location) {
		*at = (uint32_t)top->rows.count;
		if (array_push(ranking->query->pool, &top->rows,
			       (struct top_row){ .group = { sample->labels, location },
						 .kernel = true,
						 .order = (uint64_t)number << 32 | *at }) < 0)
			return NULL;
	}
	row = &top->rows.items[*at];
	row->children += row->counted == number ? 0 : sample->value;
	row->counted = number;
	return row;
}

static int add_sample(struct ranking *ranking, uint32_t number)
{
	const struct sample *sample = &ranking->sums.rows.items[number - 1];
	struct groups *groups = &ranking->top->groups;
	size_t depth, count;
	const uint32_t *frames = dict_stack(ranking->query->dict, sample->stack, &depth);
	const uint32_t *locations =
		groups_locations(groups, depth ? frames[0] : FRAME_UNKNOWN, &count);
	struct top_row *row = locations ? count_for(ranking, number, locations[0]) : NULL;

	if (!row)
		return -ENOMEM;
	row->samples += sample->count;
	row->self += sample->value;
	if (!(groups->keys & KEYS_OF_CODE))
		row->kernel &= query_in_kernel(ranking->query, sample);
	for (size_t i = 0; ranking->whole_stacks && i < depth; i++) {
		if (frames[i] <= FRAME_OTHER || !query_match_frame(ranking->query, frames[i]))
			continue;
		locations = groups_locations(groups, frames[i], &count);
		if (!locations)
			return -ENOMEM;
		for (size_t j = 0; j < count; j++)
			if (!count_for(ranking, number, locations[j]))
				return -ENOMEM;
	}
	return 0;
}

/* Of two rows with the same total, a caller stands above its callee. */
static int compare_rows(const void *left, const void *right)
{
	const struct top_row *a = left, *b = right;

	if (a->children != b->children)
		return COMPARE(b->children, a->children);
	return a->self != b->self ? COMPARE(a->self, b->self) : COMPARE(b->order, a->order);
}

/* Ends a label set. */
static void keep_best(struct ranking *ranking)
{
	struct top *top = ranking->top;
	struct top_row *rows = top->rows.items;

	top->row_count += top->rows.count - ranking->kept;
	for (size_t i = ranking->kept; i < top->rows.count; i++) {
		if (ranking->cut && compare_rows(&rows[i], &rows[ranking->limit - 1]) > 0)
			continue;
		rows[ranking->kept++] = rows[i];
		if (ranking->kept / 2 < ranking->limit + SPARE_ROWS)
			continue;
		qsort(rows, ranking->kept, sizeof(*rows), compare_rows);
		ranking->kept = ranking->limit;
		ranking->cut = true;
	}
	top->rows.count = ranking->kept;
}

static int add_samples(struct ranking *ranking)
{
	struct query *query = ranking->query;
	size_t sets = intern_count(&query->dict->label_sets), count = ranking->sums.rows.count;
	/* The samples of each label set, as a chain of their numbers. */
	uint32_t *first = pool_alloc(query->pool, sets, sizeof(*first));
	uint32_t *next = pool_alloc(query->pool, count + 1, sizeof(*next));
	size_t done = 0;
	int r = 0;

	if (!first || !next)
		return -ENOMEM;
	for (uint32_t number = (uint32_t)count; number; number--) {
		uint32_t *head = &first[ranking->sums.rows.items[number - 1].labels];

		next[number] = *head;
		*head = number;
	}
	for (size_t set = 0; r == 0 && set < sets; set++) {
		for (uint32_t number = first[set]; r == 0 && number; number = next[number]) {
			r = add_sample(ranking, number);
			if (r == 0 && ++done % ROWS_BETWEEN_CHECKS == 0)
				r = query_check(query, NULL);
		}
		if (ranking->sums.labels)
			keep_best(ranking);
	}
	ranking->earlier += (uint32_t)count;
	pool_release(query->pool, first);
	pool_release(query->pool, next);
	return r < 0 ? r : hints_count(&ranking->hints, &ranking->sums, ranking->whole_stacks);
}

static int add_batch(void *data)
{
	struct ranking *ranking = data;
	int r = add_samples(ranking);

	return r < 0 || !(ranking->top->groups.keys & LABEL_BIT(KEY_SYMBOL))
		       ? r
		       : inlining_list_sources(&ranking->inlining, &ranking->sums);
}

static int rank_in_batches(struct ranking *ranking, struct error *error)
{
	int r;

	ranking->sums.take_batch = add_batch;
	ranking->sums.batch_data = ranking;
	r = sums_scan(&ranking->sums, DETAIL_FUNCTIONS, error);
	if (r == 0)
		r = add_batch(ranking);
	if (r == 0)
		r = inlining_rescan(&ranking->inlining, &ranking->sums, error);
	if (r < 0 || !ranking->inlining.any)
		return r;
	ranking->top->rows.count = ranking->hints.self.count = ranking->hints.truncated = 0;
	return add_samples(ranking);
}

static int rank_at_once(struct ranking *ranking, struct error *error)
{
	int r = groups_scan(&ranking->top->groups, &ranking->sums, ranking->whole_stacks, error);

	return r < 0 ? r : add_samples(ranking);
}

int query_top(struct query *query, const struct top_request *request, struct top *top,
	      struct error *error)
{
	label_mask keys = request->keys ?: KEYS_BY_FUNCTION;
	struct ranking ranking = {
		.query = query,
		.top = top,
		.sums = { .query = query, .signal = query->signal, .labels = keys & ALL_LABELS },
		.inlining.query = query,
		.whole_stacks = request->children && (keys & KEYS_OF_CODE),
		.limit = apply_limit(UINT32_MAX, request->limit),
	};
	int r;

	*top = (struct top){ .groups = { .query = query, .keys = keys } };
	if (ranking.whole_stacks && !(keys & ~KEYS_BY_FUNCTION))
		r = rank_in_batches(&ranking, error);
	else
		r = rank_at_once(&ranking, error);
	keep_best(&ranking);
	if (r == 0 && (keys & (LABEL_BIT(KEY_SYMBOL) | LABEL_BIT(KEY_SRCLINE))))
		r = hints_add(&ranking.hints, &ranking.sums);
	top->total = ranking.sums.total;
	sums_clear(&ranking.sums);
	vec_sort(&top->rows, compare_rows);
	top->rows.count = MIN(top->rows.count, ranking.limit);
	vec_foreach(row, &top->rows)
		if (keys & KEYS_OF_CODE)
			row->kernel = groups_location(&top->groups, row->group.location)->kernel;
	return r;
}
