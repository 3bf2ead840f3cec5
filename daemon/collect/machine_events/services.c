#include "daemon/collect/machine_events/services.h"

#include <sys/wait.h>

#include "daemon/collect/machine_events/fatal.h"
#include "lib/hash.h"

/* Outside units and containers, a process counts as a service once it has lived this long. */
#define SERVICE_AGE_NS NS_PER_MIN
/* systemd gives the rest of a unit 90 s to end. The two times come from different clocks. */
#define STOP_AFTER_FAILURE_NS (100 * NS_PER_SEC)
#define CLOCK_SLACK_NS (2 * NS_PER_MS)

struct service_build {
	uint64_t service; /* A hash of its container or cgroup, and its command. */
	uint32_t executable;
	int64_t started_ns; /* Of the newest process that ran it. */
	int64_t seen_ns;
};

static uint64_t hash_label(const struct dict *dict, uint32_t labels, enum label label)
{
	const char *text = dict_label(dict, labels, label);

	return hash_bytes(text, strlen(text));
}

/* Whether it is in a unit or a container, and was started from outside. */
static bool is_main(const struct dict *dict, const struct process *process,
		    const struct u64map *cgroups)
{
	const uint64_t *of_parent = u64map_find(cgroups, process->parent_pid);
	const uint32_t *labels = dict_labels(dict, process->labels)->value;

	return (!of_parent || *of_parent != labels[LABEL_CGROUP]) &&
	       (labels[LABEL_CONTAINER] ||
		has_suffix(dict_string(dict, labels[LABEL_UNIT]), ".service"));
}

/* systemd takes these signals for a request to stop. */
static bool is_failure(uint32_t status)
{
	int signal = WTERMSIG(status);

	return status && signal != SIGTERM && signal != SIGINT && signal != SIGHUP &&
	       signal != SIGPIPE;
}

/* A new entry, or in a full table the one that was seen longest ago. */
static struct service_build *add_build(struct service_history *history, uint64_t service)
{
	struct service_build *build = history->builds.items;

	if (history->builds.count < history->limit) {
		if (vec_push(&history->builds, (struct service_build){ 0 }) < 0)
			return NULL;
		build = &history->builds.items[history->builds.count - 1];
	} else {
		vec_foreach(other, &history->builds)
			build = other->seen_ns < build->seen_ns ? other : build;
		u64map_remove(&history->index, build->service);
	}
	*build = (struct service_build){ .service = service };
	return u64map_set(&history->index, service, (uint64_t)(build - history->builds.items)) < 0
		       ? NULL
		       : build;
}

/*
 * While an old build's processes finish their work, only the newest process counts. A service that
 * is not known yet is noted only if it is `established`.
 */
static int note_build(struct service_history *history, const struct process *process,
		      bool established, struct interval *interval)
{
	const struct dict *dict = interval->dict;
	enum label place = *dict_label(dict, process->labels, LABEL_CONTAINER) ? LABEL_CONTAINER
									       : LABEL_CGROUP;
	uint64_t service = hash_u64(hash_label(dict, process->labels, place)) ^
			   hash_label(dict, process->labels, LABEL_COMMAND);
	const uint64_t *index = u64map_find(&history->index, service);
	int64_t time_ns = CLAMP(process->started_ns, interval->start_ns, interval->end_ns);
	struct service_build *build;
	bool changed;

	if (!index && !established)
		return 0;
	build = index ? &history->builds.items[*index] : add_build(history, service);
	if (!build)
		return -ENOMEM;
	build->seen_ns = interval->end_ns;
	if (process->started_ns < build->started_ns)
		return 0;
	changed = index && build->executable != process->executable &&
		  process->started_ns > history->since_ns;
	build->executable = process->executable;
	build->started_ns = process->started_ns;
	if (!changed)
		return 0;
	return vec_push(&interval->events, (struct event){ process->labels, .time_ns = time_ns,
							   EVENT_NEW_BUILD, .count = 1, time_ns });
}

static void note_failure(struct service_history *history, const struct dict *dict,
			 const struct process *process)
{
	history->failures[history->failure_count++ % FAILURES_KEPT] =
		(struct service_failure){ hash_label(dict, process->labels, LABEL_CGROUP),
					  process->started_ns + (int64_t)process->lifetime_ns,
					  process->status };
}

/* The cause is the latest failure during that run of the unit. */
static void explain_stop(const struct service_history *history, struct dict *dict,
			 struct event *stop)
{
	int64_t since_ns = stop->time_ns -
			   MIN((int64_t)stop->duration_ns ?: INT64_MAX, STOP_AFTER_FAILURE_NS) -
			   CLOCK_SLACK_NS;
	uint64_t cgroup = hash_label(dict, stop->labels, LABEL_CGROUP);

	for (const struct service_failure *it = history->failures;
	     it < history->failures + FAILURES_KEPT; it++) {
		if (it->cgroup != cgroup || it->time_ns < since_ns ||
		    it->time_ns > stop->time_ns + CLOCK_SLACK_NS)
			continue;
		since_ns = it->time_ns;
		stop->detail = WIFSIGNALED(it->status) ? signal_string(dict, WTERMSIG(it->status))
						       : dict_add_format(dict, "exit status %d",
									 WEXITSTATUS(it->status));
	}
}

static int compare_starts(const void *left, const void *right)
{
	return COMPARE((*(const struct process *const *)left)->started_ns,
		       (*(const struct process *const *)right)->started_ns);
}

int service_history_update(struct service_history *history, struct interval *interval)
{
	__cleanup(vec_free) VEC(const struct process *) by_start = { 0 };
	__cleanup(u64map_free) struct u64map cgroups = { 0 }; /* By pid. */
	struct dict *dict = interval->dict;
	int r = 0;

	history->since_ns = history->since_ns ?: interval->start_ns;
	vec_foreach(process, &interval->processes)
		if (process->pid &&
		    (vec_push(&by_start, process) < 0 ||
		     u64map_set(&cgroups, process->pid,
				dict_labels(dict, process->labels)->value[LABEL_CGROUP]) < 0))
			return -ENOMEM;
	vec_sort(&by_start, compare_starts);
	for (size_t i = 0; r == 0 && i < by_start.count; i++) {
		const struct process *process = by_start.items[i];
		bool leads = is_main(dict, process, &cgroups);
		bool old = (process->lifetime_ns
				    ? (int64_t)process->lifetime_ns
				    : interval->end_ns - process->started_ns) >= SERVICE_AGE_NS;

		if (leads && is_failure(process->status))
			note_failure(history, dict, process);
		if (process->executable)
			r = note_build(history, process, leads || old, interval);
	}
	vec_foreach(event, &interval->events)
		if (event->kind == EVENT_UNIT_STOP)
			explain_stop(history, dict, event);
	return r;
}

void service_history_free(struct service_history *history)
{
	vec_free(&history->builds);
	u64map_free(&history->index);
}
