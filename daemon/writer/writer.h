/*
 * The writing thread: it names what was drained, stores closed intervals, and in between keeps the
 * store in order. Idle intervals wait in memory, and in the spool, to be written together. When the
 * disk is full or slow, intervals wait in memory up to a limit; past that the oldest are dropped,
 * and the loss is stored with the next.
 */
#pragma once

#include "daemon/incidents/monitor.h"
#include "daemon/recent/recent.h"
#include "daemon/symbols/symbols.h"
#include "daemon/totals/totals.h"

struct writer;

/* What the writer feeds. All are borrowed. */
struct writer_stages {
	struct symbols *symbols;
	struct totals *totals;
	struct recent *recent;
	struct store *store;
	struct monitor *monitor;       /* May be NULL. */
	struct resting_sites *resting; /* Optional. */
};

/* Stores what a daemon that was killed has left in the spool. */
int writer_new(const struct config *config, const struct writer_stages *stages,
	       struct writer **ret);
/* Writes what is left. */
void writer_free(struct writer *writer);

/* The rest work from any thread. */

/* Takes over an interval, or a part of one. Does not block. */
void writer_submit(struct writer *writer, struct interval *interval);
/*
 * Waits until a query can read all that was submitted, and any late names. It writes nothing
 * sooner than it would have. If that takes long, or the store cannot be written, `error` (optional)
 * gets a sentence for the query's notes.
 */
int writer_flush(struct writer *writer, struct error *error);
void writer_reconfigure(struct writer *writer, const struct config *config);
/* Adds the losses and tallies so far, and "write_error" and "spooled_until_ns". */
int writer_status(struct writer *writer, json_t *status);
/* The CPU time that the thread and its helpers have spent on behalf of queries. */
uint64_t writer_asked_cpu_ns(const struct writer *writer);
