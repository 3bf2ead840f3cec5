/* The daemon's side of readers (protocol.h): one for each process whose frames are being named. */
#pragma once

#include <stdatomic.h>

#include "daemon/symbols/helper/client.h"
#include "daemon/symbols/runtimes/protocol.h"

#define READERS_MAX 12

struct reader {
	_Atomic pid_t pid;     /* 0: the entry is free. */
	int socket, cancel_fd; /* The second is borrowed. */
	uint32_t target;
	uint64_t file, stack_start;
	uint64_t code; /* The managed code id that its target shares with its forks, or 0. */
	struct runtime_layout
		for_jit; /* Untrusted. Its kind is 0 if the runtime has no JIT code. */
	int64_t started_ns, used_ns, cpu_ns;
};

/* A zeroed one is empty. One thread only, with an opener that it uses for nothing else. */
struct readers {
	struct reader list[READERS_MAX];
	_Atomic uint64_t cpu_ns; /* Of all so far. */
	struct {
		uint32_t target;
		int64_t until_ns;
	} paused[READERS_MAX];
	int64_t repaid_ns; /* When their CPU time so far will be within their share. */
};

/* Finds or starts the reader for a runtime in a process. NULL if there can be none now. */
struct reader *readers_get(struct readers *readers, struct helper *opener, uint32_t target,
			   const struct reader_start *start);
/* A running reader of another process with the same code id, if `target` has none. Or NULL. */
struct reader *readers_find_fork(struct readers *readers, uint32_t target, uint64_t code);
/* Calls `each` with every answer, in order. One that fails or costs too much is ended: false. */
bool readers_ask(struct readers *readers, struct reader *reader,
		 const struct reader_question *questions, size_t count,
		 void (*each)(void *data, size_t index, const struct reader_answer *answer),
		 void *data);
void readers_end(struct readers *readers, struct reader *reader);
void readers_free(struct readers *readers);
/* Any thread. */
uint64_t readers_rss_bytes(const struct readers *readers);
