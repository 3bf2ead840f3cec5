/* Ranks waits for kernel locks, or for futexes, by the labels that were asked for. */
#include "daemon/query/locks.h"

#include "daemon/query/groups.h"

#define USUAL_KEYS (LABEL_BIT(LABEL_LOCK) | LABEL_BIT(LABEL_TYPE) | LABEL_BIT(LABEL_CALLER))
#define ALLOWED_KEYS                                                                               \
	(USUAL_KEYS | LABEL_BIT(LABEL_CLASS) | LABEL_BIT(LABEL_OWNER) | LABEL_BIT(LABEL_PID) |     \
	 LABEL_BIT(LABEL_COMM) | LABEL_BIT(LABEL_THREAD) | LABEL_BIT(LABEL_UID) |                  \
	 LABEL_BIT(LABEL_CGROUP) | LABEL_BIT(LABEL_UNIT) | LABEL_BIT(LABEL_CONTAINER) |            \
	 LABEL_BIT(LABEL_CONTEXT) | LABEL_BIT(LABEL_DURING))
#define POWERS 64

/* In every row, whatever it is grouped by. */
static const enum label always[] = { LABEL_LOCK, LABEL_TYPE, LABEL_CALLER };

struct row {
	struct sample sum;
	uint32_t common[ARRAY_SIZE(always)]; /* 0 once two waits differ. */
	uint32_t leaf;			     /* The latest frame of its caller. */
	uint32_t source;		     /* "function (file:line)" */
};

struct ranking {
	struct query *query;
	enum signal_kind signal;
	label_mask keys;
	bool by_stack;
	VEC(struct row) rows;
	struct u64map index;
	uint64_t count, ns;
	uint64_t below[POWERS]; /* Waits shorter than each power of two, and not than the last. */
};

static void ranking_free(struct ranking *ranking)
{
	vec_free(&ranking->rows);
	u64map_free(&ranking->index);
}

/* To wait for a condition, a barrier or a thread's end is not to fight for a lock. */
static bool is_contended_futex(const struct dict *dict, uint32_t labels)
{
	const char *type = dict_label(dict, labels, LABEL_TYPE);

	return dict_labels(dict, labels)->value[LABEL_LOCK] &&
	       (streq(type, "mutex") || streq(type, "rwlock") || streq(type, "semaphore") ||
		streq(type, "futex"));
}

static uint32_t user_part(struct dict *dict, uint32_t stack)
{
	size_t depth, skip = 0;
	const uint32_t *frames = dict_stack(dict, stack, &depth);

	while (skip < depth && dict_frame_is_kernel(dict, frames[skip]))
		skip++;
	return dict_add_stack(dict, frames + skip, depth - skip);
}

static int add_wait(struct ranking *ranking, const struct sample *sample)
{
	struct dict *dict = ranking->query->dict;
	struct sample key = {
		.labels = query_keep_labels(ranking->query, sample->labels, ranking->keys),
		.stack = ranking->by_stack ? user_part(dict, sample->stack) : 0,
	};
	uint64_t *slot = u64map_slot(&ranking->index, (uint64_t)key.labels << 32 | key.stack);
	bool fresh = slot && !*slot;
	const uint32_t *frames;
	struct row *row;
	size_t depth;

	if (!slot || (fresh && vec_push(&ranking->rows, (struct row){ .sum = key }) < 0))
		return -ENOMEM;
	if (fresh) {
		*slot = ranking->rows.count;
		query_charge(ranking->query, 2 * sizeof(*row) + 3 * sizeof(struct u64map_entry));
	}
	row = &ranking->rows.items[*slot - 1];
	for (size_t i = 0; i < ARRAY_SIZE(always); i++) {
		uint32_t value = dict_labels(dict, sample->labels)->value[always[i]];

		row->common[i] = fresh || row->common[i] == value ? value : 0;
	}
	frames = dict_stack(dict, sample->stack, &depth);
	if (depth && dict_frame_is_kernel(dict, frames[0]))
		row->leaf = frames[0];
	row->sum.count += sample->count;
	row->sum.value += sample->value;
	row->sum.max = MAX(row->sum.max, sample->max);
	ranking->count += sample->count;
	ranking->ns += sample->value;
	return 0;
}

static int add_interval(void *data, const struct interval *interval)
{
	struct ranking *ranking = data;
	struct query *query = ranking->query;

	vec_foreach(sample, &interval->samples[ranking->signal]) {
		if (ranking->signal == SIGNAL_WAITS &&
		    !is_contended_futex(query->dict, sample->labels))
			continue;
		if (query_match_sample(query, ranking->signal, sample) &&
		    add_wait(ranking, sample) < 0)
			return -ENOMEM;
	}
	vec_foreach(timing, &interval->lock_timings) {
		uint64_t low = bucket_low(MIN(timing->bucket, BUCKET_COUNT - 1));

		if (query_match_labels(query, timing->labels))
			ranking->below[MIN(POWERS - __builtin_clzll(low | 1), POWERS - 1)] +=
				timing->count;
	}
	return 0;
}

static int longest_first(const void *a, const void *b)
{
	const struct sample *left = a, *right = b;

	return COMPARE(right->value, left->value) ?: COMPARE(left->labels, right->labels);
}

/* The place of the call. Roll-ups keep only its function, but the label has the offset. */
static uint32_t calling_frame(struct dict *dict, const struct row *row)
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
static void choose_lines(struct dict *dict, const struct source_lines *lines, struct row *rows)
{
	uint32_t settled = UINT32_MAX;

	vec_foreach(line, &lines->list) {
		struct row *row = &rows[line->frame];
		uint32_t function = line->function ?: dict_frame(dict, row->leaf)->symbol;

		if (line->frame == settled || !line->file || !line->line)
			continue;
		row->source = dict_add_format(dict, "%s (%s:%u)", dict_string(dict, function),
					      dict_string(dict, line->file), line->line);
		if (!has_suffix(dict_string(dict, line->file), ".h"))
			settled = line->frame;
	}
}

static int find_sources(struct ranking *ranking, size_t count)
{
	struct query *query = ranking->query;
	__cleanup(vec_free) VEC(uint32_t) frames = { 0 };
	__cleanup(vec_free) struct source_lines lines = { 0 };

	if (ranking->signal != SIGNAL_LOCKS || !(ranking->keys & LABEL_BIT(LABEL_CALLER)) ||
	    !query->symbols || !count)
		return 0;
	for (size_t i = 0; i < count; i++)
		if (vec_push(&frames, calling_frame(query->dict, &ranking->rows.items[i])) < 0)
			return -ENOMEM;
	/* Without lines the callers still have their offsets. */
	if (symbols_source_lines(query->symbols, query->dict, frames.items, count, &lines) >= 0)
		choose_lines(query->dict, &lines, ranking->rows.items);
	return 0;
}

static json_t *row_json(const struct ranking *ranking, const struct row *row)
{
	struct dict *dict = ranking->query->dict;
	json_auto_t *json = json_object();
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(always); i++)
		r |= json_put(json, label_name(always[i]),
			      row->common[i] ? json_string(dict_string(dict, row->common[i]))
					     : json_null());
	r |= query_put_labels(ranking->query, row->sum.labels, ranking->keys, json);
	r |= json_put(json, "site", json_incref(json_object_get(json, "caller")));
	if (row->source)
		r |= json_put(json, "caller", json_string(dict_string(dict, row->source)));
	r |= json_put(json, "count", json_integer((json_int_t)row->sum.count));
	r |= json_put(json, "wait_ns", json_integer((json_int_t)row->sum.value));
	r |= json_put(json, "max_ns",
		      signals[ranking->signal].has_max ? json_integer((json_int_t)row->sum.max)
						       : json_null());
	if (ranking->by_stack)
		r |= put_frames(json, dict, row->sum.stack);
	return r < 0 ? NULL : TAKE(json);
}

static json_t *buckets_json(const uint64_t below[static POWERS])
{
	json_auto_t *buckets = json_array();
	size_t first = 0, end = POWERS;

	while (first < end && !below[first])
		first++;
	while (first < end && !below[end - 1])
		end--;
	for (size_t i = first; i < end; i++)
		if (json_push(buckets,
			      json_pack("{sI sI}", "le_ns", (json_int_t)((UINT64_C(1) << i) - 1),
					"count", (json_int_t)below[i])) < 0)
			return NULL;
	return TAKE(buckets);
}

static int reply(struct ranking *ranking, bool histogram, json_t **ret)
{
	size_t shown = query_row_limit(ranking->query, ranking->rows.count);
	json_auto_t *json =
		json_pack("{s[] sI sI sI}", "rows", "row_count", (json_int_t)ranking->rows.count,
			  "count", (json_int_t)ranking->count, "wait_ns", (json_int_t)ranking->ns);
	int r = json ? 0 : -ENOMEM;

	vec_sort(&ranking->rows, longest_first);
	if (r == 0)
		r = find_sources(ranking, shown);
	for (size_t i = 0; r == 0 && i < shown; i++)
		r = json_push(json_object_get(json, "rows"),
			      row_json(ranking, &ranking->rows.items[i]));
	if (r == 0 && histogram)
		r = json_put(json, "buckets", buckets_json(ranking->below));
	if (r == 0)
		*ret = TAKE(json);
	return r;
}

int query_locks(struct query *query, json_t **ret, struct error *error)
{
	bool user = json_flag(query->parameters, "user");
	bool histogram = json_flag(query->parameters, "histogram");
	__cleanup(ranking_free) struct ranking ranking = {
		.query = query,
		.signal = user ? SIGNAL_WAITS : SIGNAL_LOCKS,
	};
	struct scan scan = {
		.parts = PART_SAMPLES(ranking.signal) | (histogram ? PART_LOCK_TIMINGS : 0),
		.each = add_interval,
		.data = &ranking,
	};
	int r = query_label_list(query, "by", ALLOWED_KEYS, &ranking.keys, error);

	if (r < 0)
		return r;
	if (user && histogram)
		return error_set(error, -EINVAL,
				 "futex waits are sampled, not timed, so they have no histogram");
	ranking.by_stack = user && !ranking.keys;
	ranking.keys = ranking.keys ?: USUAL_KEYS;
	scan.labels = ranking.keys | (user ? LABEL_BIT(LABEL_LOCK) | LABEL_BIT(LABEL_TYPE) : 0);
	scan.detail = ranking.by_stack ? DETAIL_FUNCTIONS : DETAIL_LEAF;
	query_show_idle(query);
	r = query_scan(query, &scan, error);
	if (r < 0)
		return r;
	if (!ranking.rows.count)
		query_explain_empty(query, user ? "waits for contended futexes" : "lock waits");
	return reply(&ranking, histogram, ret);
}
