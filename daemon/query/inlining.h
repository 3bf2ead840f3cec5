/*
 * Puts inlined functions into stacks as frames (lib/inlined.h). That takes each frame's offset, and
 * a scan with offsets costs several times as much. So the window is first read as usual, and read
 * again only if some code on its stacks has DWARF, or has inlined calls that the store has kept.
 */
#pragma once

#include "daemon/query/sums.h"

/* sums_scan() of whole stacks, with inlined frames unless the filter has `no_inline`. */
int sums_scan_inlined(struct sums *sums, enum detail detail, struct error *error);

/* For a caller that sums parts of the window by itself. Zero it. */
struct inlining {
	struct query *query;
	bool keep_offsets;
	bool any;		  /* Some frame has an inlined call. */
	ARRAY(uint32_t) by_frame; /* A stack of the frames that were inlined there, or 0. */
	ARRAY(uint32_t) by_stack; /* What it becomes; 0 if that is not known yet. */
	TABLE(struct inline_source) sources;
};

/*
 * The two halves of sums_scan_inlined(), for a caller that takes batches. The first sees each
 * batch. If the second sets `any`, it has replaced the rows with those of the whole window, with
 * inlined frames.
 */
int inlining_list_sources(struct inlining *inlining, const struct sums *sums);
int inlining_rescan(struct inlining *inlining, struct sums *sums, struct error *error);

/* Looks up what a scan of the query's signal will meet, and raises its detail if need be. */
int inlining_prepare(struct inlining *inlining, struct query *query, struct scan *scan,
		     struct error *error);
/* Replaces the stacks of rows that came from that scan. No more can be added to them. */
int inlining_apply(struct inlining *inlining, struct sums *sums);
