/* Reads the samples that a program counts with bpf/common/samples.bpf.h. */
#pragma once

#include "daemon/collect/stacks/stacks.h"
#include "include/bpf/samples.h"

/* Samples that found the rows full, which the daemon counts as the program would have. */
struct spilled_samples {
	struct intern keys;
	VEC(struct sample_sums) sums;
	uint64_t lost;
};

/* Set the first four, and zero the rest. */
struct sample_table {
	struct collect *collect;
	enum signal_kind signal;
	/* Completes a sample, whose value is the sum of its weights so far. */
	void (*finish)(void *data, struct interval *interval, const struct sample_key *key,
		       struct sample *sample);
	void *data;

	struct stacks *stacks;
	struct sample_table_state *state;
	struct bpf_map *rows;
	struct ring_buffer *ring;
	struct spilled_samples spilled[2];
};

/* Sizes the table in an open skeleton, whose `sample_table` is `state`, and loads it. Any thread.
 */
int sample_table_load(struct sample_table *table, struct bpf_object_skeleton *skeleton,
		      struct sample_table_state *state, struct error *error);
/* Call this whenever ring_buffer__epoll_fd() of `ring` is readable. */
void sample_table_read_spills(void *table);
/* Moves one side into the interval. */
int sample_table_drain(struct sample_table *table, uint32_t side, struct interval *interval);
void sample_table_done(struct sample_table *table);

/* The entries of a `struct counter_spec` array for `enum sample_counter`. */
#define SAMPLE_COUNTER_SPECS(topic)                                                                \
	[SAMPLES_TAKEN] = { COUNTER_TALLY, topic, "taken" }, [SAMPLES_MAP_FULL] = { COUNTER_LOSS,  \
										    topic,         \
										    "map full" }
