#include "lib/labels.h"

#include "lib/util.h"

static const char *const label_names[LABEL_COUNT] = {
	[LABEL_PID] = "pid",
	[LABEL_COMM] = "comm",
	[LABEL_THREAD] = "thread",
	[LABEL_UID] = "uid",
	[LABEL_CGROUP] = "cgroup",
	[LABEL_UNIT] = "unit",
	[LABEL_CONTAINER] = "container",
	[LABEL_RUN] = "run",
	[LABEL_CONTEXT] = "context",
	[LABEL_CPU] = "cpu",
	[LABEL_DURING] = "during",
	[LABEL_DURING_BUCKETS] = "during_buckets",
	[LABEL_PROBE] = "probe",
	[LABEL_ERROR] = "error",
	[LABEL_FIELDS] = "fields",
	[LABEL_STATE] = "state",
	[LABEL_CAUSE] = "cause",
	[LABEL_IDLE] = "idle",
	[LABEL_LOCK] = "lock",
	[LABEL_CLASS] = "class",
	[LABEL_TYPE] = "type",
	[LABEL_CALLER] = "caller",
	[LABEL_OWNER] = "owner",
	[LABEL_EVENT] = "event",
	[LABEL_RUNTIME] = "runtime",
	[LABEL_COMMAND] = "command",
	[LABEL_PARENT] = "parent",
	[LABEL_TID] = "tid",
	[LABEL_PPID] = "ppid",
	[LABEL_BLOCKER] = "blocker",
	[LABEL_BLOCKER_KIND] = "blocker_kind",
	[LABEL_BLOCKER_PID] = "blocker_pid",
	[LABEL_BLOCKER_TID] = "blocker_tid",
	[LABEL_BLOCKER_THREAD] = "blocker_thread",
	[LABEL_BLOCKER_CGROUP] = "blocker_cgroup",
	[LABEL_BLOCKER_CONTAINER] = "blocker_container",
	[LABEL_BLOCKER_COMMAND] = "blocker_command",
	[LABEL_BLOCKER_STATE] = "blocker_state",
	[LABEL_CHAIN] = "chain",
	[LABEL_DEADLOCK] = "deadlock",
};

const char *label_name(enum label label)
{
	return label_names[label];
}

int label_from_name(const char *name)
{
	for (int label = 0; label < LABEL_COUNT; label++)
		if (streq(label_names[label], name))
			return label;
	return -ENOENT;
}
