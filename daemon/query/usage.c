/* Accounts include the cgroups below already; samples are added up the tree here. */
#include "daemon/query/usage.h"

#include "daemon/query/groups.h"

#define ENTRY_BYTES (3 * sizeof(struct u64map_entry))
#define CGROUP_LABELS (LABEL_BIT(LABEL_CGROUP) | LABEL_BIT(LABEL_UNIT) | LABEL_BIT(LABEL_CONTAINER))

struct scanning {
	struct query *query;
	struct usage_list *list;
};

void usage_free(struct usage_list *list)
{
	vec_free(&list->cgroups);
	u64map_free(&list->by_path);
	u64map_free(&list->functions);
}

static struct cgroup_usage *usage_of(struct query *query, struct usage_list *list, uint32_t key)
{
	uint64_t *slot = u64map_slot(&list->by_path, key);

	if (slot && !*slot && vec_push(&list->cgroups, (struct cgroup_usage){ 0 }) == 0) {
		*slot = list->cgroups.count;
		query_charge(query, 2 * sizeof(struct cgroup_usage) + ENTRY_BYTES);
	}
	return slot && *slot ? &list->cgroups.items[*slot - 1] : NULL;
}

static struct cgroup_usage *usage_of_labels(const struct scanning *scanning, uint32_t labels)
{
	const uint32_t *value = dict_labels(scanning->query->dict, labels)->value;
	struct cgroup_usage *usage = usage_of(scanning->query, scanning->list, value[LABEL_CGROUP]);

	/* The latest names are the best: a container's may come after its first samples. */
	if (usage) {
		usage->path = value[LABEL_CGROUP];
		usage->unit = value[LABEL_UNIT] ?: usage->unit;
		usage->container = value[LABEL_CONTAINER] ?: usage->container;
	}
	return usage;
}

static int add_function(struct query *query, struct usage_list *list,
			const struct cgroup_usage *usage, uint32_t function, uint64_t ns)
{
	size_t before = list->functions.count;
	uint64_t *sum = u64map_slot(&list->functions,
				    (uint64_t)(usage - list->cgroups.items) << 32 | function);

	if (!sum)
		return -ENOMEM;
	*sum += ns;
	query_charge(query, (list->functions.count - before) * ENTRY_BYTES);
	return 0;
}

static int add_sample(const struct scanning *scanning, enum signal_kind signal,
		      const struct sample *sample)
{
	struct cgroup_usage *usage = usage_of_labels(scanning, sample->labels);
	struct dict *dict = scanning->query->dict;
	size_t depth;
	const uint32_t *frames = dict_stack(dict, sample->stack, &depth);
	uint32_t function;

	if (!usage)
		return -ENOMEM;
	usage->signal_ns[signal] += sample->value;
	if (signal != SIGNAL_CPU || !depth)
		return 0;
	function = function_name(dict, frames[0]);
	if (streq(dict_string(dict, function), "[other]"))
		return 0;
	return add_function(scanning->query, scanning->list, usage, function, sample->value);
}

static void add_values(struct cgroup_usage *usage, uint32_t present, const uint64_t *values,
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
	const struct scanning *scanning = data;
	struct query *query = scanning->query;

	for (enum signal_kind signal = 0; signal < SIGNAL_COUNT; signal++)
		vec_foreach(sample, &interval->samples[signal])
			if (has_cgroup(query, sample->labels) &&
			    query_match_sample(query, signal, sample) &&
			    add_sample(scanning, signal, sample) < 0)
				return -ENOMEM;
	vec_foreach(account, &interval->accounts) {
		struct cgroup_usage *usage;

		if (!has_cgroup(query, account->labels) ||
		    !query_match_labels(query, account->labels))
			continue;
		usage = usage_of_labels(scanning, account->labels);
		if (!usage)
			return -ENOMEM;
		add_values(usage, account->present, account->value, ACCOUNT_LEVELS);
	}
	return 0;
}

static struct cgroup_usage *find_parent(const struct dict *dict, const struct usage_list *list,
					const char *path)
{
	for (size_t end = strlen(path); end > 1;) {
		const char *slash = memrchr(path, '/', end);
		const uint64_t *slot;
		int64_t id;

		if (!slash)
			break;
		end = MAX((size_t)(slash - path), 1);
		id = intern_find(&dict->strings, path, end);
		slot = id < 0 ? NULL : u64map_find(&list->by_path, (uint64_t)id);
		if (slot)
			return &list->cgroups.items[*slot - 1];
	}
	return NULL;
}

static uint32_t name_by(const struct dict *dict, const struct cgroup_usage *usage, enum label by)
{
	if (by != LABEL_UNIT)
		return by == LABEL_CONTAINER ? usage->container : usage->path;
	return has_suffix(dict_string(dict, usage->unit), ".slice") ? 0 : usage->unit;
}

/* The name of the row that this cgroup is the top of, or 0. */
static uint32_t row_name(const struct dict *dict, const struct cgroup_usage *usage, enum label by)
{
	uint32_t name = name_by(dict, usage, by);

	return usage->parent && name_by(dict, usage->parent, by) == name ? 0 : name;
}

static struct cgroup_usage *row_of(const struct dict *dict, const struct usage_list *rows,
				   const struct cgroup_usage *usage, enum label by)
{
	const uint64_t *slot = u64map_find(&rows->by_path, row_name(dict, usage, by));

	return slot ? &rows->cgroups.items[*slot - 1] : NULL;
}

static int make_rows(struct query *query, const struct usage_list *own, enum label by,
		     struct usage_list *rows)
{
	vec_foreach(usage, &own->cgroups) {
		uint32_t name = row_name(query->dict, usage, by);
		struct cgroup_usage *row = name ? usage_of(query, rows, name) : NULL;

		if (name && !row)
			return -ENOMEM;
		if (!row)
			continue;
		row->path = usage->path;
		row->unit = usage->unit;
		row->container = usage->container;
		add_values(row, usage->present, usage->value, 0);
	}
	return 0;
}

/* Adds each cgroup's own samples to every row that it is in. */
static int add_upwards(struct query *query, const struct usage_list *own, enum label by,
		       struct usage_list *rows)
{
	int r = 0;

	vec_foreach(usage, &own->cgroups) {
		for (const struct cgroup_usage *at = usage; at; at = at->parent) {
			struct cgroup_usage *row = row_of(query->dict, rows, at, by);

			for (size_t signal = 0; row && signal < SIGNAL_COUNT; signal++)
				row->signal_ns[signal] += usage->signal_ns[signal];
		}
		if (by == LABEL_CGROUP && usage->parent)
			row_of(query->dict, rows, usage, by)->parent =
				row_of(query->dict, rows, usage->parent, by);
	}
	u64map_foreach(entry, &own->functions) {
		for (const struct cgroup_usage *at = &own->cgroups.items[entry->key >> 32];
		     at && r == 0; at = at->parent) {
			const struct cgroup_usage *row = row_of(query->dict, rows, at, by);

			if (row)
				r = add_function(query, rows, row, (uint32_t)entry->key,
						 entry->value);
		}
		r = r ?: query_check(query, NULL);
	}
	return r;
}

static void choose_hottest(struct usage_list *rows)
{
	u64map_foreach(entry, &rows->functions) {
		struct cgroup_usage *row = &rows->cgroups.items[entry->key >> 32];

		if (entry->value > row->hottest_ns) {
			row->hottest = (uint32_t)entry->key;
			row->hottest_ns = entry->value;
		}
	}
}

int usage_scan(struct query *query, enum label by, struct usage_list *list, struct error *error)
{
	__cleanup(usage_free) struct usage_list own = { 0 };
	struct scan scan = {
		.parts = PART_ACCOUNTS | PART_SAMPLES(SIGNAL_CPU) | PART_SAMPLES(SIGNAL_WAITS) |
			 PART_SAMPLES(SIGNAL_LOCKS),
		.labels = CGROUP_LABELS,
		.each = add_interval,
		.data = &(struct scanning){ query, &own },
	};
	int r = query_scan(query, &scan, error);

	if (r < 0)
		return r;
	vec_foreach(usage, &own.cgroups)
		usage->parent =
			find_parent(query->dict, &own, dict_string(query->dict, usage->path));
	r = make_rows(query, &own, by, list);
	if (r == 0)
		r = add_upwards(query, &own, by, list);
	choose_hottest(list);
	return query_check(query, error) ?: r;
}
