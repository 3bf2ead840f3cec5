/* Machine code to instructions. capstone is opened on first use, since it slows every start. */
#pragma once

#include "lib/error.h"
#include "lib/isa/instruction.h"

struct decoder;

/* `machine` is from an ELF header. */
int decoder_new(uint16_t machine, struct decoder **ret, struct error *error);
void decoder_free(struct decoder *decoder);
DEFINE_CLEANUP(struct decoder *, decoder_free)
/* Decodes the first of `size` > 0 bytes, which are at `address`. */
void decoder_next(struct decoder *decoder, const uint8_t *bytes, size_t size, uint64_t address,
		  struct instruction *ret);
/* Zeroes a field in the bytes of its instruction. */
void instruction_field_clear(const struct instruction_field *field, uint8_t *instruction);

/*
 * Whether the four bytes at `at` could be the field of a direct call or jump, which leads to this
 * offset from `bytes`. It needs no capstone, so it is safe for code that is not trusted.
 */
bool decoder_guess_branch(uint16_t machine, const uint8_t *bytes, size_t at, int64_t *ret_target);
