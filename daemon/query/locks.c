#include "daemon/query/locks.h"

struct ranking {
	struct query *query;
	enum signal_kind signal;
	struct locks *locks;
};

/*
 * To wait at a barrier or for a thread's end is not to contend for a lock. Nor is to rest on a
 * condition variable, to which release 0.1.0 gave a lock's label.
 */
static bool is_contended(const struct dict *dict, uint32_t labels)
{
	const uint32_t *label = dict_labels(dict, labels)->value;
	const char *type = dict_string(dict, label[LABEL_TYPE]);

	return label[LABEL_LOCK] && !streq(type, "barrier") && !streq(type, "join") &&
	       !(label[LABEL_IDLE] && streq(type, "condition"));
}

static uint32_t user_part(struct dict *dict, uint32_t stack)
{
	size_t depth, skip = 0;
	const uint32_t *frames = dict_stack(dict, stack, &depth);

	while (skip < depth && dict_frame_is_kernel(dict, frames[skip]))
		skip++;
	return dict_add_stack(dict, frames + skip, depth - skip);
}

static int add_wait(struct query *query, struct locks *locks, const struct sample *sample)
{
	struct sample_key key = { query_keep_labels(query, sample->labels, locks->keys),
				  locks->by_stack ? user_part(query->dict, sample->stack) : 0 };
	const uint32_t *label = dict_labels(query->dict, sample->labels)->value;
	uint32_t leaf = stack_leaf(query->dict, sample->stack);
	size_t before = locks->rows.count;
	struct lock_row *row = table_find(query->pool, &locks->rows, key);
	bool fresh = locks->rows.count > before;

	if (!row)
		return -ENOMEM;
	row->lock = fresh || row->lock == label[LABEL_LOCK] ? label[LABEL_LOCK] : 0;
	row->type = fresh || row->type == label[LABEL_TYPE] ? label[LABEL_TYPE] : 0;
	row->caller = fresh || row->caller == label[LABEL_CALLER] ? label[LABEL_CALLER] : 0;
	if (dict_frame_is_kernel(query->dict, leaf))
		row->leaf = leaf;
	row->sum.count += sample->count;
	row->sum.value += sample->value;
	row->sum.max = MAX(row->sum.max, sample->max);
	locks->count += sample->count;
	locks->ns += sample->value;
	return 0;
}

static int add_interval(void *data, const struct interval *interval)
{
	struct ranking *ranking = data;
	struct query *query = ranking->query;

	vec_foreach(sample, &interval->samples[ranking->signal]) {
		if (ranking->signal == SIGNAL_WAITS && !is_contended(query->dict, sample->labels))
			continue;
		if (query_match_sample(query, ranking->signal, sample) &&
		    add_wait(query, ranking->locks, sample) < 0)
			return -ENOMEM;
	}
	vec_foreach(timing, &interval->lock_timings) {
		uint64_t low = bucket_low(MIN(timing->bucket, BUCKET_COUNT - 1));

		if (query_match_labels(query, timing->labels))
			ranking->locks->below[MIN(LOCKS_POWERS - __builtin_clzll(low | 1),
						  LOCKS_POWERS - 1)] += timing->count;
	}
	return 0;
}

/* The frame of the call. Roll-ups keep only its function, but the label has the offset. */
static uint32_t calling_frame(struct dict *dict, const struct lock_row *row)
{
	struct frame frame = *dict_frame(dict, row->leaf);
	const char *function = dict_string(dict, frame.symbol);
	const char *rest = skip_prefix(dict_label(dict, row->sum.labels, LABEL_CALLER), function);

	if (!frame.symbol || !rest || !skip_prefix(rest, "+0x"))
		return FRAME_UNKNOWN;
	frame.offset = frame.start + strtoull(rest + 1, NULL, 16) - 1;
	return dict_add_frame(dict, &frame);
}

/* Locks are taken through inline functions in headers; the line wanted is the first outside. */
static void choose_lines(struct dict *dict, const struct source_lines *lines, struct lock_row *rows)
{
	uint32_t settled = UINT32_MAX;

	vec_foreach(line, &lines->list) {
		struct lock_row *row = &rows[line->frame];
		uint32_t function = line->function ?: dict_frame(dict, row->leaf)->symbol;

		if (line->frame == settled || !line->file || !line->line)
			continue;
		row->source = dict_add_format(dict, "%s (%s:%u)", dict_string(dict, function),
					      dict_string(dict, line->file), line->line);
		if (!has_suffix(dict_string(dict, line->file), ".h"))
			settled = line->frame;
	}
}

static int find_sources(struct query *query, struct locks *locks)
{
	uint32_t *frames = pool_alloc(query->pool, locks->rows.count, sizeof(*frames));
	__cleanup(vec_free) struct source_lines lines = { 0 };

	if (!frames)
		return -ENOMEM;
	for (size_t i = 0; i < locks->rows.count; i++)
		frames[i] = calling_frame(query->dict, &locks->rows.items[i]);
	/* Without lines the callers still have their offsets. */
	if (symbols_source_lines(query->symbols, query->asker, query->dict, frames,
				 locks->rows.count, &lines) >= 0)
		choose_lines(query->dict, &lines, locks->rows.items);
	return 0;
}

int query_locks(struct query *query, const struct locks_request *request, struct locks *locks,
		struct error *error)
{
	struct ranking ranking = { query, request->user ? SIGNAL_WAITS : SIGNAL_LOCKS, locks };
	struct scan scan = {
		.parts =
			PART_SAMPLES(ranking.signal) | (request->histogram ? PART_LOCK_TIMINGS : 0),
		.each = add_interval,
		.data = &ranking,
	};
	int r;

	if (request->user && request->histogram)
		return error_set(error, -EINVAL,
				 "futex waits are sampled, not timed, so they have no histogram");
	*locks = (struct locks){ .keys = request->keys ?: LOCKS_USUAL_KEYS,
				 .by_stack = request->user && !request->keys };
	scan.labels =
		locks->keys | (request->user ? LABEL_BIT(LABEL_LOCK) | LABEL_BIT(LABEL_TYPE) : 0);
	scan.detail = locks->by_stack ? DETAIL_FUNCTIONS : DETAIL_LEAF;
	query->filter.all = true;
	r = query_scan(query, &scan, error);
	vec_sort(&locks->rows, compare_samples);
	locks->row_count = locks->rows.count;
	locks->rows.count = apply_limit(locks->row_count, request->limit);
	if (r < 0 || request->user || !(locks->keys & LABEL_BIT(LABEL_CALLER)) ||
	    !locks->rows.count)
		return r;
	return find_sources(query, locks);
}
