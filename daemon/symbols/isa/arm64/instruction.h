#pragma once

#include "daemon/symbols/code/instruction.h"

bool arm64_decode(const uint8_t *bytes, size_t size, uint64_t address,
		  struct machine_instruction *ret);
