#include "daemon/collect/event/names.h"

#include <inttypes.h>

#include "daemon/collect/tracefs.h"
#include "lib/file.h"
#include "lib/text.h"

#define SOFTWARE(config) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##config
#define HARDWARE(config) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##config

static const struct named_event {
	const char *name, *alias;
	uint32_t type;
	uint64_t config;
} named_events[] = {
	{ "page-faults", "faults", SOFTWARE(PAGE_FAULTS) },
	{ "minor-faults", "", SOFTWARE(PAGE_FAULTS_MIN) },
	{ "major-faults", "", SOFTWARE(PAGE_FAULTS_MAJ) },
	{ "context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS) },
	{ "cgroup-switches", "", SOFTWARE(CGROUP_SWITCHES) },
	{ "alignment-faults", "", SOFTWARE(ALIGNMENT_FAULTS) },
	{ "emulation-faults", "", SOFTWARE(EMULATION_FAULTS) },
	{ "cycles", "cpu-cycles", HARDWARE(CPU_CYCLES) },
	{ "instructions", "", HARDWARE(INSTRUCTIONS) },
	{ "cache-references", "", HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", "", HARDWARE(CACHE_MISSES) },
	{ "branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", "", HARDWARE(BRANCH_MISSES) },
	{ "bus-cycles", "", HARDWARE(BUS_CYCLES) },
	{ "ref-cycles", "", HARDWARE(REF_CPU_CYCLES) },
	{ "stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND) },
};

/* The kernel numbers a cache event by its cache, its operation and whether it missed. */
static bool find_cache_event(const char *typed, struct event_name *ret)
{
	static const char *const caches[PERF_COUNT_HW_CACHE_MAX] = {
		"L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"
	};
	static const char *const outcomes[PERF_COUNT_HW_CACHE_OP_MAX][2] = {
		{ "loads", "load-misses" },
		{ "stores", "store-misses" },
		{ "prefetches", "prefetch-misses" },
	};

	ret->type = PERF_TYPE_HW_CACHE;
	for (size_t cache = 0; cache < ARRAY_SIZE(caches); cache++) {
		for (size_t i = 0; i < 2 * ARRAY_SIZE(outcomes); i++) {
			snprintf(ret->text, sizeof(ret->text), "%s-%s", caches[cache],
				 outcomes[i / 2][i % 2]);
			ret->config = cache | i / 2 << 8 | i % 2 << 16;
			if (strcasecmp(ret->text, typed) == 0)
				return true;
		}
	}
	return false;
}

static int find_tracepoint(const char *typed, struct event_name *ret, struct error *error)
{
	__autoclose int tracefs = tracefs_open_root();
	__autofree char *id = NULL;
	char system[64], event[64], path[160];
	int length = 0;

	if (tracefs < 0)
		return error_set(error, -EIO,
				 "cannot read tracefs: %s; mount it on /sys/kernel/tracing",
				 strerror(-tracefs));
	if (sscanf(typed, "%63[-_0-9a-zA-Z]:%63[_0-9a-zA-Z]%n", system, event, &length) != 2 ||
	    typed[length])
		return error_set(
			error, -EINVAL,
			"'%s' is not one tracepoint, such as tcp:tcp_retransmit_skb; patterns and perf's modifiers are not supported",
			typed);
	snprintf(path, sizeof(path), "events/%s/%s/id", system, event);
	if (file_read_at(tracefs, path, KIB, &id, NULL) < 0)
		return error_set(
			error, -ENOENT,
			"this kernel has no tracepoint %s; 'perf list tracepoint' lists them",
			typed);
	if (tracepoint_is_unsafe(system, event))
		return error_set(error, -EACCES,
				 "%s is unsafe to sample, since taking a sample can fire it",
				 typed);
	*ret = (struct event_name){ .type = PERF_TYPE_TRACEPOINT,
				    .config = strtoull(id, NULL, 10) };
	snprintf(ret->text, sizeof(ret->text), "%s", typed);
	return 0;
}

int event_name_parse(const char *typed, bool privileged, struct event_name *ret,
		     struct error *error)
{
	size_t digits = typed[0] == 'r' ? strspn(typed + 1, "0123456789abcdefABCDEF") : 0;
	bool raw = digits && digits <= 16 && !typed[1 + digits];
	struct nearest nearest = { .typed = typed };

	for (size_t i = 0; i < ARRAY_SIZE(named_events); i++) {
		const struct named_event *event = &named_events[i];

		nearest_offer(&nearest, event->name);
		if (skip_prefix(typed, event->name) == strchr(typed, ':') && strchr(typed, ':'))
			return error_set(
				error, -EINVAL,
				"perf's modifiers are not supported; sample %s, and ask with --user or --kernel",
				event->name);
		if (!streq(typed, event->name) && !streq(typed, event->alias))
			continue;
		*ret = (struct event_name){ .type = event->type, .config = event->config };
		snprintf(ret->text, sizeof(ret->text), "%s", event->name);
		return 0;
	}
	if (find_cache_event(typed, ret))
		return 0;
	if ((raw || strchr(typed, ':')) && !privileged)
		return error_set(error, -EPERM,
				 "only root may sample by a tracepoint or a raw event; use sudo");
	if (strchr(typed, ':'))
		return find_tracepoint(typed, ret, error);
	if (raw) {
		*ret = (struct event_name){ .type = PERF_TYPE_RAW,
					    .config = strtoull(typed + 1, NULL, 16) };
		snprintf(ret->text, sizeof(ret->text), "r%" PRIx64, ret->config);
		return 0;
	}
	if (streq(typed, "cpu-clock") || streq(typed, "task-clock"))
		return error_set(error, -EINVAL, "%s is CPU time, which is sampled without -e",
				 typed);
	if (nearest.best)
		return error_set(error, -EINVAL, "there is no event '%s'; did you mean '%s'?",
				 typed, nearest.best);
	return error_set(
		error, -EINVAL,
		"there is no event '%s'; give one that 'perf list hw sw cache tracepoint' shows, or a raw one such as r01c2",
		typed);
}
