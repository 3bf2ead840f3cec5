/* What lib/decoder.c needs to know of each instruction set, beside what capstone prints. */
#pragma once

#include <capstone/capstone.h>

#include "lib/isa/instruction.h"

/* `decoded` is NULL if capstone does not know the bytes. Otherwise `ret` already has its text. */
void x86_describe(const cs_insn *decoded, const uint8_t *bytes, struct instruction *ret);
void arm64_describe(const cs_insn *decoded, const uint8_t *bytes, size_t size, uint64_t address,
		    struct instruction *ret);

bool x86_guess_branch(const uint8_t *bytes, size_t at, int64_t *ret_target);
bool arm64_guess_branch(const uint8_t *bytes, size_t at, int64_t *ret_target);
