/*
 * Loads every BPF program as the daemon would once it has seen all language runtimes, and prints
 * each that the kernel refuses. It attaches to the whole machine, so run it only in a guest.
 */
#include "daemon/collect/collect.h"
#include "daemon/collect/collectors.h"
#include "daemon/collect/event/collector.h"
#include "daemon/collect/latency/collector.h"
#include "daemon/collect/latency/registry.h"
#include "include/bpf/runtimes/runtimes.h"

static int refusals;

static void report(const char *what, int r, struct error *error)
{
	printf("%s: %s\n", what, r < 0 ? error_text(error, r) : "loaded");
	refusals += r < 0;
	*error = (struct error){ 0 };
}

static void load_probes(struct programs *programs)
{
	struct error error = { 0 };
	char name[32];

	for (enum program_set set = 0; set < SET_TRAMPOLINE; set++) {
		if (set == (links_raw_take_cookies() ? SET_THREAD_PAIR : SET_PAIR_WITH_FALLBACK))
			continue;
		snprintf(name, sizeof(name), "latency set %d", set);
		report(name, programs_need(programs, set, &error), &error);
	}
	report("latency trampolines",
	       programs_load_own(programs, 1, SET_TRAMPOLINE, "vfs_fsync_range") ? 0 : -EPROTO,
	       &error);
}

static bool find_no_command(void *data, struct command_lookup *lookup)
{
	return false;
}

int main(void)
{
	const struct collect_hooks hooks = { .find_command = find_no_command };
	static const char *const events[] = { "page-faults", "sched:sched_process_fork" };
	struct event_sampler *sampler;
	struct error error = { 0 };
	struct registry *registry;
	struct collect *collect;
	struct config config;

	config_defaults(&config);
	config.latency.defaults = false;
	config.state_dir[0] = '\0';
	report("maps", collect_new(&config, &hooks, &collect, &error), &error);
	if (refusals)
		return 1;
	collect->control->paused = true;
	loader_keep_types(collect->loader, true);
	for (uint32_t kind = RUNTIME_NONE + 1; kind < RUNTIME_KIND_COUNT; kind++)
		loader_add_runtime(collect->loader, kind);
	report("collectors", collectors_start(collect), &error);
	vec_foreach(slot, &collect->slots)
		report(slot->collector->name, slot->running ? 0 : -EPROTO, &slot->why_not);
	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		report(events[i], event_sampler_get(collect, events[i], true, &sampler, &error),
		       &error);
	registry = latency_registry(collect, &error);
	if (registry)
		load_probes(registry->attacher.programs);
	return refusals != 0;
}
