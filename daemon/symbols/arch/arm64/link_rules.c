/*
 * Derives the rules of arm64 code that nothing describes, such as the vDSO and musl. It follows the
 * frame along every path of each function that is called or named. Each place that is left is then
 * tried as a case of the switch before it, and as another function. A trace that contradicts
 * itself, or code that is already known, is undone.
 */
#include "daemon/symbols/arch.h"
#include "daemon/symbols/arch/arm64/link_frame.h"
#include "daemon/symbols/code/trace.h"
#include "daemon/symbols/parse/cursor.h"

#define STEP ARCH_INSTRUCTION_ALIGNMENT
#define CONTRADICTION (-EDOM)

struct deriver {
	struct tracer *tracer;
	struct paths paths;
	uint64_t start;
	VEC(uint32_t) traced;	       /* The instructions of the current trace. */
	VEC(struct link_frame) frames; /* At indirect jumps. */
	struct u64map frame_numbers;   /* By the jump's index. */
};

static void deriver_free(struct deriver *deriver)
{
	paths_free(&deriver->paths);
	vec_free(&deriver->traced);
	vec_free(&deriver->frames);
	u64map_free(&deriver->frame_numbers);
}

static bool starts_function(unsigned int marks)
{
	return marks & MARK_INSTRUCTION && marks & (MARK_CALLED | MARK_NAMED);
}

/* A return or a tail call must leave the frame as it was found. */
static int leave(const struct unwind_rule *rule)
{
	return is_entry_rule(rule) || rule->kind == UNWIND_OUTERMOST ? PATH_ENDS : CONTRADICTION;
}

static int visit(void *data, uint64_t address, void *state, struct machine_instruction *at)
{
	struct deriver *deriver = data;
	struct tracer *tracer = deriver->tracer;
	struct survey *survey = &tracer->survey;
	struct link_frame *frame = state;
	struct unwind_rule rule = link_frame_rule(frame);
	const struct elf_bytes *code;
	uint32_t word;
	size_t index;

	if (!survey_find(survey, address, &index) ||
	    (address != deriver->start && marks_show_function(survey->marks[index])))
		return leave(&rule);
	code = &survey->stretches.items[survey->last_stretch].bytes;
	word = (uint32_t)number_at(code, address - code->address, STEP);
	if (tracer_rule(tracer, index)) {
		const struct unwind_rule *known = tracer_rule(tracer, index);

		return unwind_rules_are_equal(known, &rule) || known->kind == UNWIND_OUTERMOST ||
				       frame->is_outermost
			       ? PATH_ENDS
			       : CONTRADICTION;
	}
	if (!survey_decode(survey, address, at))
		return CONTRADICTION;
	if (at->flow == FLOW_CALL && word != ARCH_SYSCALL_CODE &&
	    frame->link.place == PLACE_UNKNOWN) {
		/* It cannot return, which is right only for the new thread's side of clone(). */
		frame->is_outermost |= frame->made_system_call;
		rule = frame->is_outermost ? link_frame_rule(frame) : (struct unwind_rule){ 0 };
	}
	if (rule.kind == UNWIND_NO_ROW)
		return CONTRADICTION;
	if (vec_push(&deriver->traced, (uint32_t)index) < 0)
		return -ENOMEM;
	tracer_set_rule(tracer, index, STEP, rule);
	if (at->flow == FLOW_RETURN)
		return leave(&rule);
	if ((at->flow == FLOW_INDIRECT || at->flow == FLOW_SWITCH) &&
	    (u64map_set(&deriver->frame_numbers, index + 1, deriver->frames.count) < 0 ||
	     vec_push(&deriver->frames, *frame) < 0))
		return -ENOMEM;
	link_frame_step(frame, word);
	return at->flow == FLOW_CALL && !survey_after_call(survey, at) ? PATH_ENDS : PATH_GOES_ON;
}

static bool trace_from(struct deriver *deriver, uint64_t address, struct link_frame frame)
{
	deriver->start = address;
	deriver->traced.count = 0;
	if (paths_follow_from(&deriver->paths, address, &frame) == 0)
		return true;
	vec_foreach(index, &deriver->traced)
		memset(deriver->tracer->numbers + *index, 0, STEP * sizeof(uint16_t));
	return false;
}

/* A handler's return address is the start of this code, so the byte before it is looked up. */
static void trace_known_starts(struct deriver *deriver, const struct stretch *stretch)
{
	struct tracer *tracer = deriver->tracer;

	for (size_t into = 0; into + STEP <= stretch->bytes.size; into += STEP) {
		size_t index = stretch->first + into;

		if (into && arch_is_sigreturn(number_at(&stretch->bytes, into, 8)))
			tracer_set_rule(tracer, index - 1, ARCH_SIGRETURN_SIZE + 1,
					(struct unwind_rule){ .kind = UNWIND_SIGNAL });
		else if (starts_function(tracer->survey.marks[index]))
			trace_from(deriver, stretch->bytes.address + into, link_frame_at_entry());
	}
}

static void guess_the_rest(struct deriver *deriver, const struct stretch *stretch)
{
	struct tracer *tracer = deriver->tracer;
	struct link_frame at_switch = link_frame_at_entry();
	bool follows_known_code = true;

	for (size_t into = 0; into + STEP <= stretch->bytes.size; into += STEP) {
		uint64_t address = stretch->bytes.address + into;
		size_t index = stretch->first + into;
		uint8_t *marks = &tracer->survey.marks[index];
		const uint64_t *number;

		if (starts_function(*marks))
			at_switch = link_frame_at_entry();
		if (!tracer->numbers[index] && !(*marks & MARK_PADDING) && follows_known_code &&
		    !(at_switch.sp && trace_from(deriver, address, at_switch)) &&
		    trace_from(deriver, address, link_frame_at_entry()) && !(*marks & MARK_JUMPED))
			*marks |= MARK_NAMED;
		if (!(*marks & MARK_PADDING))
			follows_known_code = tracer->numbers[index];
		else if (!tracer->numbers[index])
			follows_known_code = true;
		number = u64map_find(&deriver->frame_numbers, index + 1);
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a number has its frame. */
		if (number && tracer->numbers[index] && deriver->frames.items[*number].sp)
			at_switch = deriver->frames.items[*number];
	}
}

int arch_derive_rules(struct tracer *tracer, Elf *elf, const struct symbol_list *symbols)
{
	__cleanup(deriver_free) struct deriver deriver = { .tracer = tracer };
	int r = survey_run(&tracer->survey, symbols);

	if (r == 0)
		r = tracer_start(tracer, elf);
	if (r < 0)
		return r;
	deriver.paths = (struct paths){ visit, &deriver, sizeof(struct link_frame),
					.visits_left = tracer->paths.visits_left };
	vec_foreach(stretch, &tracer->survey.stretches)
		trace_known_starts(&deriver, stretch);
	vec_foreach(stretch, &tracer->survey.stretches)
		guess_the_rest(&deriver, stretch);
	return 0;
}
