#include "daemon/incidents/resume.h"

/* Older history says little of what is usual now. */
#define LONGEST_GAP_NS (6 * NS_PER_HOUR)
/* An open incident is replayed from its start, for its true baseline, if that is within this. */
#define LONGEST_REPLAY_NS (30 * NS_PER_MIN)
/* Each piece has a dictionary of its own, so that memory does not grow with the span. */
#define PIECE_NS NS_PER_MIN

struct resuming {
	struct detector *detector;
	struct policy *policy;
	struct symptom_rows open;    /* Those of the last interval. */
	struct symptom_rows *latest; /* It shares no dictionary with `open`. */
	uint32_t last_stored;	     /* Higher numbers were given by the replay. */
	int64_t reached_ns;
};

void symptom_rows_free(struct symptom_rows *rows)
{
	dict_free(TAKE(rows->dict));
	vec_free(&rows->list);
}

int symptom_rows_add(struct symptom_rows *rows, const struct dict *from, const struct symptom *row)
{
	rows->dict = rows->dict ?: dict_new();
	return rows->dict ? vec_push(&rows->list, symptom_copy(rows->dict, from, *row)) : -ENOMEM;
}

static int read_symptoms(void *data, const struct interval *interval)
{
	struct resuming *it = data;
	uint32_t latest = it->latest->list.count ? it->latest->list.items->incident : 0;
	bool mentioned = false;
	int r = 0;

	symptom_rows_free(&it->open);
	vec_foreach(row, &interval->symptoms) {
		if (row->measure >= MEASURE_COUNT)
			continue;
		it->last_stored = MAX(it->last_stored, row->incident);
		if (row->state == INCIDENT_RAISED && row->incident >= latest) {
			latest = row->incident;
			mentioned = true;
		}
		if (row->ended)
			policy_remember(it->policy, interval->dict, row);
		else if (r == 0)
			r = symptom_rows_add(&it->open, interval->dict, row);
	}
	if (mentioned)
		symptom_rows_free(it->latest);
	vec_foreach(row, &interval->symptoms)
		if (r == 0 && mentioned && row->incident == latest && row->measure < MEASURE_COUNT)
			r = symptom_rows_add(it->latest, interval->dict, row);
	return r;
}

static int replay_interval(void *data, const struct interval *interval)
{
	struct resuming *it = data;

	if (interval->end_ns <= it->reached_ns || interval->duration_ns > 2 * PIECE_NS)
		return 0;
	it->reached_ns = interval->end_ns;
	return detector_observe(it->detector, interval);
}

static int scan_once(struct store_reader *reader, struct scan scan, struct error *error)
{
	__cleanup(dict_freep) struct dict *dict = dict_new();

	scan.dict = dict;
	return dict ? store_scan(reader, &scan, error) : -ENOMEM;
}

static void continue_incidents(struct resuming *it)
{
	struct symptoms *symptoms = &it->detector->symptoms;

	symptoms_forget_ended(symptoms);
	vec_foreach(stored, &it->open.list) {
		struct tracked_symptom *same =
			symptoms_find(symptoms, symptom_key(it->open.dict, stored));
		uint32_t replayed = same ? same->linked.symptom.incident : 0;

		if (!same) {
			detector_adopt(it->detector, it->open.dict, stored);
			continue;
		}
		vec_foreach(tracked, &symptoms->list)
			if (tracked->linked.symptom.incident == replayed &&
			    replayed > it->last_stored)
				tracked->linked.symptom.incident = stored->incident;
		same->linked.symptom = symptom_copy(symptoms->dict, it->open.dict, *stored);
	}
}

DEFINE_CLEANUP(struct store_reader *, store_reader_close)

int incidents_resume(struct store *store, int64_t now_ns, struct detector *detector,
		     struct policy *policy, struct symptom_rows *ret_latest, struct error *error)
{
	__cleanup(store_reader_closep) struct store_reader *reader = NULL;
	struct resuming it = { detector, policy, .latest = ret_latest };
	int64_t oldest_ns = 0, newest_ns = 0, since_ns;
	int r = store_reader_open(store, &reader, error);

	if (r < 0)
		return r;
	store_reach(reader, &oldest_ns, &newest_ns);
	newest_ns = MIN(newest_ns, now_ns);
	r = scan_once(reader,
		      (struct scan){ now_ns - POLICY_MEMORY_NS, now_ns, PART_SYMPTOMS,
				     .each = read_symptoms, .data = &it },
		      error);
	detector->symptoms.last_incident = it.last_stored;
	since_ns = newest_ns;
	vec_foreach(row, &it.open.list)
		if (row->since_ns > newest_ns - LONGEST_REPLAY_NS)
			since_ns = MIN(since_ns, row->since_ns);
	since_ns = MAX(since_ns - detector_memory_ns(&detector->options), oldest_ns);
	for (; r == 0 && since_ns < newest_ns && now_ns - newest_ns < LONGEST_GAP_NS;
	     since_ns += PIECE_NS)
		r = scan_once(reader,
			      (struct scan){ since_ns, MIN(since_ns + PIECE_NS, newest_ns),
					     MEASURED_PARTS, DETAIL_LEAF, .step_ns = 1,
					     .labels = MEASURED_LABELS, .each = replay_interval,
					     .data = &it },
			      error);
	continue_incidents(&it);
	symptom_rows_free(&it.open);
	return r;
}
