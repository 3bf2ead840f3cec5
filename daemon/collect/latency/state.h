/*
 * The latency collector's state, for its own files.
 *
 * Its worker thread owns the rules, and does all loading, attaching and detaching. The collect
 * thread drains. `lock` guards the probes and the loaded sets, and the worker never waits for the
 * kernel while it holds that.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "daemon/collect/latency/links.h"
#include "daemon/collect/latency/programs.h"
#include "daemon/collect/latency/rules.h"
#include "daemon/collect/latency/timed_job.h"
#include "daemon/collect/latency/uprobes.h"
#include "daemon/collect/latency/values.h"
#include "lib/worker.h"

/* The name under which the hook that all watched system calls share is costed and throttled. */
#define SYSCALLS_PART "system calls"
/* A sample may be drained two intervals after the call that it fell in has ended. */
#define OUTCOME_GENERATIONS 3
#define RETIRED_DRAINS 4

enum probe_state {
	PROBE_WAITING,
	PROBE_WATCHED,
	PROBE_PAUSED,
	PROBE_RETIRED, /* Gone, but rows and samples may still name it. */
};

/* What the kernel had counted for a probe at the last drain. */
struct probe_totals {
	uint32_t hits, untimed, unmatched, lost;
};

struct probe {
	char name[PROBE_NAME_SIZE];
	char *spec;
	enum rule_source source;
	int64_t until_ns;
	enum probe_state state;
	int failure;  /* Why it waits, */
	char *reason; /* and in words. */

	uint16_t id; /* 0 until it is first attached. */
	enum hook hook;
	bool adopts; /* It needs every thread to have its storage already. */
	uint32_t route[2];
	struct value_names values;
	const char *caveat;	 /* As in its recipe, */
	bool uneven;		 /* and so is this. */
	struct links links;	 /* The worker's alone. */
	struct uprobes *uprobes; /* Likewise. Of a user function. */
	struct loaded_set own;	 /* A trampoline's programs, or a copy of shared ones. */
	uint32_t divisor;	 /* The harsher of these two. */
	uint32_t own_divisor, shared_divisor;
	uint32_t hook_ns; /* About what one hit costs before the program does anything. */

	int64_t watched_since_ns; /* Since the last drain at the earliest; 0 while it is not. */
	uint64_t watched_ns;	  /* In this interval, before that. */
	struct probe_totals totals;
	uint32_t hits;	  /* In the interval that is being drained. */
	uint64_t untimed; /* Calls that wait for a timed one to stand for them. */
	uint32_t drains_left;
};

struct latency {
	struct collect *collect;
	struct programs programs;
	int tracefs;
	char state_dir[PATH_MAX];
	struct worker *worker;
	int timer, lease_breaks;
	atomic_bool stopping, upkeep_posted, throttled;
	_Atomic int64_t interval_ns;

	/* The worker's. */
	struct rules rules;
	uint64_t modules;
	struct links thread_links, syscall_links, adoption_links;
	bool retry;	       /* What the waiting probes lack may have come. */
	uint32_t refused_sets; /* A bit for each that failed to load in this round, */
	struct error refusal;  /* and why. */
	bool adding;	       /* A failure goes to the user who asked, not to the log. */
	uint32_t last_id;

	pthread_mutex_t lock;
	VEC(struct probe *) probes; /* Those that the rules ask for. */
	struct probe **by_id;
	bool threads_in_calls; /* Some may be. */
	uint64_t misses;       /* Of programs that are gone. */

	/* The collect thread's. */
	struct devices devices;
	struct counter_totals counters;
	uint32_t unwatched_syscalls;
	int64_t drained_ns;
	bool was_busy, had_flights;
	uint64_t doubtful_before_ns; /* Keyed calls that began earlier may have ended unseen. */
	struct ring_buffer *ring;
	VEC(struct call_report) slow[2];
	size_t slow_trimmed[2];
	struct u64map outcomes[OUTCOME_GENERATIONS]; /* Newest first. */
	uint64_t outcomes_dropped;
	struct timed_job *stuck_reader;
};

/* registry.c. The worker only. */

/* The kernel's tracepoints as they are now. */
int registry_load_catalog(struct latency *latency, struct catalog *catalog);
/* Attaches and detaches until the probes are what the rules ask for. */
int registry_sync(struct latency *latency, const struct catalog *catalog);
/* Both of those. Logs a failure. */
void registry_refresh(struct latency *latency);
struct probe *registry_find(const struct latency *latency, const char *name);
/* How many probes there may be at once. */
uint32_t registry_limit(const struct latency *latency);
/* Follows modules, the governor and the clock. */
void registry_upkeep(struct latency *latency);
void registry_schedule(struct latency *latency);
void probe_free(struct probe *probe);

/* attach.c. The worker only. */

/* Leaves the probe's plan ready but off. On failure, close its links. */
int probe_attach(struct latency *latency, struct probe *probe, struct recipe *recipe,
		 struct error *error);
/* Attaches a user function's probe to the file that is at its path now. */
int probe_attach_uprobes(struct latency *latency, struct probe *probe, struct error *error);
/* Loads a shared set, unless it is loaded. */
int latency_need_set(struct latency *latency, enum program_set set, struct error *error);
/* Hands over the shared links that no watched probe needs. */
void latency_release_shared(struct latency *latency, struct links *closing);

/* live.c. The first needs the lock. */

json_t *probe_describe(const struct probe *probe);
json_t *probe_entry(const char *name, const char *spec, const char *state, const char *reason);

/* drain.c. These need the lock. The files after it are for the collect thread. */

struct probe_totals probe_read_totals(const struct latency *latency, uint32_t id);
int latency_drain(struct latency *latency, uint32_t side, struct interval *interval);
/* The probe with an id from the kernel, or NULL. */
struct probe *probe_of_id(const struct latency *latency, uint32_t id);
/* "a;b", of the ids that are still known. */
uint32_t during_label(const struct latency *latency, struct dict *dict, const uint16_t *probes);
/* The labels of a timing or a single call. `task` is NULL where the tables had no room for it. */
struct labels call_labels(struct latency *latency, struct interval *interval,
			  const struct probe *probe, const struct task_labels *task,
			  const uint16_t *during, const struct call_values *values, uint32_t error);

/* tables.c */

/* Moves one side's histograms into the interval. Adds each probe's calls to `timed`, by id. */
int tables_drain(struct latency *latency, uint32_t which, struct interval *interval,
		 uint64_t *timed);

/* reports.c */

int reports_start(struct latency *latency);
void reports_free(struct latency *latency);
/* Reads the ring, and moves one side's slowest calls into the interval. */
int reports_drain(struct latency *latency, uint32_t side, struct interval *interval);
int interval_add_call(struct latency *latency, struct interval *interval,
		      const struct call_report *report, bool in_flight);
/* Moves the `most` longest calls of each probe to the front, and returns how many those are. */
size_t reports_pick_longest(struct call_report *reports, size_t count, uint32_t most);

/* marks.c */

void outcomes_age(struct latency *latency);
void outcomes_note(struct latency *latency, uint32_t probe, uint32_t serial, uint64_t duration_ns);

/* flights.c */

int flights_drain(struct latency *latency, struct interval *interval);

/* stack_reader.c: the stacks of blocked threads, read on a thread that may get stuck. */

#define READER_THREADS_MAX 64

struct thread_stacks {
	size_t count;
	uint32_t tids[READER_THREADS_MAX];
	uint64_t stacks[READER_THREADS_MAX]; /* Left as they are where there is none. */
};

struct frame_check {
	uint32_t pid;
	bool is_gone;
	struct user_frame frame;
};

void read_thread_stacks(struct timed_job **stuck, const struct loaded_set *programs,
			struct thread_stacks *threads);
/* A zeroed check must follow the last. */
void check_user_frames(struct timed_job **stuck, struct frame_check *checks, size_t count);
