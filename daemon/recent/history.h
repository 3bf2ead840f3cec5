/* All of history at one moment, as a query reads it: what is in the store and what is in memory. */
#pragma once

#include "daemon/recent/recent.h"

/* Which of the cuts that queries have made in stored intervals a scan makes use of. */
enum cuts {
	CUTS_AT_EDGES, /* Those that bring it closer to the ends of its window. */
	CUTS_NONE,
	CUTS_ALL, /* It gets every part as an interval of its own. */
};

struct history_reader {
	struct store_reader *reader;
	struct recent *recent;
	struct held_intervals held;
	enum cuts cuts;
};

/* `recent` is NULL in a daemon that does not collect. On failure too, history_close() follows. */
int history_open(struct history_reader *history, struct store *store, struct recent *recent,
		 struct error *error);
void history_close(struct history_reader *history);

/* These work like store_reach(), store_scan() and store_snapshot(). */

void history_reach(const struct history_reader *history, int64_t *ret_since_ns,
		   int64_t *ret_until_ns);
int history_scan(const struct history_reader *history, struct scan *scan, struct error *error);
/* A snapshot has stored intervals whole, so set CUTS_NONE first. */
int history_snapshot(struct history_reader *history, struct snapshot_request request,
		     struct store_snapshot *ret, struct error *error);
