/* Causes in which somebody used too much of something, or ended. */
#include <sys/wait.h>

#include "daemon/query/blockers.h"
#include "daemon/query/explain/causes.h"

#define ENOUGH_SAMPLES 100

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
	if (link && packets >= 1000)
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
