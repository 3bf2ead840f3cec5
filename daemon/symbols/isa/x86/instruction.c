/*
 * x86 instructions, of 64 and 32 bits: their prefixes and what they do to the flow of control.
 * Where a mistake would harm a program, capstone vouches for the ordinary ones.
 */
#include "daemon/symbols/isa/x86/instruction.h"

#include "daemon/symbols/isa/x86/reader.h"

static bool note_prefix(struct reader *reader, uint8_t byte)
{
	switch (byte) {
	case 0x26:
	case 0x2e:
	case 0x36:
	case 0x3e:
	case 0xf0:
		reader->no_track |= byte == 0x3e;
		return reader->kernel_refuses = true;
	case 0x64:
	case 0x65:
		return reader->thread_local = true;
	case 0x66:
		return reader->short_operand = true;
	case 0x67:
		return reader->short_address = true;
	case 0xf2:
	case 0xf3:
		reader->repeat = byte;
		return true;
	default:
		return false;
	}
}

static void read_prefixes(struct reader *reader)
{
	while (reader->at < LONGEST && note_prefix(reader, reader->bytes[reader->at]))
		reader->at++;
	if (reader->is_64_bit && (reader->bytes[reader->at] & 0xf0) == 0x40)
		reader->rex = reader->bytes[reader->at++];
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
	read_operand(reader, &instruction->operand);
	note_operand(reader, instruction);
	if (reader->is_relative || reader->thread_local)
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

static int32_t bytes_pushed(const struct machine_instruction *instruction, int32_t word)
{
	const struct operand *operand = &instruction->operand;

	if (instruction->operation == OPERATION_PUSH)
		return word;
	if (!(instruction->written >> RSP_NUMBER & 1))
		return instruction->operation == OPERATION_POP ? -word : 0;
	if (instruction->operation == OPERATION_ADDRESS && operand->base == RSP_NUMBER &&
	    operand->index == REGISTER_NONE && operand->displacement != INT32_MIN)
		return -operand->displacement;
	return instruction->operation == OPERATION_LOWER ? 0 : PUSHED_UNKNOWN;
}

/* Takes from capstone all that decides where a probe may go. */
static bool ask_decoder(struct decoder *decoder, struct reader *reader,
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
	instruction->reference = instruction->constants[0] = 0;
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
	bool known;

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
		read_operand(reader, &instruction->operand);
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
	known = read_effect(reader, opcode, instruction);
	instruction->pushed =
		known ? bytes_pushed(instruction, reader->is_64_bit ? 8 : 4) : PUSHED_UNKNOWN;
	return decoder ? ask_decoder(decoder, reader, instruction) : known;
}

bool x86_decode(struct decoder *decoder, bool is_64_bit, const uint8_t *bytes, size_t size,
		uint64_t address, struct machine_instruction *ret)
{
	struct reader reader = { .is_64_bit = is_64_bit };
	bool known;

	size = MIN(size, LONGEST);
	memcpy(reader.bytes, bytes, size);
	read_prefixes(&reader);
	*ret = (struct machine_instruction){ address, .can_probe = !reader.kernel_refuses };
	known = starts_vector(&reader) ? read_vector(&reader, ret)
				       : read_opcode(decoder, &reader, ret);
	ret->size = (uint8_t)reader.at;
	return known && reader.at <= size;
}
