#include "daemon/query/descendants.h"

#include "daemon/model/process_tree.h"

struct descendant_pid {
	uint32_t pid;
	uint32_t interval; /* The last in which it was a descendant's. */
};

struct descendants {
	/* By pid and serial. An orphan stays one when its ancestors are no longer in the rows. */
	TABLE(uint64_t) known;
	TABLE(struct descendant_pid) pids;
	uint32_t interval;
};

int descendants_update(struct query *query, const struct interval *interval)
{
	__cleanup(process_tree_free) struct process_tree tree = { 0 };
	const struct process *rows = interval->processes.items;
	struct descendants *found =
		query->cache.descendants ?: pool_alloc(query->pool, 1, sizeof(*found));
	uint32_t top = query->filter.under;

	if (!found || process_tree_build(rows, interval->processes.count, sizeof(*rows), &tree) < 0)
		return -ENOMEM;
	query->cache.descendants = found;
	query->cache.label_verdicts.count = 0;
	found->interval++;
	for (size_t i = 0; i < interval->processes.count; i++) {
		const struct process *row = &rows[tree.order[i]];
		uint32_t parent = tree.parents[tree.order[i]];
		uint64_t key = (uint64_t)row->pid << 32 | row->serial;
		struct descendant_pid *pid;

		if (!row->pid || !(row->pid == top || row->parent_pid == top ||
				   row->ancestor_pid == top || table_get(&found->known, key) ||
				   (parent != NO_PARENT &&
				    table_get(&found->known, (uint64_t)rows[parent].pid << 32 |
								     rows[parent].serial))))
			continue;
		pid = table_find(query->pool, &found->pids, row->pid);
		if (!pid || !table_find(query->pool, &found->known, key))
			return -ENOMEM;
		pid->interval = found->interval;
	}
	return 0;
}

static bool is_descendant(const struct query *query, const char *text)
{
	const struct descendants *found = query->cache.descendants;
	uint32_t number = (uint32_t)strtoul(text, NULL, 10);
	struct descendant_pid *pid = found ? table_get(&found->pids, number) : NULL;

	return number == query->filter.under || (pid && pid->interval == found->interval);
}

/* A process that was summed has no row, but its samples name the ancestor that has. */
bool descendants_match(const struct query *query, uint32_t labels)
{
	return is_descendant(query, dict_label(query->dict, labels, LABEL_PID)) ||
	       is_descendant(query, dict_label(query->dict, labels, LABEL_PPID));
}
