#pragma once

#include "daemon/symbols/code/instruction.h"

bool x86_decode(struct decoder *decoder, bool is_64_bit, const uint8_t *bytes, size_t size,
		uint64_t address, struct machine_instruction *ret);
