/*
 * A collector is one source of data: a BPF program file and the code that loads and drains it.
 * To add one, fill in a `struct collector` and list it in daemon/collect/collectors.c.
 *
 * Everything here runs with the collect lock held, mostly on the collect thread, unless it says
 * otherwise. It must never block for long: work that waits for RCU, for another task's memory or
 * for a file belongs on a thread of the collector's own (lib/worker.h).
 */
#pragma once

#include "daemon/collect/loop.h"
#include "daemon/config/config.h"
#include "daemon/model/code.h"
#include "daemon/model/command_line.h"
#include "daemon/model/container.h"
#include "daemon/model/interval.h"
#include "include/bpf/common.h"
#include "lib/host.h"
#include "lib/json.h"
#include "lib/u64map.h"

/* libbpf holds the kernel's BTF twice while it reads it, which comes to some 12 MB. */
#define MEMORY_FOR_BTF (32 * MIB)

struct collect;
struct probe_sites;

struct collector {
	const char *name; /* Its topic in counters, and its name in `status`. */
	bool (*enabled)(const struct config *config); /* NULL: always. */
	/* Loads and attaches. On failure the others go on, and `status` shows the message. */
	int (*start)(struct collect *collect, void **ret_state, struct error *error);
	/*
	 * Moves what was counted on `side`, which no program holds any more, into the interval,
	 * whose times are already set. Collectors drain in the order of their list. Queries cause
	 * partial drains at any rate, so nothing may age by the number of those.
	 */
	int (*drain)(void *state, uint32_t side, struct interval *interval);
	/* Optional. Adds what this collector knows about a task to the labels of any sample. */
	void (*label)(void *state, struct interval *interval, const struct task_labels *task,
		      const struct call_mark *mark, struct labels *labels);
	/* Optional. Called after the last drain() of an interval. */
	void (*finish)(void *state, struct interval *interval);
	/* Optional. collect_config() has changed. */
	void (*reconfigure)(void *state);
	/*
	 * For a collector that captures stacks, when a language runtime is first seen: calls
	 * loader_reload() and attaches again. It is called without the collect lock, and may block.
	 */
	int (*reload)(void *state, struct error *error);
	/*
	 * Optional. The governor asks the collector, or the part that it named in a COUNTER_COST,
	 * to do 1/`divisor` of its work, with weights to match: 1 is all, 0 is none.
	 */
	void (*throttle)(void *state, const char *part, uint32_t divisor);
	/* Optional. During an incident it is asked to sample `factor` times as often; then with 1.
	 */
	void (*boost)(void *state, uint32_t factor);
	/*
	 * Optional. Adds a one-line "summary", and any other fields, to its entry in `status`.
	 * "other_map_bytes" counts maps to which the daemon holds no descriptor.
	 */
	void (*status)(void *state, json_t *entry);
	/* Detaches and frees. */
	void (*stop)(void *state);
};

extern const struct collector stacks_collector, cgroups_collector, latency_collector, cpu_collector,
	waits_collector, locks_collector, event_collector, memory_collector, runs_collector,
	machine_collector, machine_events_collector, processes_collector;

/* The ways out of this stage. The first four run with the collect lock held. */
struct collect_hooks {
	void *data;
	/* The first interval has opened. */
	void (*started)(void *data);
	/* Takes over an interval, or a part of one. */
	void (*drained)(void *data, struct interval *interval);
	void (*code_seen)(void *data, const struct code_notice *notice);
	void (*frames_seen)(void *data, const struct managed_notice *notice);
	/* Starts to look for a name. False if it cannot; `done` is then not called. */
	bool (*name_container)(void *data, struct container_lookup *lookup);
	/* The same for a command. */
	bool (*find_command)(void *data, struct command_lookup *lookup);
	/* Where to probe a function of `fd`, the file opened at `path`. May block for seconds. */
	int (*find_function)(void *data, int fd, const char *path, const char *name,
			     struct probe_sites *ret, struct error *error);
	/* What the enrich stage has found idle. Any thread. */
	struct resting_sites *resting;
};

struct collector_slot {
	const struct collector *collector;
	void *state;
	atomic_bool running;
	struct error why_not;
};

/* What the stage shares with its collectors, which use it through the functions below. */
struct collect {
	struct config config;
	struct collect_hooks hooks;
	struct loop loop;
	VEC(struct collector_slot) slots;
	char scope[PATH_MAX]; /* The path of the only cgroup observed, from the v2 root, or "". */

	struct kernel_features kernel;
	struct loader *loader;
	volatile struct control *control;
	volatile struct gate *gates;
	size_t gate_count;

	struct worker *detacher;
	struct drain *drain;
	int close_timer_fd;
	_Atomic int64_t opened_ns; /* When the open interval began, by the monotonic clock. */
	int64_t wall_offset_ns;	   /* Wall time less monotonic time. */
	struct u64map label_sets;  /* Those of this drain, by the hash of a task and a mark. */
};

/* Holds the collect lock until the end of the block. For threads other than the collect thread. */
#define COLLECT_LOCKED(collect) LOCKED(&(collect)->loop.lock)

static inline const struct config *collect_config(const struct collect *collect)
{
	return &collect->config;
}

/* Any thread. */
static inline const struct collect_hooks *collect_hooks(const struct collect *collect)
{
	return &collect->hooks;
}

/* Any thread. The mapping of `shared_control`. */
static inline volatile struct control *collect_control(const struct collect *collect)
{
	return collect->control;
}

/* Calls `ready` whenever `fd` is readable: a ring buffer's epoll descriptor, a timerfd. */
static inline int collect_watch(struct collect *collect, int fd, void (*ready)(void *data),
				void *data)
{
	return loop_watch(&collect->loop, fd, ready, data);
}

/* The wall time of a time from bpf_ktime_get_ns(). For use during drain(). */
static inline int64_t collect_wall_time(const struct collect *collect, uint64_t monotonic_ns)
{
	return (int64_t)monotonic_ns + collect->wall_offset_ns;
}

/*
 * Any thread. A collector's state, or NULL, with the reason in `error` (optional), if it is not
 * running. Once started, a collector lives until collect_free().
 */
void *collect_state(const struct collect *collect, const struct collector *collector,
		    struct error *error);

/* Runs a job on another thread. This is for detaching, which waits for RCU. */
void collect_defer(struct collect *collect, void (*job)(void *argument), void *argument);

/* Any thread. Closes the interval early, as when a map is filling up. */
void collect_drain_soon(struct collect *collect);

/*
 * Turns a program's labels into a label set of the interval, with the cgroup's names and, if
 * `mark` is not NULL, the calls in progress.
 */
uint32_t collect_label_set(struct collect *collect, struct interval *interval,
			   const struct task_labels *task, const struct call_mark *mark);

/* The same as a copy, for a collector that adds labels of its own before dict_add_labels(). */
static inline struct labels collect_labels(struct collect *collect, struct interval *interval,
					   const struct task_labels *task,
					   const struct call_mark *mark)
{
	return *dict_labels(interval->dict, collect_label_set(collect, interval, task, mark));
}
