#include "daemon/query/cgroups.h"

#define NOT_ON_V2 " controller is not enabled for these cgroups, or is on cgroup v1"
#define NO_RESCTRL "none of these cgroups is monitored; see 'resctrl' under [cgroups] in profd.conf"

/* What an order ranks by, and why the figure can be missing. Samples are never missing. */
static const struct order {
	const char *figure, *why_missing;
	enum account_field field;
} orders[BY_NAME] = {
	[BY_THROTTLED] = { "throttled time", "the cpu" NOT_ON_V2, ACCOUNT_THROTTLED_NS },
	[BY_PRESSURE] = { "pressure", "the kernel does not track it; boot with psi=1",
			  ACCOUNT_CPU_PRESSURE_NS },
	[BY_MEMORY] = { "memory", "the memory" NOT_ON_V2, ACCOUNT_MEMORY_BYTES },
	[BY_WAIT] = { .figure = "waits" },
	[BY_LOCK] = { .figure = "lock waits" },
	[BY_CACHE] = { "cache occupancy", NO_RESCTRL, ACCOUNT_CACHE_BYTES },
	[BY_TRAFFIC] = { "memory traffic", NO_RESCTRL, ACCOUNT_TRAFFIC_BYTES },
};

struct sorting {
	const struct dict *dict;
	enum cgroup_order order;
	bool tree;
};

static uint64_t weight_of(const struct usage *usage, enum cgroup_order order)
{
	const uint64_t *value = usage->value;

	if (order == BY_PRESSURE)
		return value[ACCOUNT_CPU_PRESSURE_NS] + value[ACCOUNT_IO_PRESSURE_NS] +
		       value[ACCOUNT_MEMORY_PRESSURE_NS];
	if (order == BY_WAIT || order == BY_LOCK)
		return usage->sampled[order == BY_WAIT ? SIGNAL_WAITS : SIGNAL_LOCKS];
	return order == BY_NAME ? 0 : value[order == BY_CPU ? ACCOUNT_CPU_NS : orders[order].field];
}

static int compare_rows(const void *left, const void *right, void *data)
{
	const struct usage *a = *(const struct usage *const *)left;
	const struct usage *b = *(const struct usage *const *)right;
	const struct sorting *sorting = data;
	int by_depth = COMPARE(a->depth, b->depth);

	/* In a tree, two rows stand in the order of their ancestors that are siblings. */
	while (sorting->tree && (a->depth != b->depth || a->parent != b->parent)) {
		if (a->depth > b->depth)
			a = a->parent;
		else
			b = b->parent;
	}
	if (a == b)
		return by_depth;
	if (weight_of(a, sorting->order) != weight_of(b, sorting->order))
		return COMPARE(weight_of(b, sorting->order), weight_of(a, sorting->order));
	return strcmp(dict_string(sorting->dict, a->name), dict_string(sorting->dict, b->name));
}

/* The order that was asked for; or, with a notice, that by CPU if no row has the figure. */
static enum cgroup_order usable_order(struct query *query, const struct usages *usages,
				      enum cgroup_order order)
{
	uint32_t present = 0;

	if (order == BY_CPU || order == BY_NAME || !usages->list.count)
		return order;
	vec_foreach(usage, &usages->list) {
		if (weight_of(usage, order))
			return order;
		present |= usage->present;
	}
	if (!orders[order].why_missing || present >> orders[order].field & 1)
		query_notice(query, "no row had any %s in this window, so they are sorted by CPU",
			     orders[order].figure);
	else
		query_notice(query,
			     "there are no figures for %s, so the rows are sorted by CPU: %s",
			     orders[order].figure,
			     present ? orders[order].why_missing : "these rows have only samples");
	return BY_CPU;
}

int query_cgroups(struct query *query, const struct cgroups_request *request,
		  struct cgroups *cgroups, struct error *error)
{
	struct sorting sorting = { .dict = query->dict };
	TABLE(const struct usage *) shown = { 0 };
	struct usages usages;
	int r;

	if (request->tree && request->by != LABEL_CGROUP)
		return error_set(error, -EINVAL,
				 "only cgroups form a tree; leave out --by or --tree");
	r = usage_scan(query, request->by, true, &usages, error);
	if (r < 0)
		return r;
	query->seen.hidden_ns = 0; /* Idle threads are no part of this answer. */
	if (query_filtered_labels(query) & ~CGROUP_LABELS)
		query_notice(query, "the kernel counts by cgroup, not by process, so with this "
				    "filter only the sampled columns are shown");
	*cgroups = (struct cgroups){ .row_count = usages.list.count };
	sorting.order = usable_order(query, &usages, request->order);
	vec_foreach(usage, &usages.list)
		if (array_push(query->pool, &cgroups->rows, usage) < 0)
			return -ENOMEM;
	array_sort(&cgroups->rows, compare_rows, &sorting);
	cgroups->rows.count = apply_limit(cgroups->rows.count, request->limit);
	if (!request->tree)
		return 0;
	vec_foreach(row, &cgroups->rows)
		for (const struct usage *at = *row; at; at = at->parent)
			if (!table_find(query->pool, &shown, at))
				return -ENOMEM;
	sorting.tree = true;
	array_sort(&shown, compare_rows, &sorting);
	cgroups->rows.items = shown.items;
	cgroups->rows.count = cgroups->rows.room = shown.count;
	return 0;
}
