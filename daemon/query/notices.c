#include "daemon/query/notices.h"

#define NOTICES_MAX 32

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
	const struct tallies *stored = &query->seen.stored_notices;

	for (size_t i = 0; i < MIN(stored->list.count, NOTICES_MAX); i++) {
		const struct tally *notice = &stored->list.items[i];
		const char *sentence = dict_string(query->dict, notice->key.name);

		if (notice->value >= query->seen.observed_ns / 100 * 99)
			query_notice(query, "%s", sentence);
		else
			query_notice(query, "%s (for %s of this window)", sentence,
				     format_duration(notice->value).text);
	}
	if (stored->list.count > NOTICES_MAX)
		query_notice(query, "%zu more notices are left out",
			     stored->list.count - NOTICES_MAX);
}

static void notice_roll_ups(struct query *query)
{
	const struct query_seen *seen = &query->seen;

	if (seen->offsets_gone || seen->stacks_folded || seen->leaves_folded)
		query_notice(query, "part of this window was rolled up to save space%s%s%s",
			     seen->offsets_gone
				     ? "; it has only functions, not their instructions or lines"
				     : "",
			     seen->stacks_folded
				     ? "; the callers of its rare stacks are folded into [other]"
				     : "",
			     seen->leaves_folded ? "; its rare functions are summed as [other]"
						 : "");
	for (int label = 0; label < LABEL_COUNT; label++)
		if (seen->labels_gone & LABEL_BIT(label))
			query_notice(
				query,
				"part of this window is so old that it no longer has the label '%s': there it matches no filter and shows as '-'",
				label_name(label));
}

static const char *why_no_interval(struct query *query)
{
	int64_t oldest, newest;

	if (query->seen.damage)
		return "the store has nothing for this window";
	query_reach(query, &oldest, &newest);
	if (!newest)
		return "nothing has been recorded yet";
	if (query->until_ns <= oldest)
		return query_text(query, "this window ends %s before the oldest record",
				  format_duration((uint64_t)(oldest - query->until_ns)).text);
	if (query->since_ns >= newest)
		return query_text(query, "this window begins %s after the newest record",
				  format_duration((uint64_t)(query->since_ns - newest)).text);
	return "nothing was recorded in this window: profd was not running, or the machine was "
	       "down or asleep";
}

void query_explain_window(struct query *query)
{
	if (query->seen.intervals)
		notice_span(query);
	else if (query->seen.scanned)
		query->seen.empty = why_no_interval(query);
	if (query->seen.damage)
		query_notice(query, "%s", query->seen.damage);
	notice_stored(query);
	notice_roll_ups(query);
}

/* If the filter names a call that was not watched in the window, says so. Else NULL. */
static const char *why_not_during(struct query *query)
{
	struct nearest nearest = { .typed = query->filter.patterns[LABEL_DURING] };

	if (!nearest.typed || !*nearest.typed)
		return NULL;
	vec_foreach(call, &query->seen.watched_calls) {
		if (glob_matches(nearest.typed, dict_string(query->dict, *call)))
			return NULL;
		nearest_offer(&nearest, dict_string(query->dict, *call));
	}
	return query_text(query, "no call '%s' was watched in this window; %s", nearest.typed,
			  did_you_mean(query, &nearest, "see 'profctl probe list'"));
}

/* Suggests a name for the first pattern that matches no name at all. "" if there is none. */
static const char *suggest_filter(struct query *query)
{
	static const enum label named[] = { LABEL_COMM, LABEL_THREAD,	 LABEL_CGROUP,
					    LABEL_UNIT, LABEL_CONTAINER, LABEL_DURING };
	const struct filter *filter = &query->filter;
	const char *option = "dso",
		   *name = filter->dso ? nearest_dso(query->dict, filter->dso) : NULL;

	for (size_t i = 0; i < ARRAY_SIZE(named) && !name; i++) {
		option = label_name(named[i]);
		if (filter->patterns[named[i]])
			name = nearest_label(query->dict, named[i], filter->patterns[named[i]]);
	}
	return name ? query_text(query, "; did you mean --%s '%s'?", option, name) : "";
}

static const char *why_no_rows(struct query *query, const char *things)
{
	if (query->seen.hidden_ns)
		return query_text(
			query, "the only %s in this window are of idle threads; --all shows them",
			things);
	if (!query_is_filtered(query))
		return query_text(query, "there are no %s in this window", things);
	if (query->filter.user && (query->signal == SIGNAL_WAITS || query->signal == SIGNAL_LOCKS))
		return query_text(
			query,
			"%s happen in the kernel, so --user leaves none; 'top --children' shows the user code behind them",
			things);
	return why_not_during(query)
		       ?: query_text(query, "no %s in this window match the filter%s", things,
				     suggest_filter(query));
}

void query_explain_empty(struct query *query, const char *things)
{
	query->seen.empty = why_no_rows(query, things);
}
