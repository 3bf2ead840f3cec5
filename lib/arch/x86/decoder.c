#include "lib/decoder.h"

#include <capstone/capstone.h>
#include <dlfcn.h>
#include <elf.h>

#define TEXT_OF(number) #number
#define LIBCAPSTONE(major) "libcapstone.so." TEXT_OF(major)

struct decoder {
	void *library;
	__typeof__(cs_open) *open;
	__typeof__(cs_close) *close;
	__typeof__(cs_option) *option;
	__typeof__(cs_disasm_iter) *next;
	csh handle;
	cs_detail detail;
};

int decoder_new(uint16_t machine, struct decoder **ret, struct error *error)
{
	__cleanup(decoder_freep) struct decoder *decoder = calloc(1, sizeof(*decoder));

	if (!decoder)
		return -ENOMEM;
	if (machine != EM_X86_64 && machine != EM_386)
		return error_set(error, -EOPNOTSUPP, "only x86 code can be disassembled");
	decoder->library = dlopen(LIBCAPSTONE(CS_API_MAJOR), RTLD_NOW);
	if (decoder->library) {
		decoder->open = dlsym(decoder->library, "cs_open");
		decoder->close = dlsym(decoder->library, "cs_close");
		decoder->option = dlsym(decoder->library, "cs_option");
		decoder->next = dlsym(decoder->library, "cs_disasm_iter");
	}
	if (!decoder->open || !decoder->close || !decoder->option || !decoder->next)
		return error_set(error, -ENOSYS,
				 "cannot load " LIBCAPSTONE(CS_API_MAJOR) "; install capstone");
	if (decoder->open(CS_ARCH_X86, machine == EM_386 ? CS_MODE_32 : CS_MODE_64,
			  &decoder->handle) != CS_ERR_OK)
		return -ENOMEM;
	decoder->option(decoder->handle, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT);
	decoder->option(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON);
	*ret = TAKE(decoder);
	return 0;
}

void decoder_free(struct decoder *decoder)
{
	if (decoder && decoder->handle)
		decoder->close(&decoder->handle);
	if (decoder && decoder->library)
		dlclose(decoder->library);
	free(decoder);
}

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
							    (uint64_t)operand->imm };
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
				(uint64_t)operand->mem.disp +
					(relative ? decoded->address + end : 0)
			};
		}
	}
}

void decoder_next(struct decoder *decoder, const uint8_t *bytes, size_t size, uint64_t address,
		  struct instruction *ret)
{
	cs_insn decoded = { .detail = &decoder->detail };
	const uint8_t *cursor = bytes;

	if (!decoder->next(decoder->handle, &cursor, &size, &address, &decoded)) {
		*ret = (struct instruction){ INSTRUCTION_UNKNOWN, 1, .mnemonic = ".byte" };
		snprintf(ret->operands, sizeof(ret->operands), "0x%02x", bytes[0]);
		return;
	}
	*ret = (struct instruction){ kind_of(decoded.detail), .size = decoded.size };
	snprintf(ret->mnemonic, sizeof(ret->mnemonic), "%s", decoded.mnemonic);
	snprintf(ret->operands, sizeof(ret->operands), "%s", decoded.op_str);
	find_fields(&decoded, ret);
}
