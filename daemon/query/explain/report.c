#include "daemon/query/explain/report.h"

#include "daemon/query/explain/explain.h"
#include "daemon/query/explain/words.h"
#include "lib/log.h"

#define COPY(field, text) snprintf(field, sizeof(field), "%s", text)

static int fill_report(struct query *query, const struct symptom_rows *symptoms, bool explain,
		       struct incident_report *ret, struct error *error)
{
	struct incidents one = { 0 };
	struct finding finding;
	const struct cause *cause;
	int r = 0;

	vec_foreach(symptom, &symptoms->list)
		if (r == 0)
			r = incidents_add(query, &one, symptom, 0);
	if (r == 0)
		incidents_finish(query, &one);
	if (r < 0 || !one.rows.count)
		return r;
	finding = (struct finding){ .incident = one.rows.items[0] };
	ret->kind = incident_kind(&finding.incident);
	ret->since_ns = finding.incident.since_ns;
	ret->until_ns = finding.incident.until_ns;
	COPY(ret->harm, harm_in_words(query, &finding.incident));
	COPY(ret->unit,
	     dict_label(query->dict, finding.incident.symptoms.items->labels, LABEL_UNIT));
	COPY(ret->cgroup,
	     dict_label(query->dict, finding.incident.symptoms.items->labels, LABEL_CGROUP));
	COPY(ret->cause, dict_string(query->dict, finding.incident.cause));
	r = explain ? explain_incident(query, (struct path_source){ 0 }, &finding, error) : 0;
	if (r < 0 || !explain)
		return r;
	cause = finding.causes.items;
	COPY(ret->cause, cause->summary);
	ret->cause_unknown = streq(cause->kind, "unknown");
	COPY(ret->cause_pid, dict_label(query->dict, cause->labels, LABEL_PID));
	COPY(ret->cause_function, dict_string(query->dict, cause->function));
	return 0;
}

void report_incident(const struct config *config, struct store *store, struct recent *recent,
		     const struct symptom_rows *symptoms, bool explain,
		     const atomic_bool *cancelled, struct incident_report *ret)
{
	static const atomic_bool never;
	struct history_reader history = { 0 };
	struct query_limits limits = { 0 };
	struct query query = { .until_ns = STORE_MAX_TIME,
			       .dict = symptoms->dict,
			       .history = &history,
			       .limits = &limits,
			       .pool = pool_new(&limits) };
	struct error error = { 0 };
	struct query_turns turns;
	int r;

	/* It takes no user's turn. The machine may be in trouble, so it gets a small query's
	 * memory. */
	query_turns_init(&turns, config);
	turns.memory /= LARGE_FRACTION;
	r = query.pool ? limits_enter(&limits, &turns, &never, &error) : -ENOMEM;
	if (r == 0) {
		/* As the daemon stops, the cause is not looked for, but the journal still gets the
		 * harm. */
		limits.cancelled = cancelled;
		limits_start(&limits);
		r = history_open(&history, store, recent, &error);
		history.cuts = CUTS_NONE;
	}
	if (r == 0)
		r = fill_report(&query, symptoms, explain, ret, &error);
	if (r < 0)
		log_debug("an incident's cause was not looked for: %s", error_text(&error, r));
	query_done(&query);
	history_close(&history);
	limits_leave(&limits);
}
