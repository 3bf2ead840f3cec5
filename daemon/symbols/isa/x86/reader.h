/* The parts that all x86 instructions are made of: prefixes, an operand and numbers. */
#pragma once

#include "daemon/symbols/code/instruction.h"

#define LONGEST 15
#define TWO_BYTE(opcode) (0x0f00 | (opcode))
#define REX_B 1
#define REX_X 2
#define REX_R 4
#define REX_W 8

/* DWARF's numbers. */
#define RAX_NUMBER 0
#define RBP_NUMBER 6
#define RSP_NUMBER 7

/* An instruction as it is being read. Bytes past the end of the code read as 0. */
struct reader {
	uint8_t bytes[2 * LONGEST + 8];
	size_t at;
	bool is_64_bit;
	uint8_t rex;
	uint8_t repeat; /* The prefix 0xf2 or 0xf3, or 0. */
	bool short_operand, short_address, thread_local;
	bool no_track, kernel_refuses;
	bool is_relative; /* Its operand is relative to %rip. */
};

static inline int32_t read_signed(struct reader *reader, size_t size)
{
	int32_t value = size ? (int8_t)reader->bytes[reader->at] : 0;

	if (size >= sizeof(value))
		memcpy(&value, reader->bytes + reader->at, sizeof(value));
	reader->at += size;
	return value;
}

static inline uint8_t dwarf_number(const struct reader *reader, uint8_t field, uint8_t rex_bit)
{
	static const uint8_t low[] = { 0, 2, 1, 3, 7, 6, 4, 5 };

	return reader->rex & rex_bit ? 8 + (field & 7) : low[field & 7];
}

/* Reads a ModRM byte and what follows it. */
static inline void read_operand(struct reader *reader, struct operand *operand)
{
	uint8_t modrm = reader->bytes[reader->at++], mode = modrm >> 6, base = modrm & 7;
	bool has_sib = mode != 3 && base == 4, has_base;

	operand->index = REGISTER_NONE;
	if (has_sib) {
		uint8_t sib = reader->bytes[reader->at++];

		if ((sib >> 3 & 7) != 4 || reader->rex & REX_X)
			operand->index = dwarf_number(reader, sib >> 3, REX_X);
		operand->scale = sib >> 6;
		base = sib & 7;
	}
	has_base = mode != 0 || base != 5;
	operand->base = has_base ? dwarf_number(reader, base, REX_B) : REGISTER_NONE;
	operand->displacement = read_signed(reader, mode == 2 || !has_base ? 4 : mode == 1);
	if (mode != 3)
		operand->load_size = reader->is_64_bit ? 8 : 4;
	reader->is_relative = reader->is_64_bit && !has_base && !has_sib;
}

/* Call it once the whole instruction has been read. */
static inline void note_operand(const struct reader *reader,
				struct machine_instruction *instruction)
{
	if (reader->is_relative)
		instruction->reference =
			instruction->address + reader->at + instruction->operand.displacement;
	else
		instruction->constants[0] = (uint32_t)instruction->operand.displacement;
	instruction->reads_memory = instruction->operation != OPERATION_ADDRESS;
}

/*
 * effects.c. Each reads the rest of an instruction that is no jump, and notes what it does to the
 * general registers. False if it is none that a program would run.
 */
bool read_effect(struct reader *reader, unsigned int opcode,
		 struct machine_instruction *instruction);
bool starts_vector(const struct reader *reader);
bool read_vector(struct reader *reader, struct machine_instruction *instruction);
