/*
 * Remembers which process has the other end of a pipe or a socket, or the open file that a flock()
 * lock belongs to. A zeroed one is empty.
 */
#pragma once

#include "daemon/collect/blockers/sightings.h"

/* A wait on a channel that is this old no longer waits for its waker to name the other end. */
#define CHANNEL_PATIENCE_NS (300 * NS_PER_MS)

/* In place of a process id. */
#define END_UNKNOWN 0
#define END_ELSEWHERE UINT32_MAX     /* No process that profd observes has it. */
#define END_SEVERAL (UINT32_MAX - 1) /* It was inherited, and any of them may be using it. */

struct channels {
	struct u64map ends; /* By key: the second at which it was learned, above the process id. */
};

uint32_t channels_end(const struct channels *channels, uint64_t channel, int64_t now_ns);
/* The same for what a thread waits on. */
uint32_t channels_end_of(const struct channels *channels, const struct wait_target *target,
			 int64_t now_ns);
void channels_learn(struct channels *channels, uint64_t channel, uint32_t pid, int64_t now_ns);

/* Up to WANTED_CHANNELS of those that have been waited on for long: a waiter's sighting, by key. */
void channels_list_unknown(const struct channels *channels, const struct sightings *sightings,
			   int64_t now_ns, struct u64map *ret);
/* Takes in all the ends that a search for those has found. */
void channels_learn_search(struct channels *channels, const struct u64map *wanted,
			   const struct channel_end *ends, size_t count, int64_t now_ns);
