/* io.profd.incidents: what went wrong, and why. */
#include <math.h>

#include "daemon/incidents/classify.h"
#include "daemon/query/explain/explain.h"
#include "daemon/query/explain/words.h"
#include "daemon/server/methods/blockers.h"

/* So many incidents in a list may be explained on the spot, if no cause is stored yet. */
#define MOST_EXPLAINED 3
#define VERSION_1_FIELDS machine_present(&(struct machine){ 0 })

EMBED(incidents_description, "include/varlink/io.profd.incidents.varlink");

static const char *const unit_words[] = {
	[MEASURED_IN_EVENTS] = "events",
	[MEASURED_IN_THREADS] = "threads",
	[MEASURED_IN_CORES] = "cores",
	[MEASURED_IN_NANOSECONDS] = "ns",
	[MEASURED_IN_BYTES] = "bytes",
	[MEASURED_IN_BYTES_PER_SECOND] = "bytes_per_second",
	[MEASURED_IN_EVENTS_PER_SECOND] = "per_second",
	[MEASURED_IN_SHARE] = "share",
	[MEASURED_IN_RATIO] = "ratio",
};

static json_t *put_who(json_t *object, const struct query *query, uint32_t labels)
{
	put_labels(object, query, labels, SYMPTOM_LABELS & ~LABEL_BIT(LABEL_UID));
	return object;
}

static json_t *append_incident(json_t *list, struct query *query, const struct incident *incident)
{
	bool momentary = measure_is_event(incident->symptoms.items->measure) &&
			 !incident->ongoing && incident->until_ns - incident->since_ns <= EVENT_NS;
	json_t *row = APPEND(
		list, TIME("since", incident->since_ns), TIME("until", incident->until_ns),
		FLAG("ongoing", incident->ongoing), FLAG("momentary", momentary),
		TEXT("kind", incident_kind(incident)),
		FIELD("victim", put_who(json_object(), query, incident->symptoms.items->labels)));
	int64_t oldest_ns, newest_ns;

	if (incident->number)
		PUT(row, TEXT("id", incident_id(incident->number).text),
		    TEXT("state", incident_state_names[incident->state]));
	query_reach(query, &oldest_ns, &newest_ns);
	PUT(row,
	    FIELD("window",
		  OBJECT(NUMBER("since_ns",
				(uint64_t)MAX(incident->since_ns - INCIDENT_LEAD_NS, 0)),
			 NUMBER("until_ns",
				(uint64_t)MIN(incident->until_ns + INCIDENT_TAIL_NS, newest_ns)))));
	return row;
}

static bool is_of_kind(const json_t *kinds, const struct incident *incident)
{
	const json_t *kind;
	size_t i;

	json_array_foreach(kinds, i, kind)
		if (streq(json_string_value(kind) ?: "", incident_kind(incident)))
			return true;
	return !json_array_size(kinds);
}

static int append_row(json_t *rows, struct query *query, const struct incident *incident,
		      size_t *explained, struct error *error)
{
	const char *harm = harm_in_words(query, incident),
		   *cause = dict_string(query->dict, incident->cause);

	if (!*cause && (*explained)++ < MOST_EXPLAINED) {
		struct finding finding = { .incident = *incident };
		int r = explain_incident(query, (struct path_source){ 0 }, &finding, error);

		if (r < 0)
			return r;
		cause = finding.causes.items->summary;
	}
	PUT(append_incident(rows, query, incident), TEXT("harm", harm), TEXT("cause", cause),
	    TEXT("summary", *cause ? query_text(query, "%s Cause: %s", harm, cause) : harm));
	return 0;
}

static void notice_if_not_judged(const struct request *request, struct query *query, size_t found)
{
	const struct config *config = request->services->config;

	if (request->services->collect && !config->incidents.enabled)
		query_notice(
			query,
			"[incidents] is not enabled, so none are raised; 'profctl explain' still works");
	else if (query->seen.intervals && !found &&
		 !(query->seen.machine.present & ~VERSION_1_FIELDS))
		query_notice(
			query,
			"release 0.1.0 recorded this, and raised no incidents; 'profctl explain' looks for them in any window");
	else if (query->seen.intervals &&
		 query->seen.observed_ns < (uint64_t)config->incidents.warm_up &&
		 !query->since_given)
		query_notice(
			query,
			"there is only %s of history; a service is judged once it has been seen for %s",
			format_duration(query->seen.observed_ns).text,
			format_duration((uint64_t)config->incidents.warm_up).text);
}

static int method_incidents(struct request *request, struct query *query, json_t *reply,
			    struct error *error)
{
	const char *id = json_string_value(parameter(request->parameters, "id"));
	bool all = id || json_flag(request->parameters, "all");
	size_t limit = parameter_size(request->parameters, "limit"), count = 0, hidden = 0,
	       explained = 0;
	json_t *rows = put_list(reply, "rows");
	struct incidents incidents;
	int r;

	if (!query->since_given)
		query->since_ns =
			id ? 0 : MAX(MIN(query->since_ns, query->until_ns - NS_PER_DAY), 0);
	r = query_incidents(query, id, &incidents, error);
	vec_foreach(incident, &incidents.rows) {
		if (r < 0 || !is_of_kind(parameter(request->parameters, "kinds"), incident))
			continue;
		if (!all && incident->state != INCIDENT_RAISED)
			hidden++;
		else if (count++ < (limit ?: SIZE_MAX))
			r = append_row(rows, query, incident, &explained, error);
	}
	notice_if_not_judged(request, query, count + hidden);
	PUT(reply, NUMBER("row_count", count), NUMBER("hidden", hidden));
	return r;
}

static void put_sentences(json_t *object, const char *name, const struct sentences *sentences)
{
	json_t *list = put_list(object, name);

	vec_foreach(sentence, &sentences->list)
		json_push(list, json_string(*sentence));
}

static json_t *chart_json(struct query *query, const struct chart *chart, enum measure measure)
{
	json_t *object = OBJECT(
		TEXT("title", chart->title), TEXT("unit", unit_words[measures[measure].unit]),
		TIME("since", chart->since_ns), NUMBER("step_ns", (uint64_t)chart->step_ns),
		TEXT("peak", measure_is_event(measure)
				     ? format_count((uint64_t)chart->peak).text
				     : level_in_words(query, measure, chart->peak)));
	json_t *values = put_list(object, "values");

	vec_foreach(value, &chart->values)
		json_push(values, isfinite(*value) ? json_real(*value) : json_null());
	return object;
}

static void append_symptom(json_t *list, struct query *query, const struct symptom *symptom)
{
	APPEND(list, TEXT("measure", measures[symptom->measure].name),
	       STRING("detail", query, symptom->detail), TIME("since", symptom->since_ns),
	       TIME("until", symptom->until_ns), REAL("level", from_millionths(symptom->level)),
	       FIELD("usual", symptom_has_usual(symptom)
				      ? json_real(from_millionths(symptom->usual))
				      : json_null()),
	       TEXT("unit", unit_words[measures[symptom->measure].unit]),
	       TEXT("summary", symptom_in_words(query, symptom)),
	       FIELD("victim", put_who(json_object(), query, symptom->labels)));
}

static void append_finding(json_t *list, struct query *query, const struct finding *finding)
{
	static const char *const confidences[] = { "low", "medium", "high" };
	const struct incident *incident = &finding->incident;
	json_t *row = append_incident(list, query, incident);
	json_t *symptoms = put_list(row, "symptoms"), *causes = put_list(row, "causes");

	PUT(row, TEXT("summary", harm_in_words(query, incident)),
	    TEXT("confidence", confidences[finding->causes.items->confidence]),
	    TEXT("confidence_reason", finding->causes.items->reason),
	    FIELD("chart", chart_json(query, &finding->chart, incident->symptoms.items->measure)));
	vec_foreach(symptom, &incident->symptoms)
		append_symptom(symptoms, query, symptom);
	vec_foreach(cause, &finding->causes)
		put_frames(put_who(APPEND(causes, TEXT("kind", cause->kind),
					  TEXT("summary", cause->summary),
					  STRING("function", query, cause->function),
					  TEXT("signal", signal_name(cause->signal))),
				   query, cause->labels),
			   query, cause->stack);
	put_sentences(row, "changes", &finding->changes);
	put_sentences(row, "evidence", &finding->evidence);
	put_sentences(row, "ruled_out", &finding->ruled_out);
	put_sentences(row, "next", &finding->next);
}

static char *find_path(const void *request, const struct query *query, const char *lock)
{
	return visible_locked_path(request, query, lock);
}

static int method_explain(struct request *request, struct query *query, json_t *reply,
			  struct error *error)
{
	struct explain_request asked = {
		.id = json_string_value(parameter(request->parameters, "id")),
		.latest = !query->since_given && !query->until_given &&
			  !query->filter.patterns[LABEL_RUN],
		.limit = parameter_size(request->parameters, "limit"),
		.paths = { find_path, request },
		.options = detector_options_from(request->services->config),
	};
	json_t *findings = put_list(reply, "findings");
	struct explanation explanation;
	int r;

	if (query->filter.dso || query->filter.kernel || query->filter.user)
		return error_set(
			error, -EINVAL,
			"the filter picks victims by who they are, so it cannot have --dso, --kernel or --user");
	r = query_explain(query, &asked, &explanation, error);
	if (r < 0)
		return r;
	vec_foreach(finding, &explanation.findings)
		append_finding(findings, query, finding);
	PUT(reply, NUMBER("finding_count", explanation.finding_count));
	if (explanation.verdict) {
		PUT(reply, TEXT("verdict", explanation.verdict));
		put_sentences(reply, "ruled_out", &explanation.ruled_out);
	}
	return 0;
}

static const struct method methods[] = {
	{ "Incidents", .query = method_incidents },
	{ "Explain", .query = method_explain },
	{ 0 },
};

const struct interface incidents_interface = { "io.profd.incidents", incidents_description,
					       methods };
