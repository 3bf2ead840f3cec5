#include "daemon/query/explain/stacks.h"

#include <math.h>

#include "daemon/enrich/names.h"
#include "daemon/query/blockers.h"
#include "daemon/query/significance.h"

#define KEPT_LABELS                                                                                \
	(SYMPTOM_LABELS | LABEL_BIT(LABEL_THREAD) | LABEL_BIT(LABEL_CONTEXT) |                     \
	 LABEL_BIT(LABEL_RUNTIME) | LABEL_BIT(LABEL_CAUSE) | LABEL_BIT(LABEL_TYPE) |               \
	 LABEL_BIT(LABEL_DURING) | LABEL_BIT(LABEL_LOCK) | LABEL_BIT(LABEL_CALLER) |               \
	 LABEL_BIT(LABEL_OWNER))

struct function_rates {
	uint32_t name;
	bool own;	      /* Not the kernel's or the C library's. */
	double total[SIDES];  /* With all that it calls. */
	double as_own[SIDES]; /* Where it is the own_function(). */
	double distance;      /* From the leaf, times the rate during the symptom. */
	struct sample heaviest, heaviest_as_own;
	const struct sample *counted; /* The last row that added to `total`. */
};

struct comparison {
	struct query *query; /* Of the first side; its pool holds the table. */
	TABLE(struct function_rates) functions;
	struct grown_stacks *result;
};

static int add_row(struct comparison *it, const struct sample *row, enum side side, double rate)
{
	struct dict *dict = it->query->dict;
	struct function_rates *function =
		table_find(it->query->pool, &it->functions, own_function(dict, row->stack));
	size_t depth;
	const uint32_t *frames = dict_stack(dict, row->stack, &depth);

	if (!function)
		return -ENOMEM;
	it->result->rate[side] += rate;
	it->result->samples[side] += row->count;
	function->as_own[side] += rate;
	if (side == NOW && row->value > function->heaviest_as_own.value)
		function->heaviest_as_own = *row;
	for (size_t i = 0; i < depth; i++) {
		if (frames[i] <= FRAME_OTHER)
			continue;
		function =
			table_find(it->query->pool, &it->functions, function_name(dict, frames[i]));
		if (!function)
			return -ENOMEM;
		if (function->counted == row) /* It is recursive. */
			continue;
		function->counted = row;
		function->own =
			!dict_frame_is_kernel(dict, frames[i]) && !is_lock_wrapper(dict, frames[i]);
		function->total[side] += rate;
		function->distance += side == NOW ? rate * (double)i : 0;
		if (side == NOW && row->value > function->heaviest.value)
			function->heaviest = *row;
	}
	return 0;
}

static int add_side(struct comparison *it, struct query *query, enum side side,
		    const struct stack_choice *choice, struct error *error)
{
	struct sums sums = { .query = query, .signal = choice->signal, .labels = KEPT_LABELS };
	int r;

	query->signal = choice->signal;
	query->filter.patterns[LABEL_DURING] = choice->during;
	r = sums_scan(&sums, DETAIL_FUNCTIONS, error);
	vec_foreach(row, &sums.rows)
		if (r == 0 &&
		    (!choice->wanted || choice->wanted(query->dict, row, choice->measure)))
			r = add_row(it, row, side,
				    signal_rate(choice->signal, (double)row->value,
						query->seen.observed_ns));
	return r;
}

static double rise_of(const double rate[SIDES])
{
	return rate[NOW] - rate[BASE];
}

/* More work of the same kind makes every function grow. A slower function grows alone. */
static bool is_outlier(const struct grown_stacks *all, const struct function_rates *function)
{
	double rest[SIDES], part[SIDES], trials[SIDES];

	for (enum side side = BASE; side < SIDES; side++) {
		rest[side] = all->rate[side] - function->total[side];
		trials[side] = (double)all->samples[side];
		part[side] = trials[side] * function->total[side] / all->rate[side];
	}
	return rise_of(function->total) >= rise_of(all->rate) / 2 &&
	       part[NOW] / trials[NOW] > part[BASE] / trials[BASE] + 0.03 &&
	       rest[NOW] <= rest[BASE] * sqrt(all->rate[NOW] / all->rate[BASE]) * 1.15 &&
	       !proportions_alike(part, trials);
}

/* Callers grow with the function at fault, so it is the deepest of those that explain most. */
static void find_outlier(const struct comparison *it)
{
	struct grown_stacks *all = it->result;
	const struct function_rates *best = NULL;
	double most = 0;

	if (!all->samples[BASE] || all->rate[BASE] <= 0 || rise_of(all->rate) <= 0)
		return;
	vec_foreach(function, &it->functions)
		if (is_outlier(all, function))
			most = MAX(most, rise_of(function->total));
	vec_foreach(function, &it->functions) {
		if (rise_of(function->total) < 0.8 * most || !is_outlier(all, function))
			continue;
		if (!best || function->own > best->own ||
		    (function->own == best->own &&
		     function->distance / function->total[NOW] < best->distance / best->total[NOW]))
			best = function;
	}
	if (!best)
		return;
	all->outlier = best->name;
	all->outlier_stack = best->heaviest.stack;
	for (enum side side = BASE; side < SIDES; side++)
		all->outlier_share[side] = best->total[side] / all->rate[side];
}

int compare_stacks(const struct inquiry *inquiry, const struct symptom *symptom,
		   const struct stack_choice *choice, struct grown_stacks *ret)
{
	__cleanup(query_done) struct query before = { 0 }, during = { 0 };
	struct comparison it = { &before, .result = ret };
	const struct function_rates *top = NULL;
	int r = inquiry_derive(inquiry, symptom, BASE, choice->service, &before);

	*ret = (struct grown_stacks){ 0 };
	if (r == 0)
		r = inquiry_derive(inquiry, symptom, NOW, choice->service, &during);
	if (r == 0 && !choice->busiest)
		r = add_side(&it, &before, BASE, choice, inquiry->error);
	if (r == 0)
		r = add_side(&it, &during, NOW, choice, inquiry->error);
	if (r < 0)
		return r;
	vec_foreach(function, &it.functions)
		if (function->as_own[NOW] > 0 &&
		    (!top || rise_of(function->as_own) > rise_of(top->as_own)))
			top = function;
	if (top) {
		ret->function = top->name;
		ret->heaviest = top->heaviest_as_own;
	}
	find_outlier(&it);
	return 0;
}

int locate_cause(const struct inquiry *inquiry, const struct symptom *symptom,
		 const struct stack_choice *choice, struct cause *cause)
{
	struct grown_stacks grown;
	int r = compare_stacks(inquiry, symptom, choice, &grown);

	if (r < 0)
		return r;
	cause->stack = grown.heaviest.stack;
	cause->function = grown.function;
	cause->signal = choice->signal;
	return 0;
}

bool is_wait_of(const struct dict *dict, const struct sample *sample, enum measure measure)
{
	return measure_of_wait(dict, sample->labels) == measure;
}
