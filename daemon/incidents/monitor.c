#include "daemon/incidents/monitor.h"

#include "lib/heap.h"
#include "lib/journal.h"
#include "lib/log.h"
#include "lib/timestamp.h"
#include "lib/worker.h"

/* For journalctl MESSAGE_ID=... */
#define OPENED_MESSAGE_ID "6f3c1d0b8a2e4f57b1d94c7e52a08e31"
#define ENDED_MESSAGE_ID "c29e7a54d1b0483f9e6a3f18b7d5c402"
/* Explaining reads the stacks of an incident's first minutes, so only those are boosted. */
#define BOOST_NS (3 * NS_PER_MIN)
/* A wait may get its blocker only when it ends, so the cause is looked for again after this long.
 */
#define SECOND_LOOK_NS NS_PER_MIN
/* Looking for causes may take one part in so many of the machine's CPU time, and save up this much.
 */
#define LOOKS_FRACTION 10000
#define MOST_SAVED_NS NS_PER_MIN
/* Each short interval is one more to name and to store. There may be a few, then one in this long.
 */
#define SHORT_INTERVAL_GAP_NS (2 * NS_PER_MIN)
#define SHORT_INTERVAL_BURST 3

enum occasion {
	OCCASION_OPENED,
	OCCASION_SECOND_LOOK,
	OCCASION_ENDED,
	OCCASION_RESUMED, /* It is the latest in the store, and is only put into words. */
};

struct followed_incident {
	uint32_t number;
	bool raised, ended, looked_again;
	int64_t raised_ns; /* By the detector's clock, which is never stepped. */
	const char *kind;  /* As it was counted; NULL until then. */
	char cause[sizeof((struct incident_report){ 0 }.cause)];
};

struct monitor {
	struct store *store;
	struct monitor_hooks hooks;
	struct worker *worker; /* It is started with the first incident. */
	atomic_bool stopping;
	bool resumed, may_boost, boosting;
	int64_t next_short_ns; /* By the detector's clock. */

	pthread_mutex_t lock;
	struct detector *detector;
	struct policy policy;
	VEC(struct followed_incident) incidents;
	size_t jobs;
	atomic_int_least64_t saved_ns; /* The CPU time that is left for looking for causes. */
	json_t *raised;		       /* How many, by kind. */
	uint32_t latest;
	struct incident_report latest_report;
};

struct job {
	struct monitor *monitor;
	uint32_t number;
	enum occasion occasion;
	bool raised;
	struct symptom_rows symptoms;
};

static struct followed_incident *find_incident(const struct monitor *monitor, uint32_t number)
{
	vec_foreach(incident, &monitor->incidents)
		if (incident->number == number)
			return incident;
	return NULL;
}

static void announce(const struct job *job, const struct incident_report *report)
{
	bool opened = job->occasion == OCCASION_OPENED;
	struct figure id = incident_id(job->number), since = format_rfc3339(report->since_ns),
		      until = format_rfc3339(report->until_ns);
	const struct journal_field fields[] = {
		{ "MESSAGE_ID", opened ? OPENED_MESSAGE_ID : ENDED_MESSAGE_ID },
		{ "SYSLOG_IDENTIFIER", "profd" },
		{ "PROFD_INCIDENT", id.text },
		{ "PROFD_STATE", opened ? "opened" : "ended" },
		{ "PROFD_KIND", report->kind },
		{ "PROFD_SINCE", since.text },
		{ "PROFD_UNTIL", opened ? "" : until.text },
		{ "PROFD_UNIT", report->unit },
		{ "PROFD_CGROUP", report->cgroup },
		{ "PROFD_CAUSE", report->cause },
		{ "PROFD_CAUSE_PID", report->cause_pid },
		{ "PROFD_CAUSE_FUNCTION", report->cause_function },
	};
	int priority = opened ? LOG_WARNING : LOG_NOTICE;
	char message[1000];

	snprintf(message, sizeof(message), "incident %s %s%s: %s%s%s", id.text,
		 opened ? "opened" : "ended after ",
		 opened ? ""
			: format_duration((uint64_t)(report->until_ns - report->since_ns)).text,
		 report->harm, report->cause[0] ? " Cause: " : "", report->cause);
	if (!journal_send(priority, message, fields, ARRAY_SIZE(fields)))
		log_line(priority, "%s", message);
}

static void note_report(const struct job *job, const struct incident_report *report)
{
	struct monitor *monitor = job->monitor;
	struct followed_incident *incident;

	LOCKED(&monitor->lock);
	incident = find_incident(monitor, job->number);
	/* Until one is stored, `incidents` looks anew, and a wait may get its blocker only later.
	 */
	if (incident && report->cause[0] &&
	    (!report->cause_unknown || (job->occasion == OCCASION_ENDED && !incident->cause[0])))
		memcpy(incident->cause, report->cause, sizeof(incident->cause));
	if (incident && job->raised && !incident->kind)
		incident->kind = report->kind;
	if (job->occasion == OCCASION_OPENED)
		json_put(monitor->raised, report->kind,
			 json_integer(json_i64(monitor->raised, report->kind) + 1));
	if (job->raised && job->number >= monitor->latest) {
		monitor->latest = job->number;
		monitor->latest_report = *report;
	}
	monitor->jobs--;
}

static void run_job(void *argument)
{
	__autofree struct job *job = argument;
	struct monitor *monitor = job->monitor;
	struct incident_report report = {
		.kind = measures[job->symptoms.list.items->measure].kind
	};
	int64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	/* Half of the time is for those that were raised. */
	bool explain = job->occasion != OCCASION_RESUMED &&
		       monitor->saved_ns > (job->raised ? 0 : MOST_SAVED_NS / 2);

	monitor->hooks.report(monitor->hooks.data, &job->symptoms, explain, &monitor->stopping,
			      &report);
	if (explain)
		monitor->saved_ns -= clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
	note_report(job, &report);
	if (job->raised && (job->occasion == OCCASION_OPENED || job->occasion == OCCASION_ENDED))
		announce(job, &report);
	symptom_rows_free(&job->symptoms);
	heap_trim(); /* Their dictionary held most of what the query read. */
}

/* Takes over the symptoms. Needs the lock. */
static void post_job(struct monitor *monitor, enum occasion occasion, bool raised,
		     struct symptom_rows symptoms)
{
	struct job *job = symptoms.list.count ? malloc(sizeof(*job)) : NULL;

	if (job)
		*job = (struct job){ monitor, symptoms.list.items->incident, occasion, raised,
				     symptoms };
	if (job && (monitor->worker || worker_new("profd-explain", &monitor->worker) == 0) &&
	    worker_post(monitor->worker, run_job, job) == 0) {
		monitor->jobs++;
		return;
	}
	symptom_rows_free(&symptoms);
	free(job);
}

static void request_report(struct monitor *monitor, const struct followed_incident *incident,
			   enum occasion occasion)
{
	const struct symptoms *all = &monitor->detector->symptoms;
	struct symptom_rows rows = { 0 };

	vec_foreach(tracked, &all->list)
		if (tracked->linked.symptom.incident == incident->number)
			symptom_rows_add(&rows, all->dict, &tracked->linked.symptom);
	post_job(monitor, occasion, incident->raised, rows);
}

static struct followed_incident *follow_incident(struct monitor *monitor, uint32_t number)
{
	if (!find_incident(monitor, number))
		vec_push(&monitor->incidents, (struct followed_incident){ .number = number });
	return find_incident(monitor, number);
}

/* The replay takes a while, so it fills a detector of its own, and `status` need not wait. */
static void resume(struct monitor *monitor, int64_t now_ns)
{
	struct symptom_rows latest = { 0 };
	struct error error = { 0 };
	struct detector *replayed;
	int r;

	if (monitor->resumed)
		return;
	monitor->resumed = true;
	replayed = detector_new(monitor->detector->options);
	r = replayed ? incidents_resume(monitor->store, now_ns, replayed, &monitor->policy, &latest,
					&error)
		     : -ENOMEM;
	if (r < 0)
		log_warning("incidents are judged without the stored history: %s",
			    error_text(&error, r));

	LOCKED(&monitor->lock);
	if (replayed) {
		detector_free(monitor->detector);
		monitor->detector = replayed;
	}
	monitor->detector->live = true;
	vec_foreach(tracked, &monitor->detector->symptoms.list) {
		const struct symptom *symptom = &tracked->linked.symptom;
		struct followed_incident *incident = follow_incident(monitor, symptom->incident);

		if (incident && symptom->state == INCIDENT_RAISED) {
			incident->raised = true;
			incident->kind = measures[symptom->measure].kind;
		}
	}
	post_job(monitor, OCCASION_RESUMED, true, latest);
}

/* A routine symptom can become news as it goes on, but one that was raised stays so. */
static void judge_symptoms(struct monitor *monitor, int64_t now_ns)
{
	const struct symptoms *all = &monitor->detector->symptoms;

	vec_foreach(tracked, &all->list) {
		struct symptom *symptom = &tracked->linked.symptom;

		if (symptom->ended)
			policy_remember(&monitor->policy, all->dict, symptom);
		else if (symptom->state != INCIDENT_RAISED)
			symptom->state = policy_judge(&monitor->policy, all->dict, symptom);
	}
	vec_foreach(tracked, &all->list) {
		struct followed_incident *incident =
			follow_incident(monitor, tracked->linked.symptom.incident);

		if (!incident || incident->raised ||
		    tracked->linked.symptom.state != INCIDENT_RAISED)
			continue;
		incident->raised = true;
		incident->raised_ns = now_ns;
		request_report(monitor, incident, OCCASION_OPENED);
	}
}

/* Faster sampling adds nothing to a crash or a kill, which is over. */
static bool has_lasting_symptom(const struct monitor *monitor, uint32_t number)
{
	vec_foreach(tracked, &monitor->detector->symptoms.list)
		if (tracked->linked.symptom.incident == number && !tracked->linked.symptom.ended &&
		    !measure_is_event(tracked->linked.symptom.measure))
			return true;
	return false;
}

/* Returns whether it is worth sampling faster for. */
static bool advance(struct monitor *monitor, struct followed_incident *incident, int64_t now_ns)
{
	if (incident->ended)
		return false;
	incident->ended =
		!symptoms_incident_is_open(&monitor->detector->symptoms, incident->number);
	if (incident->ended) {
		request_report(monitor, incident, OCCASION_ENDED);
	} else if (!incident->looked_again && now_ns - incident->raised_ns >= SECOND_LOOK_NS) {
		incident->looked_again = true;
		request_report(monitor, incident, OCCASION_SECOND_LOOK);
	}
	return incident->raised && now_ns - incident->raised_ns < BOOST_NS &&
	       has_lasting_symptom(monitor, incident->number);
}

static void ask_for_short_interval(struct monitor *monitor)
{
	const struct detector *detector = monitor->detector;

	if (monitor->next_short_ns - detector->clock_ns >
	    (SHORT_INTERVAL_BURST - 1) * SHORT_INTERVAL_GAP_NS)
		return;
	monitor->next_short_ns =
		MAX(monitor->next_short_ns, detector->clock_ns) + SHORT_INTERVAL_GAP_NS;
	monitor->hooks.close_early(monitor->hooks.data,
				   detector_short_interval_ns(&detector->options));
}

int64_t monitor_observe(struct monitor *monitor, const struct interval *interval)
{
	int64_t since_ns = 0;
	bool boost = false;

	resume(monitor, interval->start_ns);
	pthread_mutex_lock(&monitor->lock);
	if (monitor->saved_ns < MOST_SAVED_NS)
		monitor->saved_ns += (int64_t)(interval->duration_ns / LOOKS_FRACTION *
					       MAX(interval->machine.cpus, 1));
	if (detector_observe(monitor->detector, interval) < 0)
		log_warning("out of memory: an interval was not searched for incidents");
	judge_symptoms(monitor, monitor->detector->clock_ns);
	vec_foreach(incident, &monitor->incidents)
		boost |= advance(monitor, incident, monitor->detector->clock_ns) &&
			 monitor->may_boost;
	vec_foreach(tracked, &monitor->detector->symptoms.list)
		if (tracked->linked.symptom.state == INCIDENT_RAISED)
			since_ns = MIN(since_ns ?: INT64_MAX, tracked->linked.symptom.since_ns);
	pthread_mutex_unlock(&monitor->lock);
	if (boost != monitor->boosting)
		monitor->hooks.boost(monitor->hooks.data, boost);
	monitor->boosting = boost;
	if (monitor->detector->undecided)
		ask_for_short_interval(monitor);
	return since_ns;
}

void monitor_annotate(struct monitor *monitor, struct interval *interval)
{
	struct symptoms *all;
	size_t kept = 0;

	/* The first interval too must repeat the open incidents, or a second restart would lose
	 * them. */
	if (!interval->partial)
		resume(monitor, interval->start_ns);

	LOCKED(&monitor->lock);
	all = &monitor->detector->symptoms;
	vec_foreach(tracked, &all->list) {
		struct symptom row =
			symptom_copy(interval->dict, all->dict, tracked->linked.symptom);
		const struct followed_incident *incident = find_incident(monitor, row.incident);

		if (incident && incident->cause[0])
			row.cause = dict_add_string(interval->dict, incident->cause);
		row.intervals = !interval->partial;
		vec_push(&interval->symptoms, row);
	}
	/* An incident that has ended is let go once its last word is in a whole interval. */
	if (interval->partial || monitor->jobs)
		return;
	symptoms_forget_ended(all);
	vec_foreach(incident, &monitor->incidents)
		if (!incident->ended)
			monitor->incidents.items[kept++] = *incident;
	monitor->incidents.count = kept;
}

static json_t *describe_latest(const struct monitor *monitor)
{
	const struct incident_report *report = &monitor->latest_report;
	bool ongoing = false;

	if (!monitor->latest)
		return json_null();
	vec_foreach(tracked, &monitor->detector->symptoms.list)
		ongoing |= tracked->linked.symptom.incident == monitor->latest &&
			   symptom_goes_on(&tracked->linked.symptom);
	return json_pack("{ss ss ss sb so so}", "id", incident_id(monitor->latest).text, "since",
			 format_rfc3339(report->since_ns).text, "kind", report->kind, "ongoing",
			 ongoing, "harm", json_clean_string(report->harm), "cause",
			 json_clean_string(report->cause));
}

int monitor_status(struct monitor *monitor, json_t *status)
{
	json_auto_t *open = json_object();

	LOCKED(&monitor->lock);
	vec_foreach(incident, &monitor->incidents)
		if (incident->kind && !incident->ended)
			json_put(open, incident->kind,
				 json_integer(json_i64(open, incident->kind) + 1));
	return json_put(
		status, "incidents",
		json_pack("{sI sI sI sO so so}", "services", (json_int_t)monitor->detector->judged,
			  "unfollowed", (json_int_t)monitor->detector->unfollowed, "warm_up_ns",
			  (json_int_t)monitor->detector->options.warm_up_ns, "open", open, "raised",
			  json_deep_copy(monitor->raised), "latest", describe_latest(monitor)));
}

void monitor_reconfigure(struct monitor *monitor, const struct config *config)
{
	policy_configure(&monitor->policy, config);
	monitor->may_boost = config->incidents.boost;
}

DEFINE_CLEANUP(struct monitor *, monitor_free)

int monitor_new(const struct config *config, struct store *store, const struct monitor_hooks *hooks,
		struct monitor **ret)
{
	__cleanup(monitor_freep) struct monitor *monitor = malloc(sizeof(*monitor));

	if (!monitor)
		return -ENOMEM;
	*monitor = (struct monitor){
		.store = store,
		.hooks = *hooks,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.detector = detector_new(detector_options_from(config)),
		.saved_ns = MOST_SAVED_NS,
		.raised = json_object(),
	};
	if (!monitor->detector || !monitor->raised)
		return -ENOMEM;
	monitor_reconfigure(monitor, config);
	*ret = TAKE(monitor);
	return 0;
}

void monitor_free(struct monitor *monitor)
{
	if (!monitor)
		return;
	monitor->stopping = true;
	worker_free(monitor->worker);
	detector_free(monitor->detector);
	policy_free(&monitor->policy);
	vec_free(&monitor->incidents);
	json_decref(monitor->raised);
	free(monitor);
}
