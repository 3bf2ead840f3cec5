#include "daemon/query/filter.h"

#include "daemon/query/descendants.h"

enum verdict {
	KNOWN = 1,
	MATCHES = 2,
	SLOW = 4, /* It matches, and is inside a call that passes `slower_than_ns`, if that is set.
		   */
	IDLE = 8,
};

label_mask query_filtered_labels(const struct query *query)
{
	const struct filter *filter = &query->filter;
	label_mask labels = 0;

	for (int label = 0; label < LABEL_COUNT; label++)
		if (filter->patterns[label] || filter->globs[label] || filter->numbers[label].items)
			labels |= LABEL_BIT(label);
	if (filter->under)
		labels |= UNDER_LABELS;
	if (filter->slower_than_ns)
		labels |= LABEL_BIT(LABEL_DURING) | LABEL_BIT(LABEL_DURING_BUCKETS);
	return labels;
}

bool query_is_filtered(const struct query *query)
{
	const struct filter *filter = &query->filter;

	return filter->dso || filter->kernel || filter->user || query_filtered_labels(query);
}

bool query_matches_all(const struct query *query, enum signal_kind signal)
{
	return signal != SIGNAL_WAITS && !signals[signal].measure && !query_is_filtered(query);
}

static bool number_matches(const struct number_list *wanted, const char *text)
{
	int64_t number = strtoll(text, NULL, 10);

	for (size_t i = 0; *text && i < wanted->count; i++)
		if (wanted->items[i] == number)
			return true;
	return false;
}

static bool labels_match(const struct filter *filter, const struct dict *dict, uint32_t labels)
{
	for (int label = 0; label < LABEL_COUNT; label++) {
		if (filter->numbers[label].items &&
		    !number_matches(&filter->numbers[label], dict_label(dict, labels, label)))
			return false;
		if (filter->globs[label] &&
		    !glob_matches(filter->globs[label], dict_label(dict, labels, label)))
			return false;
		if (filter->patterns[label] &&
		    !label_matches(dict, labels, label, filter->patterns[label]))
			return false;
	}
	return true;
}

/* A deadlock's circle may pass through processes that the filter leaves out. */
bool query_may_need(const void *data, uint32_t labels)
{
	const struct query *query = data;

	return dict_labels(query->dict, labels)->value[LABEL_DEADLOCK] ||
	       labels_match(&query->filter, query->dict, labels);
}

/* Whether the call that the filter names, or without that any call, was slow enough. */
static bool inside_slow_call(const struct query *query, uint32_t labels)
{
	const char *pattern = query->filter.patterns[LABEL_DURING];
	const char *name = dict_label(query->dict, labels, LABEL_DURING);
	const char *bucket = dict_label(query->dict, labels, LABEL_DURING_BUCKETS);

	for (; *name && *bucket;
	     name = label_skip_parts(name, 1), bucket = label_skip_parts(bucket, 1))
		if ((!pattern || piece_matches(pattern, name, label_part_length(name))) &&
		    bucket_is_slow((uint32_t)strtoul(bucket, NULL, 10),
				   query->filter.slower_than_ns))
			return true;
	return false;
}

static uint8_t examine_labels(struct query *query, uint32_t labels)
{
	const struct labels *set = dict_labels(query->dict, labels);
	uint8_t verdict = KNOWN | MATCHES;

	if (!labels_match(&query->filter, query->dict, labels) ||
	    (query->filter.under && !descendants_match(query, labels)))
		return KNOWN;
	query_note_container(query, labels);
	if (!query->filter.slower_than_ns || inside_slow_call(query, labels))
		verdict |= SLOW;
	if (set->value[LABEL_IDLE] && !set->value[LABEL_DURING])
		verdict |= IDLE;
	return verdict;
}

static void note_summed_threads(struct query *query, uint32_t labels)
{
	const uint32_t *label = dict_labels(query->dict, labels)->value;

	query->cache.met_summed_threads = label[LABEL_THREAD] && !label[LABEL_TID] &&
					  (!label[LABEL_IDLE] || query->filter.all);
	if (query->cache.met_summed_threads)
		query_notice(
			query,
			"some threads in this window were summed with others of their name, and --tid cannot find those");
}

static inline uint8_t verdict_on_labels(struct query *query, uint32_t labels)
{
	uint8_t *verdict = array_at(query->pool, &query->cache.label_verdicts, labels);

	if (verdict && !*verdict)
		*verdict = examine_labels(query, labels);
	if (query->filter.numbers[LABEL_TID].items && !query->cache.met_summed_threads)
		note_summed_threads(query, labels);
	return verdict ? *verdict : examine_labels(query, labels);
}

bool query_match_labels(struct query *query, uint32_t labels)
{
	return verdict_on_labels(query, labels) & MATCHES;
}

bool query_in_kernel(const struct query *query, const struct sample *sample)
{
	const struct frame *leaf = dict_frame(query->dict, stack_leaf(query->dict, sample->stack));
	enum object_kind kind = dict_object(query->dict, leaf->object)->kind;
	const char *context;

	if (kind != OBJECT_PSEUDO)
		return kind == OBJECT_KERNEL;
	context = dict_label(query->dict, sample->labels, LABEL_CONTEXT);
	return *context && !streq(context, "user");
}

bool query_match_dso(struct query *query, uint32_t frame)
{
	uint32_t object = dict_frame(query->dict, frame)->object;
	uint8_t uncached = 0;
	uint8_t *verdict =
		array_at(query->pool, &query->cache.object_verdicts, object) ?: &uncached;

	if (!*verdict)
		*verdict = object_matches(query->dict, object, query->filter.dso) ? MATCHES : KNOWN;
	return *verdict == MATCHES;
}

bool query_match_frame(struct query *query, uint32_t frame)
{
	return (!query->filter.kernel || dict_frame_is_kernel(query->dict, frame)) &&
	       (!query->filter.dso || query_match_dso(query, frame));
}

static void note_measure(struct query *query, label_mask measure, uint32_t labels)
{
	uint32_t value = dict_labels(query->dict, labels)->value[__builtin_ctzll(measure)];

	query->seen.measure = query->seen.measure ?: value;
	if (value != query->seen.measure)
		query->seen.other_measure = value;
}

bool query_match_sample(struct query *query, enum signal_kind signal, const struct sample *sample)
{
	const struct filter *filter = &query->filter;
	uint8_t verdict = verdict_on_labels(query, sample->labels);

	if (!(verdict & SLOW))
		return false;
	if ((filter->kernel || filter->user) && query_in_kernel(query, sample) != filter->kernel)
		return false;
	if (filter->dso && !query_match_dso(query, stack_leaf(query->dict, sample->stack)))
		return false;
	if (signals[signal].measure)
		note_measure(query, signals[signal].measure, sample->labels);
	if (signal != SIGNAL_WAITS || !(verdict & IDLE) || filter->all)
		return true;
	query->seen.hidden_ns += sample->value;
	return false;
}
