#include "daemon/query/explain/incidents.h"

#include "daemon/incidents/classify.h"
#include "daemon/incidents/rules.h"

/* A stored file is untrusted, and each row is compared with its incident's others. */
#define MOST_SYMPTOMS 64

struct lister {
	struct query *query;
	struct incidents *incidents;
};

int incidents_add(struct query *query, struct incidents *incidents, const struct symptom *symptom,
		  int64_t recorded_ns)
{
	struct incident *incident = table_find(query->pool, &incidents->rows, symptom->incident);

	if (!incident)
		return -ENOMEM;
	incident->recorded_ns = MAX(incident->recorded_ns, recorded_ns);
	incident->cause = symptom->cause ?: incident->cause;
	vec_foreach(known, &incident->symptoms)
		if (known->labels == symptom->labels && known->measure == symptom->measure &&
		    known->detail == symptom->detail) {
			*known = *symptom;
			return 0;
		}
	return incident->symptoms.count < MOST_SYMPTOMS
		       ? array_push(query->pool, &incident->symptoms, *symptom)
		       : 0;
}

static int add_interval(void *data, const struct interval *interval)
{
	const struct lister *lister = data;

	vec_foreach(symptom, &interval->symptoms)
		if (symptom->measure < MEASURE_COUNT && symptom->since_ns > 0 &&
		    symptom->until_ns >= symptom->since_ns &&
		    incidents_add(lister->query, lister->incidents, symptom, interval->end_ns) < 0)
			return -ENOMEM;
	return 0;
}

static int compare_symptoms(const void *left, const void *right)
{
	const struct symptom *a = left, *b = right;

	if (a->state != b->state)
		return COMPARE(b->state, a->state);
	if (symptom_weight(a) != symptom_weight(b))
		return COMPARE(symptom_weight(b), symptom_weight(a));
	return COMPARE(a->since_ns, b->since_ns);
}

/* A service that waits for a CPU because it has begun to use more has a CPU problem, not a stall.
 */
static void put_own_cpu_first(const struct dict *dict, struct incident *incident)
{
	struct symptom *first = incident->symptoms.items;

	if (first->measure != MEASURE_RUN_QUEUE_WAITS)
		return;
	vec_foreach(other, &incident->symptoms)
		if ((other->measure == MEASURE_COLLECTOR || other->measure == MEASURE_CPU) &&
		    service_key(dict, other->labels) == service_key(dict, first->labels)) {
			struct symptom cpu = *other;

			memmove(first + 1, first, (size_t)(other - first) * sizeof(*first));
			*first = cpu;
			return;
		}
}

static bool sum_up(struct query *query, struct incident *incident, int64_t newest_ns)
{
	bool matches = false;

	vec_sort(&incident->symptoms, compare_symptoms);
	put_own_cpu_first(query->dict, incident);
	incident->since_ns = INT64_MAX;
	vec_foreach(symptom, &incident->symptoms) {
		incident->since_ns = MIN(incident->since_ns, symptom->since_ns);
		incident->until_ns = MAX(incident->until_ns, symptom->until_ns);
		incident->state = MAX(incident->state, symptom->state);
		/* If the daemon stopped meanwhile, its end was never recorded. */
		incident->ongoing |= symptom_goes_on(symptom) && incident->recorded_ns >= newest_ns;
		matches |= query_match_labels(query, symptom->labels);
	}
	return matches && incident->since_ns < query->until_ns &&
	       (incident->ongoing ? newest_ns : incident->until_ns) > query->since_ns;
}

static int compare_incidents(const void *left, const void *right)
{
	const struct incident *a = left, *b = right;

	return compare_symptoms(a->symptoms.items, b->symptoms.items);
}

void incidents_finish(struct query *query, struct incidents *incidents)
{
	int64_t oldest_ns, newest_ns;
	size_t kept = 0;

	query_reach(query, &oldest_ns, &newest_ns);
	vec_foreach(incident, &incidents->rows)
		if (incident->symptoms.count && sum_up(query, incident, newest_ns))
			incidents->rows.items[kept++] = *incident;
	incidents->rows.count = kept;
	vec_sort(&incidents->rows, compare_incidents);
}

static int keep_only(struct incidents *incidents, const char *id, struct error *error)
{
	const struct incident *found = NULL;

	vec_foreach(incident, &incidents->rows)
		if (strcasecmp(incident_id(incident->number).text, id) == 0 &&
		    (!found || incident->number > found->number))
			found = incident;
	if (!found)
		return error_set(
			error, -ENOENT,
			"there is no incident '%.32s'; 'profctl incidents --all --since 14d' lists them",
			id);
	incidents->rows.items[0] = *found;
	incidents->rows.count = 1;
	return 0;
}

int query_incidents(struct query *query, const char *id, struct incidents *ret, struct error *error)
{
	struct lister lister = { query, ret };
	struct scan scan = { .parts = PART_SYMPTOMS, .each = add_interval, .data = &lister };
	int r;

	*ret = (struct incidents){ 0 };
	r = query_scan(query, &scan, error);
	/* An incident is raised after it began, and only its last rows say how it ended. */
	scan.since_ns = query->until_ns;
	scan.until_ns = STORE_MAX_TIME;
	if (r == 0 && !query->reaches_now)
		r = query_read(query, &scan, error);
	if (r < 0)
		return r;
	incidents_finish(query, ret);
	return id ? keep_only(ret, id, error) : 0;
}

const char *incident_kind(const struct incident *incident)
{
	const struct symptom *worst = incident->symptoms.items;
	bool loop = worst->measure == MEASURE_CRASHES &&
		    from_millionths(worst->level) >= CRASHES_IN_LOOP;

	return measures[loop ? MEASURE_RESTARTS : worst->measure].kind;
}
