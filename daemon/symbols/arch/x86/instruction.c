/*
 * x86 instructions, of 64 and 32 bits. capstone vouches for ordinary ones and gives their lengths.
 * Jumps are read from their bytes, and so are vector instructions, of which capstone 4 lacks many.
 */
#include "daemon/symbols/code/instruction.h"

#include <elf.h>

#define LONGEST 15
#define TWO_BYTE(opcode) (0x0f00 | (opcode))
#define REX_B 1
#define REX_X 2
#define REX_W 8

/* An instruction as it is being read. Bytes past the end of the code read as 0. */
struct reader {
	uint8_t bytes[2 * LONGEST + 8];
	size_t at;
	bool is_64_bit;
	uint8_t rex;
	bool short_operand, short_address, thread_local;
	bool no_track, kernel_refuses;
};

static int32_t read_signed(struct reader *reader, size_t size)
{
	int32_t value = size ? (int8_t)reader->bytes[reader->at] : 0;

	if (size == sizeof(value))
		memcpy(&value, reader->bytes + reader->at, size);
	reader->at += size;
	return value;
}

static void read_prefixes(struct reader *reader)
{
	static const uint8_t prefixes[] = { 0x26, 0x2e, 0x36, 0x3e, 0xf0, 0xf2,
					    0xf3, 0x64, 0x65, 0x66, 0x67 };
	const size_t refused_by_kernel = 5; /* The first five. */
	const uint8_t *prefix;

	while (reader->at < LONGEST &&
	       (prefix = memchr(prefixes, reader->bytes[reader->at], sizeof(prefixes)))) {
		reader->kernel_refuses |= prefix < prefixes + refused_by_kernel;
		reader->no_track |= *prefix == 0x3e;
		reader->thread_local |= *prefix == 0x64 || *prefix == 0x65;
		reader->short_operand |= *prefix == 0x66;
		reader->short_address |= *prefix == 0x67;
		reader->at++;
	}
	if (reader->is_64_bit && (reader->bytes[reader->at] & 0xf0) == 0x40)
		reader->rex = reader->bytes[reader->at++];
}

static uint8_t dwarf_number(const struct reader *reader, uint8_t field, uint8_t rex_bit)
{
	static const uint8_t low[] = { 0, 2, 1, 3, 7, 6, 4, 5 };

	return reader->rex & rex_bit ? 8 + (field & 7) : low[field & 7];
}

/* Reads a ModRM byte and what follows it. Returns whether the operand is relative to %rip. */
static bool read_operand(struct reader *reader, struct indirect_jump *operand)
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
	return reader->is_64_bit && !has_base && !has_sib;
}

/* Call it once the whole instruction has been read. */
static void note_operand(const struct reader *reader, bool is_relative,
			 struct machine_instruction *instruction)
{
	if (is_relative)
		instruction->reference =
			instruction->address + reader->at + instruction->jump.displacement;
	else
		instruction->constants[0] = (uint32_t)instruction->jump.displacement;
	instruction->reads_memory = true;
}

/* In 32-bit code these bytes are also LES, LDS and BOUND, which never name a register. */
static bool starts_vector(const struct reader *reader)
{
	const uint8_t *at = reader->bytes + reader->at;

	return (at[0] == 0xc4 || at[0] == 0xc5 || at[0] == 0x62) &&
	       (reader->is_64_bit || at[1] >> 6 == 3);
}

/* A VEX or EVEX instruction. Its opcode map says whether it has an immediate byte. */
static bool read_vector(struct reader *reader, struct machine_instruction *instruction)
{
	const uint8_t *at = reader->bytes + reader->at;
	size_t prefix_size = at[0] == 0xc5 ? 2 : at[0] == 0xc4 ? 3 : 4;
	uint8_t map = prefix_size == 2 ? 1 : at[1] & (prefix_size == 3 ? 0x1f : 0xf);
	uint8_t opcode = at[prefix_size];
	bool is_vzero = map == 1 && opcode == 0x77, is_relative = false;

	reader->at += prefix_size + 1;
	if (!is_vzero)
		is_relative = read_operand(reader, &instruction->jump);
	reader->at += map == 3 || (map == 1 && ((opcode & 0xfc) == 0x70 || opcode == 0xc2 ||
						(opcode >= 0xc4 && opcode <= 0xc6)));
	note_operand(reader, is_relative, instruction);
	/* The kernel takes some of these for the jump or the nop that has the same opcode. */
	instruction->can_probe = false;
	return !reader->rex && !reader->short_operand &&
	       ((map >= 1 && map <= 3) || (prefix_size == 4 && (map == 5 || map == 6)));
}

static bool read_direct(struct reader *reader, enum flow flow, size_t size,
			struct machine_instruction *instruction)
{
	int32_t distance = read_signed(reader, size);

	instruction->flow = flow;
	instruction->target = instruction->address + reader->at + distance;
	/* Intel and AMD disagree on what that prefix does here. */
	return !reader->short_operand || reader->rex & REX_W;
}

static bool read_indirect_jump(struct reader *reader, struct machine_instruction *instruction)
{
	bool is_relative = read_operand(reader, &instruction->jump);

	note_operand(reader, is_relative, instruction);
	if (is_relative || reader->thread_local)
		instruction->flow = FLOW_LINKED_JUMP;
	else /* Compilers give `notrack` to the jump of a switch. */
		instruction->flow = reader->no_track ? FLOW_SWITCH : FLOW_INDIRECT;
	return !reader->short_operand && !reader->short_address;
}

static bool is_named(const struct instruction *decoded, const char *const *prefixes)
{
	while (*prefixes && !skip_prefix(decoded->mnemonic, *prefixes))
		prefixes++;
	return *prefixes;
}

static int32_t bytes_pushed(const struct instruction *decoded, int32_t word)
{
	int32_t amount = (int32_t)decoded->immediate.value;

	if (skip_prefix(decoded->mnemonic, "push"))
		return word;
	if (skip_prefix(decoded->mnemonic, "pop") && !skip_prefix(decoded->mnemonic, "popcnt"))
		return -word;
	if (skip_prefix(decoded->mnemonic, "leave"))
		return PUSHED_UNKNOWN;
	if (!has_suffix(decoded->operands, word == 8 ? "%rsp" : "%esp") ||
	    is_named(decoded, (const char *const[]){ "cmp", "test", "and", NULL }))
		return 0;
	if (skip_prefix(decoded->mnemonic, "sub"))
		return decoded->immediate.size ? amount : 0;
	if (skip_prefix(decoded->mnemonic, "add") && decoded->immediate.size && amount != INT32_MIN)
		return -amount;
	return PUSHED_UNKNOWN;
}

static bool read_ordinary(struct decoder *decoder, struct reader *reader,
			  struct machine_instruction *instruction)
{
	/* These are a sign that data is being read as code. */
	static const char *const unlikely[] = { "lret", "retf", "iret", "ljmp", "lcall", "inb",
						"inw",	"inl",	"insb", "insw", "insl",	 "out",
						"cli",	"sti",	"sysr", "ud0",	NULL };
	static const char *const traps[] = { "ud", "hlt", "int3", NULL };
	static const char *const system_calls[] = { "sys", "int", NULL };
	struct instruction decoded;

	decoder_next(decoder, reader->bytes, LONGEST, instruction->address, &decoded);
	reader->at = decoded.size;
	if (decoded.displacement.relative)
		instruction->reference = decoded.displacement.value;
	else
		instruction->constants[0] = decoded.displacement.value;
	if (!decoded.immediate.relative)
		instruction->constants[1] = decoded.immediate.value;
	instruction->reads_memory = !skip_prefix(decoded.mnemonic, "lea");
	/* The kernel steps it with the trap flag set, which it would save for the program. */
	if (skip_prefix(decoded.mnemonic, "pushf"))
		instruction->can_probe = false;
	instruction->pushed = bytes_pushed(&decoded, reader->is_64_bit ? 8 : 4);
	instruction->is_padding = is_named(&decoded, (const char *const[]){ "nop", "endbr", NULL });
	if (is_named(&decoded, traps) || is_named(&decoded, system_calls)) {
		instruction->flow = is_named(&decoded, traps) ? FLOW_TRAP : FLOW_CALL;
		instruction->can_probe = false;
	} else if (decoded.kind == INSTRUCTION_CALL) {
		instruction->flow = FLOW_CALL;
	}
	return decoded.kind != INSTRUCTION_UNKNOWN && decoded.kind != INSTRUCTION_JUMP &&
	       !strstr(decoded.mnemonic, "ret") && !is_named(&decoded, unlikely);
}

static bool read_opcode(struct decoder *decoder, struct reader *reader,
			struct machine_instruction *instruction)
{
	unsigned int opcode = reader->bytes[reader->at++];
	uint8_t next;

	if (opcode == 0x0f)
		opcode = TWO_BYTE(reader->bytes[reader->at++]);
	next = reader->bytes[reader->at];
	switch (opcode) {
	case 0x00:
		if (!next) /* Two zeros decode as an addition, but are sure to be data. */
			return false;
		break;
	case 0x70 ... 0x7f:
	case TWO_BYTE(0x80)... TWO_BYTE(0x8f):
		instruction->condition = opcode & 0xf;
		return read_direct(reader, FLOW_BRANCH, opcode > 0xff ? 4 : 1, instruction);
	case 0xe0 ... 0xe3: /* loop and jrcxz, whose conditions are not in the flags. */
		instruction->can_probe = false;
		return read_direct(reader, FLOW_BRANCH, 1, instruction);
	case 0xe8:
		return read_direct(reader, FLOW_CALL, 4, instruction);
	case 0xe9:
	case 0xeb:
		return read_direct(reader, FLOW_JUMP, opcode == 0xe9 ? 4 : 1, instruction);
	case 0xc2:
	case 0xc3:
		reader->at += opcode == 0xc2 ? 2 : 0;
		instruction->flow = FLOW_RETURN;
		return !reader->short_operand;
	case TWO_BYTE(0xb9): /* ud1, whose operand capstone 4 leaves out. */
		read_operand(reader, &instruction->jump);
		instruction->flow = FLOW_TRAP;
		instruction->can_probe = false;
		return true;
	case 0xc7:
		if (next != 0xf8)
			break;
		reader->at++; /* xbegin, which branches when its transaction aborts. */
		instruction->can_probe = false;
		return read_direct(reader, FLOW_BRANCH, 4, instruction);
	case 0xff:
		if ((next >> 3 & 7) == 4)
			return read_indirect_jump(reader, instruction);
		break;
	default:
		break;
	}
	return read_ordinary(decoder, reader, instruction);
}

bool instruction_decode(struct decoder *decoder, uint16_t machine, const uint8_t *bytes,
			size_t size, uint64_t address, struct machine_instruction *ret)
{
	struct reader reader = { .is_64_bit = machine == EM_X86_64 };
	bool known;

	size = MIN(size, LONGEST);
	memcpy(reader.bytes, bytes, size);
	read_prefixes(&reader);
	*ret = (struct machine_instruction){ address, .can_probe = !reader.kernel_refuses };
	if (starts_vector(&reader))
		known = read_vector(&reader, ret) && (reader.is_64_bit || !reader.short_address);
	else
		known = read_opcode(decoder, &reader, ret);
	ret->size = (uint8_t)reader.at;
	return known && reader.at <= size;
}
