#include "daemon/query/explain/explain.h"

#include "daemon/query/explain/causes.h"
#include "daemon/query/explain/context.h"
#include "daemon/query/explain/window.h"

/* Each costs several scans. The others are most often the same thing again, in other services. */
#define MOST_SYMPTOMS_FOLLOWED 3
#define THIN_HISTORY_NS (20 * NS_PER_SEC)

static const struct cause_rule {
	int (*explain)(struct inquiry *inquiry, const struct symptom *symptom);
	/* Where symptoms come together, one with more of this brings about one with less. */
	int upstream;
} cause_rules[MEASURE_COUNT] = {
	[MEASURE_OOM_KILLS] = { explain_memory, 5 },
	[MEASURE_DISK_FULL] = { explain_full_disk, 5 },
	[MEASURE_CRASHES] = { explain_crash, 4 },
	[MEASURE_RESTARTS] = { explain_crash, 3 },
	[MEASURE_PACKET_LOSS] = { explain_packet_loss, 2 },
	[MEASURE_STEAL] = { explain_steal, 2 },
	[MEASURE_FORKS] = { explain_forks, 2 },
	[MEASURE_INTERRUPTS] = { explain_interrupts, 2 },
	[MEASURE_COLLECTOR] = { explain_collector, 2 },
	[MEASURE_MEMORY_WAITS] = { explain_waits, 1 },
	[MEASURE_MEMORY_GROWTH] = { explain_memory, 0 },
	[MEASURE_CPU] = { explain_cpu, 0 },
	[MEASURE_SLOWDOWN] = { explain_slowdown, 0 },
};

static int upstream_of(const struct incident *incident, const struct symptom *symptom)
{
	/* More traffic brings more interrupts and more garbage, as a small part of more CPU. */
	if (symptom->measure == MEASURE_INTERRUPTS || symptom->measure == MEASURE_COLLECTOR)
		vec_foreach(other, &incident->symptoms)
			if (other->measure == MEASURE_CPU &&
			    symptom_excess(other) > 3 * symptom_excess(symptom))
				return -1;
	return cause_rules[symptom->measure].upstream;
}

static int find_causes(struct inquiry *inquiry)
{
	const struct incident *incident = &inquiry->finding->incident;
	uint64_t followed = 0;
	int r = 0;

	for (size_t round = 0; r == 0 && round < MOST_SYMPTOMS_FOLLOWED; round++) {
		const struct symptom *next = NULL;

		vec_foreach(symptom, &incident->symptoms)
			if (!(followed >> symptom->measure & 1) &&
			    (!next || upstream_of(incident, symptom) > upstream_of(incident, next)))
				next = symptom;
		if (!next || next->measure == MEASURE_IO)
			break;
		followed |= UINT64_C(1) << next->measure;
		r = (cause_rules[next->measure].explain ?: explain_waits)(inquiry, next);
	}
	return r;
}

/* A cause that names nobody is worth showing only if no other does. */
static void settle_causes(struct inquiry *inquiry)
{
	struct finding *finding = inquiry->finding;
	size_t kept = 0;

	vec_foreach(cause, &finding->causes)
		if (!streq(cause->kind, "unknown"))
			finding->causes.items[kept++] = *cause;
	finding->causes.count = kept ?: MIN(finding->causes.count, 1);
	if (!finding->causes.count)
		inquiry_add_cause(
			inquiry,
			(struct cause){ "unknown", "The evidence is too thin to name a cause.",
					.reason = "no sample or count points to anybody" });
	if (finding->causes.count && inquiry->survey.observed_ns[BASE] < THIN_HISTORY_NS &&
	    !measure_is_event(finding->incident.symptoms.items->measure) &&
	    finding->incident.symptoms.items->measure != MEASURE_MEMORY_GROWTH) {
		struct cause *first = finding->causes.items;

		first->confidence = MIN(first->confidence, CONFIDENCE_MEDIUM);
		first->reason = query_text(
			inquiry->query, "%s, and there is too little history to say what is usual",
			first->reason);
	}
}

/* What was lost or slowed around the incident belongs beside the result. */
static void take_over_losses(struct query *query, const struct query *surveyed)
{
	vec_foreach(loss, &surveyed->seen.losses.list) {
		struct tally *known = table_find(query->pool, &query->seen.losses.list, loss->key);

		if (known)
			known->value = MAX(known->value, loss->value);
	}
	vec_foreach(notice, &surveyed->seen.stored_notices.list)
		if (!table_get(&query->seen.stored_notices.list, notice->key))
			tallies_add(query->pool, &query->seen.stored_notices, notice->key.name,
				    notice->key.detail,
				    MIN(notice->value, query->seen.observed_ns));
	query->seen.leaves_folded |= surveyed->seen.leaves_folded;
}

int explain_incident(struct query *query, struct path_source paths, struct finding *finding,
		     struct error *error)
{
	const struct incident *incident = &finding->incident;
	int64_t length_ns = incident->until_ns - incident->since_ns;
	__cleanup(query_done) struct query around = { 0 };
	struct inquiry inquiry = {
		query,
		error,
		finding,
		paths,
		.survey = { incident->since_ns, incident->until_ns,
			    .charted = symptom_key(query->dict, incident->symptoms.items) },
	};
	int r = query_derive(query, &around);

	around.filter = (struct filter){ 0 };
	around.reaches_now = false;
	around.since_ns = incident->since_ns - MAX(length_ns, INCIDENT_LEAD_NS);
	around.until_ns = incident->until_ns + MAX(length_ns / 4, NS_PER_MIN / 2);
	if (r == 0)
		r = survey_take(&around, &inquiry.survey, error);
	around.since_ns = incident->since_ns - INCIDENT_LEAD_NS;
	if (r == 0)
		r = query_events(&around, &(struct events_request){ 0 }, &inquiry.events, error);
	if (r == 0)
		r = find_causes(&inquiry);
	if (r < 0)
		return r;
	take_over_losses(query, &around);
	settle_causes(&inquiry);
	return finding->causes.count ? add_context(&inquiry) : -ENOMEM;
}

/* Finds the incident that the request means, if any, and makes its span the query's window. */
static int choose_incident(struct query *query, const struct explain_request *request,
			   struct incidents *ret, struct error *error)
{
	struct query wide = *query; /* It shares the pool, so that the result outlives it. */
	const struct incident *latest = NULL;
	int r;

	wide.since_ns = request->id ? 0 : MIN(query->since_ns, query->until_ns - NS_PER_DAY);
	wide.seen = (struct query_seen){ 0 };
	wide.cache = (struct query_cache){ 0 };
	r = query_incidents(&wide, request->id, ret, error);
	if (r < 0)
		return r;
	vec_foreach(incident, &ret->rows)
		if ((request->id || incident->state == INCIDENT_RAISED) &&
		    (!latest || incident->since_ns > latest->since_ns))
			latest = incident;
	if (!latest) {
		ret->rows.count = 0;
		return 0;
	}
	query->since_ns = latest->since_ns;
	query->until_ns = MAX(latest->until_ns, latest->since_ns + 1);
	query->since_given = query->reaches_now = false;
	ret->rows.items[0] = *latest;
	ret->rows.count = 1;
	return 0;
}

static int say_all_is_well(struct query *query, const struct explain_request *request,
			   const struct window_check *check, struct explanation *ret)
{
	const char *const checked[] = {
		check->has_waits
			? "No thread waited longer than usual for a CPU, a quota, a lock, a peer, memory or a disk."
			: NULL,
		"No watched call got slower, and no service's CPU rose for good.",
		check->has_processes ? "No service's memory kept growing." : NULL,
		check->has_machine ? "Nothing crashed or was killed, and no file system filled up."
				   : NULL,
	};

	if (!check->services) {
		ret->verdict = query_is_filtered(query)
				       ? "Nothing that matches the filter ran in this window."
				       : "Nothing went wrong: nothing ran in this window.";
		return 0;
	}
	if (check->history_ns < (uint64_t)request->options.warm_up_ns) {
		ret->verdict = query_text(
			query,
			"Nothing stands out, but the evidence is thin: there is only %s of history.",
			format_duration(check->history_ns).text);
		return 0;
	}
	ret->verdict = query_text(query, "Nothing went wrong in the %zu service%s that ran.",
				  check->services, plural(check->services));
	for (size_t i = 0; i < ARRAY_SIZE(checked); i++)
		if (checked[i] && array_push(query->pool, &ret->ruled_out.list, checked[i]) < 0)
			return -ENOMEM;
	return 0;
}

int query_explain(struct query *query, const struct explain_request *request,
		  struct explanation *ret, struct error *error)
{
	struct incidents chosen = { 0 }, raised, *found = &chosen;
	struct window_check check;
	int r = request->id || request->latest ? choose_incident(query, request, &chosen, error)
					       : 0;

	*ret = (struct explanation){ 0 };
	/* Two faults at once are both the latest. For one that was named, this only fills the
	 * header. */
	if (r == 0)
		r = query_incidents(query, NULL, &raised, error);
	if (r < 0 || !query->seen.intervals)
		return r;
	if (!request->id && raised.rows.count)
		found = &raised;
	if (!found->rows.count) {
		r = check_window(query, &request->options, &check, error);
		found = &check.found;
		if (r == 0 && !found->rows.count)
			return say_all_is_well(query, request, &check, ret);
	}
	/* The latest comes first, even if another that overlaps it is worse. */
	vec_foreach(incident, &found->rows)
		if (chosen.rows.count && incident->number == chosen.rows.items->number) {
			memmove(found->rows.items + 1, found->rows.items,
				(size_t)(incident - found->rows.items) * sizeof(*incident));
			found->rows.items[0] = chosen.rows.items[0];
			break;
		}
	ret->finding_count = found->rows.count;
	for (size_t i = 0; r == 0 && i < apply_limit(found->rows.count, request->limit); i++) {
		struct finding *finding = array_at(query->pool, &ret->findings, i);

		if (!finding)
			return -ENOMEM;
		finding->incident = found->rows.items[i];
		r = explain_incident(query, request->paths, finding, error);
	}
	return r;
}
