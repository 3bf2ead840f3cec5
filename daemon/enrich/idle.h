/*
 * Tells a thread that is idle from one that is held up. Both may be in the same system call, so the
 * evidence is where they wait. Threads of one process with the same name and the same start routine
 * form a group, and each group has one resting place: the user stack at which it waits for work.
 * docs/internals/waits.md has the reasons for the rules.
 */
#pragma once

#include "daemon/model/interval.h"
#include "daemon/model/waits.h"

/* What evidence it takes to call a wait idle. Each asks for less than the one before. */
enum idle_test {
	IDLE_NEVER = 1,
	IDLE_IF_LONG,	 /* At the resting place, and the thread has not run for WAIT_LONG_NS. */
	IDLE_IF_OLD,	 /* At the resting place, and the thread began that long ago. */
	IDLE_IF_RESTING, /* At the resting place. */
	IDLE_ALWAYS,
};

#define SITE_PATH_FRAMES ((size_t)5)

/* A call stack at which threads wait. Times are monotonic. */
struct wait_site {
	uint64_t hash;	/* 0: none. */
	uint64_t futex; /* Its address, or 0. */
	uint32_t depth;
	/*
	 * Short hashes of the outermost frames, and then of the outermost managed ones: a function,
	 * the call in it, the next function...
	 */
	uint16_t path[4 * SITE_PATH_FRAMES];
	int64_t first_ns, last_ns;
};

struct idle_question {
	enum idle_test test;
	uint32_t flags;	  /* Of `struct wait_facts`. */
	uint64_t group;	  /* A hash. 0 if the stack does not tell the site. */
	uint64_t pool;	  /* The same without the process, for workers that are processes. */
	uint64_t program; /* For a sleep: a hash of the cgroup and the process's name. */
	struct wait_site site;
};

/* A cache: the group that was seen longest ago makes room. A zeroed one is empty. */
struct resting_places {
	struct thread_group {
		uint64_t key;
		struct wait_site resting, candidate;
		/* The latest other site of a thread that usually sleeps elsewhere, and when. */
		uint64_t job_hash;
		int64_t job_seen_ns;
	} sets[256][8];
};

/* Sets the group and the site's stack, if the user stack is whole. */
void idle_locate(struct idle_question *question, const struct dict *dict,
		 const struct sample *sample);
/* Give it all of an interval's waits, the earliest first, before asking about any. */
void idle_learn(struct resting_places *places, const struct idle_question *question);
bool idle_decide(struct resting_places *places, const struct idle_question *question);
/* Whether the site may yet turn out to be its group's resting place. */
bool idle_is_undecided(struct resting_places *places, const struct idle_question *question);
