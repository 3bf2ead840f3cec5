/*
 * The thread that runs the passes over waiting threads and adds their records up. A pass reads
 * other processes' memory and so can block for any time: nothing here waits for one.
 */
#pragma once

#include "daemon/collect/collector.h"
#include "include/bpf/blockers.h"
#include "lib/intern.h"

struct sampler;

struct wait_total {
	uint64_t count, ns;
	int64_t first_ns, last_ns; /* When the passes that found it began. */
};

/* What the passes have found. A zeroed one is empty. */
struct wait_table {
	struct intern records;	       /* Of `struct wait_record`. */
	VEC(struct wait_total) totals; /* By the record's id. */
	uint64_t passes;	       /* Those that lie wholly in this table. */
	uint64_t missed, failed;       /* Passes. */
	uint64_t dropped;	       /* Records past `max_records`. */
	uint64_t cost_ns;
	bool stuck; /* The current pass began seconds ago. */
};

void wait_table_free(struct wait_table *table);

struct sampler_settings {
	uint32_t frequency, divisor; /* If either is 0 there are no passes. */
	size_t max_records;	     /* Distinct ones in a table. */
	uint32_t max_stored;	     /* Threads whose records the kernel keeps between passes. */
};

struct sampler_figures {
	uint32_t threads, stored;
	double rate; /* Passes a second. */
};

/* Sees every thread of each pass, the running ones too. It is called on the sampler's thread. */
struct pass_observer {
	void *data;
	void (*threads)(void *data, const struct seen_thread *threads, size_t count,
			int64_t now_ns);
	void (*pass_done)(void *data, int64_t now_ns, uint64_t weight_ns);
};

/* `link_fd` is the iterator, and `pass` is its variable of that name. */
int sampler_start(struct collect *collect, int link_fd, struct wait_pass *pass,
		  const struct sampler_settings *settings, struct sampler **ret);
/* False if a pass is stuck. The thread is then left behind, and the program must be too. */
bool sampler_stop(struct sampler *sampler);
void sampler_adjust(struct sampler *sampler, const struct sampler_settings *settings);
void sampler_observe(struct sampler *sampler, const struct pass_observer *observer);
/* Moves out what was found since the last call. */
void sampler_drain(struct sampler *sampler, struct wait_table *ret);
/* Has the next pass capture every stack anew, since the ids that the threads keep are stale. */
void sampler_forget_stacks(struct sampler *sampler);
struct sampler_figures sampler_figures(struct sampler *sampler);
