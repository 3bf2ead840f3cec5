#include "daemon/query/diff.h"

#include <math.h>

#include "daemon/query/diff_processes.h"
#include "daemon/query/latency/latency.h"
#include "daemon/query/machine.h"
#include "daemon/query/significance.h"
#include "daemon/query/usage.h"

/* The least changes that matter. Those of the signals are in lib/signals.c. */
#define LEAST_IDLE_THREADS 2.0
#define LEAST_LATENCY_NS 100e3
#define LEAST_THREADS_IN_CALL 0.05
#define LEAST_PRESSURE 0.01
#define LEAST_DISK_REQUESTS 20

static double observed_ns(const struct diff *diff, enum side side)
{
	return (double)diff->sides[side]->seen.observed_ns;
}

static bool comparable(const struct diff *diff)
{
	return observed_ns(diff, BASE) > 0 && observed_ns(diff, NOW) > 0;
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

static int add_samples(struct diff *diff, enum signal_kind signal, enum side side,
		       struct error *error)
{
	struct groups *groups = &diff->groups[signal];
	struct sums sums = { .query = diff->sides[side],
			     .signal = signal,
			     .labels = groups->keys & ALL_LABELS };
	int r = groups_scan(groups, &sums, false, error);

	if (r < 0)
		return r;
	vec_foreach(sample, &sums.rows) {
		struct change_key key = { .kind = signal };
		struct change *change = NULL;

		if (groups_of_sample(groups, sample, &key.group) == 0)
			change = table_find(groups->query->pool, &diff->changes, key);
		if (!change)
			return -ENOMEM;
		change->count[side] += sample->count;
		change->value[side] += sample->value;
		change->max[side] = MAX(change->max[side], sample->max);
		change->user |= !query_in_kernel(sums.query, sample);
	}
	diff->totals[signal][side] = sums.total;
	sums_clear(&sums);
	return 0;
}

static void compare_rates(const struct diff *diff, const struct diff_request *request,
			  struct change *change)
{
	enum signal_kind signal = change->key.kind;
	bool idle = group_value(&diff->groups[signal], change->key.group, LABEL_IDLE);
	double observed[SIDES], share[SIDES], trials[SIDES];

	for (int side = 0; side < SIDES; side++) {
		observed[side] = observed_ns(diff, side);
		change->level[side] = signal_rate(signal, (double)change->value[side],
						  diff->sides[side]->seen.observed_ns);
		share[side] =
			percent_of(change->value[side], diff->totals[signal][side].value) / 100;
		trials[side] = (double)diff->totals[signal][side].count;
	}
	change->noise = rates_alike(change->count, change->value, change->max, observed);
	change->share_noise = proportions_alike(share, trials);
	if (request->overview)
		change_weigh(change, change->level,
			     idle ? LEAST_IDLE_THREADS : signals[signal].least_change);
	else if (request->by_share)
		change->weight = fabs(share[NOW] - share[BASE]);
	else
		change->weight = fabs(change->level[NOW] - change->level[BASE]);
}

static int add_signal(struct diff *diff, const struct diff_request *request,
		      enum signal_kind signal, struct error *error)
{
	label_mask keys =
		request->overview && !request->keys ? signals[signal].diff_labels : request->keys;
	size_t first = diff->changes.count;
	int r;

	diff->groups[signal] =
		(struct groups){ .query = diff->sides[NOW], .keys = keys ?: KEYS_BY_FUNCTION };
	r = add_samples(diff, signal, NOW, error);
	keep_apart(diff->sides[NOW], diff->sides[BASE]);
	/* The baseline must measure the same thing, such as the same event. */
	diff->sides[BASE]->seen.measure = diff->sides[NOW]->seen.measure;
	if (r == 0)
		r = add_samples(diff, signal, BASE, error);
	for (size_t i = first; r == 0 && comparable(diff) && i < diff->changes.count; i++)
		compare_rates(diff, request, &diff->changes.items[i]);
	return r;
}

struct call_histograms {
	uint32_t name;
	struct histogram sides[SIDES];
};

static struct change compare_calls(const struct diff *diff, const struct call_histograms *call)
{
	struct change change = { .key.kind = CHANGE_LATENCY, .name = call->name };
	double threads[SIDES], *p99 = change.level;

	for (int side = 0; side < SIDES; side++) {
		change.count[side] = call->sides[side].count;
		change.value[side] = call->sides[side].sum_ns;
		p99[side] = (double)histogram_quantile(&call->sides[side], 0.99);
		threads[side] = (double)change.value[side] / observed_ns(diff, side);
	}
	if (change.count[BASE] && change.count[NOW]) {
		change.noise = tails_alike(call->sides, p99);
		change_weigh(&change, p99, MAX(MIN(p99[BASE], p99[NOW]), LEAST_LATENCY_NS));
		/* A p99 that has not doubled weighs little, but it still matters. */
		change.minor = change.noise || fabs(p99[NOW] - p99[BASE]) < LEAST_LATENCY_NS;
	} else {
		/* Only one side has calls. It is noise if the other should have had very few. */
		enum side has = change.count[NOW] ? NOW : BASE;
		double scale = MIN(observed_ns(diff, !has) / observed_ns(diff, has), 1);

		change.noise = (double)change.count[has] * scale <= NOISE_SIGMAS * NOISE_SIGMAS;
		change_weigh(&change, threads, LEAST_THREADS_IN_CALL);
	}
	return change;
}

static int add_calls(struct diff *diff, struct error *error)
{
	const struct latency_request request = { .name = "*", .glob = true, .timings_only = true };
	struct pool *pool = diff->sides[NOW]->pool;
	TABLE(struct call_histograms) calls = { 0 };

	for (int side = 0; side < SIDES; side++) {
		struct latency latency;
		int r = query_latency(diff->sides[side], &request, &latency, error);

		if (r < 0)
			return r;
		vec_foreach(probe, &latency.probes) {
			struct call_histograms *call = table_find(pool, &calls, probe->name);

			if (!call)
				return -ENOMEM;
			/* A counted event has no duration. */
			if (probe->stats.histogram.sum_ns)
				call->sides[side] = probe->stats.histogram;
		}
	}
	vec_foreach(call, &calls)
		if ((call->sides[BASE].count || call->sides[NOW].count) &&
		    array_push(pool, &diff->changes, compare_calls(diff, call)) < 0)
			return -ENOMEM;
	return 0;
}

/* Takes the pressure from the cgroups that the filters select: the highest, if they are several. */
static void use_cgroup_pressure(const struct diff *diff, const struct usages usages[SIDES],
				enum account_field field, struct change *change)
{
	double level[SIDES] = { 0 };

	for (int side = 0; side < SIDES; side++)
		vec_foreach(usage, &usages[side].list) {
			double stalled = (double)usage->value[field] / observed_ns(diff, side);

			if (usage->parent || !(usage->present >> field & 1) ||
			    stalled < level[side])
				continue;
			level[side] = stalled;
			change->cgroup = usage->path;
		}
	if (change->cgroup)
		memcpy(change->level, level, sizeof(level));
}

static int add_counters(struct diff *diff, struct error *error)
{
	static const struct {
		enum change_kind kind;
		const char *name;
		enum machine_field field;
		double scale, least;
		enum account_field cgroup_field; /* For pressure. */
	} counters[] = {
		{ CHANGE_PRESSURE, "cpu", MACHINE_CPU_PRESSURE_NS, 1, LEAST_PRESSURE,
		  ACCOUNT_CPU_PRESSURE_NS },
		{ CHANGE_PRESSURE, "io", MACHINE_IO_PRESSURE_NS, 1, LEAST_PRESSURE,
		  ACCOUNT_IO_PRESSURE_NS },
		{ CHANGE_PRESSURE, "memory", MACHINE_MEMORY_PRESSURE_NS, 1, LEAST_PRESSURE,
		  ACCOUNT_MEMORY_PRESSURE_NS },
		{ CHANGE_STEAL, "taken by the hypervisor", MACHINE_STEAL_NS, 1, 0.01, 0 },
		{ CHANGE_SWAP, "in", MACHINE_SWAP_IN_PAGES, NS_PER_SEC, 50, 0 },
		{ CHANGE_SWAP, "out", MACHINE_SWAP_OUT_PAGES, NS_PER_SEC, 50, 0 },
	};
	struct usages usages[SIDES] = { 0 };
	int r = 0;

	if (query_filtered_labels(diff->sides[NOW]) & CGROUP_LABELS)
		for (int side = 0; side < SIDES && r == 0; side++)
			r = usage_scan(diff->sides[side], LABEL_CGROUP, false, &usages[side],
				       error);
	for (size_t i = 0; i < ARRAY_SIZE(counters) && r == 0; i++) {
		struct change change = {
			.key.kind = counters[i].kind,
			.name = dict_add_string(diff->sides[NOW]->dict, counters[i].name),
		};
		double *level = change.level;

		for (int side = 0; side < SIDES; side++)
			level[side] =
				(double)diff->sides[side]->seen.machine.value[counters[i].field] *
				counters[i].scale / observed_ns(diff, side);
		if (counters[i].kind == CHANGE_PRESSURE)
			use_cgroup_pressure(diff, usages, counters[i].cgroup_field, &change);
		change_weigh_counter(&change, counters[i].least);
		r = array_push(diff->sides[NOW]->pool, &diff->changes, change);
	}
	return r;
}

struct figure_pair {
	struct figure_key {
		uint32_t figure, device;
	} key;
	const struct machine_series *sides[SIDES];
};

/* False if a side has no value. A disk or an interface that is missing was idle. */
static bool compare_figures(const struct diff *diff, const struct figure_pair *pair,
			    struct change *change)
{
	const struct machine_figure *figure = &machine_figures[pair->key.figure];
	bool idle_is_zero = pair->key.device && !figure->divisor && !figure_is_level(figure);
	double *level = change->level;

	*change = (struct change){ .key.kind = CHANGE_MACHINE,
				   .name = pair->key.device,
				   .figure = pair->key.figure };
	for (int side = 0; side < SIDES; side++) {
		const struct machine_series *series = pair->sides[side];

		if (!series && !(idle_is_zero && diff->sides[side]->seen.machine.present &
							 FIELD_BIT(MACHINE_TCP_SENT_SEGMENTS)))
			return false;
		level[side] = series ? series->value : 0;
		change->noise |=
			figure->unit == FIGURE_NS && series && series->weight < LEAST_DISK_REQUESTS;
	}
	change->noise |= fabs(level[NOW] - level[BASE]) <
			 MAX(figure->least_change,
			     figure_is_level(figure) ? 0 : MAX(level[NOW], level[BASE]) / 10);
	change_weigh(change, level, figure->least_change);
	/* What programs did comes before the trace that it left on the machine. */
	change->weight = change->noise ? 0 : change->weight / 2;
	return true;
}

static int add_figures(struct diff *diff, struct error *error)
{
	const struct machine_request request = { .slices.count = 1 };
	struct pool *pool = diff->sides[NOW]->pool;
	TABLE(struct figure_pair) pairs = { 0 };
	struct change change;

	for (int side = 0; side < SIDES; side++) {
		struct machine_history history;
		int r = query_machine(diff->sides[side], &request, &history, error);

		if (r < 0)
			return r;
		vec_foreach(series, &history.series) {
			struct figure_pair *pair =
				table_find(pool, &pairs,
					   (struct figure_key){ series->figure, series->device });

			if (!pair)
				return -ENOMEM;
			pair->sides[side] = series;
		}
	}
	vec_foreach(pair, &pairs)
		if (machine_figures[pair->key.figure].least_change > 0 &&
		    compare_figures(diff, pair, &change) &&
		    array_push(pool, &diff->changes, change) < 0)
			return -ENOMEM;
	return 0;
}

static int add_everything(struct diff *diff, const struct diff_request *request,
			  struct error *error)
{
	size_t kept = 0;
	int r = 0;

	/* Every short job gains memory, and loses it again when it ends. */
	diff->sides[NOW]->filter.running = diff->sides[BASE]->filter.running = true;
	for (int signal = 0; signal < SIGNAL_COUNT && r == 0; signal++)
		if (signals[signal].least_change > 0)
			r = add_signal(diff, request, signal, error);
	if (r == 0 && comparable(diff))
		r = add_calls(diff, error);
	if (r == 0 && comparable(diff))
		r = add_counters(diff, error);
	if (r == 0 && comparable(diff))
		r = diff_add_processes(diff, error);
	if (r == 0 && comparable(diff))
		r = add_figures(diff, error);
	vec_foreach(change, &diff->changes)
		if (change->weight > 0)
			diff->changes.items[kept++] = *change;
	diff->changes.count = kept;
	return r;
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	if (a->minor != b->minor)
		return COMPARE(a->minor, b->minor);
	if (a->minor && a->noise != b->noise)
		return COMPARE(a->noise, b->noise);
	if (a->weight != b->weight)
		return COMPARE(b->weight, a->weight);
	return COMPARE(a->order, b->order);
}

int query_diff(struct query *query, struct query *base, const struct diff_request *request,
	       struct diff *diff, struct error *error)
{
	const struct query_seen *before = &base->seen, *after = &query->seen;
	int r;

	*diff = (struct diff){ .sides = { [BASE] = base, [NOW] = query } };
	r = request->overview ? add_everything(diff, request, error)
			      : add_signal(diff, request, query->signal, error);
	if (r < 0 || !comparable(diff)) {
		diff->changes.count = 0;
		return r;
	}
	for (size_t i = 0; i < diff->changes.count; i++)
		diff->changes.items[i].order = i;
	vec_sort(&diff->changes, compare_changes);
	diff->new_kernel = before->first_kernel != after->machine.kernel ||
			   after->first_kernel != before->machine.kernel;
	diff->rebooted = before->machine.boot_id != after->machine.boot_id || before->rebooted ||
			 after->rebooted;
	return 0;
}
