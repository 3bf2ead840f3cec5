/* io.profd.profile: the views of sampled stacks. */
#include "daemon/query/timeline.h"
#include "daemon/query/top.h"
#include "daemon/query/tree.h"
#include "daemon/server/methods/machine.h"
#include "daemon/server/methods/profile_diff.h"
#include "daemon/server/methods/profile_stream.h"

#define DEFAULT_THRESHOLD 1.0

EMBED(profile_description, "include/varlink/io.profd.profile.varlink");

static int method_top(struct request *request, struct query *query, json_t *reply,
		      struct error *error)
{
	struct top_request asked = { .children = json_flag(request->parameters, "children"),
				     .limit = parameter_size(request->parameters, "limit") };
	json_t *rows = put_list(reply, "rows");
	struct top top;
	int r = read_keys(request->parameters, "sort", SORT_KEYS, &asked.keys, error);

	if (r >= 0)
		r = query_top(query, &asked, &top, error);
	if (r < 0)
		return r;
	put_totals(reply, query, &top.total);
	PUT(reply, VALUE("kernel", query->signal, top.total.kernel),
	    VALUE("all", query->signal, top.total.all), NUMBER("row_count", top.row_count));
	vec_foreach(row, &top.rows) {
		json_t *json = append_object(rows);

		put_group(json, &top.groups, row->group);
		PUT(json, FLAG("kernel", row->kernel), NUMBER("samples", row->samples),
		    VALUE("self", query->signal, row->self),
		    PERCENT("self_percent", row->self, top.total.value));
		if (asked.children)
			PUT(json, VALUE("children", query->signal, row->children),
			    PERCENT("children_percent", row->children, top.total.value),
			    FLAG("inlined",
				 groups_location(&top.groups, row->group.location)->inlined));
	}
	return 0;
}

static int method_tree(struct request *request, struct query *query, json_t *reply,
		       struct error *error)
{
	const json_t *parameters = request->parameters,
		     *threshold = parameter(parameters, "threshold");
	const struct tree_request asked = {
		.pattern = json_text(parameters, "symbol"),
		.dso = json_string_value(parameter(parameters, "in")),
		.merge = json_flag(parameters, "merge"),
		.callees = json_flag(parameters, "callees"),
		.threshold = json_is_number(threshold) ? json_number_value(threshold)
						       : DEFAULT_THRESHOLD,
		.depth = parameter_size(parameters, "depth"),
		.limit = parameter_size(parameters, "limit"),
	};
	json_t *rows = put_list(reply, "rows");
	struct tree tree;
	int r = query_tree(query, &asked, &tree, error);

	if (r < 0)
		return r;
	put_totals(reply, query, &tree.total);
	put_candidates(reply, query, &tree.function, tree.total.value);
	if (tree.rows.count)
		PUT(reply, STRING("symbol", query, tree.rows.items[0].function.symbol),
		    REAL("threshold", asked.threshold), NUMBER("row_count", tree.row_count));
	vec_foreach(row, &tree.rows)
		APPEND(rows, NUMBER("depth", row->depth),
		       STRING("symbol", query, row->function.symbol),
		       STRING("dso", query, row->function.dso),
		       FLAG("kernel", row->function.kernel), FLAG("inlined", row->function.inlined),
		       NUMBER("samples", row->samples), VALUE("", query->signal, row->value),
		       VALUE("self", query->signal, row->self),
		       PERCENT("percent", row->value, tree.rows.items[0].value),
		       PERCENT("total_percent", row->value, tree.total.value),
		       FLAG("recursive", row->recursive), NUMBER("pruned", row->pruned));
	return 0;
}

/* Its buckets are powers of two, for a heat map. */
static void put_slice_latency(json_t *json, const struct slice *slice)
{
	const struct histogram *calls = &slice->latency;
	json_t *buckets = put_list(json, "buckets");
	uint64_t count = 0;

	PUT(json, FLAG("watched", slice->watched), NUMBER("p50_ns", histogram_quantile(calls, 0.5)),
	    NUMBER("p90_ns", histogram_quantile(calls, 0.9)),
	    NUMBER("p99_ns", histogram_quantile(calls, 0.99)), NUMBER("max_ns", calls->max_ns));
	vec_foreach(it, &calls->buckets) {
		uint32_t last = it->bucket | (BUCKET_SUBS - 1);

		count += it->count;
		if (it + 1 < calls->buckets.items + calls->buckets.count && it[1].bucket <= last)
			continue;
		APPEND(buckets, NUMBER("le_ns", bucket_high(last)), NUMBER("count", count));
		count = 0;
	}
}

static void put_timeline(json_t *reply, const struct query *query, const struct timeline *timeline,
			 bool call)
{
	json_t *list = put_list(reply, "series"), *slices = put_list(reply, "slices");
	/* A call's time has the unit of waits. */
	enum signal_kind signal = call ? SIGNAL_WAITS : query->signal;

	vec_foreach(series, &timeline->series) {
		json_t *json = APPEND(list, VALUE("", signal, series->value));

		if (series->others)
			PUT(json, TEXT("name", "[other]"), NUMBER("others", series->others));
		else
			put_group(PUT(json, STRING("name", query,
						   group_name(&timeline->groups, series->group))),
				  &timeline->groups, series->group);
	}
	vec_foreach(slice, &timeline->slices) {
		json_t *values = json_array(), *json;

		for (size_t i = 0; i < timeline->series.count; i++)
			json_push(values, json_count(slice->values[i]));
		json = APPEND(
			slices, TIME("since", slice->since_ns),
			TIME("until", slice->since_ns + timeline->step_ns),
			FLAG("gap", !slice->observed_ns), NUMBER("observed_ns", slice->observed_ns),
			NUMBER("count", slice->count), VALUE("", signal, slice->value),
			REAL("rate", signal_rate(signal, (double)slice->value, slice->observed_ns)),
			{ "series", values, unit_suffix(signal) });
		if (call)
			put_slice_latency(json, slice);
	}
}

static int method_timeline(struct request *request, struct query *query, json_t *reply,
			   struct error *error)
{
	const json_t *parameters = request->parameters;
	struct timeline_request asked = {
		.call = json_text(parameters, "call"),
		.series = parameter_size(parameters, "series"),
		.step_ns = json_i64(parameters, "step_ns"),
		.slices = parameter_size(parameters, "slices"),
		.whole_window = json_flag(parameters, "whole_window"),
	};
	struct timeline timeline;
	int r = read_keys(parameters, "by", SORT_KEYS, &asked.keys, error);

	if (r >= 0)
		r = query_timeline(query, &asked, &timeline, error);
	if (r >= 0 && json_flag(parameters, "events"))
		r = put_event_marks(reply, query, error);
	if (r < 0)
		return r;
	put_timeline(PUT(reply, NUMBER("step_ns", timeline.step_ns)), query, &timeline,
		     *asked.call);
	if (!*asked.call) {
		put_totals(reply, query, &timeline.total);
		return 0;
	}
	if (!timeline.total.count)
		query_explain_empty(query, "calls");
	PUT(reply, FIELD("call", json_clean_string(asked.call)),
	    NUMBER("count", timeline.total.count), NUMBER("total_ns", timeline.total.value));
	return 0;
}

static const struct method methods[] = {
	{ "Top", .query = method_top },		  { "Tree", .query = method_tree },
	{ "Timeline", .query = method_timeline }, { "Diff", METHOD_COMPARES, .query = method_diff },
	{ "Profile", .query = method_profile },	  { 0 },
};

const struct interface profile_interface = { "io.profd.profile", profile_description, methods };
