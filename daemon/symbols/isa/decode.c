/*
 * Chooses the reader of instructions. Unlike the folders in arch/, those here are all built on
 * every host, since it is a file that says which applies.
 */
#include <elf.h>

#include "daemon/symbols/isa/arm64/instruction.h"
#include "daemon/symbols/isa/x86/instruction.h"

bool instruction_decode(struct decoder *decoder, uint16_t machine, const uint8_t *bytes,
			size_t size, uint64_t address, struct machine_instruction *ret)
{
	if (machine == EM_AARCH64)
		return arm64_decode(bytes, size, address, ret);
	return x86_decode(decoder, machine == EM_X86_64, bytes, size, address, ret);
}
