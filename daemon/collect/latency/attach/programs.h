/* Loads the latency programs, a set at a time, over one collection of maps. */
#pragma once

#include "daemon/collect/maps.h"
#include "include/bpf/latency.h"
#include "lib/u64map.h"

#define PROBE_SLOTS_MAX 1024
#define SET_MAX_PROGRAMS 4

/* programs.c lists the programs of each. */
enum program_set {
	SET_BASE,
	SET_THREAD_PAIR,
	SET_PAIR_WITH_FALLBACK,
	SET_KEYED_PAIR,
	SET_EVENT,
	SET_SYSCALLS,
	SET_STORAGE,
	SET_KPROBES,
	SET_UPROBES,
	SET_STACKS,
	SET_BLOCK,
	SET_RUN_QUEUE,
	SET_TRAMPOLINE, /* It is loaded anew for each function. */
	SET_COUNT
};

/* When a language runtime is first seen, the sets of a group are loaded again together. */
enum program_group {
	GROUP_TRACEPOINTS, /* And user functions. */
	GROUP_KERNEL_FUNCTIONS,
	GROUP_COUNT /* For the sets that take no stacks and serve all probes. */
};

enum program_group group_of_set(enum program_set set);

#define BASE_LIST_THREADS 2 /* The index of that iterator. The programs before it are hooks. */

/* A zeroed one is not loaded. */
struct loaded_set {
	enum program_set kind;
	uint32_t count;
	int fd[SET_MAX_PROGRAMS];
	uint64_t skips; /* As last read. */
	char *function; /* Of SET_TRAMPOLINE. */
};

struct programs {
	struct collect *collect;
	struct latency_bpf *base; /* Owns the maps. */
	uint32_t slots, slowest, cpus;
	struct table_size series, cells;
	struct mapping mappings[3]; /* Of the next three. */
	volatile struct probe_plan *plans;
	volatile struct probe_usage *usage;
	volatile uint64_t *routes;
	uint8_t generation[GROUP_COUNT + 1]; /* As in `struct probe_plan`. */

	/* One thread loads and closes sets. The lock lets another read their skips. */
	pthread_mutex_t lock;
	struct loaded_set set[SET_COUNT + PROBE_SLOTS_MAX]; /* The shared ones, then by probe. */
	uint64_t closed_skips;
	uint32_t refused_sets; /* A bit for each that failed to load. Clear it to try again. */
	struct error refusal;
};

/* Makes the maps, and loads the likely sets. On failure too, programs_free() must follow. */
int programs_start(struct programs *programs, struct collect *collect, struct error *error);
void programs_free(struct programs *programs);
/* Loads a shared set, unless it is loaded. */
int programs_need(struct programs *programs, enum program_set set, struct error *error);
/* The same for one probe's own. `function` is for SET_TRAMPOLINE. NULL if it does not load. */
const struct loaded_set *programs_load_own(struct programs *programs, uint32_t id,
					   enum program_set set, const char *function);
/* Call it early, since a program for a module's function pins the module. */
void programs_close_own(struct programs *programs, uint32_t id);
/*
 * Loads the next generation of a group's loaded sets. Adds the new descriptors to `ret`, by the old
 * ones; the caller closes them, on failure too.
 */
int programs_load_next(struct programs *programs, enum program_group group, struct u64map *ret,
		       struct error *error);
/* Makes the group's descriptors stand for those programs. */
void programs_take_next(struct programs *programs, enum program_group group,
			const struct u64map *next);
/* How many runs the kernel has skipped since the last call, and whether any was a keyed call's. */
uint64_t programs_take_skips(struct programs *programs, bool *ret_keyed);

/* Runs an iterator over one thread, or all if `tid` is 0, and hands over each record. */
typedef int (*record_fn)(void *data, const void *record);
int iterator_run(int program_fd, uint32_t tid, size_t record_size, record_fn each, void *data);
