/*
 * Reads, for calls in flight, what only their processes' memory tells. That memory may have to be
 * paged in from the very mount that hangs, so each reading has a time limit.
 */
#pragma once

#include "daemon/collect/latency/attach/programs.h"
#include "daemon/collect/latency/timed_job.h"

#define THREAD_STACKS_MAX 64

struct thread_stacks {
	size_t count;
	uint32_t tids[THREAD_STACKS_MAX];
	uint64_t stacks[THREAD_STACKS_MAX]; /* Left as they are where there is none. */
};

struct frame_check {
	uint32_t pid;
	bool is_gone;
	struct user_frame frame;
};

void memory_read_stacks(struct timed_job **stuck, const struct loaded_set *programs,
			struct thread_stacks *threads);
/* A zeroed check must follow the last. */
void memory_check_frames(struct timed_job **stuck, struct frame_check *checks, size_t count);
