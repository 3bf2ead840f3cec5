/*
 * The table of probes, where the registry and the reader meet. Only the registry's thread adds,
 * removes and attaches probes. `lock` guards every field that another thread uses, and nobody
 * waits for the kernel while holding it.
 */
#pragma once

#include "daemon/collect/latency/attach/attach.h"
#include "daemon/collect/latency/requests.h"

/* The name under which the hook that all watched system calls share is costed and throttled. */
#define SYSCALLS_PART "system calls"

enum probe_state {
	PROBE_WAITING,
	PROBE_WATCHED,
	PROBE_PAUSED,
	PROBE_REMOVED, /* Rows and samples may still name it, so it stays until its id is reused. */
};

struct probe {
	struct probe_request request;
	enum probe_state state;
	int failure;  /* Of the last attempt to attach it, */
	char *reason; /* and in words. */
	struct target target;
	struct attachment attachment;
	uint32_t own_divisor, shared_divisor; /* From the governor. 0: paused. */

	int64_t watched_since_ns; /* While it is watched: since when, or since the last drain. */
	uint64_t watched_ns;	  /* Before that, and not yet drained. */
	bool is_drained;	  /* It has been removed, and all its counts have been read. */
};

struct probe_table {
	pthread_mutex_t lock;
	VEC(struct probe *) list; /* All but the removed. */
	struct probe *by_id[PROBE_SLOTS_MAX];
};

/* The probe with an id from the kernel, or NULL. */
static inline struct probe *probe_of_id(const struct probe_table *table, uint32_t id)
{
	return id < PROBE_SLOTS_MAX ? table->by_id[id] : NULL;
}

/* One call in this many is timed. */
static inline uint32_t probe_divisor(const struct probe *probe)
{
	return probe->own_divisor && probe->shared_divisor
		       ? MAX(probe->own_divisor, probe->shared_divisor)
		       : 0;
}
