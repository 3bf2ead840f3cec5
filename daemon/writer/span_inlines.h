/* Looks up the inlined calls of all that was sampled in a span, so that they can be kept. */
#pragma once

#include "daemon/recent/history.h"
#include "daemon/store/inlines.h"
#include "daemon/symbols/inlines.h"

/* Zero it, set the first members, and give it __cleanup(span_inlines_free). */
struct span_inlines {
	struct history_reader *history;
	int64_t since_ns, until_ns;
	const atomic_bool *cancelled;

	struct kept_inlines kept; /* With those that the store has already. */
	bool cut_short;		  /* Time or memory ran out. */
	struct dict *dict;	  /* Has the span's frames. */
};

int span_inlines_find(struct span_inlines *span, struct inline_lookup *lookup);
void span_inlines_free(struct span_inlines *span);
