#include "daemon/symbols/arch/arm64/link_frame.h"

#define FARTHEST_PLACE (1 << 28)
#define CLEAR_LINK 0xd280001e /* mov x30, #0, with which a program starts. */

enum indexing {
	INDEX_AFTER = 1,
	INDEX_BEFORE = 3,
};

/* A load or a store at a register plus a number. */
struct access {
	int32_t offset;
	enum indexing indexing;
	bool loads;
	size_t count; /* Of general registers. */
	bool whole;   /* It moves all 64 bits of each. */
};

struct link_frame link_frame_at_entry(void)
{
	return (struct link_frame){ .fp = PLACE_UNKNOWN,
				    .caller_fp.place = PLACE_UNKNOWN,
				    .link.place = PLACE_UNKNOWN,
				    .constant_register = ARCH_IP };
}

static int32_t place_of(const struct link_frame *frame, uint32_t reg, int32_t offset)
{
	int32_t base = reg == ARCH_SP ? frame->sp : PLACE_UNKNOWN;

	if (reg == ARCH_FP)
		base = frame->fp;
	return base < -FARTHEST_PLACE || base > FARTHEST_PLACE ? PLACE_UNKNOWN : base + offset;
}

static struct kept_register *kept(struct link_frame *frame, uint32_t reg)
{
	if (reg == ARCH_FP)
		return &frame->caller_fp;
	return reg == ARCH_RETURN_ADDRESS ? &frame->link : NULL;
}

static void set_register(struct link_frame *frame, uint32_t reg, int32_t place)
{
	if (reg == ARCH_SP)
		frame->sp = place;
	if (reg == ARCH_FP)
		frame->fp = place;
	if (reg == frame->constant_register)
		frame->constant_register = ARCH_IP;
	if (kept(frame, reg))
		kept(frame, reg)->changed = true;
}

static bool decode_access(uint32_t code, struct access *ret)
{
	bool is_vector = a64_bits(code, 26, 1);
	uint32_t size = a64_bits(code, 30, 2);

	if ((code & 0x3a000000) == 0x28000000) { /* ldp, stp */
		int scale = is_vector ? 4 << size : 4 << size / 2;

		*ret = (struct access){ (int32_t)a64_signed_bits(code, 15, 7) * scale,
					a64_bits(code, 23, 2), a64_bits(code, 22, 1),
					is_vector ? 0 : 2, size == 2 };
		return true;
	}
	*ret = (struct access){ (int32_t)a64_bits(code, 10, 12) << size,
				.loads = a64_bits(code, 22, 2), .count = !is_vector,
				.whole = size == 3 };
	if ((code & 0x3b200000) != 0x38000000)
		return (code & 0x3b000000) == 0x39000000;
	ret->offset = (int32_t)a64_signed_bits(code, 12, 9);
	ret->indexing = a64_bits(code, 10, 2);
	return true;
}

static void step_access(struct link_frame *frame, uint32_t code, const struct access *access)
{
	uint32_t base = a64_source(code);
	int32_t moved = place_of(frame, base, access->offset);
	int32_t first = access->indexing == INDEX_AFTER ? place_of(frame, base, 0) : moved;

	for (size_t i = 0; i < access->count; i++) {
		uint32_t reg = a64_bits(code, 10 * (int)i, 5);
		struct kept_register *it = kept(frame, reg);
		bool is_placed = it && access->whole && first != PLACE_UNKNOWN;
		int32_t place = first + 8 * (int32_t)i;

		if (access->loads && reg != ARCH_SP) /* Here that number is the zero register. */
			set_register(frame, reg, PLACE_UNKNOWN);
		if (is_placed && access->loads && it->place == place)
			*it = (struct kept_register){ PLACE_UNKNOWN, false };
		else if (is_placed && !it->changed && it->place == PLACE_UNKNOWN)
			it->place = place;
	}
	if (access->indexing == INDEX_AFTER || access->indexing == INDEX_BEFORE)
		set_register(frame, base, moved);
}

static void step_arithmetic(struct link_frame *frame, uint32_t code)
{
	uint32_t to = a64_destination(code), from = a64_source(code);
	int32_t sign = a64_bits(code, 30, 1) ? -1 : 1;

	if (a64_adds_constant(code)) {
		set_register(frame, to, place_of(frame, from, a64_constant_added(code)));
	} else if ((code & 0xbfe00000) == 0x8b200000) { /* add or sub, of a register */
		bool is_known =
			a64_bits(code, 16, 5) == frame->constant_register && !a64_bits(code, 10, 3);

		set_register(frame, to,
			     is_known ? place_of(frame, from, sign * frame->constant)
				      : PLACE_UNKNOWN);
	} else if (to != ARCH_SP || (code & 0xff800000) == 0x92000000) { /* Only `and` sets sp. */
		set_register(frame, to, PLACE_UNKNOWN);
	}
	if ((code & 0x7fe00000) == 0x52800000) { /* mov, of a number */
		frame->constant = (uint16_t)a64_bits(code, 5, 16);
		frame->constant_register = (uint8_t)to;
	}
}

void link_frame_step(struct link_frame *frame, uint32_t code)
{
	struct access access;

	frame->made_system_call |= code == ARCH_SYSCALL_CODE;
	frame->is_outermost |= code == CLEAR_LINK && frame->link.place == PLACE_UNKNOWN;
	if (arch_ends_with_call((uint64_t)code << 32)) {
		frame->link.changed = true;
		frame->constant_register = ARCH_IP;
	} else if (decode_access(code, &access)) {
		step_access(frame, code, &access);
	} else if (a64_bits(code, 26, 3) == 4 || a64_bits(code, 25, 3) == 5) {
		step_arithmetic(frame, code);
	}
}

static int8_t slot_from(const struct kept_register *it, int32_t from)
{
	if (it->place != PLACE_UNKNOWN)
		return unwind_slot_at((int64_t)it->place - from);
	return it->changed ? UNWIND_SLOT_LOST : UNWIND_SLOT_SAME;
}

/* The frame pointer comes first, since another path to this place may have moved sp further. */
struct unwind_rule link_frame_rule(const struct link_frame *frame)
{
	bool by_fp = frame->fp != PLACE_UNKNOWN && frame->fp == frame->caller_fp.place;
	int32_t place = by_fp ? frame->fp : frame->sp, from = 0;
	struct unwind_rule rule = unwind_entry_rule();

	if (frame->is_outermost)
		return (struct unwind_rule){ .kind = UNWIND_OUTERMOST };
	if (place == PLACE_UNKNOWN || place > 0)
		return (struct unwind_rule){ .kind = UNWIND_NO_ROW };
	if (slot_from(&frame->link, from) == UNWIND_SLOT_LOST) {
		rule.kind |= UNWIND_SLOTS_FROM_REG;
		from = place;
	}
	if (place)
		rule.kind |= UNWIND_SAVES_OTHERS;
	rule.offset = -place;
	rule.registers = by_fp ? ARCH_FP : ARCH_SP;
	rule.fp_slot = slot_from(&frame->caller_fp, from);
	rule.base_slot = slot_from(&frame->link, from);
	if (rule.base_slot == UNWIND_SLOT_LOST)
		return (struct unwind_rule){ .kind = UNWIND_NO_ROW };
	return rule;
}
