/*
 * Runs an FDE's program and turns each of its rows into a rule. BPF evaluates no expressions, so
 * the few shapes that compilers, linkers and hand-written assembly use are recognised here.
 */
#include <dwarf.h>

#include "daemon/symbols/unwind/builder.h"

#define REMEMBERED_MAX 16
#define COLUMNS (ARCH_IP + 1)
#define CFA_AARCH64_NEGATE_RA_STATE_WITH_PC 0x2c /* Newer than dwarf.h. */

/* Where the caller's value of a register is. */
enum saved {
	SAVED_UNCHANGED,
	SAVED_NOWHERE,
	SAVED_AT_CFA, /* Saved at that plus `value`. */
	SAVED_AT_FP,
	SAVED_IN_REGISTER,
	SAVED_UNKNOWN,
};

struct column {
	enum saved saved;
	int64_t value;
};

struct cfa {
	enum unwind_kind kind;
	uint64_t reg, second;
	int64_t offset, addend;
};

struct row {
	struct cfa cfa;
	int64_t last_offset; /* Assembly goes back to it after an expression. */
	struct column columns[COLUMNS];
};

struct cfi_state {
	const struct fde *fde;
	struct row row, initial, remembered[REMEMBERED_MAX];
	size_t depth;
};

/* Moves past `bytes` if they come next. */
static bool accept(struct cursor *cursor, const uint8_t *bytes, size_t size)
{
	if (size > (size_t)(cursor->end - cursor->at) || memcmp(cursor->at, bytes, size) != 0)
		return false;
	cursor->at += size;
	return true;
}

#define ACCEPT(cursor, ...)                                                                        \
	accept(cursor, (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

/* Reads "register + offset". */
static bool accept_register(struct cursor *cursor, uint64_t *ret_register, int64_t *ret_offset)
{
	struct cursor after = *cursor;
	uint64_t number = (uint64_t)cursor_byte(&after) - DW_OP_breg0;

	if (number >= ARCH_REGISTERS)
		return false;
	*ret_register = number;
	*ret_offset = (int64_t)cursor_sleb(&after);
	*cursor = after;
	return true;
}

static struct cfa read_cfa_expression(struct cursor code)
{
	const struct cfa unsupported = { .kind = UNWIND_UNSUPPORTED };
	struct cfa cfa = { .kind = UNWIND_OFFSET };
	int64_t index_offset = 0;

	if (!accept_register(&code, &cfa.reg, &cfa.offset))
		return unsupported;
	if (cfa.reg == ARCH_SP && cfa.offset == 8 &&
	    ACCEPT(&code, DW_OP_breg0 + ARCH_IP, 0, DW_OP_lit15, DW_OP_and)) {
		cfa.kind = UNWIND_PLT;
		cfa.offset = cursor_byte(&code) - DW_OP_lit0;
		if (!ACCEPT(&code, DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus))
			return unsupported;
	} else if (accept_register(&code, &cfa.second, &index_offset)) {
		cfa.kind = UNWIND_LOAD_INDEX;
		if (index_offset || !ACCEPT(&code, DW_OP_lit8, DW_OP_mul, DW_OP_plus, DW_OP_deref))
			return unsupported;
	} else if (ACCEPT(&code, DW_OP_deref)) {
		cfa.kind = UNWIND_LOAD;
	}
	if ((cfa.kind == UNWIND_LOAD || cfa.kind == UNWIND_LOAD_INDEX) &&
	    ACCEPT(&code, DW_OP_plus_uconst))
		cfa.addend = (int64_t)cursor_uleb(&code);
	return code.failed || cursor_has_more(&code) ? unsupported : cfa;
}

static struct column read_column_expression(struct cursor code)
{
	struct column column = { SAVED_AT_FP, 0 };
	uint64_t reg;

	if (!accept_register(&code, &reg, &column.value) || reg != ARCH_FP || code.failed ||
	    cursor_has_more(&code))
		column.saved = SAVED_UNKNOWN;
	return column;
}

static void set_column(struct cfi_state *state, uint64_t number, enum saved saved, uint64_t value)
{
	if (number < COLUMNS)
		state->row.columns[number] = (struct column){ saved, (int64_t)value };
}

static void restore_column(struct cfi_state *state, uint64_t number)
{
	if (number < COLUMNS)
		state->row.columns[number] = state->initial.columns[number];
}

/* The instructions whose first operand is a register. False for any other. */
static bool run_on_column(struct cfi_state *state, uint8_t op, struct cursor *code)
{
	uint64_t number = cursor_uleb(code), factor = state->fde->data_factor;
	struct column column;

	switch (op) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		set_column(state, number, SAVED_AT_CFA,
			   (op == DW_CFA_offset_extended ? cursor_uleb(code) : cursor_sleb(code)) *
				   factor);
		return true;
	case DW_CFA_GNU_negative_offset_extended:
		set_column(state, number, SAVED_AT_CFA, -cursor_uleb(code) * factor);
		return true;
	case DW_CFA_restore_extended:
		restore_column(state, number);
		return true;
	case DW_CFA_undefined:
	case DW_CFA_same_value:
		set_column(state, number, op == DW_CFA_undefined ? SAVED_NOWHERE : SAVED_UNCHANGED,
			   0);
		return true;
	case DW_CFA_register:
		set_column(state, number, SAVED_IN_REGISTER, cursor_uleb(code));
		return true;
	case DW_CFA_expression:
	case DW_CFA_val_expression:
		column = read_column_expression(cursor_take(code, cursor_uleb(code)));
		set_column(state, number, op == DW_CFA_expression ? column.saved : SAVED_UNKNOWN,
			   (uint64_t)column.value);
		return true;
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		set_column(state, number, SAVED_UNKNOWN, cursor_uleb(code));
		return true;
	default:
		return false;
	}
}

static void set_cfa(struct cfi_state *state, uint64_t reg, uint64_t offset)
{
	state->row.cfa =
		(struct cfa){ .kind = UNWIND_OFFSET, .reg = reg, .offset = (int64_t)offset };
}

static bool run_on_row(struct cfi_state *state, uint8_t op, struct cursor *code)
{
	struct cfa *cfa = &state->row.cfa;
	uint64_t reg, factor = state->fde->data_factor;

	switch (op) {
	case DW_CFA_nop:
	case DW_CFA_AARCH64_negate_ra_state: /* Signed or not, every return address is stripped. */
	case CFA_AARCH64_NEGATE_RA_STATE_WITH_PC:
		return true;
	case DW_CFA_GNU_args_size:
		cursor_uleb(code);
		return true;
	case DW_CFA_remember_state:
		if (state->depth == REMEMBERED_MAX)
			return false;
		state->remembered[state->depth++] = state->row;
		return true;
	case DW_CFA_restore_state:
		if (!state->depth)
			return false;
		state->row = state->remembered[--state->depth];
		return true;
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_sf:
		reg = cursor_uleb(code);
		set_cfa(state, reg,
			op == DW_CFA_def_cfa ? cursor_uleb(code) : cursor_sleb(code) * factor);
		state->row.last_offset = cfa->offset;
		return true;
	case DW_CFA_def_cfa_register:
		set_cfa(state, cursor_uleb(code), (uint64_t)state->row.last_offset);
		return true;
	case DW_CFA_def_cfa_offset:
	case DW_CFA_def_cfa_offset_sf:
		state->row.last_offset =
			(int64_t)(op == DW_CFA_def_cfa_offset ? cursor_uleb(code)
							      : cursor_sleb(code) * factor);
		if (cfa->kind == UNWIND_OFFSET)
			cfa->offset = state->row.last_offset;
		return true;
	case DW_CFA_def_cfa_expression:
		*cfa = read_cfa_expression(cursor_take(code, cursor_uleb(code)));
		return true;
	default:
		return run_on_column(state, op, code);
	}
}

/* Runs to the end of a row, and returns its length in bytes: 0 at the end, and on an error. */
static uint64_t run_row(struct cfi_state *state, struct cursor *code)
{
	while (cursor_has_more(code)) {
		uint8_t op = cursor_byte(code), high = op & 0xc0, low = op & 0x3f;
		uint64_t length = 0;

		if (high == DW_CFA_advance_loc)
			length = low;
		else if (high == DW_CFA_offset)
			set_column(state, low, SAVED_AT_CFA,
				   cursor_uleb(code) * state->fde->data_factor);
		else if (high == DW_CFA_restore)
			restore_column(state, low);
		else if (op >= DW_CFA_advance_loc1 && op <= DW_CFA_advance_loc4)
			length = cursor_number(code, 1U << (op - DW_CFA_advance_loc1));
		else if (!run_on_row(state, op, code))
			code->failed = true;
		if (length)
			return length * state->fde->code_factor;
	}
	return 0;
}

static int8_t slot_of(const struct column *column, enum saved from)
{
	if (column->saved == SAVED_UNCHANGED)
		return UNWIND_SLOT_SAME;
	return column->saved == from ? unwind_slot_at(column->value) : UNWIND_SLOT_LOST;
}

/* glibc's resolver of lazy calls leaves the PLT's two words out of its frame. */
static bool is_resolver(const struct row *row)
{
	const struct column *link = &row->columns[ARCH_BASE];

	return ARCH_HAS_LINK_REGISTER && link->saved == SAVED_AT_CFA && link->value == 8;
}

static void add_saved_registers(const struct row *row, struct unwind_rule *rule)
{
	struct column fp = row->columns[ARCH_FP], base = row->columns[ARCH_BASE];
	enum saved from = fp.saved == SAVED_AT_FP ? SAVED_AT_FP : SAVED_AT_CFA;

	if (is_resolver(row) && rule->offset < INT16_MAX) {
		rule->offset += 16;
		base.value -= 16;
	}
	if (ARCH_HAS_LINK_REGISTER && rule->kind == UNWIND_OFFSET && from == SAVED_AT_CFA &&
	    (slot_of(&fp, from) == UNWIND_SLOT_LOST || slot_of(&base, from) == UNWIND_SLOT_LOST)) {
		rule->kind |= UNWIND_SLOTS_FROM_REG;
		fp.value = (int64_t)((uint64_t)fp.value + (uint64_t)rule->offset);
		base.value = (int64_t)((uint64_t)base.value + (uint64_t)rule->offset);
	}
	rule->fp_slot = slot_of(&fp, from);
	rule->base_slot = slot_of(&base, from);
	if (from == SAVED_AT_FP)
		rule->kind |= UNWIND_SLOTS_FROM_FP;
	for (int i = 0; i < ARCH_REGISTERS; i++)
		if (ARCH_OTHER_SAVED >> i & 1 && row->columns[i].saved != SAVED_UNCHANGED)
			rule->kind |= UNWIND_SAVES_OTHERS;
}

static bool set_cfa_rule(const struct cfa *cfa, struct unwind_rule *rule)
{
	rule->kind = (uint8_t)cfa->kind;
	rule->registers = (uint8_t)(cfa->reg | cfa->second << ARCH_REGISTER_BITS);
	if (cfa->kind == UNWIND_UNSUPPORTED || cfa->reg >= ARCH_REGISTERS ||
	    rule->registers >> ARCH_REGISTER_BITS != cfa->second)
		return false;
	if (cfa->kind == UNWIND_OFFSET || cfa->kind == UNWIND_PLT) {
		rule->offset = (int32_t)cfa->offset;
		return rule->offset == cfa->offset;
	}
	rule->load.offset = (int16_t)cfa->offset;
	rule->load.addend = (int16_t)cfa->addend;
	return rule->load.offset == cfa->offset && rule->load.addend == cfa->addend;
}

static struct unwind_rule rule_of(const struct fde *fde, const struct row *row)
{
	const struct column *address = &row->columns[ARCH_RETURN_ADDRESS];
	struct unwind_rule rule = { 0 };

	if (fde->is_signal && row->cfa.kind == UNWIND_LOAD && row->cfa.reg == ARCH_SP &&
	    row->cfa.offset == (int64_t)arch_signal_slot(ARCH_SP))
		return rule_of_kind(UNWIND_SIGNAL);
	if (address->saved == SAVED_NOWHERE)
		return rule_of_kind(UNWIND_OUTERMOST);
	if (!set_cfa_rule(&row->cfa, &rule) || row->columns[ARCH_SP].saved > SAVED_NOWHERE)
		return rule_of_kind(UNWIND_UNSUPPORTED);
	if (ARCH_HAS_LINK_REGISTER) {
		add_saved_registers(row, &rule);
		return rule.base_slot == UNWIND_SLOT_LOST ? rule_of_kind(UNWIND_UNSUPPORTED) : rule;
	}
	if (address->saved == SAVED_IN_REGISTER && rule.kind == UNWIND_OFFSET &&
	    (uint64_t)address->value < ARCH_REGISTERS) {
		rule.kind = UNWIND_IN_REGISTER;
		rule.registers |= (uint8_t)(address->value << ARCH_REGISTER_BITS);
	} else if (address->saved != SAVED_AT_CFA || address->value != -8) {
		return rule_of_kind(UNWIND_UNSUPPORTED);
	}
	add_saved_registers(row, &rule);
	return rule;
}

/* The resolver's second row also holds at its first instruction, which is a landing pad. */
static void describe_landing_pad(struct cfi_state *state, struct cursor code)
{
	struct cfi_state next = *state;

	run_row(&next, &code);
	if (is_resolver(&next.row) && next.row.cfa.offset == 0)
		state->row = next.row;
}

void cfi_add_rows(struct builder *builder, const struct span *span)
{
	struct cfi_state state;
	uint64_t at = 0, offset = span->detail, length;
	struct fde fde = { 0 };
	bool is_sound = fde_next(span->source == SOURCE_EH_FRAME ? &builder->eh_frame
								 : &builder->debug_frame,
				 &offset, &fde) &&
			fde.return_column == ARCH_RETURN_ADDRESS;

	state.fde = &fde;
	state.depth = 0;
	state.initial = state.row = (struct row){ .cfa.kind = UNWIND_UNSUPPORTED };
	run_row(&state, &fde.common_code);
	state.initial = state.row;
	fde.code.failed |= !is_sound || fde.common_code.failed;
	do {
		length = run_row(&state, &fde.code);
		if (ARCH_HAS_LINK_REGISTER && at == 0 && length == sizeof(uint32_t))
			describe_landing_pad(&state, fde.code);
		span_add_row(builder, span, at,
			     fde.code.failed ? rule_of_kind(UNWIND_NO_ROW)
					     : rule_of(&fde, &state.row));
		at += MIN(length, UINT32_MAX);
	} while (length);
}
