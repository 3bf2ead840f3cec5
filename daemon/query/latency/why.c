#include "daemon/query/latency/why.h"

#include <math.h>

#define MAX_ROWS 100 /* Of each list but the stacks. */

static int compare_shares(const void *left, const void *right)
{
	const struct share *a = left, *b = right;

	if (a->ns != b->ns)
		return COMPARE(b->ns, a->ns);
	return memcmp(&a->key, &b->key, sizeof(a->key));
}

/* Turns each sampled time into a piece of its part's exact time, and puts the longest first. */
static void scale_and_sort(const struct why *why, struct shares *shares)
{
	vec_foreach(share, &shares->list) {
		uint32_t part = share->key.part;
		double percent;

		if (part >= TIME_PART_COUNT)
			continue;
		percent = percent_of(share->ns, why->evidence.sampled[part].ns);
		share->ns = (uint64_t)(MIN(percent / 100, 1) *
				       (double)MIN(why->part_ns[part], INT64_MAX));
	}
	vec_sort(&shares->list, compare_shares);
}

/* The Agresti-Coull interval does not shrink to nothing when all or none of the samples agree. */
double why_margin(const struct why *why, const struct share *share)
{
	double all = (double)why->evidence.sampled[share->key.part].count + 4;
	double fraction = MIN(((double)share->count + 2) / all, 1);

	return 1.96 * sqrt(fraction * (1 - fraction) / all) *
	       percent_of(why->part_ns[share->key.part], why->total_ns);
}

/* Whether a function is the kernel's for a system call: __x64_sys_fsync, say. */
static bool serves_system_call(const char *function, const char *call)
{
	const char *rest = strstr(function, "sys_");

	return rest && streq(rest + strlen("sys_"), call);
}

size_t why_call_frame(const struct why *why, uint32_t stack)
{
	const char *call = why->evidence.latency.request.name;
	const struct dict *dict = why->evidence.latency.query->dict;
	bool is_function = streq(dict_string(dict, why->entry), call);
	size_t depth, named = 0, entry = 0;
	const uint32_t *frames = dict_stack(dict, stack, &depth);

	for (size_t i = 0; i < depth; i++) {
		uint32_t frame = frames[depth - 1 - i], symbol = dict_frame(dict, frame)->symbol;

		if (!is_function && dict_frame_is_kernel(dict, frame) &&
		    serves_system_call(dict_string(dict, symbol), call))
			return i;
		if (!named && streq(dict_string(dict, symbol), call))
			named = i + 1;
		if (!entry && symbol && symbol == why->entry)
			entry = i + 1;
	}
	return MAX(named ?: entry, 1) - 1;
}

/* The index of the nearest call around this one, or `count` if the list has none. */
static size_t find_outer(const struct dict *dict, const struct share *list, size_t count,
			 size_t index)
{
	const char *path = dict_string(dict, list[index].key.name), *nearest = path;
	size_t outer = count;

	for (size_t i = 0; i < count; i++) {
		const char *rest = skip_prefix(path, dict_string(dict, list[i].key.name));

		if (rest && *rest == LABEL_SEPARATOR && rest > nearest) {
			nearest = rest;
			outer = i;
		}
	}
	return outer;
}

static int add_inner_calls(struct why *why, const struct share *list, const size_t *outers,
			   size_t count, size_t outer)
{
	for (size_t i = 0; i < count; i++)
		if (outers[i] == outer &&
		    (array_push(why->evidence.latency.query->pool, &why->nested, list[i]) < 0 ||
		     add_inner_calls(why, list, outers, count, i) < 0))
			return -ENOMEM;
	return 0;
}

/* Sums each nested call over the parts of the time, and orders the calls as a tree. */
static int order_nested(struct query *query, struct why *why)
{
	size_t outers[MAX_ROWS], count;
	struct shares paths = { 0 };

	vec_foreach(share, &why->evidence.nested.list) {
		share->key.part = TIME_EXACT;
		if (shares_add(query, &paths, share) < 0)
			return -ENOMEM;
	}
	vec_sort(&paths.list, compare_shares);
	count = MIN(paths.list.count, MAX_ROWS);
	for (size_t i = 0; i < count; i++)
		outers[i] = find_outer(query->dict, paths.list.items, count, i);
	return add_inner_calls(why, paths.list.items, outers, count, count);
}

int query_why(struct query *query, const char *name, uint64_t slower_than_ns, struct why *why,
	      struct error *error)
{
	struct evidence *evidence = &why->evidence;
	struct shares *lists[] = { &evidence->stacks, &evidence->causes, &evidence->nested,
				   &evidence->locks,  &evidence->within, &evidence->comms,
				   &evidence->fields };
	uint64_t explained_ns = 0;
	int r;

	*why = (struct why){ 0 };
	r = evidence_gather(query, name, slower_than_ns, evidence, error);
	if (r < 0)
		return r;
	split_stats(&latency_probe(&evidence->latency)->stats, why->part_ns);
	/* Calls in flight have samples too, so their time so far belongs to the whole. */
	vec_foreach(call, &evidence->latency.in_flight)
		split_call(call, why->part_ns);
	for (int part = 0; part < TIME_PART_COUNT; part++) {
		why->total_ns += why->part_ns[part];
		if (evidence->sampled[part].count >= WHY_ENOUGH_SAMPLES)
			explained_ns += why->part_ns[part];
	}
	why->too_few_samples = explained_ns <= why->total_ns / 2;
	vec_foreach(call, &evidence->latency.slowest)
		if (!why->entry && call->stack)
			why->entry = dict_frame(query->dict, stack_leaf(query->dict, call->stack))
					     ->symbol;
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		scale_and_sort(why, lists[i]);
		if (lists[i] != &evidence->stacks && lists[i] != &evidence->nested)
			lists[i]->list.count = MIN(lists[i]->list.count, MAX_ROWS);
	}
	return order_nested(query, why);
}
