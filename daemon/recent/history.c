#include "daemon/recent/history.h"

#include "daemon/recent/merge.h"

/* Memory is held first, so an interval that is written meanwhile is found in both places. */
int history_open(struct history_reader *history, struct store *store, struct recent *recent,
		 struct error *error)
{
	*history = (struct history_reader){ .recent = recent };
	if (recent && recent_hold(recent, &history->held) < 0)
		return -ENOMEM;
	return store_reader_open(store, &history->reader, error);
}

void history_close(struct history_reader *history)
{
	store_reader_close(TAKE(history->reader));
	if (history->recent)
		recent_let_go(history->recent, &history->held);
}

void history_reach(const struct history_reader *history, int64_t *ret_since_ns,
		   int64_t *ret_until_ns)
{
	store_reach(history->reader, ret_since_ns, ret_until_ns);
	vec_foreach(held, &history->held.list) {
		if (held->stored)
			continue;
		*ret_since_ns = *ret_until_ns ? MIN(*ret_since_ns, held->start_ns) : held->start_ns;
		*ret_until_ns = MAX(*ret_until_ns, held->end_ns);
	}
}

struct scanner {
	const struct history_reader *history;
	struct scan asked; /* The store is given another `each`. */
	size_t next;	   /* The first held interval that has not been dealt with. */
};

static bool is_read_from_memory(const struct history_reader *history,
				const struct held_interval *held, const struct scan *scan)
{
	bool at_edge = held->start_ns < scan->since_ns || held->end_ns > scan->until_ns;

	if (held->end_ns <= scan->since_ns || held->start_ns >= scan->until_ns)
		return false;
	return !held->stored || history->cuts == CUTS_ALL ||
	       (history->cuts == CUTS_AT_EDGES && at_edge);
}

static int scan_one_held(const struct scanner *scanner, const struct held_interval *held)
{
	int64_t until_ns = MIN(scanner->asked.until_ns, held->end_ns);
	struct scan piece = scanner->asked;
	int r = 0;

	piece.since_ns = MAX(piece.since_ns, held->start_ns);
	while (r >= 0 && piece.since_ns < until_ns) {
		struct interval interval;

		piece.until_ns = scanner->history->cuts == CUTS_ALL ? piece.since_ns + 1 : until_ns;
		r = recent_copy(scanner->history->recent, held, &piece, &interval);
		if (r == 0)
			r = piece.each(piece.data, &interval);
		piece.since_ns = interval.end_ns;
		interval_free_rows(&interval);
	}
	return r;
}

/*
 * Hands over the held intervals up to the span of a stored one. Returns 1 if one of them has that
 * very span, and so takes its place. One that lies inside a longer span has been rolled up there.
 */
static int scan_held(struct scanner *scanner, int64_t start_ns, int64_t end_ns)
{
	const struct history_reader *history = scanner->history;
	bool same = false;
	int r = 0;

	for (; r >= 0 && !same && scanner->next < history->held.list.count; scanner->next++) {
		const struct held_interval *held = &history->held.list.items[scanner->next];

		if (held->start_ns >= end_ns)
			break;
		if (!is_read_from_memory(history, held, &scanner->asked))
			continue;
		same = held->start_ns == start_ns && held->end_ns == end_ns;
		if (same || held->end_ns <= start_ns)
			r = scan_one_held(scanner, held);
	}
	return r < 0 ? r : same;
}

static int scan_stored(void *data, const struct interval *interval)
{
	struct scanner *scanner = data;
	int r = scan_held(scanner, interval->start_ns, interval->end_ns);

	return r != 0 ? MIN(r, 0) : scanner->asked.each(scanner->asked.data, interval);
}

int history_scan(const struct history_reader *history, struct scan *scan, struct error *error)
{
	struct scanner scanner = { history, .asked = *scan };
	int r = 0;

	/* An interval that was open when it was held may have been stored since, with more in it.
	 */
	vec_foreach(held, &history->held.list)
		if (!held->stored)
			scan->until_ns = MIN(scan->until_ns, held->start_ns);
	scan->each = scan_stored;
	scan->data = &scanner;
	if (scan->since_ns < scan->until_ns)
		r = store_scan(history->reader, scan, error);
	scan->until_ns = scanner.asked.until_ns;
	scan->each = scanner.asked.each;
	scan->data = scanner.asked.data;
	return r < 0 ? r : scan_held(&scanner, INT64_MAX, INT64_MAX);
}

/* The intervals of a snapshot that are only in memory. */
struct unstored {
	struct recent *recent;
	struct scan scan;
	VEC(const struct held_interval *) list;
	struct interval *lent;
};

static int fetch_unstored(void *data, size_t index, const struct interval **ret)
{
	struct unstored *unstored = data;

	interval_free(unstored->lent);
	*ret = unstored->lent = interval_new();
	if (!unstored->lent)
		return -ENOMEM;
	unstored->scan.dict = unstored->lent->dict;
	return recent_copy(unstored->recent, unstored->list.items[index], &unstored->scan,
			   unstored->lent);
}

int history_snapshot(struct history_reader *history, struct snapshot_request request,
		     struct store_snapshot *ret, struct error *error)
{
	struct unstored unstored = {
		.recent = history->recent,
		.scan = { request.since_ns, request.until_ns, .parts = ALL_PARTS,
			  .detail = DETAIL_OFFSETS },
	};
	int r = vec_reserve(&unstored.list, history->held.list.count);

	if (r < 0)
		return r;
	vec_foreach(held, &history->held.list) {
		if (!is_read_from_memory(history, held, &unstored.scan))
			continue;
		request.until_ns = MIN(request.until_ns, held->start_ns);
		unstored.list.items[unstored.list.count++] = held;
	}
	request.fetch_extra = fetch_unstored;
	request.extra = &unstored;
	request.extra_count = unstored.list.count;
	r = store_snapshot(history->reader, &request, ret, error);
	interval_free(unstored.lent);
	vec_free(&unstored.list);
	return r;
}
