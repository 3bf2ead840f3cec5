#include "daemon/symbols/code/functions.h"

/* The next place after `into` where a function is known to start, or the stretch's end. */
static size_t next_known_start(const struct survey *survey, const struct stretch *stretch,
			       size_t into)
{
	const uint8_t *marks = survey->marks + stretch->first;

	while (++into < stretch->bytes.size)
		if (marks_show_function(marks[into]) || marks[into] & MARK_NAMED)
			break;
	return into;
}

/* Whether a jump from another function may lead here: a tail call, or one to a cold part. */
static bool may_be_entered(unsigned int marks, const struct unwind_rule *rule)
{
	return marks & MARK_COLD || (marks & MARK_JUMPED && is_entry_rule(rule));
}

/*
 * The size of the function that starts at `start`, without the padding after it. One that is only
 * ever jumped to has no known start. It begins where nothing before it falls or jumps any further.
 */
static size_t measure(struct tracer *tracer, const struct stretch *stretch, size_t start,
		      size_t limit)
{
	uint64_t address = stretch->bytes.address, reach = address + start;
	struct machine_instruction at;
	size_t end = start;

	for (size_t into = start; into < limit; into += at.size) {
		const struct unwind_rule *rule = tracer_rule(tracer, stretch->first + into);
		unsigned int marks = tracer->survey.marks[stretch->first + into];

		at.size = 1;
		if (marks & MARK_PADDING && !rule)
			continue;
		if (!rule || (address + into > reach && may_be_entered(marks, rule)) ||
		    !survey_decode(&tracer->survey, address + into, &at))
			break;
		end = MIN(into + at.size, limit);
		if (falls_through(&at) &&
		    (at.flow != FLOW_CALL || survey_after_call(&tracer->survey, &at)))
			reach = MAX(reach, address + end);
		if (is_direct_jump(&at) && at.target < address + limit)
			reach = MAX(reach, at.target);
	}
	return end - start;
}

int list_derived_functions(struct tracer *tracer, struct symbol_list *ret)
{
	vec_foreach(stretch, &tracer->survey.stretches) {
		for (size_t into = 0, limit = 0, size; into < stretch->bytes.size;
		     into += MAX(size, 1)) {
			struct symbol function = { stretch->bytes.address + into, .name = "" };

			if (into >= limit)
				limit = next_known_start(&tracer->survey, stretch, into);
			size = tracer_rule(tracer, stretch->first + into)
				       ? measure(tracer, stretch, into, limit)
				       : 0;
			function.size = size;
			if (size && vec_push(&ret->symbols, function) < 0)
				return -ENOMEM;
		}
	}
	return 0;
}
