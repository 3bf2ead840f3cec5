/* Loads the latency programs, a set at a time, over one collection of maps. */
#pragma once

#include "daemon/collect/stacks/stacks.h"
#include "include/bpf/latency.h"
#include "lib/vec.h"

/* The comments give the order of each set's programs. */
enum program_set {
	SET_BASE,	 /* enum base_program */
	SET_BACKSTOP,	 /* Classic, raw. */
	SET_THREAD_PAIR, /* Classic, where nothing makes up for a skipped run. */
	SET_KEYED_PAIR,
	SET_EVENT,
	SET_SYSCALLS, /* Enter, exit. */
	SET_ADOPTION, /* New tasks, the iterator. */
	SET_KPROBES,  /* Enter, exit. */
	SET_UPROBES,
	SET_STACKS, /* Whole, kernel only. */
	SET_BLOCK,
	SET_RUN_QUEUE,
	SET_TRAMPOLINE, /* Enter, exit. Loaded anew for each function. */
	SET_COUNT
};

enum base_program {
	BASE_THREAD_EXITS,
	BASE_THREAD_EXECS,
	BASE_LIST_THREADS,
};

#define SET_MAX_PROGRAMS 4

/* A zeroed one is not loaded. */
struct loaded_set {
	size_t count;
	int fd[SET_MAX_PROGRAMS];
	bool backstopped; /* A skipped run of its first program is made up for. */
	uint64_t misses;  /* As last read. */
};

struct programs {
	struct collect *collect;
	struct stacks *stacks;
	struct latency_bpf *base; /* Owns the maps. */
	uint32_t slots, slowest, cpus;
	struct table_size series, cells;
	volatile struct probe_plan *plans;
	volatile struct probe_usage *usage;
	volatile uint64_t *routes;
	struct loaded_set set[SET_COUNT];
};

/*
 * Sizes and makes the maps, and loads SET_BASE and, if they load, the sets that have a bit in
 * `likely`. Most of the time of a load does not depend on its programs.
 */
int programs_start(struct programs *programs, struct collect *collect, uint32_t likely,
		   struct error *error);
void programs_free(struct programs *programs);
/* `function` is for SET_TRAMPOLINE, and otherwise NULL. */
int programs_load(const struct programs *programs, enum program_set set, const char *function,
		  struct loaded_set *ret, struct error *error);
void loaded_set_close(struct loaded_set *set);
/* How many runs the kernel has skipped for good, since the last call. */
uint64_t loaded_set_misses(struct loaded_set *set);

/* Runs an iterator, and hands over each record that it writes. `target` may be NULL. */
typedef int (*record_fn)(void *data, const void *record);
int iterator_run(int program_fd, union bpf_iter_link_info *target, size_t record_size,
		 record_fn each, void *data);
