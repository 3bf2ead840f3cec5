/* Gathers spans, losses and notices from the intervals that a query reads, and words its header. */
#include "daemon/query/coverage.h"

#include <stdarg.h>

#include "daemon/query/filter.h"
#include "lib/text.h"
#include "lib/timestamp.h"
#include "lib/u64map.h"

#define NOTICES_MAX 32

static const struct topic {
	const char *name;
	uint32_t parts;
} topics[] = {
	{ "daemon", ~0U },
	{ "cpu", PART_SAMPLES(SIGNAL_CPU) },
	{ "waits", PART_SAMPLES(SIGNAL_WAITS) },
	{ "locks", PART_SAMPLES(SIGNAL_LOCKS) | PART_LOCK_TIMINGS },
	{ "latency", PART_TIMINGS | PART_CALLS | PART_EVENTS },
	{ "cgroups", PART_ACCOUNTS },
};

struct coverage {
	/* The topics that this scan is the first to read, as strings of the dictionary; else 0. */
	uint32_t fresh[ARRAY_SIZE(topics)];
	bool read[ARRAY_SIZE(topics)];
	bool scanned, waits_read;
	uint64_t hidden_ns;
	struct u64map losses; /* By cause. */
	struct u64map held;   /* Nanoseconds, by topic and sentence. */
	struct u64map calls;  /* Those watched, if the filter names one. */
	VEC(uint32_t) notices;
	label_mask labels_gone;
	uint32_t empty;
	bool offsets_gone, stacks_folded, leaves_folded;
};

struct coverage *coverage_new(void)
{
	return calloc(1, sizeof(struct coverage));
}

void coverage_free(struct coverage *coverage)
{
	if (!coverage)
		return;
	u64map_free(&coverage->losses);
	u64map_free(&coverage->held);
	u64map_free(&coverage->calls);
	vec_free(&coverage->notices);
	free(coverage);
}

void query_notice(struct query *query, const char *format, ...)
{
	va_list arguments;
	char text[1024];
	uint32_t id;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	id = dict_add_string(query->dict, text);
	vec_foreach(notice, &query->coverage->notices)
		if (*notice == id)
			return;
	if (vec_push(&query->coverage->notices, id) < 0)
		query->dict->failed = true;
}

void coverage_begin(struct query *query, const struct scan *scan)
{
	struct coverage *coverage = query->coverage;

	for (size_t i = 0; i < ARRAY_SIZE(topics); i++) {
		bool fresh = (scan->parts & topics[i].parts) && !coverage->read[i];

		coverage->fresh[i] = fresh ? dict_add_string(query->dict, topics[i].name) : 0;
		coverage->read[i] |= fresh;
	}
	coverage->hidden_ns = query->seen.hidden_ns;
}

static void add_counter(struct query *query, const struct counter *counter)
{
	struct coverage *coverage = query->coverage;
	uint64_t *sum;

	if (counter->kind == COUNTER_LOSS)
		sum = u64map_slot(&coverage->losses, counter->name);
	else
		sum = u64map_slot(&coverage->held, (uint64_t)counter->topic << 32 | counter->name);
	if (sum)
		*sum += counter->value;
	else
		query->dict->failed = true;
}

static void add_machine(struct query *query, const struct interval *interval)
{
	struct query_seen *seen = &query->seen;
	struct machine before = seen->machine;

	if (!seen->intervals++)
		seen->first_kernel = interval->machine.kernel;
	else if (before.boot_id != interval->machine.boot_id)
		seen->rebooted = true;
	seen->observed_ns += interval->duration_ns;
	seen->machine = interval->machine;
	for (size_t i = 0; i < MACHINE_FIELD_COUNT; i++)
		seen->machine.value[i] += before.value[i];
}

void coverage_add(struct query *query, const struct interval *interval)
{
	struct query_seen *seen = &query->seen;
	bool during = query_filtered_labels(query) & LABEL_BIT(LABEL_DURING);

	if (!seen->until_ns || interval->start_ns < seen->since_ns)
		seen->since_ns = interval->start_ns;
	seen->until_ns = MAX(seen->until_ns, interval->end_ns);
	if (!query->coverage->scanned)
		add_machine(query, interval);
	vec_foreach(counter, &interval->counters) {
		if (during && counter->kind == COUNTER_PROBE &&
		    u64map_set(&query->coverage->calls, counter->topic, 1) < 0)
			query->dict->failed = true;
		if (!counter->topic ||
		    (counter->kind != COUNTER_LOSS && counter->kind != COUNTER_NOTICE))
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(topics); i++)
			if (query->coverage->fresh[i] == counter->topic)
				add_counter(query, counter);
	}
}

void coverage_end(struct query *query, const struct scan *scan)
{
	struct coverage *coverage = query->coverage;

	coverage->scanned = true;
	/* A second pass over the waits has hidden the same ones again. */
	if (coverage->waits_read)
		query->seen.hidden_ns = coverage->hidden_ns;
	if (scan->parts & PART_SAMPLES(SIGNAL_WAITS))
		coverage->waits_read = true;
	coverage->labels_gone |= scan->labels_gone & scan->labels;
	coverage->offsets_gone |= scan->offsets_gone && scan->detail == DETAIL_OFFSETS;
	coverage->stacks_folded |= scan->stacks_folded && scan->detail != DETAIL_LEAF;
	coverage->leaves_folded |= scan->leaves_folded;
}

static void notice_span(struct query *query)
{
	const struct query_seen *seen = &query->seen;
	int64_t asked = query->until_ns - query->since_ns, span = seen->until_ns - seen->since_ns;
	int64_t early = query->since_ns - seen->since_ns, late = seen->until_ns - query->until_ns;
	int64_t wider = MAX(early, 0) + MAX(late, 0);
	int64_t gaps = span - (int64_t)MIN(seen->observed_ns, (uint64_t)MAX(span, 0));
	int64_t slack = CLAMP(asked / 20, NS_PER_SEC, NS_PER_MIN);
	/* A time that was typed or pasted is meant exactly, unlike one that counts from now. */
	bool exact = query->since_given && query->since_ns % NS_PER_MS == 0;

	if (wider > slack)
		query_notice(query, "the window was widened by %s to whole stored intervals",
			     format_duration((uint64_t)wider).text);
	else if (exact && early >= NS_PER_MS)
		query_notice(
			query,
			"this answer overlaps the time before --since by %s, because an interval is stored whole",
			format_duration((uint64_t)early).text);
	if (query->since_given && query->since_ns && -early > slack)
		query_notice(query, "nothing was recorded in the first %s of the window asked for",
			     format_duration((uint64_t)-early).text);
	if (gaps > MAX(span / 1000, NS_PER_SEC))
		query_notice(query, "this window has gaps: nothing was recorded for %s of it",
			     format_duration((uint64_t)gaps).text);
	if (seen->rebooted)
		query_notice(query, "the machine was rebooted during this window");
}

static void notice_stored(struct query *query)
{
	const struct coverage *coverage = query->coverage;
	size_t count = 0;

	u64map_foreach(entry, &coverage->held) {
		const char *sentence = dict_string(query->dict, (uint32_t)entry->key);

		if (count++ == NOTICES_MAX) {
			query_notice(query, "%zu more notices are left out",
				     coverage->held.count - NOTICES_MAX);
			break;
		}
		if (entry->value >= query->seen.observed_ns / 100 * 99)
			query_notice(query, "%s", sentence);
		else
			query_notice(query, "%s (for %s of this window)", sentence,
				     format_duration(entry->value).text);
	}
}

static void notice_roll_ups(struct query *query)
{
	const struct coverage *coverage = query->coverage;

	if (coverage->offsets_gone || coverage->stacks_folded || coverage->leaves_folded)
		query_notice(query, "part of this window was rolled up%s%s%s",
			     coverage->offsets_gone
				     ? "; it has only functions, not the places inside them"
				     : "",
			     coverage->stacks_folded
				     ? "; the callers of its rare stacks are folded into [other]"
				     : "",
			     coverage->leaves_folded ? "; its rare functions are summed as [other]"
						     : "");
	for (int label = 0; label < LABEL_COUNT; label++)
		if (coverage->labels_gone & LABEL_BIT(label))
			query_notice(
				query,
				"part of this window is so old that it no longer has the label '%s': there it matches no filter and shows as '-'",
				label_name(label));
}

static uint32_t why_no_interval(struct query *query, int64_t oldest, int64_t newest)
{
	if (!newest)
		return dict_add_string(query->dict, "nothing has been recorded yet");
	if (query->until_ns <= oldest)
		return dict_add_format(query->dict, "this window ends %s before the oldest record",
				       format_duration((uint64_t)(oldest - query->until_ns)).text);
	if (query->since_ns >= newest)
		return dict_add_format(query->dict, "this window begins %s after the newest record",
				       format_duration((uint64_t)(query->since_ns - newest)).text);
	return dict_add_string(query->dict, "nothing was recorded in this window: profd was not "
					    "running, or the machine was down or asleep");
}

/* If "during" names no call that was watched in the window, says so. Else 0. */
static uint32_t why_not_during(struct query *query)
{
	struct nearest nearest = { .typed = json_text(filter_json(query->filter), "during") };

	if (!*nearest.typed)
		return 0;
	u64map_foreach(call, &query->coverage->calls) {
		const char *name = dict_string(query->dict, (uint32_t)call->key);

		if (glob_matches(nearest.typed, name))
			return 0;
		nearest_offer(&nearest, name);
	}
	if (nearest.best)
		return dict_add_format(
			query->dict, "no call '%s' was watched in this window; did you mean '%s'?",
			nearest.typed, nearest.best);
	return dict_add_format(query->dict,
			       "no call '%s' was watched in this window; see 'profctl probe list'",
			       nearest.typed);
}

static uint32_t why_no_rows(struct query *query, const char *things)
{
	const json_t *filter = filter_json(query->filter);
	struct dict *dict = query->dict;
	uint32_t unwatched = why_not_during(query);
	const char *option, *name;

	if (query->seen.hidden_ns)
		return dict_add_format(
			dict, "the only %s in this window are of idle threads; --all shows them",
			things);
	if (json_object_size(filter) == json_flag(filter, "all"))
		return dict_add_format(dict, "there are no %s in this window", things);
	if (unwatched)
		return unwatched;
	if (query->signal != SIGNAL_CPU && json_flag(filter, "user"))
		return dict_add_format(
			dict,
			"%s happen in the kernel, so --user leaves none; 'top --children' shows the user code behind them",
			things);
	if (filter_suggest(query->filter, dict, &option, &name))
		return dict_add_format(
			dict, "no %s in this window match the filter; did you mean --%s '%s'?",
			things, option, name);
	return dict_add_format(dict, "no %s in this window match the filter", things);
}

void query_explain_empty(struct query *query, const char *things)
{
	query->coverage->empty = why_no_rows(query, things);
}

static int put_losses(const struct query *query, json_t *header)
{
	json_t *losses = json_object();
	uint64_t lost = 0;

	if (json_put(header, "losses", losses) < 0)
		return -ENOMEM;
	u64map_foreach(entry, &query->coverage->losses) {
		lost += entry->value;
		if (json_put(losses, dict_string(query->dict, (uint32_t)entry->key),
			     json_integer((json_int_t)entry->value)) < 0)
			return -ENOMEM;
	}
	return json_put(header, "lost", json_integer((json_int_t)lost));
}

static int put_notices(struct query *query, json_t *header)
{
	json_t *notices = json_array();

	if (json_put(header, "notices", notices) < 0)
		return -ENOMEM;
	if (query->seen.intervals)
		notice_span(query);
	notice_stored(query);
	notice_roll_ups(query);
	vec_foreach(notice, &query->coverage->notices)
		if (json_push(notices, json_string(dict_string(query->dict, *notice))) < 0)
			return -ENOMEM;
	return 0;
}

static int put_emptiness(struct query *query, json_t *header)
{
	uint32_t empty = query->coverage->empty;
	int64_t oldest = 0, newest = 0;

	if (query->coverage->scanned && !query->seen.intervals) {
		query_reach(query, &oldest, &newest);
		empty = why_no_interval(query, oldest, newest);
		if (newest && json_put(header, "reach",
				       json_pack("{ss ss}", "since", format_rfc3339(oldest).text,
						 "until", format_rfc3339(newest).text)) < 0)
			return -ENOMEM;
	}
	return empty ? json_put(header, "empty", json_string(dict_string(query->dict, empty))) : 0;
}

int query_put_header(struct query *query, json_t *reply)
{
	const struct query_seen *seen = &query->seen;
	const struct machine *machine = &seen->machine;
	const struct dict *dict = query->dict;
	json_auto_t *header = json_pack(
		"{ss ss sI ss ss ss sI sI ss sI sO}", "since",
		format_rfc3339(seen->intervals ? seen->since_ns : query->since_ns).text, "until",
		format_rfc3339(seen->intervals ? seen->until_ns : query->until_ns).text,
		"observed_ns", (json_int_t)seen->observed_ns, "host",
		dict_string(dict, machine->host), "kernel", dict_string(dict, machine->kernel),
		"event", dict_string(dict, seen->measure ?: machine->event), "frequency",
		(json_int_t)machine->frequency, "cpus", (json_int_t)machine->cpus, "scope",
		dict_string(dict, machine->scope), "hidden_ns", (json_int_t)seen->hidden_ns,
		"filter", filter_json(query->filter));

	if (!header || put_losses(query, header) < 0 || put_notices(query, header) < 0 ||
	    put_emptiness(query, header) < 0 || json_object_update_missing(reply, header) < 0)
		return -ENOMEM;
	return query->dict->failed ? -ENOMEM : 0;
}
