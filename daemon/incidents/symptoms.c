#include "daemon/incidents/symptoms.h"

/* When the whole machine stalls, every service has the symptom. This many tell the story. */
#define MOST_IN_INCIDENT 24
#define MOST_OPEN 128

struct tracked_symptom *symptoms_find(const struct symptoms *symptoms, uint64_t key)
{
	vec_foreach(tracked, &symptoms->list)
		if (tracked->key == key && !tracked->linked.symptom.ended)
			return tracked;
	return NULL;
}

bool symptoms_incident_is_open(const struct symptoms *symptoms, uint32_t incident)
{
	vec_foreach(tracked, &symptoms->list)
		if (tracked->linked.symptom.incident == incident && !tracked->linked.symptom.ended)
			return true;
	return false;
}

static uint32_t related_incident(const struct symptoms *symptoms,
				 const struct linked_symptom *fresh)
{
	vec_foreach(tracked, &symptoms->list) {
		const struct symptom *known = &tracked->linked.symptom;

		/* A leak is slow to be raised, and its incident may have seemed to be over. */
		if ((!known->ended ||
		     known->until_ns >= fresh->symptom.since_ns - symptoms->near_ns) &&
		    symptoms_related(symptoms->dict, &tracked->linked, fresh, symptoms->near_ns) &&
		    symptoms_incident_is_open(symptoms, known->incident))
			return known->incident;
	}
	return 0;
}

/* More traffic raises the CPU of every service, and must leave room for a stall, as that must for a
 * kill. */
static bool has_room(enum measure measure, size_t open, size_t members)
{
	size_t factor = measure_is_event(measure) || measure == MEASURE_DISK_FULL ? 2 : 1;

	if (measure == MEASURE_CPU || measure == MEASURE_COLLECTOR ||
	    measure == MEASURE_MEMORY_GROWTH)
		open *= 2;
	return open < factor * MOST_OPEN && members < factor * MOST_IN_INCIDENT;
}

struct tracked_symptom *symptoms_raise(struct symptoms *symptoms, const struct interval *interval,
				       const struct measurement *measurement, int64_t since_ns,
				       double usual)
{
	const struct symptom seen = { .labels = measurement->labels,
				      .measure = measurement->measure,
				      .detail = measurement->detail,
				      .since_ns = since_ns,
				      .usual = to_millionths(usual) };
	struct tracked_symptom fresh = {
		.linked = { symptom_copy(symptoms->dict, interval->dict, seen),
			    measurement->service, measurement->blocker },
		.key = measurement->key,
	};
	uint32_t incident = related_incident(symptoms, &fresh.linked);
	size_t members = 0, open = 0;

	vec_foreach(tracked, &symptoms->list) {
		bool member = tracked->linked.symptom.incident == incident;

		if (member && tracked->key == fresh.key) { /* It has come back. */
			tracked->linked.symptom.ended = false;
			return tracked;
		}
		members += member;
		open += !tracked->linked.symptom.ended;
	}
	if (!has_room(seen.measure, open, members))
		return NULL;
	if (!incident)
		incident = symptoms->last_incident =
			MAX(symptoms->last_incident + 1, (uint32_t)(interval->end_ns / NS_PER_SEC));
	fresh.linked.symptom.incident = incident;
	return vec_push(&symptoms->list, fresh) < 0
		       ? NULL
		       : &symptoms->list.items[symptoms->list.count - 1];
}

void symptoms_age(struct symptoms *symptoms, const struct interval *interval)
{
	vec_foreach(tracked, &symptoms->list) {
		struct symptom *symptom = &tracked->linked.symptom;

		if (symptom->ended || symptom->until_ns >= interval->end_ns)
			continue;
		tracked->quiet_ns +=
			MIN((int64_t)interval->duration_ns, interval->end_ns - symptom->until_ns);
		symptom->ended = tracked->quiet_ns >= tracked->patience_ns * 19 / 20;
	}
}

void symptoms_forget_ended(struct symptoms *symptoms)
{
	struct dict *fresh = NULL;
	size_t kept = 0;

	vec_foreach(tracked, &symptoms->list)
		if (!symptoms_incident_is_open(symptoms, tracked->linked.symptom.incident))
			tracked->key = 0;
	vec_foreach(tracked, &symptoms->list)
		if (tracked->key)
			symptoms->list.items[kept++] = *tracked;
	/* A dictionary only grows, so those that stay move to a new one. */
	if (kept < symptoms->list.count || symptoms->dict->failed)
		fresh = dict_new();
	symptoms->list.count = kept;
	if (!fresh)
		return;
	vec_foreach(tracked, &symptoms->list)
		tracked->linked.symptom =
			symptom_copy(fresh, symptoms->dict, tracked->linked.symptom);
	dict_free(symptoms->dict);
	symptoms->dict = fresh;
}
