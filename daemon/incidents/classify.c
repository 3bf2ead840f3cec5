#include "daemon/incidents/classify.h"

#include "daemon/enrich/causes.h"
#include "daemon/enrich/names.h"
#include "lib/hash.h"

static uint64_t hash_text(const char *text)
{
	return hash_bytes(text, strlen(text));
}

uint64_t service_key(const struct dict *dict, uint32_t labels)
{
	return hash_u64(hash_text(service_name(dict, labels))) ^
	       hash_text(dict_label(dict, labels, LABEL_CGROUP));
}

uint64_t measurement_key(uint64_t service, enum measure measure, const char *detail)
{
	return hash_u64(service + measure) ^ (*detail ? hash_text(detail) : 0);
}

uint64_t symptom_key(const struct dict *dict, const struct symptom *symptom)
{
	bool of_machine = labels_of_no_service(dict, symptom->labels);

	return measurement_key(of_machine ? MACHINE_SERVICE : service_key(dict, symptom->labels),
			       symptom->measure, dict_string(dict, symptom->detail));
}

bool is_part_of_profd(const char *comm)
{
	return streq(comm, "profd") || streq(comm, "profctl") || skip_prefix(comm, "profd-");
}

bool labels_of_no_service(const struct dict *dict, uint32_t labels)
{
	const char *comm = dict_label(dict, labels, LABEL_COMM);

	return !*comm || is_part_of_profd(comm) || streq(comm, "[softirq]") ||
	       streq(comm, "[hardirq]") || streq(comm, "kthreadd") ||
	       strstr(dict_label(dict, labels, LABEL_PARENT), "kthreadd");
}

enum measure measure_of_cause(const char *cause)
{
	/* Sleeps, and waits for a child, a signal or a terminal, are what the program asked for. */
	static const struct {
		enum wait_cause cause;
		enum measure measure;
	} causes[] = {
		{ CAUSE_RUN_QUEUE, MEASURE_RUN_QUEUE_WAITS },
		{ CAUSE_FUTEX, MEASURE_LOCK_WAITS },
		{ CAUSE_FILE_LOCK, MEASURE_LOCK_WAITS },
		{ CAUSE_DATABASE_LOCK, MEASURE_LOCK_WAITS },
		{ CAUSE_IPC, MEASURE_LOCK_WAITS },
		{ CAUSE_POLL, MEASURE_PEER_WAITS },
		{ CAUSE_PIPE, MEASURE_PEER_WAITS },
		{ CAUSE_SOCKET, MEASURE_PEER_WAITS },
		{ CAUSE_DISK, MEASURE_DISK_WAITS },
		{ CAUSE_CPU_QUOTA, MEASURE_QUOTA_WAITS },
		{ CAUSE_KERNEL_LOCK, MEASURE_KERNEL_LOCK_WAITS },
		{ CAUSE_MEMORY, MEASURE_MEMORY_WAITS },
		{ CAUSE_PAGE_FAULT, MEASURE_MEMORY_WAITS },
		{ CAUSE_NFS, MEASURE_REMOTE_FILE_WAITS },
		{ CAUSE_FUSE, MEASURE_REMOTE_FILE_WAITS },
		{ CAUSE_REMOTE_FILES, MEASURE_REMOTE_FILE_WAITS },
		{ CAUSE_STOPPED, MEASURE_STOPPED },
	};

	for (size_t i = 0; i < ARRAY_SIZE(causes); i++)
		if (streq(wait_cause_name(causes[i].cause), cause))
			return causes[i].measure;
	return MEASURE_COUNT;
}

bool wait_may_be_idle(const struct dict *dict, uint32_t labels)
{
	const char *cause = dict_label(dict, labels, LABEL_CAUSE);
	const char *type = dict_label(dict, labels, LABEL_TYPE);

	if (streq(cause, wait_cause_name(CAUSE_FUTEX)))
		return has_any_prefix(type, NAMES("futex", "semaphore", "barrier", "condition"));
	return streq(cause, wait_cause_name(CAUSE_IPC)) ||
	       (measure_of_cause(cause) == MEASURE_PEER_WAITS && !streq(type, "reply"));
}

enum measure measure_of_wait(const struct dict *dict, uint32_t labels)
{
	const uint32_t *label = dict_labels(dict, labels)->value;

	/* Inside a watched call no wait is marked as idle, so adding a probe would look like harm.
	 */
	if (label[LABEL_IDLE] || (label[LABEL_DURING] && wait_may_be_idle(dict, labels)))
		return MEASURE_COUNT;
	return measure_of_cause(dict_string(dict, label[LABEL_CAUSE]));
}

bool sample_in_collector(const struct dict *dict, const struct sample *sample)
{
	size_t depth;
	const uint32_t *frames = dict_stack(dict, sample->stack, &depth);
	const char *in_go = depth ? skip_prefix(function_of(dict, frames[0]), "runtime.") : NULL;

	if (in_go)
		return has_any_prefix(in_go, NAMES("gc", "scan", "greyobject", "findObject", "mark",
						   "(*gcWork)", "(*gcBits)", "(*sweepLocked)"));
	/* The JVM collects in threads of its own. */
	if (has_any_prefix(dict_label(dict, sample->labels, LABEL_THREAD),
			   NAMES("GC Thread", "G1 ", "VM Thread", "ZWorker", "Shenandoah")))
		return true;
	return dict_labels(dict, sample->labels)->value[LABEL_RUNTIME] &&
	       streq(function_of(dict, dict_managed_frame(dict, frames, depth)),
		     "[garbage collector]");
}

bool sample_in_interrupt(const struct dict *dict, const struct sample *sample)
{
	return has_suffix(dict_label(dict, sample->labels, LABEL_CONTEXT), "irq");
}
