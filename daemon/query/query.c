/* A query's life: its window, its scans under the limits, and its groups of labels. */
#include "daemon/query/query.h"

#include "daemon/query/coverage.h"
#include "daemon/query/filter.h"
#include "lib/runid.h"
#include "lib/text.h"
#include "lib/units.h"

/* Less overlap than this is rounding, as when one answer's end is the next question's start. */
#define GRAZE_NS NS_PER_MS
#define RUN_MARGIN_NS (2 * NS_PER_SEC)

/* What query_keep_labels() has worked out for the latest mask. */
struct kept_labels {
	label_mask mask;
	VEC(uint32_t) ids; /* Each plus 1; 0 if it is not known yet. */
};

static int read_time(const json_t *spec, const char *name, int64_t *value, struct error *error)
{
	const json_t *given = json_object_get(spec, name);

	if (!given || json_is_null(given))
		return 0;
	if (!json_is_integer(given) || json_integer_value(given) < 0)
		return error_set(error, -EINVAL, "'%s' must be nanoseconds from the epoch", name);
	*value = json_integer_value(given);
	return 1;
}

static int read_window(struct query *query, const json_t *spec, struct error *error)
{
	int since = read_time(spec, "since_ns", &query->since_ns, error);
	int until = since < 0 ? since : read_time(spec, "until_ns", &query->until_ns, error);
	uint64_t run;

	if (until < 0)
		return until;
	if (since && until && query->since_ns >= query->until_ns)
		return error_set(
			error, -EINVAL,
			"the window ends before it begins; --since must be earlier than --until");
	/* A run's id tells when it began. */
	if (!since && parse_u64(json_text(spec, "run"), &run) == 0 && run <= RUN_ID_COUNT)
		query->since_ns =
			MAX(run_started_ns((uint32_t)run, query->until_ns) - RUN_MARGIN_NS, 0);
	query->since_given = since;
	query->until_ns = MAX(query->since_ns, query->until_ns);
	return 0;
}

static int read_signal(struct query *query, const json_t *spec, struct error *error)
{
	const json_t *given = json_object_get(spec, "signal");
	int signal = SIGNAL_CPU;

	if (given && !json_is_null(given))
		signal = signal_from_name(json_text(spec, "signal"));
	if (signal < 0)
		return error_set(error, -EINVAL, "the signal must be cpu, waits or locks");
	query->signal = signal;
	return 0;
}

int query_init(struct query *query, const json_t *spec, struct error *error)
{
	int r;

	if (spec && !json_is_null(spec) && !json_is_object(spec))
		return error_set(error, -EINVAL, "a query must be an object");
	r = read_window(query, spec, error);
	if (r == 0)
		r = read_signal(query, spec, error);
	if (r == 0)
		r = filter_new(spec, &query->filter, error);
	if (r < 0)
		return r;
	query->coverage = coverage_new();
	query->kept = calloc(1, sizeof(*query->kept));
	query->pool = pool_new(query->limits);
	return query->coverage && query->kept && query->pool ? 0 : -ENOMEM;
}

int query_derive(const struct query *from, const json_t *spec, struct query *ret,
		 struct error *error)
{
	*ret = *from;
	ret->seen = (struct query_seen){ 0 };
	ret->filter = NULL;
	ret->coverage = NULL;
	ret->kept = NULL;
	ret->pool = NULL;
	return query_init(ret, spec, error);
}

void query_done(struct query *query)
{
	filter_free(TAKE(query->filter));
	coverage_free(TAKE(query->coverage));
	if (query->kept)
		vec_free(&query->kept->ids);
	free(TAKE(query->kept));
	pool_free(TAKE(query->pool));
}

int query_check(struct query *query, struct error *error)
{
	struct error unread;

	error = error ?: &unread;
	if (query->dict->failed)
		return error_set(error, -ENOMEM, "profd ran out of memory; try a shorter window");
	query->limits->measured = dict_bytes(query->dict) + (query->scan ? query->scan->bytes : 0);
	return limits_check(query->limits, error);
}

int query_read(struct query *query, struct scan *scan, struct error *error)
{
	scan->dict = query->dict;
	return history_scan(query->history, scan, error);
}

void query_reach(const struct query *query, int64_t *ret_since_ns, int64_t *ret_until_ns)
{
	history_reach(query->history, ret_since_ns, ret_until_ns);
}

struct scanning {
	struct query *query;
	const struct scan *asked;
};

static int scan_interval(void *data, const struct interval *interval)
{
	const struct scanning *scanning = data;
	int r = query_check(scanning->query, NULL);

	if (r < 0)
		return r;
	coverage_add(scanning->query, interval);
	return scanning->asked->each ? scanning->asked->each(scanning->asked->data, interval) : 0;
}

int query_scan(struct query *query, struct scan *scan, struct error *error)
{
	int64_t graze = query->until_ns - query->since_ns > 4 * GRAZE_NS ? GRAZE_NS : 0;
	struct scanning scanning = { query, scan };
	struct scan inner = *scan;
	int r = 0, limit;

	inner.since_ns = query->since_ns + graze;
	inner.until_ns = query->until_ns - (query->reaches_now ? 0 : graze);
	inner.labels |= query_filtered_labels(query);
	inner.each = scan_interval;
	inner.data = &scanning;
	query->kept->mask = 0;
	query->kept->ids.count = 0;
	coverage_begin(query, &inner);
	query->scan = &inner;
	if (inner.since_ns < inner.until_ns && query_check(query, NULL) == 0)
		r = query_read(query, &inner, error);
	query->scan = NULL;
	/* This also words the failure of a check that was made along the way. */
	limit = query_check(query, error);
	if (limit < 0 || r < 0)
		return limit < 0 ? limit : r;
	coverage_end(query, &inner);
	scan->labels_gone = inner.labels_gone;
	scan->offsets_gone = inner.offsets_gone;
	scan->stacks_folded = inner.stacks_folded;
	scan->leaves_folded = inner.leaves_folded;
	return 0;
}

struct run_span {
	struct query *query;
	uint32_t run;
	int64_t since_ns, until_ns;
};

static int extend_run_span(void *data, const struct interval *interval)
{
	struct run_span *span = data;
	bool found = false;

	for (int signal = 0; signal < SIGNAL_COUNT; signal++)
		vec_foreach(sample, &interval->samples[signal])
			found |= dict_labels(interval->dict, sample->labels)->value[LABEL_RUN] ==
				 span->run;
	vec_foreach(timing, &interval->timings)
		found |= dict_labels(interval->dict, timing->labels)->value[LABEL_RUN] == span->run;
	vec_foreach(call, &interval->calls)
		found |= dict_labels(interval->dict, call->labels)->value[LABEL_RUN] == span->run;
	if (found) {
		span->since_ns = span->until_ns ? span->since_ns : interval->start_ns;
		span->until_ns = interval->end_ns;
	}
	return query_check(span->query, NULL);
}

int query_fit_to_run(struct query *query, const json_t *spec, struct error *error)
{
	struct run_span span = { query, dict_add_string(query->dict, json_text(spec, "run")), 0,
				 0 };
	bool until_given = json_is_integer(json_object_get(spec, "until_ns"));
	struct scan scan = {
		.since_ns = query->since_ns,
		.until_ns = query->until_ns,
		.parts = (PART_SAMPLES(SIGNAL_COUNT) - 1) | PART_TIMINGS | PART_CALLS,
		.labels = LABEL_BIT(LABEL_RUN),
		.each = extend_run_span,
		.data = &span,
	};
	int r;

	if (!span.run || (query->since_given && until_given))
		return 0;
	r = query_read(query, &scan, error);
	/* Where a roll-up has taken the label, the run's ends are not known. */
	if (r < 0 || !span.until_ns || (scan.labels_gone & LABEL_BIT(LABEL_RUN)))
		return r;
	if (!query->since_given)
		query->since_ns = MAX(query->since_ns, span.since_ns - GRAZE_NS);
	if (!until_given && span.until_ns + GRAZE_NS < query->until_ns) {
		query->until_ns = span.until_ns + GRAZE_NS;
		query->reaches_now = false;
	}
	return 0;
}

static uint32_t mask_labels(struct dict *dict, uint32_t labels, label_mask mask)
{
	struct labels kept = *dict_labels(dict, labels);

	for (int label = 0; label < LABEL_COUNT; label++)
		if (!(mask & LABEL_BIT(label)))
			kept.value[label] = 0;
	return dict_add_labels(dict, &kept);
}

uint32_t query_keep_labels(struct query *query, uint32_t labels, label_mask mask)
{
	struct kept_labels *kept = query->kept;

	if (!mask)
		return 0;
	/* A scan's first mask has the cache, so that two taking turns do not keep clearing it.
	 */
	if (!kept->mask)
		kept->mask = mask;
	if (mask != kept->mask)
		return mask_labels(query->dict, labels, mask);
	while (kept->ids.count <= labels)
		if (vec_push(&kept->ids, 0) < 0)
			return mask_labels(query->dict, labels, mask);
	if (!kept->ids.items[labels])
		kept->ids.items[labels] = mask_labels(query->dict, labels, mask) + 1;
	return kept->ids.items[labels] - 1;
}

static int refuse_label(const char *name, label_mask allowed, struct error *error)
{
	struct nearest nearest = { .typed = name };
	char all[256] = "";
	size_t length = 0;

	for (int label = 0; label < LABEL_COUNT && length < sizeof(all); label++) {
		if (!(allowed & LABEL_BIT(label)))
			continue;
		nearest_offer(&nearest, label_name(label));
		length += (size_t)snprintf(all + length, sizeof(all) - length, "%s%s",
					   length ? ", " : "", label_name(label));
	}
	if (nearest.best)
		return error_set(error, -EINVAL, "cannot group by '%.64s'; did you mean '%s'?",
				 name, nearest.best);
	return error_set(error, -EINVAL, "cannot group by '%.64s'; the keys are %s", name, all);
}

int query_label_list(const struct query *query, const char *parameter, label_mask allowed,
		     label_mask *ret_mask, struct error *error)
{
	const json_t *list = json_object_get(query->parameters, parameter);
	label_mask mask = 0;
	json_t *item;
	size_t i;

	if (list && !json_is_null(list) && !json_is_array(list))
		return error_set(error, -EINVAL, "'%s' must be a list of label names", parameter);
	json_array_foreach(list, i, item) {
		const char *name = json_is_string(item) ? json_string_value(item) : "";
		int label = label_from_name(name);

		if (label < 0 || !(allowed & LABEL_BIT(label)))
			return refuse_label(name, allowed, error);
		mask |= LABEL_BIT(label);
	}
	*ret_mask = mask;
	return 0;
}

int query_put_labels(const struct query *query, uint32_t labels, label_mask mask, json_t *row)
{
	for (int label = 0; label < LABEL_COUNT; label++) {
		const char *text = dict_label(query->dict, labels, label);
		json_t *value;

		if (!(mask & LABEL_BIT(label)))
			continue;
		if (label != LABEL_PID && label != LABEL_UID && label != LABEL_CPU)
			value = json_string(text);
		else
			value = *text ? json_integer(strtoll(text, NULL, 10)) : json_null();
		if (json_put(row, label_name(label), value) < 0)
			return -ENOMEM;
	}
	return 0;
}

size_t query_row_limit(const struct query *query, size_t count)
{
	int64_t limit = json_i64(query->parameters, "limit");

	return limit > 0 ? MIN((size_t)limit, count) : count;
}
