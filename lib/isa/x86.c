/* x86 instructions for a listing: where in their bytes the numbers are. */
#include "lib/isa/isa.h"

static enum instruction_kind kind_of(const cs_detail *detail)
{
	for (uint8_t i = 0; i < detail->groups_count; i++) {
		if (detail->groups[i] == CS_GRP_CALL)
			return INSTRUCTION_CALL;
		if (detail->groups[i] == CS_GRP_JUMP)
			return INSTRUCTION_JUMP;
	}
	return INSTRUCTION_PLAIN;
}

/* capstone's sizes of these are not always right, so they come from the layout. */
static void find_fields(const cs_insn *decoded, struct instruction *instruction)
{
	const cs_x86 *x86 = &decoded->detail->x86;
	uint8_t immediate_at = x86->encoding.imm_offset,
		displacement_at = x86->encoding.disp_offset;
	uint8_t end = (uint8_t)decoded->size;

	for (const cs_x86_op *operand = x86->operands; operand < x86->operands + x86->op_count;
	     operand++) {
		if (operand->type == X86_OP_IMM && immediate_at && immediate_at < end) {
			instruction->immediate =
				(struct instruction_field){ immediate_at, end - immediate_at,
							    instruction->kind != INSTRUCTION_PLAIN,
							    .value = (uint64_t)operand->imm };
			if (!instruction->immediate.relative && !(x86->rex & 8) &&
			    decoded->id != X86_INS_PUSH)
				instruction->immediate.value &= UINT32_MAX;
		} else if (operand->type == X86_OP_MEM && displacement_at &&
			   displacement_at < end) {
			bool relative = operand->mem.base == X86_REG_RIP;

			instruction->displacement = (struct instruction_field){
				displacement_at,
				(immediate_at > displacement_at ? immediate_at : end) -
					displacement_at,
				relative,
				.value = (uint64_t)operand->mem.disp +
					 (relative ? decoded->address + end : 0)
			};
		}
	}
}

void x86_describe(const cs_insn *decoded, const uint8_t *bytes, struct instruction *ret)
{
	if (!decoded) {
		*ret = (struct instruction){ INSTRUCTION_UNKNOWN, 1, .mnemonic = ".byte" };
		snprintf(ret->operands, sizeof(ret->operands), "0x%02x", bytes[0]);
		return;
	}
	ret->kind = kind_of(decoded->detail);
	find_fields(decoded, ret);
}

bool x86_guess_branch(const uint8_t *bytes, size_t at, int64_t *ret_target)
{
	uint8_t first = at > 1 ? bytes[at - 2] : 0, second = at ? bytes[at - 1] : 0;
	int32_t distance;

	memcpy(&distance, bytes + at, sizeof(distance));
	*ret_target = (int64_t)(at + sizeof(distance)) + distance;
	return second == 0xe8 || second == 0xe9 || (first == 0x0f && second >> 4 == 8);
}
