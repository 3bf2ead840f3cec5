/*
 * One question about a window of time. A method gets a `struct query`, scans the store through
 * it, keeps the rows that match, and returns its own fields; the common header is added for it.
 * include/varlink/io.profd.profile.varlink describes the parameter "query" and the header.
 *
 *	static int add_interval(void *data, const struct interval *interval)
 *	{
 *		vec_foreach(sample, &interval->samples[SIGNAL_WAITS])
 *			if (query_match_sample(query, SIGNAL_WAITS, sample))
 *				add(query_keep_labels(query, sample->labels, by), sample);
 *	}
 *	query_scan(query, &(struct scan){ .parts = PART_SAMPLES(SIGNAL_WAITS), .labels = by,
 *					  .each = add_interval, .data = ... }, error);
 */
#pragma once

#include "daemon/query/pool.h"
#include "daemon/recent/history.h"
#include "daemon/symbols/symbols.h"
#include "include/bpf/buckets.h"

#define DEFAULT_WINDOW_NS (5 * NS_PER_MIN)
/* How often to call query_check() in a loop over rows. */
#define ROWS_BETWEEN_CHECKS 4096

struct request;

/* What the scans so far have met. */
struct query_seen {
	int64_t since_ns, until_ns; /* The span really covered; zeros if there was no interval. */
	uint64_t observed_ns;	    /* Less than the span, if that has gaps. */
	size_t intervals;
	struct machine machine; /* As in the newest interval, with the values of all summed. */
	uint32_t first_kernel;	/* As in the oldest. */
	bool rebooted;
	uint32_t measure;   /* The value of the signal's `measure` label in the matching samples. */
	uint64_t hidden_ns; /* Waits that matched but are idle by design. */
};

struct query {
	const json_t *parameters;   /* The method's, with "query" among them. Always an object. */
	int64_t since_ns, until_ns; /* As asked for, with the defaults filled in. */
	bool reaches_now;	    /* The window is open at its end, and the daemon collects. */
	bool since_given;	    /* The start is no default. */
	enum signal_kind signal;    /* SIGNAL_CPU unless one was named. */

	struct dict *dict; /* Receives all that is scanned. */
	struct history_reader *history;
	struct symbols *symbols;
	bool privileged; /* The peer is root. */
	struct query_limits *limits;
	struct pool *pool; /* Holds the results, until query_done(). */
	struct query_seen seen;

	/*
	 * For live knowledge: a method in daemon/server/methods/ reaches the collectors through
	 * `request->services`, and hands what it learns to its query, or to query_notice().
	 */
	struct request *request;
	/* Sends a reply that others follow, and takes it over. NULL if the client takes only one.
	 */
	int (*stream)(struct request *request, json_t *parameters);

	const struct scan *scan; /* The one that is under way. */
	struct filter *filter;
	struct coverage *coverage;
	struct kept_labels *kept;
};

/*
 * Reads the signal, the filter and the window from a Query, which may be NULL. The caller has set
 * the rest; the window that it set stands where the Query names none.
 */
int query_init(struct query *query, const json_t *spec, struct error *error);
/* A second query of the same request, with its own window, filter and header. */
int query_derive(const struct query *from, const json_t *spec, struct query *ret,
		 struct error *error);
/* With a filter on a run, draws the ends of the window that `spec` left open in to the run. */
int query_fit_to_run(struct query *query, const json_t *spec, struct error *error);
/* Frees what query_init() or query_derive() made. Serves as a cleanup on a zeroed query. */
void query_done(struct query *query);

/*
 * store_scan() over the window. Set `parts`, `detail`, `each` and `data`, and if need be
 * `step_ns` and the `labels` that you group by. Checks the limits at each interval, and gathers
 * for the header the losses and notices of the topics that `parts` implies, each topic once
 * however often it is scanned. It does not filter: `each` does, with the functions below.
 */
int query_scan(struct query *query, struct scan *scan, struct error *error);
/* Reads the scan's own span into the query's dictionary, and gathers nothing for the header. */
int query_read(struct query *query, struct scan *scan, struct error *error);
/* The start of the oldest interval that the query can read and the end of the newest, or zeros. */
void query_reach(const struct query *query, int64_t *ret_since_ns, int64_t *ret_until_ns);

/*
 * For long loops: -ECANCELED, -ETIME, -E2BIG or -ENOMEM if the query must end. `error` may be NULL:
 * a method that fails with no message gets that of the limit which it has passed.
 */
int query_check(struct query *query, struct error *error);
/* Counts memory of the method's own towards the limit. The dictionary and JSON count already. */
static inline void query_charge(struct query *query, size_t bytes)
{
	query->limits->charged += bytes;
}

static inline uint32_t sample_leaf(const struct dict *dict, const struct sample *sample)
{
	size_t depth;
	const uint32_t *frames = dict_stack(dict, sample->stack, &depth);

	return depth ? frames[0] : FRAME_UNKNOWN;
}

/* The bucket that holds the limit is in: a call of 101 ms is slower than 100 ms. */
static inline bool bucket_is_slow(uint32_t bucket, uint64_t slower_than_ns)
{
	return bucket < BUCKET_COUNT && bucket_high(bucket) >= slower_than_ns;
}

/* The filters that labels decide: pid, comm, cgroup, during and so on. For timings and calls. */
bool query_match_labels(struct query *query, uint32_t labels);
/*
 * Those, and "kernel", "user", "dso" and "slower_than_ns". Waits that are idle by design match
 * only with "all" or inside a watched call, and otherwise add to `seen.hidden_ns`.
 */
bool query_match_sample(struct query *query, enum signal_kind signal, const struct sample *sample);
/* Whether a call in this bucket counts as slower than "slower_than_ns". True if that is unset. */
bool query_match_bucket(const struct query *query, uint32_t bucket);
/* Whether a caller belongs in a table under "kernel" and "dso". */
bool query_match_frame(struct query *query, uint32_t frame);
/* Whether the sample was taken in the kernel. */
bool query_in_kernel(const struct query *query, const struct sample *sample);
/* A bit for each label that the filter looks at. */
label_mask query_filtered_labels(const struct query *query);
/* Stops hiding idle waits, as "all" does. */
void query_show_idle(struct query *query);

/* The label set with only the labels in `mask`: equal ids are one group. */
uint32_t query_keep_labels(struct query *query, uint32_t labels, label_mask mask);
/* Reads a parameter that lists label names, all of them in `allowed`. Absent: 0. */
int query_label_list(const struct query *query, const char *parameter, label_mask allowed,
		     label_mask *ret_mask, struct error *error);
/* Adds the labels in `mask` to a row: pid, uid and cpu as numbers or null, the rest as strings. */
int query_put_labels(const struct query *query, uint32_t labels, label_mask mask, json_t *row);
/* How many of `count` rows to return, by the parameter "limit". Absent or 0: all. */
size_t query_row_limit(const struct query *query, size_t count);

/* Adds a sentence to the header's "notices", once. */
void query_notice(struct query *query, const char *format, ...) PRINTF(2, 3);
/* For a result with no rows: sets the header's "empty" to why there are no `things` ("samples"). */
void query_explain_empty(struct query *query, const char *things);
/* Adds the header's fields to a reply, except those that it has. request_run_query() calls it. */
int query_put_header(struct query *query, json_t *reply);
