/* All of history at one moment, as a query reads it: what is in the store and what is in memory. */
#pragma once

#include "daemon/recent/recent.h"

struct history_reader {
	struct store_reader *reader;
	struct recent *recent;
	struct held_intervals held;
	bool ignores_cuts; /* Those of stored intervals. */
};

/* `recent` is NULL in a daemon that does not collect. On failure too, history_close() follows. */
int history_open(struct history_reader *history, struct store *store, struct recent *recent,
		 struct error *error);
void history_close(struct history_reader *history);

/* These work like store_reach(), store_scan() and store_snapshot(). */

void history_reach(const struct history_reader *history, int64_t *ret_since_ns,
		   int64_t *ret_until_ns);
int history_scan(const struct history_reader *history, struct scan *scan, struct error *error);
/* A snapshot has stored intervals whole, so set `ignores_cuts` first. */
int history_snapshot(struct history_reader *history, struct snapshot_request request,
		     struct store_snapshot *ret, struct error *error);
