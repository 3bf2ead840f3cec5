#include "daemon/collect/cgroups/units.h"

#define MOST_CHANGES 1024 /* In one drain. */

struct unit_change {
	uint64_t cgroup;
	int64_t time_ns;
	uint64_t ran_ns;
	bool stopped;
};

void unit_changes_note(struct unit_changes *changes, const struct cgroup_tree *tree,
		       struct cgroup *cgroup, bool removed)
{
	const struct cgroup *parent = cgroup_tree_find(tree, cgroup->parent);
	bool container = cgroup->container && parent && parent->container != cgroup->container;
	struct unit_change change = { cgroup->id, clock_ns(CLOCK_REALTIME), .stopped = removed };

	if (!container && !has_suffix(cgroup->path, ".service"))
		return;
	if (!removed)
		cgroup->made_ns = clock_ns(CLOCK_MONOTONIC);
	else if (cgroup->made_ns)
		change.ran_ns = (uint64_t)(clock_ns(CLOCK_MONOTONIC) - cgroup->made_ns);
	changes->lost +=
		changes->list.count == MOST_CHANGES || vec_push(&changes->list, change) < 0;
}

int unit_changes_drain(struct unit_changes *changes, const struct cgroup_tree *tree,
		       struct interval *interval)
{
	int r = 0;

	vec_foreach(change, &changes->list) {
		const struct cgroup *cgroup = cgroup_tree_find(tree, change->cgroup);
		struct event event = { .time_ns = change->time_ns,
				       change->stopped ? EVENT_UNIT_STOP : EVENT_UNIT_START,
				       .count = 1,
				       change->time_ns,
				       .duration_ns = change->ran_ns };
		struct labels labels = { 0 };

		if (!cgroup)
			continue;
		cgroup_set_labels(cgroup, interval->dict, &labels);
		event.labels = dict_add_labels(interval->dict, &labels);
		r = r ?: vec_push(&interval->events, event);
	}
	interval_count(interval, COUNTER_LOSS, "machine_events", "too many starts and stops",
		       changes->lost);
	vec_free(&changes->list);
	changes->lost = 0;
	return r;
}
