#include "daemon/query/explain/context.h"

#include <math.h>

#include "daemon/incidents/grouping.h"
#include "daemon/incidents/rules.h"
#include "lib/timestamp.h"

#define CHART_STEPS 60
#define MOST_CHANGES 3
#define MOST_OTHER_SYMPTOMS 3

static bool involves_cgroup(const struct inquiry *inquiry, uint32_t labels)
{
	const struct dict *dict = inquiry->query->dict;
	uint32_t cgroup = dict_labels(dict, labels)->value[LABEL_CGROUP];

	vec_foreach(symptom, &inquiry->finding->incident.symptoms)
		if (dict_labels(dict, symptom->labels)->value[LABEL_CGROUP] == cgroup)
			return true;
	vec_foreach(cause, &inquiry->finding->causes)
		if (dict_labels(dict, cause->labels)->value[LABEL_CGROUP] == cgroup)
			return true;
	return false;
}

/* Units come and go all day, so another's counts only if that was just before. */
static bool is_change(const struct inquiry *inquiry, const struct event *event, int64_t until_ns)
{
	int64_t since_ns = inquiry->finding->incident.since_ns;

	if (event->time_ns > until_ns)
		return false;
	/* A start is no change if most of what counts as usual came after it. */
	if (event->kind == EVENT_UNIT_START || event->kind == EVENT_UNIT_STOP)
		return event->time_ns > since_ns - NS_PER_MIN / 4 ||
		       (involves_cgroup(inquiry, event->labels) &&
			(event->time_ns - since_ns) * 2 >
				-(int64_t)inquiry->survey.observed_ns[BASE]);
	return event->kind == EVENT_MARK || event->kind == EVENT_NEW_BUILD ||
	       event->kind == EVENT_REBOOT || event->kind == EVENT_KERNEL_WARNING;
}

static void add_changes(struct inquiry *inquiry)
{
	struct query *query = inquiry->query;
	struct finding *finding = inquiry->finding;
	const struct cause *cause = finding->causes.items;
	const struct surveyed_process *process =
		inquiry_process(inquiry, dict_labels(query->dict, cause->labels)->value[LABEL_PID]);
	/* It began somewhere in its first interval. */
	int64_t since_ns = finding->incident.since_ns, until_ns = since_ns;
	size_t left = 0;

	vec_foreach(point, &inquiry->survey.points)
		if (point->since_ns <= since_ns + NS_PER_MS)
			until_ns = MAX(point->until_ns, since_ns);
	vec_foreach(row, &inquiry->events.rows)
		left += is_change(inquiry, &row->event, until_ns);
	vec_foreach(row, &inquiry->events.rows)
		if (is_change(inquiry, &row->event, until_ns) && left-- <= MOST_CHANGES)
			TELL(inquiry, changes, "%s  %s", clock_in_words(query, row->event.time_ns),
			     row->summary);
	if (process && process->started_ns > since_ns - NS_PER_MIN / 2 &&
	    process->started_ns <= until_ns) {
		const char *parent = dict_label(query->dict, process->labels, LABEL_PARENT);
		const char *name = service_name(query->dict, process->labels);

		if (streq(name, parent))
			name = query_text(query, "its process %u", process->pid);
		TELL(inquiry, changes, "%s  %s", clock_in_words(query, process->started_ns),
		     *parent ? query_text(query, "%s started %s", parent, name)
			     : query_text(query, "%s started", name));
	}
	/* A record without processes, as that of release 0.1.0, would not show one. */
	if (!finding->changes.list.count && inquiry->survey.processes.count)
		TELL(inquiry, ruled_out,
		     "A change: no new build or mark in the %d minutes before, and no recent restart.",
		     (int)(INCIDENT_LEAD_NS / NS_PER_MIN));
}

static void rule_out_waits(struct inquiry *inquiry, const struct symptom *worst)
{
	static const enum measure suspects[] = { MEASURE_RUN_QUEUE_WAITS, MEASURE_QUOTA_WAITS,
						 MEASURE_DISK_WAITS,	  MEASURE_MEMORY_WAITS,
						 MEASURE_LOCK_WAITS,	  MEASURE_PEER_WAITS };
	const struct survey *survey = &inquiry->survey;
	uint64_t service = service_key(inquiry->query->dict, worst->labels);
	const char *innocent[ARRAY_SIZE(suspects)];
	double cpu[SIDES];
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(suspects); i++)
		if (suspects[i] != resource_of(inquiry->query->dict, worst) &&
		    survey_mean(survey, service, suspects[i], NOW) <
			    survey_mean(survey, service, suspects[i], BASE) +
				    rule_floor(suspects[i]) / 4)
			innocent[count++] = skip_prefix(measures[suspects[i]].phrase, "for ");
	if (count && survey->has_waits)
		TELL(inquiry, ruled_out, "It waited no longer than before for %s.",
		     list_in_words(inquiry->query, innocent, count, "or"));
	for (enum side side = BASE; side < SIDES; side++)
		cpu[side] = survey_mean(survey, service, MEASURE_CPU, side);
	if (worst->measure != MEASURE_CPU && cpu[BASE] >= 0.01 && cpu[NOW] < cpu[BASE] * 1.2)
		TELL(inquiry, ruled_out,
		     "Its own CPU did not rise: %.2f cores, against %.2f before.", cpu[NOW],
		     cpu[BASE]);
}

static void rule_out_machine(struct inquiry *inquiry)
{
	const uint64_t *now = inquiry->survey.machine[NOW].value;
	double idle = percent_of(now[MACHINE_IDLE_NS] + now[MACHINE_IOWAIT_NS],
				 now[MACHINE_IDLE_NS] + now[MACHINE_IOWAIT_NS] +
					 now[MACHINE_BUSY_NS] + now[MACHINE_STEAL_NS]);

	if (idle >= 25)
		TELL(inquiry, ruled_out, "An overloaded machine: its CPUs were %.0f%% idle.", idle);
}

static int add_chart(struct inquiry *inquiry, const struct symptom *worst)
{
	struct query *query = inquiry->query;
	const struct point *points = inquiry->survey.points.items;
	size_t count = inquiry->survey.points.count, next = 0;
	struct chart *chart = &inquiry->finding->chart;
	int64_t span_ns = count ? points[count - 1].until_ns - points[0].since_ns : 0,
		longest_ns = 1;

	chart->title = measure_is_wait(worst->measure) ? query_text(query, "threads waiting %s",
								    measures[worst->measure].phrase)
						       : measures[worst->measure].phrase;
	if (span_ns <= 0)
		return 0;
	for (size_t i = 0; i < count; i++)
		longest_ns = MAX(longest_ns, points[i].until_ns - points[i].since_ns);
	chart->since_ns = points[0].since_ns;
	chart->step_ns =
		MAX((span_ns + CHART_STEPS - 1) / CHART_STEPS, MIN(longest_ns / 4, span_ns));
	chart->step_ns = MAX(chart->step_ns, 1);
	for (int64_t at = chart->since_ns; at < chart->since_ns + span_ns; at += chart->step_ns) {
		struct mean mean = { 0 };
		double most = 0;

		while (next < count && points[next].until_ns <= at)
			next++;
		for (size_t i = next; i < count && points[i].since_ns < at + chart->step_ns; i++) {
			mean_add(&mean, points[i].value,
				 MIN(points[i].until_ns, at + chart->step_ns) -
					 MAX(points[i].since_ns, at));
			most = MAX(most, points[i].value);
		}
		most = measure_is_event(worst->measure) ? most : mean_of(mean);
		chart->peak = MAX(chart->peak, most);
		if (array_push(query->pool, &chart->values, mean.ns > 0 ? most : NAN) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* A name is untrusted, and the command is there to be pasted into a shell. */
static const char *quoted(struct query *query, const char *text)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:@";
	const char *result = "'", *quote;

	if (*text && !text[strspn(text, plain)])
		return text;
	for (; (quote = strchr(text, '\'')); text = quote + 1)
		result = query_text(query, "%s%.*s'\\''", result, (int)(quote - text), text);
	return query_text(query, "%s%s'", result, text);
}

static const char *filter_for(struct query *query, uint32_t labels)
{
	const char *comm = dict_label(query->dict, labels, LABEL_COMM);
	const char *command = dict_label(query->dict, labels, LABEL_COMMAND);

	if (strchr(command, ' '))
		return query_text(query, " --label %s",
				  quoted(query, query_text(query, "command=%s", command)));
	return *comm ? query_text(query, " --comm %s", quoted(query, comm)) : "";
}

static const char *window_of(struct query *query, int64_t since_ns, int64_t until_ns)
{
	/* In UTC, since the reader's zone need not be the daemon's. */
	return query_text(query, " -S %.19sZ -U %.19sZ", format_rfc3339(since_ns).text,
			  format_rfc3339(MAX(until_ns, since_ns + 1) + NS_PER_SEC - 1).text);
}

static void add_commands(struct inquiry *inquiry, const struct symptom *worst)
{
	struct query *query = inquiry->query;
	const struct incident *incident = &inquiry->finding->incident;
	const struct cause *cause = inquiry->finding->causes.items;
	const char *window = window_of(query, incident->since_ns, incident->until_ns);
	const char *wide =
		window_of(query, incident->since_ns - INCIDENT_LEAD_NS, incident->until_ns);
	const char *victim = filter_for(query, worst->labels),
		   *culprit = filter_for(query, cause->labels);

	if (streq(cause->kind, "memory") || streq(cause->kind, "leak"))
		TELL(inquiry, next, "profctl memory%s", wide);
	if (streq(cause->kind, "kernel-lock"))
		TELL(inquiry, next, "profctl locks%s", window);
	if (streq(cause->kind, "writer") || streq(cause->kind, "disk"))
		TELL(inquiry, next, "profctl ps --sort written%s", wide);
	if (streq(cause->kind, "forks"))
		TELL(inquiry, next, "profctl ps --tree%s", window);
	if (measure_is_event(worst->measure))
		TELL(inquiry, next, "profctl events%s", wide);
	else if (measure_is_wait(worst->measure) || worst->measure == MEASURE_SLOWDOWN)
		TELL(inquiry, next, "profctl %s%s%s",
		     inquiry->survey.has_blockers ? "blockers" : "waits", victim, window);
	else if (worst->measure == MEASURE_CALL_TIME)
		TELL(inquiry, next, "profctl why %s%s%s",
		     quoted(query, dict_string(query->dict, worst->detail)), victim, window);
	else if (worst->measure == MEASURE_CPU || worst->measure == MEASURE_COLLECTOR)
		TELL(inquiry, next, "profctl diff%s%s", victim, window);
	if (!*culprit)
		TELL(inquiry, next, "profctl machine%s", wide);
	else if (!measure_is_event(worst->measure))
		TELL(inquiry, next, "profctl top --children%s%s", culprit, window);
	if (incident->number)
		TELL(inquiry, next, "profctl snapshot %s -o incident.profd",
		     incident_id(incident->number).text);
}

int add_context(struct inquiry *inquiry)
{
	const struct incident *incident = &inquiry->finding->incident;
	const struct symptom *worst = incident->symptoms.items;

	for (size_t i = 1; i < MIN(incident->symptoms.count, 1 + MOST_OTHER_SYMPTOMS); i++)
		inquiry_say(inquiry, &inquiry->finding->evidence,
			    symptom_in_words(inquiry->query, &worst[i]));
	add_changes(inquiry);
	if (worst->labels && inquiry->survey.observed_ns[BASE] &&
	    !measure_is_event(worst->measure) && worst->measure != MEASURE_MEMORY_GROWTH)
		rule_out_waits(inquiry, worst);
	if (!measure_is_event(worst->measure) && worst->measure != MEASURE_MEMORY_GROWTH)
		rule_out_machine(inquiry);
	add_commands(inquiry, worst);
	return add_chart(inquiry, worst);
}
