#include "daemon/server/methods/profile_diff.h"

#include <math.h>

#include "daemon/query/diff.h"

/* Sets the window that the baseline has where its own Query names none. */
static void set_default_window(struct query *now, const json_t *own, int64_t shift_ns,
			       struct query *base)
{
	bool own_window = parameter(own, "since_ns") || parameter(own, "until_ns") || shift_ns;
	bool two_filters = !own_window && json_object_size(own);
	int64_t since = MAX(json_i64(own, "since_ns"), 0), length;

	/* A snapshot's default window is all of it, which would leave nothing to compare with. */
	if (!now->since_given && !two_filters && !now->filter.patterns[LABEL_RUN])
		now->since_ns = MAX(now->since_ns, now->until_ns - DEFAULT_WINDOW_NS);
	length = now->until_ns - now->since_ns;
	base->since_ns = now->since_ns;
	if (two_filters)
		return;
	base->reaches_now = false;
	if (shift_ns) {
		base->since_ns = MAX(now->since_ns - shift_ns, 0);
		base->until_ns = MAX(now->until_ns - shift_ns, 0);
	} else if (parameter(own, "until_ns")) {
		base->since_ns = MAX(MAX(json_i64(own, "until_ns"), 0) - length, 0);
	} else if (own_window) {
		base->until_ns = since < now->since_ns ? now->since_ns
						       : since + MIN(length, INT64_MAX - since);
	} else {
		base->until_ns = now->since_ns;
		base->since_ns = MAX(now->since_ns - MAX(length, NS_PER_HOUR), 0);
	}
}

/* Fills `spec` with the baseline's Query: the window's filters, with its own in their place. */
static int read_baseline(const json_t *parameters, struct query *now, json_t *spec,
			 struct query *base, struct error *error)
{
	const json_t *own = parameter(parameters, "base");
	int64_t shift_ns = json_i64(parameters, "shift_ns");
	bool same_window;
	int r;

	if (shift_ns < 0 || (own && !json_is_object(own)))
		return error_set(error, -EINVAL,
				 "'base' must be a Query, and 'shift_ns' not negative");
	json_object_update(spec, json_object_get(parameters, "query"));
	json_object_del(spec, "since_ns");
	json_object_del(spec, "until_ns");
	json_object_update(spec, (json_t *)own);
	if (query_derive(now, base) < 0)
		return -ENOMEM;
	set_default_window(now, own, shift_ns, base);
	same_window = base->since_ns == now->since_ns && base->until_ns == now->until_ns;
	r = read_query(spec, base, error);
	/* Two runs share a window that holds both, so that their totals are compared. */
	if (same_window && !base->since_given && !base->until_given)
		base->since_ns = now->since_ns =
			now->since_given ? now->since_ns : MIN(base->since_ns, now->since_ns);
	return r;
}

static void put_signal_change(json_t *row, const struct diff *diff, const struct change *change)
{
	enum signal_kind signal = change->key.kind;
	const struct query *query = diff->sides[NOW];
	double base = percent_of(change->value[BASE], diff->totals[signal][BASE].value);
	double now = percent_of(change->value[NOW], diff->totals[signal][NOW].value);
	double scaled = (change->level[NOW] - change->level[BASE]) /
			signal_rate(signal, 1, query->seen.observed_ns);

	put_group(row, &diff->groups[signal], change->key.group);
	PUT(row, TEXT("kind", signal_name(signal)), TEXT("measure", signals[signal].rate_name),
	    STRING("name", query, group_name(&diff->groups[signal], change->key.group)),
	    VALUE("base", signal, change->value[BASE]), VALUE("", signal, change->value[NOW]),
	    { "change", json_integer(llround(scaled)), unit_suffix(signal) },
	    FLAG("kernel", !change->user), REAL("base_percent", base), REAL("percent", now),
	    REAL("change_percent", now - base), FLAG("share_noise", change->share_noise));
}

static void put_figure_change(json_t *row, struct query *query, const struct change *change)
{
	const struct machine_figure *figure = &machine_figures[change->figure];
	const char *device = dict_string(query->dict, change->name);

	PUT(row, TEXT("kind", "machine"), TEXT("measure", figure_unit_names[figure->unit]),
	    TEXT("name", query_text(query, "%s%s%s, %s", figure->group, *device ? " " : "", device,
				    figure->title)),
	    TEXT("group", figure->group), TEXT("figure", figure->name), TEXT("device", device));
}

static void put_change(json_t *row, const struct diff *diff, const struct change *change)
{
	static const char *const words[][2] = {
		[CHANGE_LATENCY] = { "latency", "p99_ns" },
		[CHANGE_PRESSURE] = { "pressure", "fraction" },
		[CHANGE_STEAL] = { "steal", "cores" },
		[CHANGE_SWAP] = { "swap", "pages/s" },
		[CHANGE_FORKS] = { "forks", "processes/s" },
		[CHANGE_FAILURES] = { "failures", "processes/s" },
		[CHANGE_READS] = { "reads", "bytes/s" },
		[CHANGE_WRITES] = { "writes", "bytes/s" },
		[CHANGE_FAULTS] = { "faults", "faults/s" },
	};
	int kind = change->key.kind;

	if (kind < SIGNAL_COUNT)
		put_signal_change(row, diff, change);
	else if (kind == CHANGE_MACHINE)
		put_figure_change(row, diff->sides[NOW], change);
	else
		PUT(row, TEXT("kind", words[kind][0]), TEXT("measure", words[kind][1]),
		    STRING("name", diff->sides[NOW], change->name));
	PUT(row, REAL("base", change->level[BASE]), REAL("value", change->level[NOW]),
	    REAL("change", change->level[NOW] - change->level[BASE]), FLAG("noise", change->noise),
	    FLAG("minor", change->minor));
	if (kind <= CHANGE_LATENCY)
		PUT(row, NUMBER("base_count", change->count[BASE]),
		    NUMBER("count", change->count[NOW]));
	if (kind == CHANGE_LATENCY)
		PUT(row, NUMBER("base_ns", change->value[BASE]), NUMBER("ns", change->value[NOW]));
	if (kind == CHANGE_PRESSURE)
		PUT(row, STRING("cgroup", diff->sides[NOW], change->cgroup));
}

static void put_signal_totals(json_t *list, const struct diff *diff, enum signal_kind signal)
{
	const struct sample_totals *total = diff->totals[signal];
	double rate[SIDES];

	for (int side = 0; side < SIDES; side++)
		rate[side] = signal_rate(signal, (double)total[side].value,
					 diff->sides[side]->seen.observed_ns);
	APPEND(list, TEXT("signal", signal_name(signal)), REAL("base", rate[BASE]),
	       REAL("value", rate[NOW]), NUMBER("base_count", total[BASE].count),
	       NUMBER("count", total[NOW].count));
}

int method_diff(struct request *request, struct query *query, json_t *reply, struct error *error)
{
	const json_t *parameters = request->parameters;
	struct diff_request asked = { .by_share = json_flag(parameters, "by_share") };
	json_t *totals = put_list(reply, "totals"), *rows = put_list(reply, "rows"), *header;
	size_t limit = parameter_size(parameters, "limit"), beyond_noise = 0;
	json_auto_t *spec = json_object();
	__cleanup(query_done) struct query base = { 0 };
	struct diff diff;
	int r = read_baseline(parameters, query, spec, &base, error);

	asked.overview = !asked.by_share && !parameter(parameter(parameters, "query"), "signal");
	if (r >= 0)
		r = read_keys(parameters, "sort", SORT_KEYS, &asked.keys, error);
	if (r >= 0)
		r = query_diff(query, &base, &asked, &diff, error);
	if (r < 0)
		return r;
	for (int signal = 0; signal < SIGNAL_COUNT; signal++)
		if (diff.groups[signal].query)
			put_signal_totals(totals, &diff, signal);
	vec_foreach(change, &diff.changes) {
		beyond_noise += !(asked.by_share ? change->share_noise : change->noise);
		if (!limit || (json_array_size(rows) < limit && !change->minor))
			put_change(append_object(rows), &diff, change);
	}
	if (!diff.changes.count && !asked.overview)
		query_explain_empty(query, signals[query->signal].noun);
	header = json_object();
	put_header(header, &base, spec);
	if (query->seen.intervals && base.seen.empty) {
		query->seen.empty = query_text(query, "there is no baseline: %s", base.seen.empty);
		PUT(reply, FIELD("reach", json_incref(json_object_get(header, "reach"))));
	}
	PUT(reply, FIELD("base", header),
	    TEXT("signal", asked.overview ? NULL : signal_name(query->signal)),
	    NUMBER("row_count", diff.changes.count), NUMBER("beyond_noise", beyond_noise),
	    FLAG("new_kernel", diff.new_kernel), FLAG("rebooted", diff.rebooted));
	return 0;
}
