/* What /proc says of a process. Reading it never waits for the process. */
#pragma once

#include "daemon/model/code.h"
#include "lib/credentials.h"

struct process_stat {
	uint64_t cpu_ns;   /* With that of the children that it has waited for. */
	uint64_t start_ns; /* Since boot, rounded down to a clock tick. */
	uint64_t rss_bytes, stack_start;
	bool zombie;
	bool has_memory; /* A kernel thread has none, nor has a process that is exiting. */
};

int process_stat_read(pid_t pid, struct process_stat *ret);

/* False once it has ended, even if another process has its pid now. */
bool process_is_alive(const struct code_mapping *process);
/* Its pid while it lives, and then that of another process in its mount namespace, or 0. */
pid_t process_or_neighbour(const struct code_mapping *process);
/* Its supplementary groups are known only while it lives. */
void process_credentials(const struct code_mapping *process, struct credentials *ret);
