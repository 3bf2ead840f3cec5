/* An update interrupts other CPUs and may move thousands of threads, so no drain waits long. */
#include "daemon/collect/cgroups/monitor.h"

#include "daemon/collect/cgroups/mount.h"
#include "daemon/collect/cgroups/resctrl.h"
#include "lib/hash.h"

#define PATIENCE_NS (5 * NS_PER_MS)
#define UPDATE_GAP_NS (500 * NS_PER_MS)

static void update(void *resctrl)
{
	resctrl_update(resctrl);
}

static int start_update(struct monitor *monitor)
{
	int r = worker_post(monitor->updater, update, monitor->resctrl);

	monitor->updating = r == 0;
	monitor->updated_ns = clock_ns(CLOCK_MONOTONIC);
	return r;
}

void monitor_end(struct monitor *monitor)
{
	if (worker_free_unless_stuck(monitor->updater))
		resctrl_free(monitor->resctrl);
	*monitor = (struct monitor){ 0 };
}

int monitor_configure(struct monitor *monitor, const struct config *config)
{
	const char *list = config->cgroups.enabled ? config->cgroups.resctrl : "";
	uint64_t setting = list[0] ? hash_bytes(list, strlen(list)) : 0;
	char mount[PATH_MAX];
	int r;

	if (setting == monitor->setting)
		return 0;
	monitor_end(monitor);
	r = setting ? cgroup2_mount(mount, sizeof(mount)) : 0;
	if (r < 0 || !setting)
		return r;
	monitor->resctrl =
		resctrl_new(config->cgroups.resctrl_root, mount, list, config->state_dir);
	if (!monitor->resctrl || worker_new("profd-resctrl", &monitor->updater) < 0) {
		monitor_end(monitor);
		return -ENOMEM;
	}
	monitor->setting = setting;
	monitor->wanted = monitor->resctrl->groups.count;
	return start_update(monitor);
}

static int take_results(struct monitor *monitor, const struct cgroup_tree *tree,
			struct interval *interval)
{
	monitor->updating = false;
	monitor->problems = monitor->resctrl->problems;
	monitor->made = 0;
	vec_foreach(group, &monitor->resctrl->groups) {
		const struct cgroup *cgroup = cgroup_tree_find(tree, group->cgroup_id);

		monitor->made += group->made;
		if (cgroup && group->account.present &&
		    cgroup_add_account(cgroup, group->account, interval) < 0)
			return -ENOMEM;
	}
	return 0;
}

int monitor_close(struct monitor *monitor, const struct cgroup_tree *tree,
		  struct interval *interval)
{
	int r = 0;

	if (!monitor->resctrl)
		return 0;
	if (monitor->updating && worker_wait(monitor->updater, 0))
		r = take_results(monitor, tree, interval);
	if (r == 0 && !monitor->updating &&
	    clock_ns(CLOCK_MONOTONIC) - monitor->updated_ns >= UPDATE_GAP_NS) {
		r = start_update(monitor);
		if (r == 0 && worker_wait(monitor->updater, PATIENCE_NS))
			r = take_results(monitor, tree, interval);
	}
	for (enum resctrl_problem problem = 0; problem < RESCTRL_PROBLEM_COUNT; problem++)
		if (monitor->problems >> problem & 1)
			interval_notice(interval, "cgroups", resctrl_problem_text(problem));
	return r;
}

void monitor_describe(const struct monitor *monitor, char *text, size_t size)
{
	text[0] = '\0';
	if (monitor->resctrl)
		snprintf(text, size, "; resctrl monitors %zu of %zu%s%s", monitor->made,
			 monitor->wanted, monitor->problems ? ": " : "",
			 monitor->problems ? resctrl_problem_text(__builtin_ctz(monitor->problems))
					   : "");
}
