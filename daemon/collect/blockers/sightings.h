/*
 * What the passes have seen of each thread, kept for as long as some wait has no blocker yet. A
 * wait may end an hour after it was sampled, and its waker is then charged with what it was doing
 * in each of those passes. So a pass that finds somebody held up leaves a snapshot of all threads.
 */
#pragma once

#include <sys/queue.h>

#include "include/bpf/blockers.h"
#include "lib/u64map.h"
#include "lib/vec.h"

/* A snapshot that is older than this has nothing left to wait for but the ends of waits. */
#define SETTLED_NS (3 * NS_PER_SEC)

/* One wait of one thread, or one moment of its running. */
struct sighting {
	struct seen_thread seen;   /* As it was last. */
	int64_t first_ns, last_ns; /* The passes that saw it. */
	int64_t ran_ns;		   /* The last one that found that it had run. */
	int64_t owner_ns;	   /* The last one that found another owner. */
	bool resting;		   /* The enrich stage has found such waits to be idle. */
	bool ended;
	bool interrupted; /* To take its stack. */
	struct wake wake; /* Zeros if its end was not seen. */
	/* The wait that it was in, and may have left only to retry. */
	struct sighting *suspended;

	/* These two pass on to the thread's next sighting. */
	uint32_t disk; /* The last that it used. */
	float io_rate; /* Bytes a second, over the last few seconds. */

	uint32_t references;
	LIST_ENTRY(sighting) link;
};

/* A process id above a thread id, so that a process's threads sort together. */
static inline uint64_t thread_key(uint32_t pid, uint32_t tid)
{
	return (uint64_t)pid << 32 | tid;
}

static inline uint64_t sighting_key(const struct sighting *sighting)
{
	return thread_key(sighting->seen.record.task.pid, sighting->seen.tid);
}

/* A thread in a snapshot. */
struct node {
	struct sighting *sighting;
	/* Who had its lock, CPU or disk then, as a thread_key(). A process has a thread id of 0. */
	uint64_t owner;
	uint64_t pending_ns; /* Waiting that has not been charged to anybody yet. */
	uint32_t pending_count;
	uint32_t visit; /* For finding circles. */
};

struct snapshot {
	int64_t time_ns, followed_ns;
	uint64_t weight_ns;
	size_t pending;		/* Nodes that have pending time. */
	VEC(struct node) nodes; /* By sighting_key(). */
};

/* Zero it, and set `limit`. */
struct sightings {
	size_t limit;	       /* On sightings. */
	struct u64map current; /* Each thread's latest sighting, by its id. */
	LIST_HEAD(, sighting) all;
	size_t count;
	VEC(struct snapshot) snapshots; /* The oldest first. */
	bool news;			/* Something has changed for the settled snapshots. */
	uint64_t switches;		/* Counts those of the threads that were seen. */
	uint64_t untracked;		/* Counts threads for which there was no room. */
};

void sightings_free(struct sightings *sightings);

#define sightings_foreach(sighting_, sightings)                                                    \
	u64map_foreach(entry_, &(sightings)->current)                                              \
		for (struct sighting *sighting_ = (void *)(uintptr_t)entry_->value; sighting_;     \
		     sighting_ = NULL)

/* The thread's latest sighting, or NULL. */
struct sighting *sightings_find(const struct sightings *sightings, uint32_t tid);

/*
 * Takes in a thread of the pass at `now_ns`. `watched`: its waker would have been reported at any
 * time since the last pass. Returns its sighting, or NULL if there is no room.
 */
struct sighting *sightings_see(struct sightings *sightings, const struct seen_thread *seen,
			       int64_t now_ns, bool watched);
/* The same for a thread of which nothing has changed. */
void sightings_see_again(struct sightings *sightings, uint32_t tid, int64_t now_ns);
/* Ends the wait that a wake-up belongs to, and returns it. NULL if it is not a current one. */
struct sighting *sightings_wake(struct sightings *sightings, const struct wake *wake);
void sightings_set_resting(struct sightings *sightings, struct sighting *sighting, bool resting);
/* Ends the waits of the threads that this pass did not find. */
void sightings_end_pass(struct sightings *sightings, int64_t now_ns);

static inline bool is_held_up(const struct sighting *sighting)
{
	return sighting->seen.target.kind != TARGET_NONE && !sighting->resting;
}

/* Adds a snapshot of the current sightings, without owners. NULL if nobody is held up. */
struct snapshot *sightings_snapshot(struct sightings *sightings, int64_t now_ns,
				    uint64_t weight_ns);
/* Frees the snapshots that have nothing pending, and thins the rest until they fit. */
void sightings_trim(struct sightings *sightings, int64_t now_ns);

/* The first node whose key is at least this, or the end. */
struct node *snapshot_seek(const struct snapshot *snapshot, uint64_t key);
/* NULL if the thread is not in it. */
struct node *snapshot_find(const struct snapshot *snapshot, uint64_t key);
