#include "daemon/symbols/code/frame.h"

#define WORD 8
#define PAGE (1 << ARCH_PAGE_SHIFT)

static const struct value unknown;

static struct value plus(struct value value, int64_t distance)
{
	value.offset = (int32_t)(uint32_t)(value.offset + distance);
	return value;
}

static bool are_equal(struct value a, struct value b)
{
	return a.origin != ORIGIN_UNKNOWN && a.origin == b.origin && a.offset == b.offset;
}

static bool is_on_stack(struct value value)
{
	return value.origin >= ORIGIN_CFA;
}

static struct value from_cfa(int64_t offset)
{
	return plus((struct value){ .origin = ORIGIN_CFA }, offset);
}

static struct value *slot_of(struct frame *frame, uint8_t reg)
{
	if (reg == ARCH_FP)
		return &frame->fp_slot;
	return reg == ARCH_BASE ? &frame->base_slot : NULL;
}

struct frame frame_at_entry(void)
{
	return (struct frame){ .registers[ARCH_SP] = from_cfa(-WORD), .compared = REGISTER_NONE };
}

static void set_slot(struct frame *frame, uint8_t reg, int8_t slot)
{
	if (slot == UNWIND_SLOT_SAME)
		frame->changed &= ~(1U << reg);
	else if (slot != UNWIND_SLOT_LOST)
		*slot_of(frame, reg) = from_cfa((int64_t)WORD * slot);
}

/* Here ORIGIN_MOVED itself stands for a stack pointer that is somewhere in the frame. */
struct frame frame_from_rule(const struct unwind_rule *rule)
{
	struct frame frame = { .registers[ARCH_SP].origin = ORIGIN_MOVED,
			       .changed = ARCH_SAVED,
			       .saved = ARCH_SAVED,
			       .compared = REGISTER_NONE,
			       .is_built = true };

	if ((rule->kind & (UNWIND_KIND_MASK | UNWIND_SLOTS_FROM_FP)) != UNWIND_OFFSET)
		return frame;
	frame.registers[rule->registers % ARCH_REGISTERS] = from_cfa(-(int64_t)rule->offset);
	set_slot(&frame, ARCH_FP, rule->fp_slot);
	set_slot(&frame, ARCH_BASE, rule->base_slot);
	return frame;
}

/* The operand's address, without its index. */
static struct value address_of(const struct frame *frame, const struct machine_instruction *at)
{
	const struct operand *operand = &at->operand;
	struct value base = { .origin = ORIGIN_FILE };

	if (at->reference)
		return plus(base, (uint32_t)at->reference);
	if (operand->base != REGISTER_NONE)
		base = frame->registers[operand->base];
	if (!is_on_stack(base) && base.origin != ORIGIN_FILE && operand->displacement)
		return unknown;
	return plus(base, operand->displacement);
}

static void forget_slot(struct frame *frame, uint8_t reg)
{
	*slot_of(frame, reg) = unknown;
	frame->saved &= ~(1U << reg);
}

/* A register may be pushed only to align the stack, and is then dropped and not popped. */
static void release_slot(struct frame *frame, uint8_t reg, struct value sp)
{
	const struct value *slot = slot_of(frame, reg);

	if (slot->origin == sp.origin && slot->offset < sp.offset && !(frame->changed >> reg & 1))
		forget_slot(frame, reg);
}

static void set_register(struct frame *frame, uint8_t reg, struct value value)
{
	const struct value old = frame->registers[reg];

	frame->registers[reg] = value;
	frame->changed |= 1U << reg;
	if (frame->spill.index == reg || (reg == ARCH_SP && value.origin == ORIGIN_CFA))
		frame->spill.at = unknown;
	if (reg != ARCH_SP || (old.origin == value.origin && value.offset <= old.offset))
		return;
	frame->has_arguments = false;
	release_slot(frame, ARCH_FP, value);
	release_slot(frame, ARCH_BASE, value);
}

static void store(struct frame *frame, uint8_t reg, struct value to, uint8_t index)
{
	struct value value = reg == REGISTER_NONE ? unknown : frame->registers[reg];
	unsigned int bit = reg == REGISTER_NONE ? 0 : 1U << reg;

	if (!is_on_stack(to))
		return;
	if (value.origin == ORIGIN_CFA && to.origin != ORIGIN_CFA &&
	    frame->spill.at.origin != to.origin) {
		frame->spill.at = to;
		frame->spill.holds = value;
		frame->spill.index = index;
	}
	if (index != REGISTER_NONE || !(bit & ARCH_SAVED & ~frame->changed & ~frame->saved))
		return;
	frame->saved |= bit;
	if (slot_of(frame, reg))
		*slot_of(frame, reg) = to;
}

static struct value loaded_from(const struct frame *frame, struct value from,
				const struct operand *operand)
{
	if (from.origin == ORIGIN_FILE && operand->index != REGISTER_NONE && operand->scale == 3)
		return (struct value){ ORIGIN_CASE, from.offset };
	if (are_equal(from, frame->spill.at) && operand->index == frame->spill.index)
		return frame->spill.holds;
	if (are_equal(from, from_cfa(-WORD)) && operand->index == REGISTER_NONE)
		return (struct value){ .origin = ORIGIN_RETURN_ADDRESS };
	return unknown;
}

static void load(struct frame *frame, uint8_t reg, struct value from, const struct operand *operand)
{
	const struct value *slot = slot_of(frame, reg);

	set_register(frame, reg, loaded_from(frame, from, operand));
	if (slot && are_equal(*slot, from) && operand->index == REGISTER_NONE) {
		forget_slot(frame, reg);
		frame->changed &= ~(1U << reg);
	}
}

static void push(struct frame *frame, uint8_t reg)
{
	struct value sp = plus(frame->registers[ARCH_SP], -WORD);
	uint16_t saved = frame->saved;

	if (are_equal(sp, from_cfa(-WORD)))
		frame->is_broken |= reg == REGISTER_NONE ||
				    frame->registers[reg].origin != ORIGIN_RETURN_ADDRESS;
	if (are_equal(sp, from_cfa(-2 * WORD))) /* After a tail call, another prologue begins. */
		frame->is_built = false;
	store(frame, reg, sp, REGISTER_NONE);
	set_register(frame, ARCH_SP, sp);
	frame->has_arguments |= frame->is_built && saved == frame->saved;
}

static void pop(struct frame *frame, uint8_t reg)
{
	struct value sp = frame->registers[ARCH_SP];

	if (reg == ARCH_FP && sp.origin == ORIGIN_MOVED)
		sp = frame->fp_slot;
	if (reg != REGISTER_NONE)
		load(frame, reg, sp, &(struct operand){ .index = REGISTER_NONE });
	if (reg != ARCH_SP)
		set_register(frame, ARCH_SP, plus(sp, WORD));
}

/* The only sum that is followed is that of a table of cases and one of its entries. */
static struct value sum_of(struct value a, struct value b)
{
	bool is_case = a.offset == b.offset && MIN(a.origin, b.origin) == ORIGIN_FILE &&
		       MAX(a.origin, b.origin) == ORIGIN_DISTANCE;

	return is_case ? (struct value){ ORIGIN_RELATIVE_CASE, a.offset } : unknown;
}

static struct value result_of(const struct frame *frame, const struct machine_instruction *at)
{
	const struct operand *operand = &at->operand;
	struct value address = address_of(frame, at);

	switch (at->operation) {
	case OPERATION_ADDRESS:
		if (operand->index == REGISTER_NONE)
			return address;
		return operand->scale ? unknown : sum_of(address, frame->registers[operand->index]);
	case OPERATION_ADD:
		return sum_of(address, frame->registers[at->reg]);
	default:
		if (address.origin != ORIGIN_FILE || operand->index == REGISTER_NONE ||
		    operand->scale != 2)
			return unknown;
		return (struct value){ ORIGIN_DISTANCE, address.offset };
	}
}

static void forget_registers(struct frame *frame, unsigned int registers)
{
	for (; registers; registers &= registers - 1)
		set_register(frame, (uint8_t)__builtin_ctz(registers), unknown);
}

/* Assembly has its own conventions, so the only register that leads to the CFA must survive. */
static void call(struct frame *frame, const struct machine_instruction *at)
{
	unsigned int kept = ARCH_SAVED | 1U << ARCH_SP;
	struct unwind_rule rule = frame_rule(frame);

	if (at->target == at->address + at->size) { /* It only wants its own address. */
		push(frame, REGISTER_NONE);
		return;
	}
	if ((rule.kind & UNWIND_KIND_MASK) == UNWIND_OFFSET)
		kept |= 1U << rule.registers;
	if (frame->spill.at.origin != ORIGIN_UNKNOWN && frame->spill.index != REGISTER_NONE)
		kept |= 1U << frame->spill.index;
	forget_registers(frame, ~kept & ((1ULL << ARCH_REGISTERS) - 1));
	frame->is_built = true;
	frame->system_call = 0;
}

static void swap(struct frame *frame, uint8_t a, uint8_t b)
{
	struct value first = frame->registers[a];

	set_register(frame, a, frame->registers[b]);
	set_register(frame, b, first);
}

/* A loop that touches each page of a large frame ends when the stack pointer reaches a register. */
static void note_comparison(struct frame *frame, const struct machine_instruction *at)
{
	uint8_t other = at->reg == ARCH_SP ? at->operand.base : at->reg;

	if ((at->reg == ARCH_SP || at->operand.base == ARCH_SP) &&
	    frame->registers[other].origin == frame->registers[ARCH_SP].origin)
		frame->compared = other;
}

static void operate(struct frame *frame, const struct machine_instruction *at)
{
	switch (at->operation) {
	case OPERATION_PUSH:
		push(frame, at->reg);
		break;
	case OPERATION_LEAVE:
		set_register(frame, ARCH_SP, frame->registers[ARCH_FP]);
		pop(frame, ARCH_FP);
		break;
	case OPERATION_POP:
		pop(frame, at->reg);
		break;
	case OPERATION_LOAD:
		load(frame, at->reg, address_of(frame, at), &at->operand);
		break;
	case OPERATION_STORE:
		store(frame, at->reg, address_of(frame, at), at->operand.index);
		break;
	case OPERATION_ADDRESS:
	case OPERATION_ADD:
	case OPERATION_LOAD_DISTANCE:
		set_register(frame, at->reg, result_of(frame, at));
		frame->is_built |= at->reg == ARCH_SP;
		break;
	case OPERATION_SWAP:
		swap(frame, at->reg, at->operand.base);
		break;
	case OPERATION_COMPARE:
		note_comparison(frame, at);
		break;
	default:
		forget_registers(frame, at->written);
	}
}

void frame_step(struct frame *frame, const struct machine_instruction *at)
{
	struct value *sp = &frame->registers[ARCH_SP];

	if (frame->compared != REGISTER_NONE && at->flow == FLOW_BRANCH)
		*sp = frame->registers[frame->compared];
	frame->compared = REGISTER_NONE;
	/* By the ABI a new thread clears the frame pointer, which no function may do unsaved. */
	frame->is_outermost |= at->operation == OPERATION_CLEAR && at->reg == ARCH_FP &&
			       frame->system_call && !(frame->saved >> ARCH_FP & 1);
	if (at->operation == OPERATION_SYSTEM_CALL)
		frame->system_call = at->address + at->size;
	if (at->flow == FLOW_CALL && at->operation != OPERATION_SYSTEM_CALL)
		call(frame, at);
	else
		operate(frame, at);
	if (!is_on_stack(*sp))
		*sp = (struct value){ .origin = ORIGIN_MOVED + 1 + (at->address & INT32_MAX) };
}

struct value frame_jump_target(const struct frame *frame, const struct machine_instruction *at)
{
	struct value address = address_of(frame, at);

	return at->operand.load_size ? loaded_from(frame, address, &at->operand) : address;
}

/* The register with that origin and the highest or the lowest offset, or REGISTER_NONE. */
static uint8_t find_register(const struct frame *frame, uint32_t origin, bool highest)
{
	const struct value *registers = frame->registers;
	uint8_t best = REGISTER_NONE;

	for (uint8_t i = 0; i < ARCH_REGISTERS; i++)
		if (registers[i].origin == origin &&
		    (best == REGISTER_NONE ||
		     (highest ? registers[i].offset > registers[best].offset
			      : registers[i].offset < registers[best].offset)))
			best = i;
	return best;
}

/* It prefers what stays the same while the stack pointer moves, so that paths agree. */
static uint8_t choose_register(const struct frame *frame)
{
	const struct value *registers = frame->registers;
	uint8_t lowest;

	if (are_equal(registers[ARCH_FP], frame->fp_slot) &&
	    registers[ARCH_FP].origin == ORIGIN_CFA)
		return ARCH_FP;
	for (uint8_t i = 0; frame->avoids_sp && i < ARCH_REGISTERS; i++)
		if (ARCH_SAVED >> i & 1 && registers[i].origin == ORIGIN_CFA)
			return i;
	if (registers[ARCH_SP].origin != ORIGIN_CFA)
		return find_register(frame, ORIGIN_CFA, true);
	lowest = find_register(frame, ORIGIN_CFA, false);
	return (int64_t)registers[ARCH_SP].offset - registers[lowest].offset >= PAGE ? lowest
										     : ARCH_SP;
}

static bool set_spill_rule(const struct frame *frame, struct unwind_rule *rule)
{
	const struct value *at = &frame->spill.at;
	uint8_t reg = frame->registers[ARCH_SP].origin == at->origin ? ARCH_SP : ARCH_FP;
	int64_t offset, addend = -(int64_t)frame->spill.holds.offset;

	if (are_equal(frame->registers[ARCH_FP], frame->fp_slot))
		reg = ARCH_FP;
	offset = (int64_t)at->offset - frame->registers[reg].offset;
	if (at->origin == ORIGIN_UNKNOWN || frame->registers[reg].origin != at->origin ||
	    offset != (int16_t)offset || addend != (int16_t)addend)
		return false;
	rule->kind = frame->spill.index == REGISTER_NONE ? UNWIND_LOAD : UNWIND_LOAD_INDEX;
	rule->registers = reg | (rule->kind == UNWIND_LOAD ? 0 : frame->spill.index << 4);
	rule->load.offset = (int16_t)offset;
	rule->load.addend = (int16_t)addend;
	return true;
}

static bool set_cfa_rule(const struct frame *frame, struct unwind_rule *rule)
{
	uint8_t reg = choose_register(frame), holder;

	if (reg != ARCH_FP && set_spill_rule(frame, rule))
		return true;
	if (reg == REGISTER_NONE || frame->registers[reg].offset == INT32_MIN)
		return false;
	rule->kind = UNWIND_OFFSET;
	rule->registers = reg;
	rule->offset = -frame->registers[reg].offset;
	if (frame_size(frame) >= WORD)
		return true;
	/* It has popped its return address, as vfork() does. */
	holder = find_register(frame, ORIGIN_RETURN_ADDRESS, true);
	rule->kind = UNWIND_IN_REGISTER;
	rule->registers |= (uint8_t)(holder << 4);
	return holder != REGISTER_NONE && !frame_size(frame);
}

static int8_t slot_number(const struct frame *frame, uint8_t reg, struct value slot,
			  struct value from)
{
	int64_t distance = (int64_t)slot.offset - from.offset;

	if (slot.origin == from.origin && distance % WORD == 0 &&
	    distance / WORD > UNWIND_SLOT_LOST && distance / WORD < UNWIND_SLOT_SAME)
		return (int8_t)(distance / WORD);
	return frame->changed >> reg & 1 ? UNWIND_SLOT_LOST : UNWIND_SLOT_SAME;
}

struct unwind_rule frame_rule(const struct frame *frame)
{
	struct value slots_from = from_cfa(0);
	struct unwind_rule rule = { 0 };

	if (frame->is_outermost)
		return (struct unwind_rule){ .kind = UNWIND_OUTERMOST };
	if (frame->is_broken || !set_cfa_rule(frame, &rule))
		return (struct unwind_rule){ .kind = UNWIND_NO_ROW };
	if (frame->fp_slot.origin > ORIGIN_CFA &&
	    frame->fp_slot.origin == frame->registers[ARCH_FP].origin) {
		slots_from = frame->registers[ARCH_FP];
		rule.kind |= UNWIND_SLOTS_FROM_FP;
	}
	rule.fp_slot = slot_number(frame, ARCH_FP, frame->fp_slot, slots_from);
	rule.base_slot = slot_number(frame, ARCH_BASE, frame->base_slot, slots_from);
	if ((frame->changed | frame->saved) & ARCH_OTHER_SAVED)
		rule.kind |= UNWIND_SAVES_OTHERS;
	return rule;
}

static bool are_other_slots(int8_t a, int8_t b)
{
	return a != b && MIN(a, b) != UNWIND_SLOT_LOST && MAX(a, b) != UNWIND_SLOT_SAME;
}

bool frame_saves_elsewhere(const struct frame *frame, const struct unwind_rule *rule)
{
	struct unwind_rule own = frame_rule(frame);

	return are_other_slots(own.fp_slot, rule->fp_slot) ||
	       are_other_slots(own.base_slot, rule->base_slot);
}

bool frame_agrees(const struct frame *frame, const struct unwind_rule *rule)
{
	unsigned int kind = rule->kind & UNWIND_KIND_MASK;
	struct unwind_rule own;

	if (kind == UNWIND_OFFSET)
		return !frame->is_outermost &&
		       are_equal(frame->registers[rule->registers % ARCH_REGISTERS],
				 from_cfa(-(int64_t)rule->offset));
	own = frame_rule(frame);
	return kind == UNWIND_NO_ROW ||
	       (kind == (own.kind & UNWIND_KIND_MASK) && own.registers == rule->registers &&
		own.offset == rule->offset);
}

static bool merge_slot(struct frame *frame, uint8_t reg, int8_t own, int8_t *other)
{
	if (*other == own || *other == UNWIND_SLOT_LOST)
		return false;
	*other = UNWIND_SLOT_LOST;
	*slot_of(frame, reg) = unknown;
	frame->changed |= 1U << reg;
	return true;
}

bool frame_merge(struct frame *frame, struct unwind_rule *rule)
{
	struct unwind_rule own = frame_rule(frame);
	bool changed;

	if ((rule->kind & UNWIND_KIND_MASK) <= UNWIND_OUTERMOST)
		return false;
	changed = merge_slot(frame, ARCH_FP, own.fp_slot, &rule->fp_slot);
	return merge_slot(frame, ARCH_BASE, own.base_slot, &rule->base_slot) || changed;
}
