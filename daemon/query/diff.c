/* What differs between two windows, or two filters: in one signal, or in all that is recorded. */
#include "daemon/query/diff.h"

#include <math.h>

#include "daemon/query/profile.h"

#define LEAST_IDLE_THREADS 2.0

static const struct kind {
	const char *name, *unit;
	/* For signals in the overview: the keys, and the least change that is worth noticing. */
	label_mask keys;
	double least;
} kinds[] = {
	[SIGNAL_CPU] = { "cpu", "cores", KEYS_BY_FUNCTION, 0.01 },
	[SIGNAL_WAITS] = { "waits", "threads",
			   LABEL_BIT(LABEL_COMM) | LABEL_BIT(LABEL_CAUSE) | LABEL_BIT(LABEL_IDLE),
			   0.05 },
	[SIGNAL_LOCKS] = { "locks", "threads", LABEL_BIT(LABEL_CLASS) | LABEL_BIT(LABEL_CALLER),
			   0.005 },
	[CHANGE_LATENCY] = { "latency", .unit = "p99_ns" },
	[CHANGE_PRESSURE] = { "pressure", .unit = "fraction" },
	[CHANGE_STEAL] = { "steal", .unit = "cores" },
	[CHANGE_SWAP] = { "swap", .unit = "pages/s" },
};

static void diff_free(struct diff *diff)
{
	for (int signal = 0; signal < SIGNAL_COUNT; signal++)
		groups_free(&diff->groups[signal]);
	vec_free(&diff->changes);
}

static bool names(const json_t *spec, const char *field)
{
	return json_object_get(spec, field) && !json_is_null(json_object_get(spec, field));
}

/* Sets the window that the baseline has where its own Query names none. */
static void place_baseline(struct query *now, const json_t *own, int64_t shift_ns,
			   struct query *base)
{
	bool own_window = names(own, "since_ns") || names(own, "until_ns") || shift_ns;
	bool two_filters = !own_window && json_object_size(own);
	int64_t since = json_i64(own, "since_ns"), length;

	/* A snapshot's default window is all of it, which would leave nothing to compare with. */
	if (!now->since_given && !two_filters &&
	    !names(json_object_get(now->parameters, "query"), "run"))
		now->since_ns = MAX(now->since_ns, now->until_ns - DEFAULT_WINDOW_NS);
	length = now->until_ns - now->since_ns;
	*base = *now;
	if (two_filters)
		return;
	base->reaches_now = false;
	if (shift_ns) {
		base->since_ns = MAX(now->since_ns - shift_ns, 0);
		base->until_ns = MAX(now->until_ns - shift_ns, 0);
	} else if (names(own, "until_ns")) {
		base->since_ns = MAX(MAX(json_i64(own, "until_ns"), 0) - length, 0);
	} else if (own_window) {
		base->until_ns = since < now->since_ns ? now->since_ns
						       : since + MIN(length, INT64_MAX - since);
	} else {
		base->until_ns = now->since_ns;
		base->since_ns = MAX(now->since_ns - MAX(length, NS_PER_HOUR), 0);
	}
}

static int open_baseline(struct query *now, struct query *ret, struct error *error)
{
	json_t *spec = json_object_get(now->parameters, "query");
	json_t *own = json_object_get(now->parameters, "base");
	json_auto_t *merged = json_is_object(spec) ? json_copy(spec) : json_object();
	int64_t shift_ns = json_i64(now->parameters, "shift_ns");
	struct query placed;
	int r;

	if (shift_ns < 0 || (names(now->parameters, "base") && !json_is_object(own)))
		return error_set(error, -EINVAL,
				 "'base' must be a Query, and 'shift_ns' not negative");
	place_baseline(now, own, shift_ns, &placed);
	json_object_del(merged, "since_ns");
	json_object_del(merged, "until_ns");
	if (!merged || (json_is_object(own) && json_object_update(merged, own) < 0))
		return -ENOMEM;
	r = query_derive(&placed, merged, ret, error);
	/* Two runs share a window that holds both, so that their totals are compared. */
	if (r >= 0 && placed.since_ns == now->since_ns && placed.until_ns == now->until_ns &&
	    !names(own, "since_ns") && !names(own, "until_ns"))
		ret->since_ns = now->since_ns =
			now->since_given ? now->since_ns : MIN(ret->since_ns, now->since_ns);
	return r;
}

/* An interval on the border of two windows goes to the one asked about, and not to both. */
static void keep_apart(const struct query *now, struct query *base)
{
	if (!now->seen.intervals)
		return;
	if (base->until_ns <= now->since_ns)
		base->until_ns = CLAMP(now->seen.since_ns, base->since_ns, base->until_ns);
	else if (base->since_ns >= now->until_ns)
		base->since_ns = CLAMP(now->seen.until_ns, base->since_ns, base->until_ns);
}

static int add_side(struct diff *diff, enum signal_kind signal, enum side side, size_t first,
		    const struct sums *sums)
{
	vec_foreach(sample, &sums->rows) {
		int64_t group = groups_of_sample(&diff->groups[signal], sample);
		struct change *change;

		if (group < 0 || (first + (size_t)group == diff->changes.count &&
				  vec_push(&diff->changes,
					   (struct change){ .kind = signal, .group = group }) < 0))
			return -ENOMEM;
		change = &diff->changes.items[first + (size_t)group];
		change->count[side] += sample->count;
		change->ns[side] += sample->value;
		change->max_ns[side] = MAX(change->max_ns[side], sample->max);
		change->user |= !query_in_kernel(diff->sides[side], sample);
	}
	return 0;
}

static int scan_side(struct diff *diff, enum signal_kind signal, enum side side, size_t first,
		     struct error *error)
{
	struct groups *groups = &diff->groups[signal];
	struct query *query = diff->sides[side];
	struct sums sums = { 0 };
	int r = sums_scan(query, &sums, signal, groups_labels(groups), groups_detail(groups, false),
			  error);

	if (r >= 0)
		r = groups_prepare(groups, &sums, false, error);
	if (r >= 0)
		r = add_side(diff, signal, side, first, &sums);
	diff->totals[signal][side] = (struct sums){ .count = sums.count, .ns = sums.ns };
	sums_clear(query, &sums);
	return r;
}

/* Samples arrive as a Poisson process: the variance of their time is that time times one's weight.
 */
static bool rates_alike(const struct change *change, const double observed[SIDES])
{
	double ns = (double)change->ns[BASE] + (double)change->ns[NOW];
	double mean = ns / MAX((double)change->count[BASE] + (double)change->count[NOW], 1);
	double pooled = ns / (observed[BASE] + observed[NOW]), together = 0, apart = 0;

	for (int side = 0; side < SIDES; side++) {
		double own = (double)change->ns[side], longest = (double)change->max_ns[side];
		double weight = change->count[side] ? own / (double)change->count[side] : mean;

		together += pooled * weight / observed[side];
		apart += MAX(own * weight, longest * longest) / (observed[side] * observed[side]);
	}
	return fabs(change->value[NOW] - change->value[BASE]) <=
	       NOISE_SIGMAS * sqrt(MAX(together, apart));
}

static void judge(const struct diff *diff, struct change *change)
{
	const struct groups *groups = &diff->groups[change->kind];
	uint32_t labels = groups->list.items[change->group].labels;
	bool idle = dict_labels(groups->query->dict, labels)->value[LABEL_IDLE];
	double observed[SIDES], share[SIDES], trials[SIDES];

	for (int side = 0; side < SIDES; side++) {
		const struct sums *total = &diff->totals[change->kind][side];

		observed[side] = (double)diff->sides[side]->seen.observed_ns;
		change->value[side] = (double)change->ns[side] / observed[side];
		share[side] = percent_of(change->ns[side], total->ns) / 100;
		trials[side] = (double)total->count;
	}
	change->noise = rates_alike(change, observed);
	change->share_noise = proportions_alike(share, trials);
	if (diff->overview)
		change->rank = change_weight(change->value,
					     idle ? LEAST_IDLE_THREADS : kinds[change->kind].least);
	else if (diff->by_share)
		change->rank = fabs(share[NOW] - share[BASE]);
	else
		change->rank = fabs(change->value[NOW] - change->value[BASE]);
}

static bool comparable(const struct diff *diff)
{
	return diff->sides[BASE]->seen.observed_ns && diff->sides[NOW]->seen.observed_ns;
}

static int add_signal(struct diff *diff, enum signal_kind signal, struct error *error)
{
	struct groups *groups = &diff->groups[signal];
	size_t first = diff->changes.count;
	int r;

	groups->query = diff->sides[NOW];
	groups->keys = diff->overview ? kinds[signal].keys : KEYS_BY_FUNCTION;
	r = sort_keys_read(groups->query, "sort", &groups->keys, error);
	if (r >= 0)
		r = scan_side(diff, signal, NOW, first, error);
	keep_apart(diff->sides[NOW], diff->sides[BASE]);
	if (r >= 0)
		r = scan_side(diff, signal, BASE, first, error);
	if (r < 0 || !comparable(diff))
		diff->changes.count = first;
	for (size_t i = first; i < diff->changes.count; i++)
		judge(diff, &diff->changes.items[i]);
	return r;
}

static int add_everything(struct diff *diff, struct error *error)
{
	size_t kept = 0;
	int r = 0;

	for (int signal = 0; signal < SIGNAL_COUNT && r >= 0; signal++)
		r = add_signal(diff, signal, error);
	if (r >= 0 && comparable(diff))
		r = diff_add_calls(diff, error);
	if (r >= 0 && comparable(diff))
		r = diff_add_machine(diff);
	vec_foreach(change, &diff->changes) {
		if (change->rank <= 0)
			continue;
		/* Noise keeps its order, below all else. */
		if (change->noise)
			change->rank = -1 / change->rank;
		diff->changes.items[kept++] = *change;
	}
	diff->changes.count = kept;
	return r;
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	if (a->rank != b->rank)
		return COMPARE(b->rank, a->rank);
	return a->kind != b->kind ? COMPARE(a->kind, b->kind) : COMPARE(a->group, b->group);
}

static int put_sampled(const struct diff *diff, const struct change *change, json_t *row)
{
	const struct groups *groups = &diff->groups[change->kind];
	const struct sums *totals = diff->totals[change->kind];
	double base = percent_of(change->ns[BASE], totals[BASE].ns);
	double now = percent_of(change->ns[NOW], totals[NOW].ns);
	double change_ns = (change->value[NOW] - change->value[BASE]) *
			   (double)diff->sides[NOW]->seen.observed_ns;

	if (groups_put(groups, &groups->list.items[change->group], row) < 0)
		return -ENOMEM;
	return json_object_update_new(
		row, json_pack("{sb sI sf sf sf sb}", "kernel", !change->user, "change_ns",
			       (json_int_t)llround(change_ns), "base_percent", base, "percent", now,
			       "change_percent", now - base, "share_noise", change->share_noise));
}

static json_t *change_json(const struct diff *diff, const struct change *change)
{
	bool sampled = change->kind < SIGNAL_COUNT;
	uint32_t name =
		sampled ? groups_name(&diff->groups[change->kind], change->group) : change->name;
	json_auto_t *row = json_pack(
		"{ss ss ss sf sf sf sb}", "kind", kinds[change->kind].name, "name",
		dict_string(diff->sides[NOW]->dict, name), "measure", kinds[change->kind].unit,
		"base", change->value[BASE], "value", change->value[NOW], "change",
		change->value[NOW] - change->value[BASE], "noise", change->noise);

	if (change->kind <= CHANGE_LATENCY &&
	    json_object_update_new(row, json_pack("{sI sI sI sI}", "base_count",
						  (json_int_t)change->count[BASE], "count",
						  (json_int_t)change->count[NOW], "base_ns",
						  (json_int_t)change->ns[BASE], "ns",
						  (json_int_t)change->ns[NOW])) < 0)
		return NULL;
	return sampled && put_sampled(diff, change, row) < 0 ? NULL : TAKE(row);
}

static json_t *totals_json(const struct diff *diff)
{
	json_auto_t *list = json_array();

	for (int signal = 0; signal < SIGNAL_COUNT; signal++) {
		const struct sums *total = diff->totals[signal];

		if (diff->groups[signal].query &&
		    json_push(list,
			      json_pack("{ss sf sf sI sI}", "signal", signal_name(signal), "base",
					percent_of(total[BASE].ns,
						   diff->sides[BASE]->seen.observed_ns) /
						100,
					"value",
					percent_of(total[NOW].ns,
						   diff->sides[NOW]->seen.observed_ns) /
						100,
					"base_count", (json_int_t)total[BASE].count, "count",
					(json_int_t)total[NOW].count)) < 0)
			return NULL;
	}
	return TAKE(list);
}

/* Adds the baseline's header, and what tells the two machines apart. */
static int put_baseline(const struct diff *diff, json_t *reply)
{
	const struct query_seen *base = &diff->sides[BASE]->seen, *now = &diff->sides[NOW]->seen;
	bool new_kernel = base->first_kernel != now->machine.kernel ||
			  now->first_kernel != base->machine.kernel;
	bool rebooted =
		base->machine.boot_id != now->machine.boot_id || base->rebooted || now->rebooted;
	json_t *header = json_object();

	if (json_put(reply, "base", header) < 0 || query_put_header(diff->sides[BASE], header) < 0)
		return -ENOMEM;
	if (now->intervals && *json_text(header, "empty") &&
	    (json_put(reply, "empty",
		      json_sprintf("there is no baseline: %s", json_text(header, "empty"))) < 0 ||
	     (names(header, "reach") &&
	      json_object_set(reply, "reach", json_object_get(header, "reach")) < 0)))
		return -ENOMEM;
	if (json_put(reply, "new_kernel", json_boolean(comparable(diff) && new_kernel)) < 0)
		return -ENOMEM;
	return json_put(reply, "rebooted", json_boolean(comparable(diff) && rebooted));
}

static int diff_reply(struct diff *diff, json_t **ret, struct error *error)
{
	struct query *query = diff->sides[NOW];
	size_t shown = query_row_limit(query, diff->changes.count), real = 0;
	json_auto_t *rows = json_array();
	json_auto_t *reply = NULL;
	int r = query_check(query, error);

	if (r < 0)
		return r;
	vec_sort(&diff->changes, compare_changes);
	vec_foreach(change, &diff->changes)
		real += !(diff->by_share ? change->share_noise : change->noise);
	for (size_t i = 0; i < shown; i++)
		if (json_push(rows, change_json(diff, &diff->changes.items[i])) < 0)
			return -ENOMEM;
	if (!diff->changes.count && !diff->overview)
		query_explain_empty(query, "samples");
	reply = json_pack("{ss* so sI sI sO}", "signal",
			  diff->overview ? NULL : signal_name(query->signal), "totals",
			  totals_json(diff), "row_count", (json_int_t)diff->changes.count,
			  "beyond_noise", (json_int_t)real, "rows", rows);
	if (!reply || put_baseline(diff, reply) < 0)
		return -ENOMEM;
	*ret = TAKE(reply);
	return 0;
}

int query_diff(struct query *query, json_t **ret, struct error *error)
{
	__cleanup(query_done) struct query base = { 0 };
	__cleanup(diff_free) struct diff diff = {
		.sides = { [BASE] = &base, [NOW] = query },
		.by_share = json_flag(query->parameters, "by_share"),
	};
	int r = open_baseline(query, &base, error);

	if (r < 0)
		return r;
	diff.overview =
		!diff.by_share && !names(json_object_get(query->parameters, "query"), "signal");
	/* A thread that looks idle may be the one that has begun to wait for an answer. */
	query_show_idle(query);
	query_show_idle(&base);
	r = diff.overview ? add_everything(&diff, error) : add_signal(&diff, query->signal, error);
	return r < 0 ? r : diff_reply(&diff, ret, error);
}
