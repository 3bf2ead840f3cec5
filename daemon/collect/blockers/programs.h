/* The programs of bpf/blockers/. All but the first two of these need them to have been loaded. */
#pragma once

#include "daemon/collect/maps.h"
#include "include/bpf/blockers.h"

typedef VEC(struct wake) wake_list;
typedef VEC(struct channel_end) channel_end_list;

/* A zeroed one is not loaded. */
struct blocker_programs {
	struct blockers_bpf *bpf;
	struct ring_buffer *ring;
	struct mapping marks;
	struct bpf_link *hook; /* On sched_waking, while it is attached. */
	struct counter_totals counters;
	wake_list wakes; /* Those read so far. The caller empties it. */
};

int blocker_programs_load(struct blocker_programs *programs, struct collect *collect,
			  struct error *error);
void blocker_programs_free(struct blocker_programs *programs);
/* Includes the language runtimes that have been seen since. */
int blocker_programs_reload(struct blocker_programs *programs, struct collect *collect,
			    struct error *error);
int blocker_programs_count(struct blocker_programs *programs, struct interval *interval);

int hook_attach(struct blocker_programs *programs);
void hook_detach(struct blocker_programs *programs);
/* Gives a thread the mark that it shares with others, unless it has it or has been woken since. */
void hook_mark(struct blocker_programs *programs, const struct seen_thread *seen);
void hook_read_wakes(struct blocker_programs *programs);

/* Looks through every open file on the machine for the channels that are the keys of `wanted`. */
int search_channels(struct blocker_programs *programs, const struct u64map *wanted,
		    channel_end_list *ret);
/* Interrupts a thread on its CPU. Returns its stack's id, or 0 if it has left that CPU. */
uint64_t sample_running(struct blocker_programs *programs, const struct seen_thread *seen);
