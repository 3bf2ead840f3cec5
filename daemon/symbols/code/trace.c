#include "daemon/symbols/code/trace.h"

#include "daemon/symbols/parse/cursor.h"

/* In a byte's number: the current trace gave it. */
#define FRESH 0x8000
/* Compiled code takes about a quarter of one. */
#define VISITS_PER_BYTE 2
#define VISITS_AT_LEAST 100000
#define CASES_MAX 4096
#define JUMPS_MAX 4096
#define ENTRY_FRAME_SIZE 8

_Static_assert(sizeof(struct frame) <= PATH_STATE_MAX, "a frame must fit in a path");

const struct unwind_rule *tracer_rule(const struct tracer *tracer, size_t index)
{
	unsigned int number = tracer->numbers[index] & ~FRESH;

	return number ? intern_data(&tracer->rules, number - 1) : NULL;
}

/* With no room for another rule it gives the first, which is UNWIND_NO_ROW. */
static uint16_t number_of(struct tracer *tracer, const struct unwind_rule *rule)
{
	int64_t id;

	if (unwind_rules_are_equal(rule, &tracer->last_rule))
		return tracer->last_number;
	id = intern_count(&tracer->rules) < FRESH - 1
		     ? intern_add(&tracer->rules, rule, sizeof(*rule))
		     : intern_find(&tracer->rules, rule, sizeof(*rule));
	tracer->last_rule = *rule;
	return tracer->last_number = (uint16_t)(MAX(id, 0) + 1);
}

static void set_numbers(struct tracer *tracer, size_t index, size_t size, uint16_t number)
{
	for (size_t i = index; i < index + size; i++)
		tracer->numbers[i] = number;
}

void tracer_set_rule(struct tracer *tracer, size_t index, size_t size, struct unwind_rule rule)
{
	set_numbers(tracer, index, size, number_of(tracer, &rule));
}

static int change_rule(struct tracer *tracer, size_t index, uint8_t size, struct unwind_rule rule)
{
	uint16_t old = tracer->numbers[index], fresh = old ? old & FRESH : FRESH;

	if (vec_push(&tracer->changes, (struct rule_change){ (uint32_t)index, old, size }) < 0)
		return -ENOMEM;
	set_numbers(tracer, index, size, number_of(tracer, &rule) | fresh);
	return 0;
}

/* The path goes on in another function. Compilers also jump past the end for "unreachable". */
static int leave_function(struct tracer *tracer, const struct frame *frame)
{
	if (frame_size(frame) == ENTRY_FRAME_SIZE && !frame->is_outermost)
		tracer->findings.confirmed = true;
	else
		tracer->findings.breaks_abi = true;
	return PATH_ENDS;
}

static int note_return(struct tracer *tracer, const struct frame *frame)
{
	if (frame->is_outermost)
		tracer->findings.breaks_abi = true;
	else if (frame_size(frame) == ENTRY_FRAME_SIZE)
		tracer->findings.confirmed = true;
	else if (frame_rule(frame).kind != UNWIND_NO_ROW)
		tracer->findings.disagrees = true;
	return PATH_ENDS;
}

static int note_indirect_jump(struct tracer *tracer, const struct frame *frame,
			      const struct machine_instruction *at, size_t index)
{
	struct value target = frame_jump_target(frame, at);

	tracer->findings.jumps_indirectly = true;
	if ((target.origin == ORIGIN_CASE || target.origin == ORIGIN_RELATIVE_CASE) &&
	    tracer->jumps.count < JUMPS_MAX)
		return vec_push(&tracer->jumps, (struct table_jump){ target, *frame });
	if (frame_size(frame) != ENTRY_FRAME_SIZE)
		tracer->survey.marks[index] |= MARK_RESUMES;
	return PATH_ENDS;
}

/* Steps over a call. If a jump leads to what follows it too, that jump is believed first. */
static int note_call(struct tracer *tracer, struct frame *frame,
		     const struct machine_instruction *at, size_t index)
{
	uint64_t next = survey_after_call(&tracer->survey, at);
	unsigned int marks = survey_marks(&tracer->survey, next);
	int64_t size = frame_size(frame);

	if (at->operation != OPERATION_SYSTEM_CALL) {
		tracer->findings.calls = true;
		tracer->findings.breaks_abi |= size != FRAME_SIZE_UNKNOWN && !frame->is_outermost &&
					       size % ARCH_STACK_ALIGNMENT;
		tracer->survey.marks[index] |= frame->has_arguments ? 0 : MARK_RESUMES;
	}
	frame_step(frame, at);
	if (!next || marks & MARK_COLD)
		return PATH_ENDS;
	if (!(marks & MARK_JUMPED))
		return PATH_GOES_ON;
	frame->after_call = true;
	return paths_postpone(&tracer->paths, at->address + at->size, frame);
}

/* Between clone() and the point where a new thread shows itself, both sides run the same code. */
static int note_new_thread(struct tracer *tracer, const struct frame *frame, uint64_t address)
{
	struct unwind_rule rule = unwind_entry_rule();
	uint64_t start = frame->system_call - ARCH_SYSCALL_SIZE;
	size_t index, last;

	rule.kind = UNWIND_CLONE;
	if (address - start > 16 || !survey_find(&tracer->survey, start, &index) ||
	    !survey_find(&tracer->survey, address, &last) || last - index != address - start ||
	    frame_size(frame) != ENTRY_FRAME_SIZE)
		return 0;
	return change_rule(tracer, index, (uint8_t)(last - index + 1), rule);
}

static int step(struct tracer *tracer, struct frame *frame, const struct machine_instruction *at,
		size_t index)
{
	bool was_outermost = frame->is_outermost;

	frame->after_call &= at->is_padding;
	switch (at->flow) {
	case FLOW_RETURN:
		return note_return(tracer, frame);
	case FLOW_LINKED_JUMP:
		return leave_function(tracer, frame);
	case FLOW_INDIRECT:
	case FLOW_SWITCH:
		return note_indirect_jump(tracer, frame, at, index);
	case FLOW_CALL:
		return note_call(tracer, frame, at, index);
	default:
		break;
	}
	frame_step(frame, at);
	if (frame->is_outermost && !was_outermost &&
	    note_new_thread(tracer, frame, at->address + at->size - 1) < 0)
		return -ENOMEM;
	tracer->findings.breaks_abi |=
		frame->changed & ~frame->saved & ARCH_SAVED && !frame->is_outermost;
	return PATH_GOES_ON;
}

/* Another path has been here. This one goes on only to spread the loss of a saved register. */
static bool join(struct tracer *tracer, struct frame *frame, size_t index, struct unwind_rule *rule)
{
	bool is_earlier = !(tracer->numbers[index] & FRESH) && rule->kind != UNWIND_NO_ROW;

	if (frame->after_call)
		return false;
	if (!frame_agrees(frame, rule) || (is_earlier && frame_saves_elsewhere(frame, rule))) {
		tracer->findings.disagrees = true;
		return false;
	}
	tracer->findings.confirmed |= is_earlier;
	return frame_merge(frame, rule);
}

/*
 * Start-up code has labels that others jump to. A cold part that holds only "unreachable" is empty,
 * so jumps to it lead to the next function, which an earlier trace may have entered with no frame.
 */
static bool starts_function(const struct tracer *tracer, size_t index, const struct frame *frame)
{
	unsigned int marks = tracer->survey.marks[index];

	return marks_show_function(marks) || (marks & MARK_NAMED && !frame->is_outermost) ||
	       (marks & MARK_COLD && !(tracer->numbers[index] & FRESH) &&
		is_entry_rule(tracer_rule(tracer, index)));
}

static int visit(void *data, uint64_t address, void *state, struct machine_instruction *at)
{
	struct tracer *tracer = data;
	const struct unwind_rule *earlier;
	struct frame *frame = state;
	struct unwind_rule rule;
	size_t index;

	/* After a disagreement, only rules by a frame pointer are still of use. */
	if (tracer->findings.disagrees && frame->registers[ARCH_FP].origin != ORIGIN_CFA)
		return PATH_ENDS;
	if (!survey_find(&tracer->survey, address, &index) ||
	    (address != tracer->start && starts_function(tracer, index, frame)))
		return leave_function(tracer, frame);
	earlier = tracer_rule(tracer, index);
	rule = earlier ? *earlier : frame_rule(frame);
	if (earlier && !join(tracer, frame, index, &rule))
		return PATH_ENDS;
	if (!survey_decode(&tracer->survey, address, at) ||
	    (rule.kind == UNWIND_NO_ROW &&
	     (frame->is_broken || frame_size(frame) < ENTRY_FRAME_SIZE))) {
		tracer->findings.disagrees = true;
		return PATH_ENDS;
	}
	if (change_rule(tracer, index, at->size, rule) < 0)
		return -ENOMEM;
	return step(tracer, frame, at, index);
}

int tracer_start(struct tracer *tracer, Elf *elf)
{
	tracer->elf = elf;
	tracer->paths = (struct paths){ visit, tracer, sizeof(struct frame),
					.visits_left = VISITS_AT_LEAST +
						       VISITS_PER_BYTE * tracer->survey.size };
	tracer->last_number = 1;
	if (intern_add(&tracer->rules, &tracer->last_rule, sizeof(tracer->last_rule)) < 0)
		return -ENOMEM;
	tracer->numbers = calloc(tracer->survey.size, sizeof(*tracer->numbers));
	return tracer->numbers ? 0 : -ENOMEM;
}

void tracer_free(struct tracer *tracer)
{
	survey_free(&tracer->survey);
	intern_free(&tracer->rules);
	free(tracer->numbers);
	paths_free(&tracer->paths);
	vec_free(&tracer->jumps);
	vec_free(&tracer->changes);
}

/* A trace that runs out of visits or of memory counts as one that disagrees. */
void trace(struct tracer *tracer, uint64_t address, const struct frame *frame)
{
	tracer->start = address;
	tracer->earlier_jumps = tracer->jumps.count;
	tracer->findings = (struct findings){ 0 };
	if (paths_follow_from(&tracer->paths, address, frame) < 0)
		tracer->findings.disagrees = true;
}

static void keep_changes(struct tracer *tracer)
{
	vec_foreach(change, &tracer->changes)
		for (size_t i = 0; i < change->size; i++)
			tracer->numbers[change->index + i] &= ~FRESH;
	tracer->changes.count = 0;
}

void trace_undo(struct tracer *tracer, bool keep_frame_pointer)
{
	for (size_t i = tracer->changes.count; i--;) {
		const struct rule_change *change = &tracer->changes.items[i];
		const struct unwind_rule *rule = tracer_rule(tracer, change->index);

		if (keep_frame_pointer && rule && rule_uses_frame_pointer(rule))
			continue;
		set_numbers(tracer, change->index, change->size, change->old);
		if (!change->old)
			tracer->survey.marks[change->index] &= ~MARK_RESUMES;
	}
	keep_changes(tracer);
	tracer->jumps.count = tracer->earlier_jumps;
}

/* Nothing tells a table's length. It ends where other data begins, or no instruction is meant. */
static void trace_cases(struct tracer *tracer, const struct table_jump *jump)
{
	uint64_t address = (uint32_t)jump->table.offset;
	struct elf_bytes table = elf_bytes_from(tracer->elf, address);
	size_t size = jump->table.origin == ORIGIN_CASE ? 8 : 4;

	for (size_t at = 0; at < CASES_MAX * size && tracer->paths.visits_left; at += size) {
		uint64_t entry = number_at(&table, at, size);
		uint64_t target = size == 8 ? entry : address + (int32_t)entry;
		size_t index;

		tracer->paths.visits_left--;
		if ((at && u64map_find(&tracer->survey.referenced, address + at)) || !entry ||
		    !survey_find(&tracer->survey, target, &index) ||
		    !(tracer->survey.marks[index] & MARK_INSTRUCTION))
			return;
		if (tracer->numbers[index] ||
		    tracer->survey.marks[index] & (MARK_CALLED | MARK_NAMED))
			continue;
		trace(tracer, target, &jump->frame);
		if (tracer->findings.disagrees)
			trace_undo(tracer, false);
		else
			keep_changes(tracer);
	}
}

void trace_keep(struct tracer *tracer)
{
	keep_changes(tracer);
	while (tracer->jumps.count) {
		struct table_jump jump = tracer->jumps.items[--tracer->jumps.count];

		trace_cases(tracer, &jump);
	}
}
