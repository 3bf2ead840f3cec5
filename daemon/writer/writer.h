/*
 * The writing thread: it names closed intervals, stores them, and in between keeps the store in
 * order. When the disk is full or slow, intervals wait in memory up to a limit; past that the
 * oldest are dropped, and the loss is stored with the next.
 */
#pragma once

#include "daemon/store/store.h"
#include "daemon/symbols/symbols.h"

struct writer;

int writer_new(const struct config *config, struct symbols *symbols, struct store *store,
	       struct writer **ret);
/* Writes what is left. */
void writer_free(struct writer *writer);

/* The rest work from any thread. */

/* Takes over an interval. Does not block. */
void writer_submit(struct writer *writer, struct interval *interval);
/* Waits until all that was submitted has been offered to the store. -ETIME if that takes long. */
int writer_flush(struct writer *writer, struct error *error);
void writer_reconfigure(struct writer *writer, const struct config *config);
/* Adds the losses and tallies so far, and "write_error". */
int writer_status(struct writer *writer, json_t *status);
/* See totals_describe(). */
int writer_totals(struct writer *writer, json_t *reply);
