/*
 * What queries may use, each and together. A few run at once, and only one of those may be large:
 * any other that outgrows a small share of the limit waits for its turn. So their memory has a
 * bound whatever the number of clients, and whether a query fits does not depend on the others.
 */
#pragma once

#include <semaphore.h>
#include <stdatomic.h>

#include "daemon/config/config.h"

#define MAX_RUNNING_QUERIES 4
/* A query is large once it takes more than this part of the limit on memory. */
#define LARGE_FRACTION 8

/* One for the daemon. */
struct query_turns {
	sem_t running, large;
	size_t memory;
	int64_t time_ns;
};

void query_turns_init(struct query_turns *turns, const struct config *config);

/* One for each request, shared by all the queries that it makes. A zeroed one has no turn. */
struct query_limits {
	struct query_turns *turns;
	const atomic_bool *cancelled;
	int64_t deadline_ns; /* On the monotonic clock. */
	/* Bytes: of the dictionary and the scan, as last measured; of pools; and of JSON. */
	size_t measured, charged, json;
	size_t peak; /* Of their sum. */
	bool large;
	int refusal; /* Once memory has been refused, it stays so. */
};

/* Waits for a turn to run. */
int limits_enter(struct query_limits *limits, struct query_turns *turns,
		 const atomic_bool *cancelled, struct error *error);
/* Starts the clock, and counts this thread's JSON, which then fails to grow past the limit. */
void limits_start(struct query_limits *limits);
/* Whether the query may take this many more bytes. May wait for the turn to be large. */
bool limits_allow(struct query_limits *limits, size_t more);
/* -ECANCELED, -ETIME or -E2BIG if the query must end. May wait for the turn to be large. */
int limits_check(struct query_limits *limits, struct error *error);
/* Gives back any turns that it has, and the memory that the query has freed. */
void limits_leave(struct query_limits *limits);
