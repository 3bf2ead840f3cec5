/* What the stacks collector lends to code.c. */
#pragma once

#include "daemon/collect/stacks/unwind_tables.h"
#include "daemon/collect/stacks/stacks.h"
#include "include/bpf/runtimes/runtimes.h"

struct stacks_programs {
	int identify, read_kernel;
	struct unwind_tables *tables;
	pthread_mutex_t reload_lock;
	uint32_t runtimes_loaded; /* A bit for each enum runtime_kind that every collector has. */
};

/* NULL if the collector is not running. */
struct stacks_programs *stacks_programs(struct collect *collect);
/* Sets or, with NULL, removes an entry of `shared_runtimes`. Takes the collect lock. */
int stacks_set_layout(struct collect *collect, uint64_t code_id,
		      const struct runtime_layout *layout);
