#include "daemon/query/inlining.h"

#include "daemon/store/inlines.h"
#include "daemon/symbols/inlines.h"

/* A file that is on less of the stacks gets no note. */
#define NOTE_PERCENT 1
#define NOTES_MAX 3
/* If less of a window has offsets, the shares of inlined functions would only mislead. */
#define LEAST_DETAIL_PERCENT 50
#define TOO_LARGE (-EOVERFLOW)
#define SPLIT_DWARF (-EOPNOTSUPP)

/* An object on the stacks that may have inlined calls. */
struct inline_source {
	uint32_t object;
	uint64_t value; /* Of the samples that have it on their stacks. */
	size_t counted; /* The last row of this batch that was added, counted from 1. */
	int result;	/* Of the probe for its DWARF, and then of the lookup. */
	bool kept;	/* The store has some of its calls. */
};

struct search {
	struct inlining *inlining;
	struct query *query;
	struct inline_lookup lookup;
	uint64_t total;
	/* The second scan, and the most that it may use. */
	struct sums detailed;
	size_t most_bytes;
	int64_t deadline_ns;
};

static void search_end(struct search *search)
{
	inline_lookup_end(&search->lookup);
	sums_clear(&search->detailed);
}

static int heaviest_first(const void *a, const void *b)
{
	return COMPARE(((const struct inline_source *)b)->value,
		       ((const struct inline_source *)a)->value);
}

int inlining_list_sources(struct inlining *inlining, const struct sums *sums)
{
	const struct dict *dict = sums->query->dict;

	if (sums->query->filter.no_inline)
		return 0;
	vec_foreach(source, &inlining->sources)
		source->counted = 0;
	for (size_t number = 1; number <= sums->rows.count; number++) {
		const struct sample *row = &sums->rows.items[number - 1];
		size_t depth;
		const uint32_t *frames = dict_stack(dict, row->stack, &depth);

		for (uint32_t i = 0, last = 0; i < depth; i++) {
			uint32_t object = dict_frame(dict, frames[i])->object;
			struct inline_source *source;

			if (object == last || !may_have_inlines(dict_object(dict, last = object)))
				continue;
			source = table_find(sums->query->pool, &inlining->sources, object);
			if (!source)
				return -ENOMEM;
			source->value += source->counted == number ? 0 : row->value;
			source->counted = number;
		}
	}
	return 0;
}

static int read_kept(const struct query *query, uint32_t object, struct inline_table *ret)
{
	struct object_inlines kept = {
		.key = dict_string(query->dict, dict_object(query->dict, object)->key),
	};
	int r = store_read_inlines(query->history->reader, query->asker->uid, &kept);

	*ret = kept.table;
	return r;
}

/* 1 if there is anything to look up. */
static int probe_sources(struct search *search)
{
	bool any = false;

	vec_foreach(source, &search->inlining->sources) {
		__cleanup(inline_table_free) struct inline_table table = { 0 };
		int r = query_check(search->query, NULL);

		if (r < 0 || (r = read_kept(search->query, source->object, &table)) < 0)
			return r;
		source->kept = table.by_offset.count;
		source->result =
			inline_lookup_probe(&search->lookup, search->query->dict, source->object);
		any |= source->kept || source->result == 0;
	}
	return any;
}

static size_t bytes_used(const struct query *query)
{
	return query->limits->measured + query->limits->charged;
}

static int add_detailed(void *data, const struct interval *interval)
{
	struct search *search = data;

	if (bytes_used(search->query) > search->most_bytes ||
	    clock_ns(CLOCK_MONOTONIC) > search->deadline_ns)
		return TOO_LARGE;
	return sums_add(&search->detailed, interval);
}

/* It stops at half of what the limits leave, so that the query can still answer without it. */
static int scan_again(struct search *search, const struct scan *like, struct error *error)
{
	const struct query_limits *limits = search->query->limits;
	struct scan scan = *like;

	search->most_bytes = (bytes_used(search->query) + limits->turns->memory) / 2;
	search->deadline_ns = clock_ns(CLOCK_MONOTONIC) / 2 + limits->deadline_ns / 2;
	scan.detail = DETAIL_OFFSETS;
	scan.each = add_detailed;
	scan.data = search;
	return query_scan(search->query, &scan, error);
}

/* After a roll-up, every frame is at the start of its function. */
static bool has_offset(const struct query *query, uint32_t id)
{
	const struct frame *frame = dict_frame(query->dict, id);

	return !query->seen.offsets_gone || (frame->symbol && frame->offset != frame->start &&
					     !dict_frame_is_managed(query->dict, id));
}

/* Lists each frame that has an offset once, and gives the share of the samples that have any. */
static int list_frames(const struct search *search, const struct sums *sums,
		       struct frame_groups *ret, double *ret_percent)
{
	struct query *query = search->query;
	bool *listed = pool_alloc(query->pool, query->dict->frames.count, sizeof(*listed));
	ARRAY(uint32_t) ids = { 0 };
	uint64_t detailed = 0;

	if (!listed)
		return -ENOMEM;
	vec_foreach(row, &sums->rows) {
		size_t depth;
		const uint32_t *frames = dict_stack(query->dict, row->stack, &depth);
		bool any = false;

		for (size_t i = 0; i < depth; i++) {
			if (!has_offset(query, frames[i]))
				continue;
			if (!listed[frames[i]] && array_push(query->pool, &ids, frames[i]) < 0)
				return -ENOMEM;
			listed[frames[i]] = any = true;
		}
		detailed += any ? row->value : 0;
	}
	*ret_percent = percent_of(detailed, sums->total.value);
	return frame_groups_make(ret, query->dict, ids.items, ids.count);
}

static int add_calls(struct search *search, struct inline_source *source,
		     const struct object_frames *frames)
{
	__cleanup(inline_table_free) struct inline_table table = { 0 };
	struct query *query = search->query;
	bool whole = true;
	int r = source->kept ? read_kept(query, source->object, &table) : 0;

	if (r == 0 && source->result == 0)
		source->result = inline_lookup_frames(&search->lookup, frames, &table);
	for (size_t i = 0; r == 0 && i < frames->count; i++) {
		uint32_t *stack =
			array_at(query->pool, &search->inlining->by_frame, frames->ids[i]);
		uint32_t inlined[INLINE_DEPTH_MAX] = { 0 };
		struct inline_chain chain;

		if (!stack)
			return -ENOMEM;
		whole &= inline_table_get(&table, dict_frame(query->dict, frames->ids[i])->offset,
					  &chain);
		for (size_t j = 0; j < chain.depth; j++)
			inlined[chain.depth - 1 - j] =
				dict_add_inlined_frame(query->dict, source->object, chain.names[j]);
		*stack = dict_add_stack(query->dict, inlined, chain.depth);
		search->inlining->any |= chain.depth > 0;
	}
	if (whole)
		source->result = 0;
	else if (source->kept && source->result == -ENODATA)
		source->result = HELPER_GONE;
	else if (source->result == 0)
		source->result = SPLIT_DWARF;
	return r < 0 ? r : query_check(query, NULL);
}

/* The heaviest objects come first, in case time runs out. */
static int look_up(struct search *search, const struct sums *sums)
{
	__cleanup(frame_groups_free) struct frame_groups groups = { 0 };
	struct query *query = search->query;
	struct object_frames *by_object =
		pool_alloc(query->pool, query->dict->objects.count, sizeof(*by_object));
	double percent = 0;
	int r = by_object ? list_frames(search, sums, &groups, &percent) : -ENOMEM;

	if (r == 0 && query->seen.offsets_gone && percent < LEAST_DETAIL_PERCENT) {
		query_notice(
			query,
			"inlined functions are not shown: most of this window was rolled up, and has only the functions that hold them");
		return 0;
	}
	if (r == 0 && query->seen.offsets_gone)
		query_notice(
			query,
			"inlined functions get less than their share: %.0f%% of this profile was rolled up, and has only the functions that hold them",
			MAX(100 - percent, 1));
	for (struct object_frames frames = { 0 }; r == 0 && frame_groups_next(&groups, &frames);)
		by_object[frames.object] = frames;
	vec_foreach(source, &search->inlining->sources)
		if (r == 0 && (source->kept || source->result == 0))
			r = add_calls(search, source, &by_object[source->object]);
	return r;
}

static const char *failure_text(int result)
{
	if (result == HELPER_GONE)
		return "it or its debug file is gone, or has changed since it was sampled";
	if (result == -EACCES)
		return "you may not read it or its debug file";
	if (result == HELPER_TIMED_OUT)
		return "reading it took too long; see 'timeout' under [symbols] in profd.conf";
	if (result == SPLIT_DWARF)
		return "its .dwo or .dwp files are gone, are of another build, or are not for you to read";
	return helper_failure(result);
}

static void note_failures(const struct search *search)
{
	const struct dict *dict = search->query->dict;
	size_t notes = 0;

	vec_foreach(source, &search->inlining->sources)
		if (source->result < 0 && source->result != -ENODATA &&
		    percent_of(source->value, search->total) >= NOTE_PERCENT && notes++ < NOTES_MAX)
			query_notice(search->query,
				     "%s functions inlined in %.200s are missing: %s",
				     source->kept ? "some" : "any",
				     dict_string(dict, dict_object(dict, source->object)->name),
				     failure_text(source->result));
}

/*
 * The sources of the whole window are listed. If `has_offsets` is false and there are inlined
 * calls, the rows of `sums` are replaced with those of a scan like `scan`, but with offsets.
 */
static int find_calls(struct inlining *inlining, struct sums *sums, bool has_offsets,
		      const struct scan *scan, struct error *error)
{
	struct query *query = inlining->query;
	__cleanup(search_end) struct search search = {
		inlining,
		query,
		inline_lookup_start(query->symbols, query->asker, true,
				    (query->limits->deadline_ns - clock_ns(CLOCK_MONOTONIC)) / 2),
		.total = sums->total.value,
		.detailed = { .query = query, .signal = sums->signal, .labels = sums->labels },
	};
	int r;

	vec_sort(&inlining->sources, heaviest_first);
	r = probe_sources(&search);
	if (r > 0) {
		r = has_offsets ? 0 : scan_again(&search, scan, error);
		if (r == 0)
			r = look_up(&search, has_offsets ? sums : &search.detailed);
	}
	if (r == TOO_LARGE)
		query_notice(query, "inlined functions are not shown: this window is too large for "
				    "that; choose a shorter one");
	else if (r < 0)
		return r;
	note_failures(&search);
	query->seen.offsets_gone &= inlining->keep_offsets;
	if (inlining->any && !has_offsets) {
		struct sums plain = *sums;

		*sums = search.detailed;
		search.detailed = plain;
	}
	return 0;
}

static uint32_t shown_frame(const struct inlining *inlining, uint32_t id)
{
	struct frame frame = *dict_frame(inlining->query->dict, id);

	if (inlining->keep_offsets || frame.offset == frame.start || !(frame.symbol || frame.start))
		return id;
	frame.offset = frame.start;
	return dict_add_named_frame(inlining->query->dict, frame);
}

/* No stack grows past the store's limit, on which views rely: its outer calls are left out. */
static uint32_t shown_stack(const struct inlining *inlining, uint32_t stack)
{
	struct dict *dict = inlining->query->dict;
	uint32_t shown[STORE_MAX_DEPTH];
	size_t depth, count = 0;
	const uint32_t *frames = dict_stack(dict, stack, &depth);

	depth = MIN(depth, ARRAY_SIZE(shown));
	for (size_t i = 0; i < depth; i++) {
		size_t calls;
		const uint32_t *inlined = dict_stack(dict,
						     frames[i] < inlining->by_frame.count
							     ? inlining->by_frame.items[frames[i]]
							     : 0,
						     &calls);

		if (count + calls + depth - i <= ARRAY_SIZE(shown))
			for (size_t j = 0; j < calls; j++)
				shown[count++] = inlined[j];
		shown[count++] = shown_frame(inlining, frames[i]);
	}
	return count ? dict_add_stack(dict, shown, count) : 0;
}

int inlining_apply(struct inlining *inlining, struct sums *sums)
{
	struct sums old = *sums;
	struct pool *pool = sums->query->pool;
	int r = 0;

	if (!inlining->any)
		return 0;
	memset(&sums->rows, 0, sizeof(sums->rows));
	memset(&sums->by_stack, 0, sizeof(sums->by_stack));
	for (size_t i = 0; r == 0 && i < old.rows.count; i++) {
		const struct sample *row = &old.rows.items[i];
		uint32_t *stack = array_at(pool, &inlining->by_stack, row->stack);
		struct sample *sum;

		if (!stack)
			return -ENOMEM;
		*stack = *stack ?: shown_stack(inlining, row->stack);
		sum = table_find(pool, &sums->rows, (struct sample_key){ row->labels, *stack });
		if (!sum)
			return -ENOMEM;
		sum->count += row->count;
		sum->value += row->value;
		sum->max = MAX(sum->max, row->max);
		r = i % ROWS_BETWEEN_CHECKS ? 0 : query_check(sums->query, NULL);
	}
	sums_clear(&old);
	return r;
}

int inlining_prepare(struct inlining *inlining, struct query *query, struct scan *scan,
		     struct error *error)
{
	__cleanup(sums_clear) struct sums sums = { .query = query, .signal = query->signal };
	int r;

	*inlining = (struct inlining){ query, .keep_offsets = scan->detail == DETAIL_OFFSETS };
	if (query->filter.no_inline)
		return 0;
	r = sums_scan(&sums, DETAIL_FUNCTIONS, error);
	if (r == 0)
		r = inlining_list_sources(inlining, &sums);
	if (r == 0)
		r = find_calls(inlining, &sums, false, scan, error);
	if (inlining->any)
		scan->detail = DETAIL_OFFSETS;
	return r;
}

int inlining_rescan(struct inlining *inlining, struct sums *sums, struct error *error)
{
	struct scan scan = { .parts = PART_SAMPLES(sums->signal),
			     .step_ns = sums->step_ns,
			     .labels = sums->labels };
	int r;

	if (sums->query->filter.no_inline)
		return 0;
	r = find_calls(inlining, sums, inlining->keep_offsets, &scan, error);
	return r < 0 ? r : inlining_apply(inlining, sums);
}

int sums_scan_inlined(struct sums *sums, enum detail detail, struct error *error)
{
	struct inlining inlining = { sums->query, .keep_offsets = detail == DETAIL_OFFSETS };
	int r = sums_scan(sums, detail, error);

	if (r == 0)
		r = inlining_list_sources(&inlining, sums);
	return r < 0 ? r : inlining_rescan(&inlining, sums, error);
}
