#include "daemon/symbols/code/derive.h"

#include "daemon/symbols/parse/cursor.h"

#define RESUMES_KEPT 4
/*
 * The first round seeks only functions, which then lead to most of the rest. Code at a low address
 * may be reached only from a guess at a higher one, so more follow.
 */
#define ROUNDS 4
#define FAR_JUMP 1024

/* What the code before a place says of it. */
struct context {
	/* The rules at the function's last calls and indirect jumps, the nearest first. */
	const struct unwind_rule *resumes[RESUMES_KEPT];
	bool follows_known_code; /* All of it, back to the nearest of those or the function's start.
				  */
	bool has_open_jump;	 /* An indirect one, whose targets are not known. */
};

static void note_known(struct context *context, struct survey *survey, uint64_t address,
		       const struct unwind_rule *rule)
{
	unsigned int marks = survey_marks(survey, address);
	struct machine_instruction at;
	size_t old = 0;

	if (marks & (MARK_CALLED | MARK_NAMED))
		*context = (struct context){ .follows_known_code = true };
	if (!(marks & MARK_RESUMES))
		return;
	context->follows_known_code = true;
	context->has_open_jump |= survey_decode(survey, address, &at) && at.flow != FLOW_CALL;
	while (old < RESUMES_KEPT - 1 && context->resumes[old] != rule)
		old++;
	for (; old; old--)
		context->resumes[old] = context->resumes[old - 1];
	context->resumes[0] = rule;
}

static bool settle(struct tracer *tracer, bool is_right, bool is_function)
{
	if (is_right && !tracer->findings.disagrees) {
		trace_keep(tracer);
		return true;
	}
	trace_undo(tracer, is_function);
	return false;
}

/* Assembly may move the stack pointer on only one path, and keep its frame in any register. */
static void trace_function(struct tracer *tracer, uint64_t address)
{
	struct frame frame = frame_at_entry();

	trace(tracer, address, &frame);
	if (!tracer->findings.disagrees)
		return;
	trace_undo(tracer, false);
	frame.avoids_sp = true;
	trace(tracer, address, &frame);
}

/* Old linkers give a library an entry point too: the start of its code, which returns. */
static void trace_entry_point(struct tracer *tracer)
{
	struct frame frame = frame_at_entry();
	GElf_Ehdr header;
	unsigned int marks;

	if (!gelf_getehdr(tracer->elf, &header) || !header.e_entry)
		return;
	marks = survey_marks(&tracer->survey, header.e_entry);
	if (!marks || marks & MARK_CALLED)
		return;
	frame.is_outermost = true;
	trace(tracer, header.e_entry, &frame);
	settle(tracer, header.e_type == ET_EXEC || !tracer->findings.breaks_abi, false);
}

/* A handler's return address is the start of this code, so the byte before it is looked up. */
static void find_signal_returns(struct tracer *tracer, const struct stretch *stretch)
{
	for (size_t into = 1; into + ARCH_SIGRETURN_SIZE <= stretch->bytes.size; into++)
		if (tracer->survey.marks[stretch->first + into] & MARK_INSTRUCTION &&
		    arch_is_sigreturn(number_at(&stretch->bytes, into, 8)))
			tracer_set_rule(tracer, stretch->first + into - 1, ARCH_SIGRETURN_SIZE + 1,
					(struct unwind_rule){ .kind = UNWIND_SIGNAL });
}

/* A symbol may also name a place inside a function, or code that is entered by a jump. */
static void trace_marked(struct tracer *tracer, const struct stretch *stretch, enum mark mark)
{
	const struct findings *findings = &tracer->findings;

	for (size_t into = 0; into < stretch->bytes.size; into++) {
		unsigned int marks = tracer->survey.marks[stretch->first + into];

		if (!(marks & mark) || !(marks & MARK_INSTRUCTION) ||
		    tracer->numbers[stretch->first + into])
			continue;
		trace_function(tracer, stretch->bytes.address + into);
		settle(tracer, marks & MARK_CALLED || findings->confirmed || !findings->breaks_abi,
		       true);
	}
}

/*
 * A return, or a way into known code, settles what the frame is. Code with neither ends in a call
 * that never returns, or in an indirect jump. It is then believed only right after known code, and
 * only if it keeps the stack aligned and saves what it must.
 */
static bool guess(struct tracer *tracer, uint64_t address, size_t index,
		  const struct context *context, bool only_function)
{
	const struct findings *findings = &tracer->findings;
	bool may_be_unconfirmed =
		context->follows_known_code && !(tracer->survey.marks[index] & MARK_JUMPED);
	bool is_likely;

	trace_function(tracer, address);
	is_likely = may_be_unconfirmed && !findings->breaks_abi &&
		    (findings->calls || !context->resumes[0] ||
		     (findings->jumps_indirectly && !context->has_open_jump));
	if (settle(tracer, findings->confirmed || is_likely, true)) {
		tracer->survey.marks[index] |= MARK_NAMED;
		return true;
	}
	for (size_t i = 0; i < RESUMES_KEPT && context->resumes[i] && !only_function; i++) {
		struct frame frame = frame_from_rule(context->resumes[i]);

		trace(tracer, address, &frame);
		is_likely = may_be_unconfirmed && !findings->breaks_abi && i == 0;
		if (settle(tracer, findings->confirmed || is_likely, false))
			return true;
	}
	return false;
}

/*
 * The next place that is worth a guess. Assembly often begins with jumps to versions of itself for
 * other processors, and what follows those may be derived even if one of them cannot.
 */
static size_t skip_unknown(struct tracer *tracer, const struct stretch *stretch, size_t into)
{
	const unsigned int reached = MARK_CALLED | MARK_NAMED | MARK_JUMPED;
	struct survey *survey = &tracer->survey;
	struct machine_instruction at;

	if (!survey_decode(survey, stretch->bytes.address + into, &at))
		return into + 1;
	for (;;) {
		for (size_t end = into + at.size; ++into < end;)
			if (survey->marks[stretch->first + into] & reached)
				return into;
		if (!falls_through(&at) ||
		    (at.flow == FLOW_CALL && !survey_after_call(survey, &at)) ||
		    (at.flow == FLOW_BRANCH && at.target > at.address + FAR_JUMP) ||
		    into == stretch->bytes.size || tracer->numbers[stretch->first + into] ||
		    survey->marks[stretch->first + into] & reached ||
		    !survey_decode(survey, stretch->bytes.address + into, &at))
			return into;
	}
}

/* Returns whether any guess held. */
static bool guess_the_rest(struct tracer *tracer, const struct stretch *stretch, int round)
{
	struct context context = { .follows_known_code = true };
	bool any = false;

	for (size_t into = 0; into < stretch->bytes.size && tracer->paths.visits_left;) {
		size_t index = stretch->first + into;
		const struct unwind_rule *rule = tracer_rule(tracer, index);
		unsigned int marks = tracer->survey.marks[index];

		if (rule || marks & MARK_PADDING) {
			if (rule && marks)
				note_known(&context, &tracer->survey, stretch->bytes.address + into,
					   rule);
			into++;
		} else if (guess(tracer, stretch->bytes.address + into, index, &context,
				 round == 0) &&
			   tracer->numbers[index]) {
			any = true;
		} else {
			context.follows_known_code = false;
			into = skip_unknown(tracer, stretch, into);
		}
	}
	return any;
}

int derive_rules(struct tracer *tracer, Elf *elf, const struct symbol_list *symbols)
{
	bool progress = true;
	int r = survey_run(&tracer->survey, symbols);

	if (r == 0)
		r = tracer_start(tracer, elf);
	if (r < 0)
		return r;
	trace_entry_point(tracer);
	vec_foreach(stretch, &tracer->survey.stretches)
		find_signal_returns(tracer, stretch);
	vec_foreach(stretch, &tracer->survey.stretches)
		trace_marked(tracer, stretch, MARK_CALLED);
	vec_foreach(stretch, &tracer->survey.stretches)
		trace_marked(tracer, stretch, MARK_NAMED);
	for (int round = 0; round < ROUNDS && progress; round++) {
		progress = round == 0;
		vec_foreach(stretch, &tracer->survey.stretches)
			progress |= guess_the_rest(tracer, stretch, round);
	}
	return 0;
}
