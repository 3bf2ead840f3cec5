#include "daemon/symbols/isa/isa.h"

#include <elf.h>

bool instruction_decode(struct decoder *decoder, uint16_t machine, const uint8_t *bytes,
			size_t size, uint64_t address, struct machine_instruction *ret)
{
	if (machine == EM_AARCH64)
		return arm64_decode(bytes, size, address, ret);
	return x86_decode(decoder, machine == EM_X86_64, bytes, size, address, ret);
}
