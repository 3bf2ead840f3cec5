/* Causes of waits for something that all share, found from who began to use more of it. */
#include "daemon/query/explain/causes.h"

#define LEAST_CORES 0.2
#define LEAST_IO (1.0 * MIB)
#define LEAST_STEAL 0.1

static double stolen_share(const struct survey *survey, enum side side)
{
	const struct machine *machine = &survey->machine[side];

	return survey_rate(survey, machine->value[MACHINE_STEAL_NS], side) / NS_PER_SEC /
	       MAX(machine->cpus, 1);
}

int explain_run_queue(struct inquiry *inquiry, const struct symptom *symptom)
{
	const struct survey *survey = &inquiry->survey;
	const struct surveyed *riser =
		survey_top_riser(survey, MEASURE_CPU, MACHINE_SERVICE, LEAST_CORES);
	const struct surveyed *interrupts =
		table_get(&survey->list, measurement_key(MACHINE_SERVICE, MEASURE_INTERRUPTS, ""));
	double rise = riser ? surveyed_rise(survey, riser) : 0;
	struct query *query = inquiry->query;
	struct cause cause = {
		"neighbour", .confidence = CONFIDENCE_MEDIUM,
		.reason = "its CPU rose most at that time, though maybe on other CPUs"
	};
	int r;

	if (interrupts && surveyed_rise(survey, interrupts) > MAX(rise, LEAST_CORES))
		return explain_interrupts(inquiry, symptom);
	if (!riser && stolen_share(survey, NOW) - stolen_share(survey, BASE) > LEAST_STEAL)
		return explain_steal(inquiry, symptom);
	if (!riser && survey->machine[NOW].scope)
		inquiry_add_cause(
			inquiry,
			(struct cause){
				"unknown",
				"Something outside the cgroup that profd observes had the CPUs.",
				.reason =
					"nothing that profd observes used more CPU than before" });
	if (!riser)
		return 0;
	if (riser->service == service_key(query->dict, symptom->labels))
		return explain_cpu(inquiry, symptom);
	cause.labels = riser->labels;
	r = locate_cause(inquiry, symptom,
			 &(struct stack_choice){ SIGNAL_CPU, .service = cause.labels }, &cause);
	cause.summary = query_text(
		query, "%s took the CPUs%s: %s, against %.2f before.",
		process_in_words(inquiry, cause.labels), in_function(inquiry, cause.function),
		level_in_words(query, MEASURE_CPU, surveyed_mean(survey, riser, NOW)),
		surveyed_mean(survey, riser, BASE));
	inquiry_add_cause(inquiry, cause);
	return r;
}

static uint64_t request_ns(const uint64_t *disk)
{
	return (disk[DISK_READ_NS] + disk[DISK_WRITE_NS]) /
	       MAX(disk[DISK_READS] + disk[DISK_WRITES], 1);
}

/* Tells of the disk that got busiest, and returns its name. */
static const char *tell_of_disk(struct inquiry *inquiry)
{
	const struct survey *survey = &inquiry->survey;
	const struct surveyed_device *disk =
		survey_busiest_device(survey, DEVICE_DISK, DISK_BUSY_NS);
	const char *name;

	if (!disk)
		return "the disk";
	name = dict_string(inquiry->query->dict, disk->key.name);
	TELL(inquiry, evidence,
	     "%s was %.0f%% busy and a request took %s, against %.0f%% and %s before.", name,
	     percent_of(disk->value[NOW][DISK_BUSY_NS], survey->observed_ns[NOW]),
	     format_duration(request_ns(disk->value[NOW])).text,
	     percent_of(disk->value[BASE][DISK_BUSY_NS], survey->observed_ns[BASE]),
	     format_duration(request_ns(disk->value[BASE])).text);
	return query_text(inquiry->query, "the disk %s", name);
}

int explain_disk(struct inquiry *inquiry, const struct symptom *symptom, const char *name)
{
	const struct survey *survey = &inquiry->survey;
	const struct surveyed *riser =
		survey_top_riser(survey, MEASURE_IO, MACHINE_SERVICE, LEAST_IO);
	const char *busiest = tell_of_disk(inquiry);
	struct query *query = inquiry->query;
	struct cause cause = { "disk", .labels = riser ? riser->labels : 0,
			       .confidence = CONFIDENCE_MEDIUM };
	struct stack_choice choice = { SIGNAL_WAITS, riser ? riser->labels : symptom->labels,
				       is_wait_of, .measure = MEASURE_DISK_WAITS };
	int r = locate_cause(inquiry, symptom, &choice, &cause);

	name = name && !streq(name, "a disk") ? name : busiest;
	if (!riser) {
		cause.reason = "no process that profd observes read or wrote more than before";
		cause.summary =
			query_text(query, "Requests to %s became slow, and held threads up%s.",
				   name, in_function(inquiry, cause.function));
		inquiry_add_cause(inquiry, cause);
		return r;
	}
	/* One that only fills the page cache never waits for the disk itself. */
	if (r == 0 && !cause.stack)
		r = locate_cause(inquiry, symptom,
				 &(struct stack_choice){ SIGNAL_CPU, .service = cause.labels },
				 &cause);
	if (surveyed_mean(survey, riser, NOW) >
	    4 * surveyed_mean(survey, riser, BASE) + 10 * LEAST_IO)
		cause.confidence = CONFIDENCE_HIGH;
	cause.reason = "its I/O rose most when the waits began";
	cause.summary = query_text(
		query, "%s flooded %s%s: %s, against %s before.",
		process_in_words(inquiry, cause.labels), name, in_function(inquiry, cause.function),
		level_in_words(query, MEASURE_IO, surveyed_mean(survey, riser, NOW)),
		level_in_words(query, MEASURE_IO, surveyed_mean(survey, riser, BASE)));
	inquiry_add_cause(inquiry, cause);
	return r;
}

int explain_quota(struct inquiry *inquiry, const struct symptom *symptom, const char *name)
{
	struct query *query = inquiry->query;
	const struct survey *survey = &inquiry->survey;
	uint32_t cgroup = dict_labels(query->dict, symptom->labels)->value[LABEL_CGROUP];
	const struct surveyed *user = NULL;
	struct cause cause = { "quota", .confidence = CONFIDENCE_HIGH,
			       .reason = "the kernel had throttled the threads that waited" };
	int r;

	vec_foreach(it, &survey->list)
		if (it->measure == MEASURE_CPU &&
		    dict_labels(query->dict, it->labels)->value[LABEL_CGROUP] == cgroup &&
		    (!user || it->mean[NOW].sum > user->mean[NOW].sum))
			user = it;
	cause.labels = user ? user->labels : symptom->labels;
	/* Under a quota that was lowered all code gets less, and the lightest loses least. */
	r = locate_cause(
		inquiry, symptom,
		&(struct stack_choice){ SIGNAL_CPU, .service = cause.labels,
					.busiest = !user || surveyed_rise(survey, user) <= 0 },
		&cause);
	if (!name)
		name = query_text(query, "the CPU quota of %s", dict_string(query->dict, cgroup));
	cause.summary =
		query_text(query, "%s used up %s%s.", process_in_words(inquiry, cause.labels), name,
			   in_function(inquiry, cause.function));
	if (user)
		TELL(inquiry, evidence, "It used %s, against %.2f before%s.",
		     level_in_words(query, MEASURE_CPU, surveyed_mean(survey, user, NOW)),
		     surveyed_mean(survey, user, BASE),
		     surveyed_rise(survey, user) < -0.02 ? ", so the quota was lowered" : "");
	inquiry_add_cause(inquiry, cause);
	return r;
}

int explain_kernel_lock(struct inquiry *inquiry, const struct symptom *symptom)
{
	struct query *query = inquiry->query;
	struct cause cause = {
		"kernel-lock",
		.confidence = CONFIDENCE_MEDIUM,
		.reason = "it waited most for that lock, and whoever does takes it most",
		.signal = SIGNAL_LOCKS,
	};
	struct grown_stacks grown;
	int r = compare_stacks(inquiry, symptom,
			       &(struct stack_choice){ SIGNAL_LOCKS, .service = 0 }, &grown);
	const char *lock, *caller, *owner;

	if (r < 0 || !grown.heaviest.value)
		return r;
	cause.labels = grown.heaviest.labels;
	cause.stack = grown.heaviest.stack;
	cause.function = grown.function;
	lock = dict_label(query->dict, cause.labels, LABEL_LOCK);
	caller = dict_label(query->dict, cause.labels, LABEL_CALLER);
	owner = dict_label(query->dict, cause.labels, LABEL_OWNER);
	cause.summary = query_text(
		query, "%s contended for the kernel lock %s%s%s%s%s%s.",
		process_in_words(inquiry, cause.labels), *lock ? lock : "of unknown name",
		in_function(inquiry, cause.function), *caller ? ", through " : "", caller,
		*owner ? "; it was held by " : "", owner);
	inquiry_add_cause(inquiry, cause);
	return 0;
}

bool packets_were_lost(const struct inquiry *inquiry)
{
	const struct survey *survey = &inquiry->survey;
	const uint64_t *now = survey->machine[NOW].value, *before = survey->machine[BASE].value;
	double rate = survey_rate(survey, now[MACHINE_TCP_RETRANSMITS], NOW);

	return rate >= 0.5 &&
	       rate > 5 * survey_rate(survey, before[MACHINE_TCP_RETRANSMITS], BASE) &&
	       now[MACHINE_TCP_RETRANSMITS] >= now[MACHINE_TCP_SENT_SEGMENTS] / 100;
}
