/* Crashes and OOM kills, as bpf/fatal/fatal.bpf.c reports them. */
#pragma once

#include "daemon/collect/stacks/stacks.h"
#include "include/bpf/fatal.h"

#define MACHINE_EVENTS "machine_events"
/* Of each source, in one interval. A storm past this is summed, or counted as lost. */
#define USUAL_EVENT_ROWS 256

struct fatal_burst {
	struct fatal_record first;
	uint64_t count, last_ns;
};

/* Set `collect`, and zero the rest. */
struct fatal_watch {
	struct collect *collect;
	struct stacks *stacks;
	struct bpf_link *links[3];
	int records_fd, numbers_fd; /* The maps that outlast a reload. */
	struct ring_buffer *ring;
	uint64_t totals[FATAL_NUMBER_COUNT]; /* As of the last drain. */

	VEC(struct fatal_burst) pending;
	uint64_t lost;
	struct fatal_record previous;
};

int fatal_watch_start(struct fatal_watch *watch, struct error *error);
int fatal_watch_drain(struct fatal_watch *watch, struct interval *interval);
/* Loads and attaches the programs, in place of any that are there. */
int fatal_watch_load(struct fatal_watch *watch, struct error *error);
void fatal_watch_throttle(struct fatal_watch *watch, uint32_t divisor);
void fatal_watch_stop(struct fatal_watch *watch);

/* "SIGSEGV", as a string of the dictionary. */
uint32_t signal_string(struct dict *dict, int signal);
