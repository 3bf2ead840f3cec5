#include "daemon/incidents/detector.h"

#include <math.h>

#include "daemon/incidents/growth.h"
#include "daemon/incidents/rules.h"
#include "lib/hash.h"

#define USUAL_SERVICES 2048
#define FIGURES_PER_SERVICE 3
#define SLOTS_IN_WARM_UP 6
/* After so many processes that did not last, a service no longer counts as long-running. */
#define MOST_TURNOVERS 4
/* A process that has computed or waited for a CPU this much of its life is a batch job. */
#define BATCH_CORES 0.7
/* One that starts this many processes, over its life, is there to run them. */
#define JOBS_PER_SECOND 0.1

/* Failures or crashes in a row, which are no symptom until there are enough of them. */
struct streak {
	uint32_t count;
	int64_t since_ns; /* By the wall clock. */
	int64_t seen_ns;  /* The last, by `clock_ns`. */
};

struct service {
	int64_t age_ns, seen_ns; /* How long it has been seen, and when last by `clock_ns`. */
	uint32_t lowest_pid, turnovers;
	int64_t lowest_pid_ns; /* How long that has been the lowest. */
	bool long_running;
	bool newcomer;	    /* It was not there yet when the detector had warmed up. */
	struct mean demand; /* For CPUs, over its life. */
	struct mean forks;
	struct growth growth;
	struct streak failures, crashes;
};

/* One measure of one service. */
struct followed {
	uint64_t service;
	enum measure measure;
	struct baseline baseline;
	struct excursion excursion;
	double limit; /* While it has an excursion or a symptom. */
};

/* One step of a detector. */
struct step {
	struct detector *detector;
	const struct interval *interval;
	int64_t ns; /* The interval's duration. */
	int64_t slot_ns;
	/* Enough of the warm-up, given that a service begins in the middle of an interval. */
	int64_t history_ns;
};

static void *pointer_in(const struct u64map *map, uint64_t key)
{
	const uint64_t *value = u64map_find(map, key);

	return value ? (void *)(uintptr_t)*value : NULL; /* NOLINT(performance-no-int-to-ptr) */
}

static void *add_zeroed(struct detector *detector, struct u64map *map, size_t most, uint64_t key,
			size_t size)
{
	void *item = map->count < most ? calloc(1, size) : NULL;

	if (item && u64map_set(map, key, (uintptr_t)item) == 0)
		return item;
	detector->unfollowed++;
	free(item);
	return NULL;
}

static void remove_if(struct u64map *map, const struct step *step,
		      bool (*test)(const struct step *step, uint64_t key, const void *item))
{
	__cleanup(vec_free) VEC(uint64_t) keys = { 0 };

	u64map_foreach(entry, map)
		if (test(step, entry->key, pointer_in(map, entry->key)))
			vec_push(&keys, entry->key);
	vec_foreach(key, &keys) {
		free(pointer_in(map, *key));
		u64map_remove(map, *key);
	}
}

static void remove_all(struct u64map *map)
{
	u64map_foreach(entry, map)
		free(pointer_in(map, entry->key));
	u64map_free(map);
}

static const struct measurement *measured(const struct step *step, uint64_t service,
					  enum measure measure)
{
	return measurements_find(&step->detector->measurements,
				 measurement_key(service, measure, ""));
}

static double value_of(const struct step *step, uint64_t service, enum measure measure)
{
	const struct measurement *it = measured(step, service, measure);

	return it ? it->value : 0;
}

static struct usual_range usual_of(const struct step *step, uint64_t service, enum measure measure)
{
	const struct followed *it =
		pointer_in(&step->detector->followed, measurement_key(service, measure, ""));

	return it ? baseline_range(&it->baseline) : (struct usual_range){ 0 };
}

static struct tracked_symptom *raise_symptom(const struct step *step,
					     const struct measurement *measurement,
					     int64_t since_ns, double usual, int64_t patience_ns)
{
	struct tracked_symptom *tracked = symptoms_raise(&step->detector->symptoms, step->interval,
							 measurement, since_ns, usual);

	if (tracked)
		tracked->patience_ns = patience_ns;
	return tracked;
}

/* Kills or crashes that are further apart than this do not belong together. */
static int64_t event_patience_ns(const struct detector *detector)
{
	return 6 * detector->options.min_duration_ns;
}

static int64_t within_interval(const struct step *step, int64_t time_ns)
{
	return CLAMP(time_ns, step->interval->start_ns, step->interval->end_ns);
}

/* Kills, crashes and restarts need no baseline. They add up for as long as they keep coming. */
static void count_events(const struct step *step, const struct measurement *events,
			 int64_t since_ns, double count)
{
	struct tracked_symptom *tracked = symptoms_find(&step->detector->symptoms, events->key);
	int64_t until_ns = step->interval->end_ns;

	if (events->last_ns)
		until_ns = CLAMP(events->last_ns, step->interval->start_ns, until_ns) + EVENT_NS;
	if (!tracked)
		tracked =
			raise_symptom(step, events, since_ns, 0, event_patience_ns(step->detector));
	if (tracked)
		symptom_seen(tracked, MIN(until_ns, step->interval->end_ns),
			     from_millionths(tracked->linked.symptom.level) + count);
}

static void extend_streak(const struct step *step, struct streak *streak, int64_t since_ns,
			  double count)
{
	if (!streak->count)
		streak->since_ns = since_ns;
	streak->count += (uint32_t)count;
	streak->seen_ns = step->detector->clock_ns;
}

/*
 * A test program in a build may crash, even several times at once. A process that had not lasted
 * is a victim only if its service had, if its unit stopped with it, or if it keeps crashing.
 */
static void judge_kills_or_crashes(const struct step *step, const struct measurement *events)
{
	struct detector *detector = step->detector;
	struct service *service = pointer_in(&detector->services, events->service);
	const struct service_sighting *seen =
		measurements_service(&detector->measurements, events->service);
	int64_t since_ns = within_interval(step, events->first_ns);
	struct streak *streak;

	if (events->measure == MEASURE_OOM_KILLS || !service || service->long_running ||
	    seen->unit_stopped ||
	    MAX((uint64_t)seen->oldest_ns, seen->failed_after_ns) >= (uint64_t)step->history_ns ||
	    symptoms_find(&detector->symptoms, events->key)) {
		count_events(step, events, since_ns, events->value);
		return;
	}
	streak = &service->crashes;
	if (detector->clock_ns - streak->seen_ns > event_patience_ns(detector))
		streak->count = 0;
	extend_streak(step, streak, since_ns, events->value);
	if (streak->count < CRASHES_IN_LOOP ||
	    events->last_ns - streak->since_ns < detector->options.min_duration_ns)
		return;
	count_events(step, events, streak->since_ns, streak->count);
	streak->count = 0;
}

/*
 * Programs fail all day, as grep does. It is a crash loop if it began with the failure of a
 * process that had lasted or of a whole unit, and none of the service's processes lasts any more.
 */
static void judge_failures(const struct step *step, struct service *service,
			   const struct service_sighting *seen)
{
	const struct measurement *failures = measured(step, seen->key, MEASURE_RESTARTS);
	struct detector *detector = step->detector;
	struct streak *streak = &service->failures;
	bool looping;

	if (seen->oldest_ns >= step->history_ns ||
	    detector->clock_ns - streak->seen_ns > 2 * detector->options.warm_up_ns)
		streak->count = 0;
	if (!failures || seen->oldest_ns >= step->history_ns ||
	    !(streak->count || seen->unit_stopped ||
	      seen->failed_after_ns >= (uint64_t)step->history_ns))
		return;
	looping = streak->count >= CRASHES_IN_LOOP;
	extend_streak(step, streak, within_interval(step, seen->first_failure_ns), failures->value);
	if (streak->count >= CRASHES_IN_LOOP)
		count_events(step, failures, looping ? step->interval->start_ns : streak->since_ns,
			     looping ? failures->value : streak->count);
}

static void judge_growth(const struct step *step, struct service *service, uint64_t key)
{
	const struct measurement *memory = measured(step, key, MEASURE_MEMORY_GROWTH);
	struct tracked_symptom *tracked;
	struct leak leak;

	if (!memory)
		return;
	growth_add(&service->growth, step->interval, memory->value, step->slot_ns);
	tracked = symptoms_find(&step->detector->symptoms, memory->key);
	if (!tracked && service->long_running &&
	    !(growth_never_level(&service->growth) && mean_of(service->demand) >= BATCH_CORES) &&
	    growth_is_leak(&service->growth, step->interval->end_ns, &leak))
		tracked = raise_symptom(step, memory, leak.since_ns, leak.from_bytes,
					4 * leak.step_ns);
	/* It goes on for as long as it reaches new heights. */
	if (tracked && memory->value > from_millionths(tracked->linked.symptom.level) + MIB)
		symptom_seen(tracked, step->interval->end_ns, memory->value);
}

static void follow_pids(const struct step *step, struct service *service, uint32_t lowest_pid)
{
	if (lowest_pid != service->lowest_pid) {
		service->lowest_pid = lowest_pid;
		service->lowest_pid_ns = 0;
		service->long_running &= ++service->turnovers < MOST_TURNOVERS;
	}
	service->lowest_pid_ns += step->ns;
	if (service->lowest_pid_ns >= step->history_ns) {
		service->long_running = true;
		service->turnovers = 0;
	}
}

static void follow_service(const struct step *step, const struct service_sighting *seen)
{
	struct detector *detector = step->detector;
	struct service *service = pointer_in(&detector->services, seen->key);

	if (!service)
		service = add_zeroed(detector, &detector->services, detector->options.most_services,
				     seen->key, sizeof(*service));
	if (!service)
		return;
	if (!service->age_ns)
		service->newcomer =
			detector->clock_ns - step->ns - detector->booted_ns >= step->history_ns;
	follow_pids(step, service, seen->lowest_pid);
	mean_add(&service->demand,
		 value_of(step, seen->key, MEASURE_CPU) +
			 value_of(step, seen->key, MEASURE_RUN_QUEUE_WAITS),
		 step->ns);
	mean_add(&service->forks, value_of(step, seen->key, MEASURE_FORKS), step->ns);
	judge_failures(step, service, seen);
	if (service->age_ns >= step->slot_ns * 9 / 10)
		judge_growth(step, service, seen->key);
	service->age_ns += step->ns;
	service->seen_ns = detector->clock_ns;
	detector->judged += seen->key != MACHINE_SERVICE && service->age_ns >= step->history_ns;
}

/*
 * How much is known of a measure's past. A script that has just started has none, and is nobody's
 * victim yet; but it is known not to have been forking before.
 */
static int64_t past_ns(const struct step *step, const struct service *service, enum measure measure)
{
	int64_t ns = service->age_ns - step->ns;

	return measure == MEASURE_FORKS && service->newcomer
		       ? MAX(ns, step->detector->options.warm_up_ns)
		       : ns;
}

static void start_following(const struct step *step, const struct measurement *measurement)
{
	struct detector *detector = step->detector;
	const struct service *service = pointer_in(&detector->services, measurement->service);
	/* Its first slot is left out: it was starting up then. */
	int64_t settled_ns =
		service ? past_ns(step, service, measurement->measure) - step->slot_ns * 9 / 10
			: -1;
	size_t most = detector->options.most_services * FIGURES_PER_SERVICE;
	struct followed *it;

	if (settled_ns < 0 || u64map_find(&detector->followed, measurement->key))
		return;
	/* Most services do next to nothing, and for them a baseline of zeros is right enough. */
	if (!measure_is_sparse(measurement->measure) &&
	    measurement->value < MIN(rule_floor(measurement->measure) / 20, 256.0 * KIB))
		return;
	/* Some room is left for waits that could be harm, so that ordinary figures cannot hide a
	 * stall. */
	if (!measure_is_wait(measurement->measure) ||
	    measurement->value <= rule_floor(measurement->measure))
		most -= most / 8;
	it = add_zeroed(detector, &detector->followed, most, measurement->key, sizeof(*it));
	if (!it)
		return;
	*it = (struct followed){ measurement->service, .measure = measurement->measure };
	if (!measure_is_sparse(it->measure))
		baseline_add(&it->baseline,
			     (struct mean){ 0, settled_ns / step->slot_ns * step->slot_ns },
			     step->slot_ns);
}

static double limit_of(const struct step *step, const struct followed *it,
		       const struct service *service, const struct measurement *now)
{
	struct service_context context = { .long_running = service->long_running };
	struct usual_range usual;

	/* One that is full at first sight is harm too. A replay cannot tell if that was raised. */
	if (it->measure == MEASURE_DISK_FULL && !it->baseline.count && step->detector->live)
		return rule_floor(it->measure);
	if (now->value <= rule_floor(it->measure) ||
	    past_ns(step, service, it->measure) < step->history_ns)
		return INFINITY;
	/* A compiler's threads wait for each other, and make for its jobs, as idle threads do. */
	if (now->doubtful &&
	    (!service->long_running ||
	     (it->measure == MEASURE_PEER_WAITS && mean_of(service->forks) >= JOBS_PER_SECOND)))
		return INFINITY;
	usual = baseline_range(&it->baseline);
	if (now->value <= usual.high && it->measure != MEASURE_DISK_FULL)
		return INFINITY;
	context.usual_cpu = usual_of(step, it->service, MEASURE_CPU);
	context.usual_io = usual_of(step, it->service, MEASURE_IO);
	context.cpu = value_of(step, it->service, MEASURE_CPU);
	context.io = value_of(step, it->service, MEASURE_IO);
	return rule_limit(it->measure, &usual, &context,
			  (double)now->samples * NS_PER_SEC / (double)step->ns);
}

/* An excursion that came to nothing is part of what is usual. */
static void end_excursion(const struct step *step, struct followed *it, bool learn)
{
	if (learn)
		baseline_add(&it->baseline, excursion_whole(&it->excursion), step->slot_ns);
	it->excursion = (struct excursion){ 0 };
}

static void judge_normal(const struct step *step, struct followed *it, double value, bool active)
{
	struct excursion *excursion = &it->excursion;

	mean_add(&excursion->gap, value, step->ns);
	if (!excursion->intervals ||
	    excursion->gap.ns > step->detector->options.min_duration_ns / 4 ||
	    mean_of(excursion_whole(excursion)) <= it->limit)
		end_excursion(step, it, !active);
}

/* Whether an excursion that has had two intervals needs only to be seen once more. */
static bool lacks_one_interval(const struct step *step, const struct followed *it)
{
	const struct detector_options *options = &step->detector->options;
	const struct interval next = { .duration_ns =
					       (uint64_t)detector_short_interval_ns(options) };
	struct excursion longer = it->excursion;

	excursion_extend(&longer, &next, mean_of(longer.above), 0);
	return it->excursion.intervals >= 2 && step->ns > options->min_duration_ns / 2 &&
	       rule_has_lasted(it->measure, &longer, it->limit, options->min_duration_ns);
}

static void judge_new(const struct step *step, struct followed *it, const struct measurement *now)
{
	int64_t min_duration_ns = step->detector->options.min_duration_ns;
	const struct excursion *excursion = &it->excursion;
	double usual = baseline_range(&it->baseline).median, level = mean_of(excursion->above);
	struct tracked_symptom *tracked;

	if (!rule_beyond_chance(it->measure, level, usual, excursion->samples))
		return;
	if (!rule_has_lasted(it->measure, excursion, it->limit, min_duration_ns)) {
		step->detector->undecided |= lacks_one_interval(step, it);
		return;
	}
	tracked = raise_symptom(step, now, excursion->since_ns, usual, 2 * min_duration_ns);
	/* The others tell the story. Left as it is, it would be raised as soon as they had ended.
	 */
	if (!tracked) {
		end_excursion(step, it, true);
		return;
	}
	mean_add(&tracked->level, level, excursion->above.ns);
	symptom_seen(tracked, excursion->until_ns, mean_of(tracked->level));
}

static void judge_active(const struct step *step, struct followed *it,
			 const struct measurement *now, struct tracked_symptom *tracked)
{
	struct symptom *symptom = &tracked->linked.symptom;

	/* After a pause it takes more than a moment to count as going on. */
	if (it->excursion.above.ns < step->detector->options.min_duration_ns / 4)
		return;
	mean_add(&tracked->level, now->value, step->ns);
	symptom_seen(tracked, step->interval->end_ns, mean_of(tracked->level));
	tracked->linked.blocker = now->blocker ?: tracked->linked.blocker;
	if (tracked->level.ns < rule_accepted_after_ns(it->measure))
		return;
	symptom->ended = true;
	baseline_add(&it->baseline, tracked->level, step->slot_ns);
	end_excursion(step, it, false);
}

static void judge(const struct step *step, uint64_t key, struct followed *it)
{
	struct detector *detector = step->detector;
	const struct service *service = pointer_in(&detector->services, it->service);
	const struct measurement *now = measurements_find(&detector->measurements, key);
	struct tracked_symptom *tracked = symptoms_find(&detector->symptoms, key);
	double limit = it->limit;

	if (!service || service->seen_ns != detector->clock_ns ||
	    (!now && measure_is_sparse(it->measure))) {
		if (it->excursion.until_ns < step->interval->end_ns - step->slot_ns * 9 / 10)
			end_excursion(step, it, !tracked);
		return;
	}
	if (now && !tracked)
		limit = limit_of(step, it, service, now);
	if (!now || now->value <= limit) {
		judge_normal(step, it, now ? now->value : 0, tracked);
		return;
	}
	it->limit = limit;
	excursion_extend(&it->excursion, step->interval, now->value, now->samples);
	it->excursion.certain |= !now->may_be_idle;
	if (tracked)
		judge_active(step, it, now, tracked);
	else
		judge_new(step, it, now);
}

static bool service_is_gone(const struct step *step, uint64_t key, const void *item)
{
	const struct service *service = item;
	int64_t absent_ns = step->detector->clock_ns - service->seen_ns;

	/* One that is restarted keeps its past. A job that runs now and then has none. */
	if (service->long_running || service->failures.count || service->crashes.count)
		return absent_ns > detector_memory_ns(&step->detector->options);
	return absent_ns > 2 * step->slot_ns;
}

static bool is_not_worth_following(const struct step *step, uint64_t key, const void *item)
{
	const struct followed *it = item;

	return !u64map_find(&step->detector->services, it->service) ||
	       (baseline_is_blank(&it->baseline) && !it->excursion.intervals &&
		!symptoms_find(&step->detector->symptoms, key));
}

static void end_symptoms(struct detector *detector)
{
	vec_foreach(tracked, &detector->symptoms.list)
		tracked->linked.symptom.ended = true;
}

/*
 * When the clock goes back, the store shows all history that much earlier, and so do these times.
 * Nothing is known to have lasted through a long gap, such as a suspend.
 */
static void notice_gap(struct detector *detector, const struct interval *interval)
{
	int64_t gap_ns = interval->start_ns - detector->reached_ns;

	detector->reached_ns = interval->end_ns;
	if (gap_ns > -NS_PER_SEC && gap_ns < detector_memory_ns(&detector->options))
		return;
	if (gap_ns > 0)
		end_symptoms(detector);
	vec_foreach(tracked, &detector->symptoms.list) {
		tracked->linked.symptom.since_ns += MIN(gap_ns, 0);
		tracked->linked.symptom.until_ns += MIN(gap_ns, 0);
	}
	u64map_foreach(entry, &detector->followed) {
		struct followed *it = pointer_in(&detector->followed, entry->key);

		it->excursion = (struct excursion){ 0 };
	}
	u64map_foreach(entry, &detector->services) {
		struct service *service = pointer_in(&detector->services, entry->key);

		service->failures.since_ns = service->crashes.since_ns = interval->start_ns;
	}
}

/* After a reboot every service starts anew, with cold caches. */
static void notice_reboot(struct detector *detector, const struct interval *interval)
{
	const char *id = dict_string(interval->dict, interval->machine.boot_id);
	uint64_t boot = hash_bytes(id, strlen(id));

	if (boot == detector->boot)
		return;
	detector->boot = boot;
	detector->booted_ns = detector->clock_ns;
	remove_all(&detector->services);
	remove_all(&detector->followed);
	end_symptoms(detector);
}

int detector_observe(struct detector *detector, const struct interval *interval)
{
	const struct step step = { detector, interval, (int64_t)interval->duration_ns,
				   detector->options.warm_up_ns / SLOTS_IN_WARM_UP,
				   detector->options.warm_up_ns * 4 / 5 };
	int r;

	if (step.ns <= 0)
		return 0;
	r = measure_interval(&detector->measurements, interval);
	if (r < 0)
		return r;
	notice_reboot(detector, interval);
	notice_gap(detector, interval);
	detector->clock_ns += step.ns;
	detector->judged = detector->unfollowed = 0;
	detector->undecided = false;
	detector->symptoms.near_ns = MAX(3 * detector->options.min_duration_ns, step.ns * 11 / 10);
	vec_foreach(seen, &detector->measurements.services)
		follow_service(&step, seen);
	vec_foreach(it, &detector->measurements.list)
		if (!measure_is_event(it->measure) && it->measure != MEASURE_MEMORY_GROWTH)
			start_following(&step, it);
	u64map_foreach(entry, &detector->followed)
		judge(&step, entry->key, pointer_in(&detector->followed, entry->key));
	vec_foreach(it, &detector->measurements.list)
		if (it->measure == MEASURE_OOM_KILLS || it->measure == MEASURE_CRASHES)
			judge_kills_or_crashes(&step, it);
	symptoms_age(&detector->symptoms, interval);
	remove_if(&detector->services, &step, service_is_gone);
	remove_if(&detector->followed, &step, is_not_worth_following);
	measurements_free(&detector->measurements);
	return detector->symptoms.dict->failed ? -ENOMEM : 0;
}

int detector_adopt(struct detector *detector, const struct dict *dict, const struct symptom *stored)
{
	struct tracked_symptom tracked = {
		.linked = { symptom_copy(detector->symptoms.dict, dict, *stored),
			    .service = stored->labels ? service_key(dict, stored->labels)
						      : MACHINE_SERVICE },
		.key = symptom_key(dict, stored),
		.patience_ns = 6 * detector->options.min_duration_ns,
	};
	struct followed *it = pointer_in(&detector->followed, tracked.key);
	double level = from_millionths(stored->level), usual = from_millionths(stored->usual);

	mean_add(&tracked.level, level, stored->until_ns - stored->since_ns);
	/* Its baseline has only the harm in it, and cannot give the limit. */
	if (it)
		it->limit = MAX(rule_floor(it->measure), (usual + level) / 2);
	return vec_push(&detector->symptoms.list, tracked) < 0 ? -ENOMEM : 0;
}

struct detector_options detector_options_from(const struct config *config)
{
	return (struct detector_options){ config->incidents.warm_up, config->incidents.min_duration,
					  config_scale(config, USUAL_SERVICES) };
}

struct detector *detector_new(struct detector_options options)
{
	__autofree struct detector *detector = calloc(1, sizeof(*detector));

	if (!detector)
		return NULL;
	detector->options = options;
	detector->symptoms.dict = dict_new();
	return detector->symptoms.dict ? TAKE(detector) : NULL;
}

void detector_free(struct detector *detector)
{
	if (!detector)
		return;
	remove_all(&detector->services);
	remove_all(&detector->followed);
	measurements_free(&detector->measurements);
	vec_free(&detector->symptoms.list);
	dict_free(detector->symptoms.dict);
	free(detector);
}
