/*
 * Keeps the probes in step with the rules, the kernel's modules, probed files and the governor.
 * Attaching and detaching take long, so they happen on a worker thread of the registry's own.
 */
#pragma once

#include "daemon/collect/latency/probes.h"
#include "lib/worker.h"

struct registry {
	struct probe_table table;
	struct attacher attacher;
	struct worker *worker;
	int tracefs, timer, lease_breaks;
	char state_dir[PATH_MAX];
	atomic_bool stopping, upkeep_posted, throttled;
	_Atomic uint32_t stale_groups; /* A bit for each whose programs lack a runtime's step. */
	_Atomic int64_t reload_ns;     /* When to reload those. */

	/* The worker's alone. */
	struct rules rules;
	int64_t interval_ns;
	uint64_t modules; /* Their fingerprint. */
	bool retry;	  /* What the waiting probes lack may have come. */
	bool adding;	  /* A failure goes to the user who asked, not to the log. */
	uint32_t last_id;
};

/* Attaches the configured probes. On failure too, registry_stop() must follow. */
int registry_start(struct registry *registry, struct programs *programs);
void registry_stop(struct registry *registry);
void registry_reconfigure(struct registry *registry, const struct config *config);
void registry_throttle(struct registry *registry, const char *part, uint32_t divisor);
/* Has the programs loaded again soon, for a language runtime that was just seen. */
void registry_reload(struct registry *registry);
/* How many probes there may be at once. */
uint32_t registry_limit(const struct registry *registry);

/* These are for the worker only. */

/* The kernel's tracepoints as they are now. */
int registry_load_catalog(struct registry *registry, struct catalog *catalog);
/* Attaches and detaches until the probes are what the rules ask for. */
int registry_sync(struct registry *registry, const struct catalog *catalog);
/* Does both of those, and logs a failure. */
void registry_refresh(struct registry *registry);
struct probe *registry_find(const struct registry *registry, const char *name);
