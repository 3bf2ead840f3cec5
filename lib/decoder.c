#include "lib/decoder.h"

#include <dlfcn.h>
#include <elf.h>

#include "lib/isa/isa.h"

#define TEXT_OF(number) #number
#define LIBCAPSTONE(major) "libcapstone.so." TEXT_OF(major)

struct decoder {
	void *library;
	__typeof__(cs_open) *open;
	__typeof__(cs_close) *close;
	__typeof__(cs_option) *option;
	__typeof__(cs_disasm_iter) *next;
	uint16_t machine;
	csh handle;
	cs_detail detail;
};

int decoder_new(uint16_t machine, struct decoder **ret, struct error *error)
{
	__cleanup(decoder_freep) struct decoder *decoder = calloc(1, sizeof(*decoder));

	if (!decoder)
		return -ENOMEM;
	if (machine != EM_X86_64 && machine != EM_386 && machine != EM_AARCH64)
		return error_set(error, -EOPNOTSUPP, "only x86 and arm64 code can be disassembled");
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
	decoder->machine = machine;
	if (machine == EM_AARCH64) {
		if (decoder->open(CS_ARCH_ARM64, CS_MODE_ARM, &decoder->handle) != CS_ERR_OK)
			return -ENOMEM;
	} else {
		if (decoder->open(CS_ARCH_X86, machine == EM_386 ? CS_MODE_32 : CS_MODE_64,
				  &decoder->handle) != CS_ERR_OK)
			return -ENOMEM;
		decoder->option(decoder->handle, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT);
		decoder->option(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON);
	}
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

void decoder_next(struct decoder *decoder, const uint8_t *bytes, size_t size, uint64_t address,
		  struct instruction *ret)
{
	cs_insn decoded = { .detail = &decoder->detail };
	bool known = decoder->next(decoder->handle, &(const uint8_t *){ bytes }, &(size_t){ size },
				   &(uint64_t){ address }, &decoded);

	if (known) {
		*ret = (struct instruction){ .size = decoded.size };
		snprintf(ret->mnemonic, sizeof(ret->mnemonic), "%s", decoded.mnemonic);
		snprintf(ret->operands, sizeof(ret->operands), "%s", decoded.op_str);
	}
	if (decoder->machine == EM_AARCH64)
		arm64_describe(known ? &decoded : NULL, bytes, size, address, ret);
	else
		x86_describe(known ? &decoded : NULL, bytes, ret);
}

void instruction_field_clear(const struct instruction_field *field, uint8_t *instruction)
{
	for (size_t i = 0; i < field->size; i++)
		instruction[field->at + i] &= field->mask ? (uint8_t)(~field->mask >> 8 * i) : 0;
}

bool decoder_guess_branch(uint16_t machine, const uint8_t *bytes, size_t at, int64_t *ret_target)
{
	return machine == EM_AARCH64 ? arm64_guess_branch(bytes, at, ret_target)
				     : x86_guess_branch(bytes, at, ret_target);
}
