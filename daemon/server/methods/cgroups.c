/* io.profd.cgroups: what cgroups used. */
#include "daemon/query/cgroups.h"
#include "daemon/server/method.h"

EMBED(cgroups_description, "include/varlink/io.profd.cgroups.varlink");

static void put_usage(json_t *row, const struct query *query, const struct usage *usage)
{
	PUT(row, STRING("cgroup", query, usage->path), STRING("unit", query, usage->unit),
	    STRING("container", query, usage->container),
	    NUMBER("cpu_ns", usage->value[ACCOUNT_CPU_NS]),
	    FLAG("cpu_sampled", !(usage->present >> ACCOUNT_CPU_NS & 1)),
	    NUMBER("sampled_ns", usage->sampled[SIGNAL_CPU]),
	    NUMBER("wait_ns", usage->sampled[SIGNAL_WAITS]),
	    NUMBER("lock_ns", usage->sampled[SIGNAL_LOCKS]),
	    STRING("hottest", query, usage->hottest),
	    PERCENT("hottest_percent", usage->hottest_ns, usage->sampled[SIGNAL_CPU]));
	for (size_t field = ACCOUNT_CPU_NS + 1; field < ACCOUNT_FIELD_COUNT; field++)
		json_put(row, account_field_names[field],
			 usage->present >> field & 1 ? json_count(usage->value[field])
						     : json_null());
}

static int method_list(struct request *request, struct query *query, json_t *reply,
		       struct error *error)
{
	static const char *const groupings[] = { "cgroup", "unit", "container", NULL };
	static const char *const orders[] = { "cpu",  "throttled", "pressure", "memory", "wait",
					      "lock", "cache",	   "traffic",  "name",	 NULL };
	int by = read_choice(request->parameters, "by", groupings, error);
	int order = by < 0 ? by : read_choice(request->parameters, "sort", orders, error), r;
	json_t *rows = put_list(reply, "rows");
	struct cgroups_request asked;
	struct cgroups cgroups;

	if (order < 0)
		return order;
	asked = (struct cgroups_request){ label_from_name(groupings[by]), order,
					  json_flag(request->parameters, "tree"),
					  parameter_size(request->parameters, "limit") };
	r = query_cgroups(query, &asked, &cgroups, error);
	if (r < 0)
		return r;
	if (!cgroups.row_count)
		query_explain_empty(query, query_text(query, "%ss", groupings[by]));
	PUT(reply, NUMBER("row_count", cgroups.row_count));
	vec_foreach(row, &cgroups.rows)
		put_usage(APPEND(rows, NUMBER("depth", asked.tree ? (*row)->depth : 0)), query,
			  *row);
	return 0;
}

static const struct method methods[] = {
	{ "List", .query = method_list },
	{ 0 },
};

const struct interface cgroups_interface = { "io.profd.cgroups", cgroups_description, methods };
