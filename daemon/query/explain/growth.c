/* Causes in which somebody filled memory or a file system. */
#include "daemon/query/blockers.h"
#include "daemon/query/explain/causes.h"
#include "daemon/query/memory.h"

#define LEAST_GROWTH_BYTES (16 * MIB)
#define OOM_LEAD_NS (10 * NS_PER_MIN)

/* Names the function that holds most of a process's growth, and leaves its part in `kept_bytes`. */
static int locate_growth(struct inquiry *inquiry, struct memory_process *grower,
			 struct cause *cause)
{
	struct query *query = inquiry->query;
	struct tallies functions = { 0 };
	const struct tally *most;

	vec_foreach(stack, &grower->stacks)
		if (tallies_add(query->pool, &functions, own_function(query->dict, stack->stack), 0,
				stack->value) < 0)
			return -ENOMEM;
	tallies_sort(&functions);
	most = functions.list.items;
	if (!most)
		return 0;
	cause->function = most->key.name;
	vec_foreach(stack, &grower->stacks)
		if (!cause->stack && own_function(query->dict, stack->stack) == cause->function)
			cause->stack = stack->stack;
	/* malloc hands what one function has freed to another, and the kernel sees only the first.
	 */
	if (functions.list.count > 1 && most[1].key.name &&
	    most[1].value >= grower->kept_bytes / 10 && most[1].value >= LEAST_GROWTH_BYTES / 4) {
		cause->confidence = MIN(cause->confidence, CONFIDENCE_MEDIUM);
		TELL(inquiry, evidence,
		     "It also took %s%s. Memory counts for the code that first used it, even if that freed it and other code kept it.",
		     format_size(most[1].value).text, in_function(inquiry, most[1].key.name));
	}
	grower->kept_bytes = most->value;
	return 0;
}

/* The process that grew most since a time: of one service, or below a cgroup, or of all. */
static int find_grower(struct inquiry *inquiry, const struct symptom *symptom, int64_t since_ns,
		       struct cause *cause, struct memory_process *ret)
{
	bool own = symptom->measure == MEASURE_MEMORY_GROWTH;
	__cleanup(query_done) struct query query = { 0 };
	struct memory_growth growth = { 0 };
	int r = inquiry_derive(inquiry, symptom, NOW, own ? symptom->labels : 0, &query);

	*ret = (struct memory_process){ 0 };
	query.since_ns = since_ns;
	query.until_ns = symptom->until_ns;
	if (symptom->measure == MEASURE_OOM_KILLS && symptom->detail)
		query.filter.patterns[LABEL_CGROUP] = dict_string(query.dict, symptom->detail);
	if (r == 0)
		r = query_memory(&query, &(struct memory_request){ .limit = 1 }, &growth,
				 inquiry->error);
	if (r < 0 || !growth.processes.count)
		return r;
	*ret = growth.processes.items[0];
	cause->labels = ret->labels;
	cause->signal = SIGNAL_MEMORY;
	return locate_growth(inquiry, ret, cause);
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
					.reason = "no stack was recorded for the growth",
					.signal = SIGNAL_MEMORY };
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
	if (r == 0 && !symptom_has_usual(symptom)) {
		inquiry_add_cause(inquiry,
				  (struct cause){ "unknown",
						  "It was already full when profd first saw it.",
						  .reason = "what filled it was not recorded" });
		return 0;
	}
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
