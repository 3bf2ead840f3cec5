/* The ring buffer: calls that may be among the slowest, and the durations of sampled calls. */
#pragma once

#include "daemon/collect/latency/read/rows.h"

/* A sample may be drained two intervals after the call that it fell in has ended. */
#define DURATION_GENERATIONS 4

struct reports {
	struct rows *rows;
	struct ring_buffer *ring;
	VEC(struct call_report) slow[2]; /* By side. */
	size_t trimmed_to[2];
	struct u64map durations[DURATION_GENERATIONS]; /* By interval, the open one first. */
	struct u64map cut_calls; /* Sampled calls that a partial drain has found in flight. */
	uint64_t dropped;
};

static inline uint64_t call_key(uint32_t probe, uint32_t serial)
{
	return (uint64_t)probe << 32 | serial;
}

int reports_start(struct reports *reports, struct rows *rows);
void reports_free(struct reports *reports);
/* Reads the ring, and moves one side's slowest calls into the interval. */
int reports_drain(struct reports *reports, uint32_t side, bool has_calls,
		  struct interval *interval);

/* Notes how long a sampled call took, or has taken so far. */
void reports_note_duration(struct reports *reports, uint64_t call, uint64_t ns);
/* 0 if it is not known. */
uint64_t reports_duration(const struct reports *reports, uint64_t call);
/* Moves the `most` longest calls of each probe to the front, and returns how many those are. */
size_t reports_pick_longest(struct call_report *reports, size_t count, uint32_t most);
