/* Causes in which somebody used too much of something, or ended. */
#include <sys/wait.h>

#include "daemon/query/blockers.h"
#include "daemon/query/explain/causes.h"
#include "daemon/query/memory.h"

#define ENOUGH_SAMPLES 100
#define LEAST_GROWTH_BYTES (16 * MIB)
#define OOM_LEAD_NS (10 * NS_PER_MIN)

static void judge_by_samples(struct inquiry *inquiry, const struct grown_stacks *grown,
			     struct cause *cause)
{
	bool enough = MIN(grown->samples[BASE], grown->samples[NOW]) >= ENOUGH_SAMPLES;

	cause->confidence = enough ? CONFIDENCE_HIGH : CONFIDENCE_MEDIUM;
	if (MIN(grown->samples[BASE], grown->samples[NOW]) < ENOUGH_SAMPLES / 5)
		cause->confidence = CONFIDENCE_LOW;
	cause->reason = query_text(inquiry->query, "it compares %s%s samples with %s from before",
				   enough ? "" : "only ", format_count(grown->samples[NOW]).text,
				   format_count(grown->samples[BASE]).text);
}

int explain_cpu(struct inquiry *inquiry, const struct symptom *symptom)
{
	struct query *query = inquiry->query;
	const struct listed_event *build =
		inquiry_event(inquiry, EVENT_NEW_BUILD, symptom->labels, symptom->until_ns);
	const char *who = process_in_words(inquiry, symptom->labels);
	struct cause cause = { .labels = symptom->labels };
	struct grown_stacks grown;
	int r = compare_stacks(inquiry, symptom,
			       &(struct stack_choice){ SIGNAL_CPU, .service = symptom->labels },
			       &grown);

	if (r < 0 || !grown.samples[NOW])
		return r;
	judge_by_samples(inquiry, &grown, &cause);
	/* What was most of the work before grows with the load, while fixed costs stay. */
	if (grown.outlier && (build || grown.outlier_share[BASE] < 0.5)) {
		cause.kind = "regression";
		cause.function = grown.outlier;
		cause.stack = grown.outlier_stack;
		cause.summary = query_text(
			query,
			"%s%s spent far more time%s: %.0f%% of its CPU, against %.0f%% before.",
			build ? "A new build of " : "", who, in_function(inquiry, cause.function),
			100 * grown.outlier_share[NOW], 100 * grown.outlier_share[BASE]);
		TELL(inquiry, ruled_out, "More load: the rest of its code did not grow in step.");
	} else {
		cause.kind = build ? "regression" : "load";
		cause.function = grown.function;
		cause.stack = grown.heaviest.stack;
		cause.summary = query_text(
			query,
			build ? "A new build of %s was slower throughout, or had more to do; most of the rise is%s."
			      : "%s had more work, or traffic, through the same code; most of the rise is%s.",
			who, in_function(inquiry, cause.function));
		if (grown.outlier || build)
			cause.confidence = MIN(cause.confidence, CONFIDENCE_MEDIUM);
		else
			TELL(inquiry, ruled_out,
			     "One slower function: all kept their shares of its CPU.");
	}
	inquiry_add_cause(inquiry, cause);
	return 0;
}

static bool is_collecting(const struct dict *dict, const struct sample *sample,
			  enum measure measure)
{
	return sample_in_collector(dict, sample);
}

static bool is_not_collecting(const struct dict *dict, const struct sample *sample,
			      enum measure measure)
{
	return !sample_in_collector(dict, sample);
}

/* The innermost function of the user's language, passing over "[garbage collector]". */
static uint32_t allocating_function(struct dict *dict, uint32_t stack)
{
	size_t depth;
	const uint32_t *frames = dict_stack(dict, stack, &depth);

	for (size_t i = 0; i < depth; i++)
		if (dict_frame_is_managed(dict, frames[i]) &&
		    *dict_string(dict, function_name(dict, frames[i])) != '[')
			return function_name(dict, frames[i]);
	return 0;
}

int explain_collector(struct inquiry *inquiry, const struct symptom *symptom)
{
	struct stack_choice choice = { SIGNAL_CPU, symptom->labels, .wanted = is_collecting };
	struct cause cause = { "collector", .labels = symptom->labels,
			       .confidence = CONFIDENCE_HIGH,
			       .reason = "the samples were taken in the collector" };
	int r = locate_cause(inquiry, symptom, &choice, &cause);

	cause.function = allocating_function(inquiry->query->dict, cause.stack);
	/* A collector with threads of its own does not say who allocates. The busiest code will. */
	choice.wanted = is_not_collecting;
	if (r == 0 && !cause.function)
		r = locate_cause(inquiry, symptom, &choice, &cause);
	cause.summary = query_text(inquiry->query, "The garbage collector of %s thrashed%s%s.",
				   process_in_words(inquiry, symptom->labels),
				   cause.function ? ", while the program was" : "",
				   in_function(inquiry, cause.function));
	inquiry_add_cause(inquiry, cause);
	return r;
}

int explain_forks(struct inquiry *inquiry, const struct symptom *symptom)
{
	struct query *query = inquiry->query;
	struct cause cause = { "forks", .labels = symptom->labels, .confidence = CONFIDENCE_HIGH,
			       .reason = "every fork is counted" };
	int r = locate_cause(inquiry, symptom,
			     &(struct stack_choice){ SIGNAL_CPU, .service = symptom->labels },
			     &cause);
	const char *children = "";

	vec_foreach(exits, &inquiry->survey.exits.list)
		if (!*children && streq(dict_string(query->dict, exits->key.name),
					service_name(query->dict, symptom->labels)))
			children = query_text(query, ", mostly %s",
					      dict_string(query->dict, exits->key.detail));
	cause.summary =
		query_text(query, "%s forked %s%s%s.", process_in_words(inquiry, symptom->labels),
			   level_in_words(query, MEASURE_FORKS, from_millionths(symptom->level)),
			   in_function(inquiry, cause.function), children);
	inquiry_add_cause(inquiry, cause);
	return r;
}

static bool is_interrupt(const struct dict *dict, const struct sample *sample, enum measure measure)
{
	return sample_in_interrupt(dict, sample);
}

int explain_interrupts(struct inquiry *inquiry, const struct symptom *symptom)
{
	const struct survey *survey = &inquiry->survey;
	const struct surveyed_device *link =
		survey_busiest_device(survey, DEVICE_INTERFACE, INTERFACE_RECEIVED_PACKETS);
	const struct surveyed *busier = survey_top_riser(survey, MEASURE_CPU, MACHINE_SERVICE, 0.1);
	struct query *query = inquiry->query;
	struct cause cause = {
		"interrupts", .confidence = CONFIDENCE_MEDIUM,
		.reason = "a sample shows what an interrupt does, but not who caused it"
	};
	int r = locate_cause(inquiry, symptom,
			     &(struct stack_choice){ SIGNAL_CPU, .wanted = is_interrupt }, &cause);
	double packets =
		link ? survey_rate(survey, link->value[NOW][INTERFACE_RECEIVED_PACKETS], NOW) : 0;

	cause.summary = query_text(query, "A storm of softirqs or interrupts ran%s",
				   in_function(inquiry, cause.function));
	if (packets >= 1000)
		cause.summary = query_text(query, "%s, as %s received %s packets a second",
					   cause.summary, dict_string(query->dict, link->key.name),
					   format_count((uint64_t)packets).text);
	if (busier) {
		cause.labels = busier->labels;
		cause.summary = query_text(query, "%s; it came with the work of %s", cause.summary,
					   process_in_words(inquiry, busier->labels));
	}
	cause.summary = query_text(query, "%s.", cause.summary);
	inquiry_add_cause(inquiry, cause);
	return r;
}

int explain_steal(struct inquiry *inquiry, const struct symptom *symptom)
{
	inquiry_add_cause(
		inquiry,
		(struct cause){
			"steal",
			"The hypervisor gave this machine's CPUs to others; nothing on it is at fault.",
			.confidence = CONFIDENCE_HIGH, .reason = "the kernel counts stolen time" });
	return 0;
}

int explain_packet_loss(struct inquiry *inquiry, const struct symptom *symptom)
{
	const struct survey *survey = &inquiry->survey;
	const struct surveyed_device *link =
		survey_busiest_device(survey, DEVICE_INTERFACE, INTERFACE_RECEIVE_DROPS)
			?: survey_busiest_device(survey, DEVICE_INTERFACE, INTERFACE_SEND_DROPS);
	struct query *query = inquiry->query;
	struct cause cause = {
		"packet-loss", .confidence = CONFIDENCE_MEDIUM,
		.reason = "retransmits are counted for the machine, not for each connection"
	};

	cause.summary = query_text(
		query,
		"Packets were lost%s%s: TCP had %.0f retransmits a second, against %.0f before.",
		link ? " at " : " on the network",
		link ? dict_string(query->dict, link->key.name) : "",
		survey_rate(survey, survey->machine[NOW].value[MACHINE_TCP_RETRANSMITS], NOW),
		survey_rate(survey, survey->machine[BASE].value[MACHINE_TCP_RETRANSMITS], BASE));
	inquiry_add_cause(inquiry, cause);
	return 0;
}

/* The process that grew most since a time: of one service, or below a cgroup, or of all. */
static int find_grower(const struct inquiry *inquiry, const struct symptom *symptom,
		       int64_t since_ns, struct cause *cause, struct memory_process *ret)
{
	bool own = symptom->measure == MEASURE_MEMORY_GROWTH;
	__cleanup(query_done) struct query query = { 0 };
	struct memory_growth growth;
	int r = inquiry_derive(inquiry, symptom, NOW, own ? symptom->labels : 0, &query);

	*ret = (struct memory_process){ 0 };
	query.since_ns = since_ns;
	query.until_ns = symptom->until_ns;
	if (symptom->measure == MEASURE_OOM_KILLS && symptom->detail)
		query.filter.patterns[LABEL_CGROUP] = dict_string(query.dict, symptom->detail);
	r = r
		    ?: query_memory(&query, &(struct memory_request){ .limit = 1 }, &growth,
				    inquiry->error);
	if (r < 0 || !growth.processes.count)
		return r;
	*ret = growth.processes.items[0];
	if (ret->stacks.count) {
		cause->stack = ret->stacks.items[0].stack;
		cause->function = own_function(query.dict, cause->stack);
	}
	/* From here on this is the part that the named function holds. */
	ret->kept_bytes = 0;
	vec_foreach(stack, &ret->stacks)
		ret->kept_bytes += own_function(query.dict, stack->stack) == cause->function
					   ? stack->value
					   : 0;
	cause->labels = ret->labels;
	return 0;
}

static const char *limit_in_words(struct inquiry *inquiry, const struct symptom *symptom)
{
	const struct listed_event *kill =
		inquiry_event(inquiry, EVENT_OOM_KILL, symptom->labels, symptom->until_ns);
	struct query *query = inquiry->query;

	if (symptom->measure == MEASURE_MEMORY_GROWTH)
		return ", and kept it";
	if (symptom->measure != MEASURE_OOM_KILLS)
		return ", and memory had to be reclaimed or swapped";
	if (kill)
		TELL(inquiry, evidence, "%s: %s", clock_in_words(query, kill->event.time_ns),
		     kill->summary);
	if (!symptom->detail)
		return ", until the machine ran out";
	return query_text(
		query, ", until %s reached its limit%s%s",
		dict_string(query->dict, symptom->detail),
		kill && kill->event.limit_bytes ? " of " : "",
		kill && kill->event.limit_bytes ? format_size(kill->event.limit_bytes).text : "");
}

static void tell_swapping(struct inquiry *inquiry)
{
	const struct survey *survey = &inquiry->survey;
	const uint64_t *now = survey->machine[NOW].value;

	if (now[MACHINE_SWAP_IN_PAGES] + now[MACHINE_SWAP_OUT_PAGES])
		TELL(inquiry, evidence, "The machine swapped %.0f pages a second in and %.0f out.",
		     survey_rate(survey, now[MACHINE_SWAP_IN_PAGES], NOW),
		     survey_rate(survey, now[MACHINE_SWAP_OUT_PAGES], NOW));
}

/* Nobody grew, so the limit came down or the page cache is too small for what is read. */
static int explain_shortage(struct inquiry *inquiry, const struct symptom *symptom)
{
	struct cause cause = { "memory", .labels = symptom->labels, .confidence = CONFIDENCE_MEDIUM,
			       .reason = "the waits are for memory, but no process grew much" };
	int r = locate_cause(inquiry, symptom,
			     &(struct stack_choice){ SIGNAL_WAITS, symptom->labels, is_wait_of,
						     .measure = MEASURE_MEMORY_WAITS },
			     &cause);

	cause.summary = query_text(
		inquiry->query,
		"%s needed more memory%s than its cgroup or the machine had room for, so pages were reclaimed and read again.",
		process_in_words(inquiry, symptom->labels), in_function(inquiry, cause.function));
	inquiry_add_cause(inquiry, cause);
	return r;
}

int explain_memory(struct inquiry *inquiry, const struct symptom *symptom)
{
	bool leak = symptom->measure == MEASURE_MEMORY_GROWTH,
	     kill = symptom->measure == MEASURE_OOM_KILLS;
	int64_t since_ns =
		MIN(inquiry->finding->incident.since_ns, symptom->since_ns - (leak   ? 0
									      : kill ? OOM_LEAD_NS
										     : NS_PER_MIN));
	const struct surveyed *riser = survey_top_riser(&inquiry->survey, MEASURE_MEMORY_GROWTH,
							MACHINE_SERVICE, LEAST_GROWTH_BYTES);
	struct cause cause = { leak ? "leak" : "memory", .confidence = CONFIDENCE_HIGH };
	struct query *query = inquiry->query;
	struct memory_process grower;
	int r = find_grower(inquiry, symptom, since_ns, &cause, &grower);
	uint64_t bytes = MAX(grower.grown_bytes, grower.kept_bytes);

	if (r < 0)
		return r;
	tell_swapping(inquiry);
	if (bytes >= LEAST_GROWTH_BYTES / (leak ? 4 : 1) && cause.function) {
		cause.reason = query_text(query, "that function holds %s of the growth",
					  format_size(MIN(grower.kept_bytes, bytes)).text);
		if (grower.kept_bytes < bytes / 2)
			cause.confidence = CONFIDENCE_MEDIUM;
	} else if (leak || kill || riser) {
		cause = (struct cause){ cause.kind,
					.labels = leak || kill ? symptom->labels : riser->labels,
					.confidence = CONFIDENCE_MEDIUM,
					.reason = "no stack was recorded for the growth" };
		bytes = (uint64_t)(leak	  ? symptom_excess(symptom)
				   : kill ? 0
					  : surveyed_rise(&inquiry->survey, riser));
	} else {
		return explain_shortage(inquiry, symptom);
	}
	cause.summary =
		query_text(query, "%s took %s%s%s.", process_in_words(inquiry, cause.labels),
			   bytes ? format_size(bytes).text : "memory",
			   in_function(inquiry, cause.function), limit_in_words(inquiry, symptom));
	inquiry_add_cause(inquiry, cause);
	return 0;
}

/* Files in tmpfs are memory, and count as no I/O. */
static int explain_full_tmpfs(struct inquiry *inquiry, const struct symptom *symptom,
			      uint64_t least)
{
	struct cause cause = {
		"writer", .confidence = CONFIDENCE_MEDIUM,
		.reason = "it filled most files in memory, though maybe elsewhere too"
	};
	struct memory_process grower;
	int r = find_grower(inquiry, symptom, symptom->since_ns - INCIDENT_LEAD_NS, &cause,
			    &grower);

	if (r < 0 || grower.shared_bytes <= least)
		return r;
	cause.summary = query_text(
		inquiry->query, "%s wrote %s%s.", process_in_words(inquiry, cause.labels),
		format_size(grower.shared_bytes).text, in_function(inquiry, cause.function));
	inquiry_add_cause(inquiry, cause);
	return 1;
}

int explain_full_disk(struct inquiry *inquiry, const struct symptom *symptom)
{
	struct cause cause = {
		"writer", .confidence = CONFIDENCE_MEDIUM,
		.reason = "it wrote the most, but the kernel does not say to which file system"
	};
	const struct surveyed_process *writer = NULL;
	struct symptom filling = *symptom;
	int r;

	vec_foreach(process, &inquiry->survey.processes)
		if (process->written_bytes > (writer ? writer->written_bytes : 0))
			writer = process;
	r = explain_full_tmpfs(inquiry, symptom, writer ? writer->written_bytes : 0);
	if (r != 0 || !writer)
		return MIN(r, 0);
	cause.labels = writer->labels;
	filling.since_ns -= NS_PER_MIN;
	r = locate_cause(inquiry, &filling,
			 &(struct stack_choice){ SIGNAL_CPU, .service = cause.labels }, &cause);
	cause.summary = query_text(
		inquiry->query, "%s wrote %s%s.", process_in_words(inquiry, cause.labels),
		format_size(writer->written_bytes).text, in_function(inquiry, cause.function));
	inquiry_add_cause(inquiry, cause);
	return r;
}

/* The function that failed is the one that called abort(), or the like. */
int explain_crash(struct inquiry *inquiry, const struct symptom *symptom)
{
	const struct listed_event *crash =
		inquiry_event(inquiry, EVENT_CRASH, symptom->labels, symptom->until_ns);
	struct query *query = inquiry->query;
	const struct surveyed_process *failed = inquiry_process(
		inquiry, dict_labels(query->dict, symptom->labels)->value[LABEL_PID]);
	struct cause cause = {
		"crash", .labels = symptom->labels, .confidence = CONFIDENCE_MEDIUM,
		.reason = "a process that ends by itself leaves no stack; its log may say why"
	};
	const char *how = "failed";

	if (crash) {
		cause.labels = crash->event.labels;
		cause.stack = crash->event.stack;
		cause.function = own_function(query->dict, cause.stack);
		cause.confidence = cause.stack ? CONFIDENCE_HIGH : CONFIDENCE_MEDIUM;
		cause.reason = cause.stack ? "this is the stack at which the signal came"
					   : "its stack was not recorded";
		how = query_text(query, "got %s", dict_string(query->dict, crash->event.detail));
	} else if (failed && failed->status) {
		how = WIFSIGNALED(failed->status) ? query_text(query, "was killed by signal %u",
							       WTERMSIG(failed->status))
						  : query_text(query, "exited with status %u",
							       WEXITSTATUS(failed->status));
	}
	cause.summary = query_text(
		query, "%s%s %s%s.",
		inquiry_event(inquiry, EVENT_NEW_BUILD, symptom->labels, symptom->until_ns)
			? "A new build of "
			: "",
		process_in_words(inquiry, cause.labels), how, in_function(inquiry, cause.function));
	inquiry_add_cause(inquiry, cause);
	return 0;
}
