/*
 * One question about a window of time. The caller sets the window and the filter, and passes the
 * query to a function such as query_top(), with a request. The result is a plain struct that lives
 * in the query's pool. `seen` then tells what the window really held, and what is missing from it.
 */
#pragma once

#include "daemon/query/tally.h"
#include "daemon/recent/history.h"
#include "daemon/symbols/symbols.h"
#include "lib/text.h"

#define DEFAULT_WINDOW_NS (5 * NS_PER_MIN)
/* How often to call query_check() in a loop over rows. */
#define ROWS_BETWEEN_CHECKS 4096

/* Which rows a query keeps. A zeroed one keeps all but idle waits. Its texts are borrowed. */
struct filter {
	const char
		*patterns[LABEL_COUNT]; /* As each label's own option means them; see patterns.h. */
	const char *globs[LABEL_COUNT]; /* As --label does. */
	struct number_list {
		const int64_t *items; /* NULL: any number. */
		size_t count;
	} numbers[LABEL_COUNT];
	const char *dso;
	uint32_t under; /* Only this process and its descendants; 0 for all. */
	uint64_t slower_than_ns;
	bool kernel, user;
	bool all;	     /* Keep idle waits too. */
	bool running;	     /* Leave out the memory that processes held when they ended. */
	bool endings;	     /* Pass on the rows that say so, which are no gains: MEMORY_ENDED. */
	bool native;	     /* Keep the frames that native.h leaves out. */
	bool no_inline;	     /* Add none of the frames of inlining.h. */
	bool skip_unmatched; /* Saves memory, but the total of all samples is then too low. */
};

/* What the scans so far have met. */
struct query_seen {
	int64_t since_ns, until_ns; /* The span really covered; zeros if there was no interval. */
	uint64_t observed_ns;	    /* Less than the span, if that has gaps. */
	size_t intervals;
	struct machine machine; /* As in the newest interval, with the values of all summed. */
	uint32_t first_kernel;	/* As in the oldest. */
	bool rebooted;
	uint64_t hidden_ns;	       /* Waits that matched, but were left out as idle. */
	TABLE(uint32_t) hidden_frames; /* Those of runtimes that were left out of a stack. */
	/* The value of the signal's `measure` label in the matching samples, and a second one. */
	uint32_t measure, other_measure;

	bool scanned;
	uint32_t parts;		       /* Of all scans. */
	struct tallies losses;	       /* By cause. */
	struct tallies stored_notices; /* How long each held, by sentence and topic. */
	struct tallies containers;     /* Their names, by pid and query_comm(), and by pid alone. */
	TABLE(uint32_t) watched_calls; /* Only if the filter names a call. */
	/* What roll-ups had taken away, of that which the scans asked for. See `struct scan`. */
	label_mask labels_gone;
	bool offsets_gone, stacks_folded, leaves_folded;
	const char *damage;

	TABLE(uint32_t) notices; /* Sentences to show beside the result. */
	const char *empty;	 /* Why the result has no rows, or NULL. */
};

struct query {
	int64_t since_ns, until_ns;    /* As asked for, with the defaults filled in. */
	bool since_given, until_given; /* That end is no default. */
	bool reaches_now;	       /* The window is open at its end, and the daemon collects. */
	bool name_scripts; /* For people: where a row's comm is a runtime's, it reads as its
			      command. */
	enum signal_kind signal;
	struct filter filter; /* Only `all` and those after it may change between scans. */

	struct dict *dict; /* Receives all that is scanned. */
	struct history_reader *history;
	struct symbols *symbols;
	const struct credentials *asker; /* Files are read with these. */
	struct query_limits *limits;
	struct pool *pool; /* Holds the results, until query_done(). */
	struct query_seen seen;

	struct query_cache {
		const struct scan *scan; /* The one that is under way. */
		ARRAY(uint8_t) label_verdicts, object_verdicts;
		bool met_summed_threads;
		label_mask kept_mask;
		ARRAY(uint32_t) kept_labels;	 /* Each plus 1; 0 if it is not known yet. */
		struct descendants *descendants; /* Of `under`. */
		ARRAY(uint32_t) shown_stacks;	 /* By stack; 0 if it is not known yet. */
	} cache;
};

/* Starts a second query for the same request. Change its window and filter before it scans. */
int query_derive(const struct query *from, struct query *ret);
/* Frees the pool. Serves as a cleanup on a zeroed query. */
void query_done(struct query *query);

/*
 * For long loops: -ECANCELED, -ETIME, -E2BIG or -ENOMEM if the query must end. `error` may be NULL:
 * a method that fails with no message gets that of the limit which it has passed.
 */
int query_check(struct query *query, struct error *error);
/* Adds a sentence to the notices, once. */
void query_notice(struct query *query, const char *format, ...) PRINTF(2, 3);
/* The string to show for LABEL_COMM. */
uint32_t query_comm(const struct query *query, uint32_t labels);
/* A process's container is told beside its row, and is no key: a late name must not split the row.
 */
void query_note_container(struct query *query, uint32_t labels);
/* The label set with only the labels in `mask`: equal ids are one group. */
uint32_t query_keep_labels(struct query *query, uint32_t labels, label_mask mask);

/* A text that lives as long as the query. */
#define query_text(query, ...)                                                                     \
	dict_string((query)->dict, dict_add_format((query)->dict, __VA_ARGS__))

/* "did you mean 'x'?" if a word was near, or else `advice`. */
static inline const char *did_you_mean(struct query *query, const struct nearest *nearest,
				       const char *advice)
{
	return nearest->best ? query_text(query, "did you mean '%s'?", nearest->best) : advice;
}

/* A limit of 0 is no limit. */
static inline size_t apply_limit(size_t count, size_t limit)
{
	return limit ? MIN(count, limit) : count;
}

static inline uint32_t stack_leaf(const struct dict *dict, uint32_t stack)
{
	size_t depth;
	const uint32_t *frames = dict_stack(dict, stack, &depth);

	return depth ? frames[0] : FRAME_UNKNOWN;
}
