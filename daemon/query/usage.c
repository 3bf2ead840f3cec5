/* The kernel's counters include the cgroups below already. Samples are added up the tree here. */
#include "daemon/query/usage.h"

#include "daemon/query/groups.h"

struct gathering {
	struct query *query;
	struct usages own;	    /* By path, with each cgroup's own samples. */
	struct tallies functions;   /* CPU time, by function and by index in `own`. */
	struct usage *last;	    /* Rows of one cgroup tend to follow each other. */
	ARRAY(uint32_t) leaf_names; /* By stack; 0 until it is looked up. */
};

static struct usage *usage_of(struct gathering *gathering, uint32_t labels)
{
	const uint32_t *value = dict_labels(gathering->query->dict, labels)->value;
	uint32_t path = value[LABEL_CGROUP];
	struct usage *usage = gathering->last;

	if (!usage || usage->path != path)
		usage = gathering->last =
			table_find(gathering->query->pool, &gathering->own.list, path);

	/* The latest names are the best: a container's may come after its first samples. */
	if (usage) {
		usage->path = path;
		usage->unit = value[LABEL_UNIT] ?: usage->unit;
		usage->container = value[LABEL_CONTAINER] ?: usage->container;
	}
	return usage;
}

static int add_sample(struct gathering *gathering, enum signal_kind signal,
		      const struct sample *sample)
{
	struct usage *usage = usage_of(gathering, sample->labels);
	struct dict *dict = gathering->query->dict;
	uint32_t *function;

	if (!usage)
		return -ENOMEM;
	usage->sampled[signal] += sample->value;
	if (signal != SIGNAL_CPU || !sample->stack)
		return 0;
	function = array_at(gathering->query->pool, &gathering->leaf_names, sample->stack);
	if (!function)
		return -ENOMEM;
	if (!*function)
		*function = function_name(dict, stack_leaf(dict, sample->stack));
	return tallies_add(gathering->query->pool, &gathering->functions, *function,
			   (uint32_t)(usage - gathering->own.list.items), sample->value);
}

static void add_values(struct usage *usage, uint32_t present, const uint64_t *values,
		       uint32_t levels)
{
	usage->present |= present;
	for (size_t field = 0; field < ACCOUNT_FIELD_COUNT; field++) {
		uint64_t *value = &usage->value[field];

		if (present >> field & 1)
			*value = levels >> field & 1 ? MAX(*value, values[field])
						     : *value + values[field];
	}
}

static bool has_cgroup(const struct query *query, uint32_t labels)
{
	return dict_labels(query->dict, labels)->value[LABEL_CGROUP];
}

static int add_interval(void *data, const struct interval *interval)
{
	struct gathering *gathering = data;
	struct query *query = gathering->query;

	for (enum signal_kind signal = 0; signal < SIGNAL_COUNT; signal++)
		vec_foreach(sample, &interval->samples[signal])
			if (has_cgroup(query, sample->labels) &&
			    query_match_sample(query, signal, sample) &&
			    add_sample(gathering, signal, sample) < 0)
				return -ENOMEM;
	vec_foreach(account, &interval->accounts) {
		struct usage *usage;

		if (!has_cgroup(query, account->labels) ||
		    !query_match_labels(query, account->labels))
			continue;
		usage = usage_of(gathering, account->labels);
		if (!usage)
			return -ENOMEM;
		add_values(usage, account->present, account->value, ACCOUNT_LEVELS);
	}
	return 0;
}

static struct usage *find_parent(const struct dict *dict, const struct usages *own,
				 const char *path)
{
	for (size_t end = strlen(path); end > 1;) {
		const char *slash = memrchr(path, '/', end);
		struct usage *parent;
		int64_t id;

		if (!slash)
			break;
		end = MAX((size_t)(slash - path), 1);
		id = intern_find(&dict->strings, path, end);
		parent = id < 0 ? NULL : table_get(&own->list, (uint32_t)id);
		if (parent)
			return parent;
	}
	return NULL;
}

/*
 * Over a short window the kernel's counters can contradict each other: a parent and its child are
 * read at different moments, and cpu.stat divides each one's time into user and kernel by that
 * cgroup's ticks over its whole life. So a cgroup is raised to what its children used. `below` has
 * the sum of their CPU times and the largest of their memory.
 */
static void raise_to_children(struct usage *usage, const uint64_t *below)
{
	uint64_t *value = usage->value, *user = &value[ACCOUNT_USER_NS];
	uint64_t *kernel = &value[ACCOUNT_KERNEL_NS], both = *user + *kernel;

	if (!(usage->present >> ACCOUNT_CPU_NS & 1))
		value[ACCOUNT_CPU_NS] = usage->sampled[SIGNAL_CPU];
	value[ACCOUNT_CPU_NS] = MAX(value[ACCOUNT_CPU_NS], below[ACCOUNT_CPU_NS]);
	if (usage->present >> ACCOUNT_MEMORY_BYTES & 1)
		value[ACCOUNT_MEMORY_BYTES] =
			MAX(value[ACCOUNT_MEMORY_BYTES], below[ACCOUNT_MEMORY_BYTES]);
	/* Time moves between user and kernel before any is added. */
	both = MAX(both, below[ACCOUNT_USER_NS] + below[ACCOUNT_KERNEL_NS]);
	*user = CLAMP(*user, below[ACCOUNT_USER_NS], both - below[ACCOUNT_KERNEL_NS]);
	*kernel = both - *user;
}

/* Makes every figure include the cgroups below, from the deepest cgroups up. */
static int add_upwards(struct query *query, struct usages *own)
{
	uint64_t(*below)[ACCOUNT_FIELD_COUNT] =
		pool_alloc(query->pool, own->list.count, sizeof(*below));
	size_t deepest = 0;

	if (!below)
		return -ENOMEM;
	vec_foreach(usage, &own->list)
		usage->parent =
			find_parent(query->dict, own, dict_string(query->dict, usage->path));
	vec_foreach(usage, &own->list) {
		for (const struct usage *above = usage->parent; above; above = above->parent)
			usage->depth++;
		deepest = MAX(deepest, usage->depth);
	}
	for (size_t depth = deepest + 1; depth-- > 0;)
		vec_foreach(usage, &own->list) {
			uint64_t *sum;

			if (usage->depth == depth)
				raise_to_children(usage, below[usage - own->list.items]);
			if (usage->depth != depth || !usage->parent)
				continue;
			sum = below[usage->parent - own->list.items];
			for (int field = ACCOUNT_CPU_NS; field <= ACCOUNT_KERNEL_NS; field++)
				sum[field] += usage->value[field];
			sum[ACCOUNT_MEMORY_BYTES] =
				MAX(sum[ACCOUNT_MEMORY_BYTES], usage->value[ACCOUNT_MEMORY_BYTES]);
			for (int signal = 0; signal < SIGNAL_COUNT; signal++)
				usage->parent->sampled[signal] += usage->sampled[signal];
		}
	return 0;
}

static uint32_t name_by(const struct dict *dict, const struct usage *usage, enum label by)
{
	if (by != LABEL_UNIT)
		return by == LABEL_CONTAINER ? usage->container : usage->path;
	return has_suffix(dict_string(dict, usage->unit), ".slice") ? 0 : usage->unit;
}

/* The name of the row that this cgroup is the top of, or 0. */
static uint32_t row_name(const struct dict *dict, const struct usage *usage, enum label by)
{
	uint32_t name = name_by(dict, usage, by);

	return usage->parent && name_by(dict, usage->parent, by) == name ? 0 : name;
}

/* Makes a row of the cgroups of each unit or container. */
static int merge_cgroups(struct query *query, const struct usages *own, enum label by,
			 struct usages *rows)
{
	vec_foreach(usage, &own->list) {
		uint32_t name = name_by(query->dict, usage, by);
		struct usage *row = name ? table_find(query->pool, &rows->list, name) : NULL;

		if (name && !row)
			return -ENOMEM;
		if (!row)
			continue;
		if (!row_name(query->dict, usage, by)) {
			add_values(row, usage->present & 1U << ACCOUNT_THROTTLED_NS, usage->value,
				   0);
			continue;
		}
		row->path = usage->path;
		row->unit = usage->unit;
		row->container = usage->container;
		if (!(usage->present >> ACCOUNT_CPU_NS & 1))
			row->value[ACCOUNT_CPU_NS] += usage->value[ACCOUNT_CPU_NS];
		add_values(row, usage->present, usage->value, 0);
		for (int signal = 0; signal < SIGNAL_COUNT; signal++)
			row->sampled[signal] += usage->sampled[signal];
	}
	return 0;
}

static int find_hottest(const struct gathering *gathering, enum label by, struct usages *rows)
{
	struct query *query = gathering->query;
	struct tallies by_row = { 0 };

	vec_foreach(function, &gathering->functions.list) {
		if ((function - gathering->functions.list.items) % ROWS_BETWEEN_CHECKS == 0 &&
		    query_check(query, NULL) < 0)
			return -ECANCELED;
		for (const struct usage *at = &gathering->own.list.items[function->key.detail]; at;
		     at = at->parent) {
			const struct usage *row =
				table_get(&rows->list, row_name(query->dict, at, by));

			if (row &&
			    tallies_add(query->pool, &by_row, function->key.name,
					(uint32_t)(row - rows->list.items), function->value) < 0)
				return -ENOMEM;
		}
	}
	vec_foreach(function, &by_row.list) {
		struct usage *row = &rows->list.items[function->key.detail];

		if (function->value > row->hottest_ns &&
		    !streq(dict_string(query->dict, function->key.name), "[other]")) {
			row->hottest = function->key.name;
			row->hottest_ns = function->value;
		}
	}
	return 0;
}

int usage_scan(struct query *query, enum label by, bool samples, struct usages *rows,
	       struct error *error)
{
	struct gathering gathering = { .query = query };
	struct scan scan = { .parts = PART_ACCOUNTS,
			     .labels = CGROUP_LABELS,
			     .each = add_interval,
			     .data = &gathering };
	int r;

	if (samples)
		scan.parts |= PART_SAMPLES(SIGNAL_CPU) | PART_SAMPLES(SIGNAL_WAITS) |
			      PART_SAMPLES(SIGNAL_LOCKS);
	r = query_scan(query, &scan, error);
	if (r == 0)
		r = add_upwards(query, &gathering.own);
	*rows = by == LABEL_CGROUP ? gathering.own : (struct usages){ 0 };
	if (r == 0 && by != LABEL_CGROUP)
		r = merge_cgroups(query, &gathering.own, by, rows);
	return r < 0 ? r : find_hottest(&gathering, by, rows);
}
