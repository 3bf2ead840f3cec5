#include "daemon/query/explain/window.h"

#include <math.h>

#include "daemon/incidents/rules.h"
#include "daemon/query/explain/survey.h"
#include "daemon/query/explain/words.h"

/* The detector needs short intervals, and so many of them are slow to read. */
#define LONGEST_REPLAY_NS NS_PER_HOUR
#define LONGEST_INTERVAL_NS (2 * NS_PER_MIN)
#define LEAST_GROWTH_BYTES (64.0 * MIB)

static bool matches_filter(void *query, uint32_t labels)
{
	return query_match_labels(query, labels);
}

static int replay_interval(void *detector, const struct interval *interval)
{
	return interval->duration_ns > LONGEST_INTERVAL_NS ? 0
							   : detector_observe(detector, interval);
}

static int replay(struct query *query, const struct detector_options *options,
		  struct window_check *ret, bool *ret_judged, struct error *error)
{
	__cleanup(detector_freep) struct detector *detector = detector_new(*options);
	__cleanup(query_done) struct query longer = { 0 };
	int r = detector ? query_derive(query, &longer) : -ENOMEM;

	if (r < 0)
		return r;
	longer.since_ns = MAX(query->since_ns, query->until_ns - LONGEST_REPLAY_NS) -
			  detector_memory_ns(options);
	detector->measurements.wanted = matches_filter;
	detector->measurements.data = &longer;
	r = query_scan(&longer,
		       &(struct scan){ .parts = MEASURED_PARTS,
				       .detail = DETAIL_LEAF,
				       .step_ns = 1,
				       .labels = MEASURED_LABELS,
				       .forget_labels = true,
				       .each = replay_interval,
				       .data = detector },
		       error);
	vec_foreach(tracked, &detector->symptoms.list) {
		struct symptom symptom =
			symptom_copy(query->dict, detector->symptoms.dict, tracked->linked.symptom);

		if (r == 0)
			r = incidents_add(query, &ret->found, &symptom, longer.seen.until_ns);
	}
	*ret_judged = detector->judged > 0;
	return r;
}

static struct usual_range range_before(const struct survey *survey, uint64_t service,
				       enum measure measure)
{
	double mean = survey_mean(survey, service, measure, BASE);

	return (struct usual_range){ mean, mean, mean, BASELINE_SLOTS };
}

/* Whether the mean over the window is harm. With `any_wait`, a wait is even if it is nothing new.
 */
static bool is_harm(const struct survey *survey, const struct surveyed *it, bool any_wait)
{
	double level = surveyed_mean(survey, it, NOW), before = surveyed_mean(survey, it, BASE);
	const struct surveyed *cpu =
		table_get(&survey->list, measurement_key(it->service, MEASURE_CPU, ""));
	struct service_context service = {
		.long_running =
			cpu ? cpu->mean[BASE].ns > 0 : it->measure != MEASURE_RUN_QUEUE_WAITS,
		.usual_cpu = range_before(survey, it->service, MEASURE_CPU),
		.usual_io = range_before(survey, it->service, MEASURE_IO),
		.cpu = survey_mean(survey, it->service, MEASURE_CPU, NOW),
		.io = survey_mean(survey, it->service, MEASURE_IO, NOW),
	};
	/* A mean over a long window is steadier than the single intervals before it. */
	double high =
		survey->observed_ns[NOW] < NS_PER_MIN ? (before + it->high[BASE]) / 2 : before;
	struct usual_range usual = { before, before, high,
				     it->mean[BASE].ns || !measure_is_sparse(it->measure)
					     ? BASELINE_SLOTS
					     : 0 };

	if (measure_is_event(
		    it->measure)) /* The detector sees only the last hour, and no roll-up. */
		return it->first_event_ns > 0;
	if (it->measure == MEASURE_MEMORY_GROWTH)
		return it->mean[BASE].ns && it->high[NOW] - it->high[BASE] >
						    fmax(LEAST_GROWTH_BYTES, it->high[BASE] / 2);
	if (measure_is_wait(it->measure) && any_wait)
		return level > rule_floor(it->measure) &&
		       rule_beyond_chance(it->measure, level, 0, it->samples);
	if (!survey->observed_ns[BASE])
		return false;
	return level > rule_limit(it->measure, &usual, &service,
				  survey_rate(survey, it->samples, NOW)) &&
	       rule_beyond_chance(it->measure, level, before, it->samples);
}

/* These waits are ordinary on a healthy machine, so only a comparison can make them news. */
static bool is_ordinary(enum measure measure)
{
	return measure == MEASURE_RUN_QUEUE_WAITS || measure == MEASURE_PEER_WAITS ||
	       measure == MEASURE_STOPPED;
}

static int add_harm(struct query *query, const struct survey *survey, const struct surveyed *it,
		    struct incidents *found)
{
	bool memory = it->measure == MEASURE_MEMORY_GROWTH;
	struct linked_symptom fresh = {
		{ .labels = symptom_labels(query->dict, query->dict, it->labels),
		  .incident = (uint32_t)found->rows.count + 1,
		  .measure = it->measure,
		  .detail = it->detail,
		  .state = INCIDENT_RAISED,
		  .ended = true,
		  .since_ns = MAX(query->since_ns, query->seen.since_ns),
		  .until_ns = query->seen.until_ns,
		  .level = to_millionths(memory ? it->high[NOW] : surveyed_mean(survey, it, NOW)),
		  .usual = to_millionths(memory ? it->high[BASE]
						: surveyed_mean(survey, it, BASE)) },
		.service = it->service,
	};

	if (!survey->observed_ns[BASE])
		fresh.symptom.usual = USUAL_UNKNOWN;
	if (it->first_event_ns) {
		fresh.symptom.since_ns = it->first_event_ns;
		fresh.symptom.level = to_millionths(it->events);
		if (it->events <= 1)
			fresh.symptom.until_ns = it->first_event_ns + EVENT_NS;
	}
	vec_foreach(incident, &found->rows)
		vec_foreach(known, &incident->symptoms) {
			struct linked_symptom other = {
				*known, .service = known->labels
							   ? service_key(query->dict, known->labels)
							   : 0
			};

			if (symptoms_related(query->dict, &other, &fresh, 0))
				fresh.symptom.incident =
					MIN(fresh.symptom.incident, incident->number);
		}
	return incidents_add(query, found, &fresh.symptom, 0);
}

static int compare_with_before(struct query *query, bool judged, struct window_check *ret,
			       struct error *error)
{
	struct survey survey = { query->since_ns, .until_ns = query->until_ns };
	__cleanup(query_done) struct query longer = { 0 };
	bool filtered = query_is_filtered(query);
	int r = query_derive(query, &longer);

	longer.since_ns -= CLAMP(query->until_ns - query->since_ns, INCIDENT_LEAD_NS, NS_PER_DAY);
	if (r == 0)
		r = survey_take(&longer, &survey, error);
	vec_foreach(it, &survey.list) {
		bool thin = !survey.observed_ns[BASE] && !judged;

		ret->services += it->measure == MEASURE_CPU && it->mean[NOW].ns;
		if (r == 0 && (it->mean[NOW].ns || it->first_event_ns) &&
		    is_harm(&survey, it, filtered || (thin && !is_ordinary(it->measure))))
			r = add_harm(query, &survey, it, &ret->found);
	}
	ret->has_waits = survey.has_waits;
	ret->has_processes = survey.processes.count > 0;
	ret->has_machine = survey.devices.count > 0;
	ret->history_ns = survey.observed_ns[BASE] + survey.observed_ns[NOW];
	return r;
}

int check_window(struct query *query, const struct detector_options *options,
		 struct window_check *ret, struct error *error)
{
	bool judged = false;
	int r;

	*ret = (struct window_check){ 0 };
	r = replay(query, options, ret, &judged, error);
	if (r == 0)
		incidents_finish(query, &ret->found);
	if (r == 0 && !ret->found.rows.count) {
		ret->found = (struct incidents){ 0 };
		r = compare_with_before(query, judged, ret, error);
		incidents_finish(query, &ret->found);
	}
	vec_foreach(incident, &ret->found.rows)
		incident->number = 0;
	return r;
}
