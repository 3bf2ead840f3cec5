#include "daemon/incidents/grouping.h"

#include <fnmatch.h>

#include "daemon/incidents/classify.h"

enum when {
	IF_SIMULTANEOUS,
	IF_NOT_LATER, /* The second began before the first, or with it. */
	ALWAYS,
};

/* Measures that meet in a resource, whoever has them. The first waits for what the second uses. */
static const struct link {
	enum measure first, second;
	enum when when;
} links[] = {
	{ MEASURE_RUN_QUEUE_WAITS, MEASURE_RUN_QUEUE_WAITS, ALWAYS },
	{ MEASURE_RUN_QUEUE_WAITS, MEASURE_CPU, IF_SIMULTANEOUS },
	{ MEASURE_RUN_QUEUE_WAITS, MEASURE_COLLECTOR, IF_SIMULTANEOUS },
	{ MEASURE_RUN_QUEUE_WAITS, MEASURE_FORKS, ALWAYS },
	{ MEASURE_RUN_QUEUE_WAITS, MEASURE_INTERRUPTS, ALWAYS },
	{ MEASURE_RUN_QUEUE_WAITS, MEASURE_STEAL, ALWAYS },
	{ MEASURE_CPU, MEASURE_INTERRUPTS, IF_SIMULTANEOUS },
	{ MEASURE_CPU, MEASURE_STEAL, IF_SIMULTANEOUS },
	{ MEASURE_FORKS, MEASURE_FORKS, IF_SIMULTANEOUS },
	{ MEASURE_DISK_WAITS, MEASURE_DISK_WAITS, ALWAYS },
	{ MEASURE_DISK_WAITS, MEASURE_MEMORY_WAITS, IF_SIMULTANEOUS },
	{ MEASURE_DISK_WAITS, MEASURE_DISK_FULL, IF_SIMULTANEOUS },
	{ MEASURE_CRASHES, MEASURE_DISK_FULL, IF_NOT_LATER },
	{ MEASURE_RESTARTS, MEASURE_DISK_FULL, IF_NOT_LATER },
	{ MEASURE_REMOTE_FILE_WAITS, MEASURE_REMOTE_FILE_WAITS, ALWAYS },
	{ MEASURE_REMOTE_FILE_WAITS, MEASURE_PACKET_LOSS, IF_SIMULTANEOUS },
	{ MEASURE_MEMORY_WAITS, MEASURE_MEMORY_WAITS, ALWAYS },
	{ MEASURE_MEMORY_WAITS, MEASURE_MEMORY_GROWTH, ALWAYS },
	{ MEASURE_MEMORY_WAITS, MEASURE_OOM_KILLS, ALWAYS },
	{ MEASURE_KERNEL_LOCK_WAITS, MEASURE_KERNEL_LOCK_WAITS, IF_SIMULTANEOUS },
	{ MEASURE_KERNEL_LOCK_WAITS, MEASURE_FORKS, IF_SIMULTANEOUS },
	{ MEASURE_PEER_WAITS, MEASURE_PACKET_LOSS, IF_SIMULTANEOUS },
	{ MEASURE_PACKET_LOSS, MEASURE_INTERRUPTS, IF_SIMULTANEOUS },
};

enum measure measure_behind_call(const char *probe)
{
	static const struct {
		const char *glob;
		enum measure measure;
	} calls[] = {
		{ "nfs_*", MEASURE_REMOTE_FILE_WAITS }, { "rpc_*", MEASURE_REMOTE_FILE_WAITS },
		{ "mm_*", MEASURE_MEMORY_WAITS },	{ "*_sync_file", MEASURE_DISK_WAITS },
		{ "block_io", MEASURE_DISK_WAITS },	{ "run_queue", MEASURE_RUN_QUEUE_WAITS },
	};

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		if (fnmatch(calls[i].glob, probe, 0) == 0)
			return calls[i].measure;
	return MEASURE_CALL_TIME;
}

enum measure resource_of(const struct dict *dict, const struct symptom *symptom)
{
	const char *detail = dict_string(dict, symptom->detail);

	if (symptom->measure == MEASURE_SLOWDOWN && measure_of_cause(detail) != MEASURE_COUNT)
		return measure_of_cause(detail);
	return symptom->measure == MEASURE_CALL_TIME ? measure_behind_call(detail)
						     : symptom->measure;
}

/* Whether memory that `user` takes counts towards the limit that an OOM kill enforced. */
static bool under_limit(const struct dict *dict, const struct symptom *kill,
			const struct symptom *user)
{
	const char *below = skip_prefix(dict_label(dict, user->labels, LABEL_CGROUP),
					dict_string(dict, kill->detail));

	return below && (!*below || *below == '/');
}

static bool leads_to(const struct dict *dict, const struct linked_symptom *a,
		     const struct linked_symptom *b, bool simultaneous)
{
	enum measure first = resource_of(dict, &a->symptom),
		     second = resource_of(dict, &b->symptom);
	bool same_cgroup = dict_labels(dict, a->symptom.labels)->value[LABEL_CGROUP] ==
			   dict_labels(dict, b->symptom.labels)->value[LABEL_CGROUP];

	if (a->blocker && (a->blocker == b->blocker || (a->blocker == b->service && simultaneous)))
		return true;
	if (first == MEASURE_OOM_KILLS &&
	    (second == MEASURE_MEMORY_GROWTH || second == MEASURE_OOM_KILLS))
		return under_limit(dict, &a->symptom, &b->symptom);
	if (first == MEASURE_QUOTA_WAITS && same_cgroup)
		return second == MEASURE_QUOTA_WAITS || (second == MEASURE_CPU && simultaneous);
	if (first == MEASURE_RESTARTS && measure_is_event(second))
		return a->service == b->service || (same_cgroup && simultaneous);
	/* A wait for a peer that is not known is most likely a wait for whoever else has stalled.
	 */
	if (first == MEASURE_PEER_WAITS && !a->blocker && simultaneous &&
	    (measure_is_wait(second) || measure_is_event(second)))
		return true;
	for (const struct link *link = links; link < links + ARRAY_SIZE(links); link++)
		if (link->first == first && link->second == second)
			return simultaneous || link->when == ALWAYS ||
			       (link->when == IF_NOT_LATER &&
				b->symptom.since_ns < a->symptom.since_ns);
	return false;
}

/* A leak or a busy machine can last for days, and must not hide whatever else befalls a service. */
static bool is_background(enum measure measure)
{
	return measure == MEASURE_MEMORY_GROWTH || measure == MEASURE_RUN_QUEUE_WAITS ||
	       measure == MEASURE_CPU;
}

bool symptoms_related(const struct dict *dict, const struct linked_symptom *a,
		      const struct linked_symptom *b, int64_t near_ns)
{
	bool simultaneous = llabs(a->symptom.since_ns - b->symptom.since_ns) <= near_ns;
	bool lingers = is_background(a->symptom.measure) || is_background(b->symptom.measure);

	if (a->service && a->service == b->service && (simultaneous || !lingers))
		return true;
	return leads_to(dict, a, b, simultaneous) || leads_to(dict, b, a, simultaneous);
}
