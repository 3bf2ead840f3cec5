/*
 * What x86 instructions do to the general registers. capstone is too slow to ask about every
 * instruction of a file, and version 4 lacks many vector instructions, so this reads their bytes.
 */
#include "daemon/symbols/isa/x86/reader.h"

#define RAX (1U << 0)
#define RDX (1U << 1)
#define RCX (1U << 2)
#define RBX (1U << 3)
#define RSI (1U << 4)
#define RDI (1U << 5)
#define R11 (1U << 11)

/*
 * Two letters for each opcode of one byte, and then for each after 0x0f.
 *
 * The first says what follows the opcode: '-' nothing; 'm' an operand; 'b' a byte; 'z' a number of
 * the operand's size, up to four bytes; 'M' an operand and a byte; 'Z' an operand and such a
 * number; 'q' a number of up to eight bytes; 'p' an address; '.' no ordinary instruction.
 *
 * The second says which registers it writes: 'r' the one beside the operand; 'e' the operand;
 * 'x' both; 'o' the one in the opcode. In upper case these are bytes. Other letters stand for
 * fixed registers; see written_by().
 */
static const char forms[2 * 16][3 * 16] = {
	"mE me mR mr ba za .. .. mE me mR mr ba za .. ..",
	"mE me mR mr ba za .. .. mE me mR mr ba za .. ..",
	"mE me mR mr ba za .. .. mE me mR mr ba za .. ..",
	"mE me mR mr ba za .. .. m- m- m- m- b- z- .. ..",
	"-o -o -o -o -o -o -o -o -o -o -o -o -o -o -o -o",
	"-- -- -- -- -- -- -- -- -o -o -o -o -o -o -o -o",
	".. .. .. mr .. .. .. .. z- Zr b- Mr .. .. .. ..",
	".. .. .. .. .. .. .. .. .. .. .. .. .. .. .. ..",
	"ME Ze .. Me m- m- mX mx mE me mR mr me mr m- me",
	"-- -w -w -w -w -w -w -w -a -d .. -- -- -- -- -a",
	"pa pa p- p- -s -s -s -s b- z- -s -s -s -s -s -s",
	"bO bO bO bO bO bO bO bO qo qo qo qo qo qo qo qo",
	"ME Me .. .. .. .. ME Ze .. -- .. .. -- ba .. ..",
	"mE me mE me .. .. .. -a m- m- m- m- m- m- m- m-",
	".. .. .. .. .. .. .. .. .. .. .. .. .. .. .. ..",
	".. .. .. .. -- -- mE me -- -- .. .. -- -- mE me",

	"m- mk mr mr .. -y .. .. .. .. .. -- .. m- -- M-",
	"m- m- m- m- m- m- m- m- m- m- m- m- m- m- m- m-",
	".. .. .. .. .. .. .. .. m- m- m- m- mr mr m- m-",
	".. -d .. -d .. .. .. .. m- .. M- .. .. .. .. ..",
	"mr mr mr mr mr mr mr mr mr mr mr mr mr mr mr mr",
	"mr m- m- m- m- m- m- m- m- m- m- m- m- m- m- m-",
	"m- m- m- m- m- m- m- m- m- m- m- m- m- m- m- m-",
	"M- M- M- M- m- m- m- -- .. .. .. .. m- m- me m-",
	".. .. .. .. .. .. .. .. .. .. .. .. .. .. .. ..",
	"mE mE mE mE mE mE mE mE mE mE mE mE mE mE mE mE",
	".. .. -c m- Me me ms ms .. .. .. me Me me m- mr",
	"mE me .. me .. .. mr mr mr .. Me me mr mr mr mr",
	"mX mx M- m- M- Mr M- me -o -o -o -o -o -o -o -o",
	"m- m- m- m- m- m- m- mr m- m- m- m- m- m- m- m-",
	"m- m- m- m- m- m- m- m- m- m- m- m- m- m- m- m-",
	"m- m- m- m- m- m- m- m- m- m- m- m- m- m- m- ..",
};

struct form {
	char layout, writes;
};

/* An instruction's fields, beside its operand. */
struct fields {
	unsigned int opcode;
	uint8_t extension; /* The middle of the ModRM byte: a register, or more of the opcode. */
	int32_t immediate;
};

/* The table's form, with the exceptions that depend on more than the opcode. */
static struct form read_form(struct reader *reader, unsigned int opcode)
{
	const char *letters =
		forms[(opcode > 0xff) << 4 | (opcode >> 4 & 0xf)] + 3 * (opcode & 0xf);
	uint8_t next = reader->bytes[reader->at], extension = next >> 3 & 7;
	struct form form = { letters[0], letters[1] };

	switch (opcode) {
	case 0x80 ... 0x83:
		return extension == 7 ? (struct form){ form.layout, '-' } : form; /* cmp */
	case 0xf6:
	case 0xf7:
		if (extension < 2) /* test */
			return (struct form){ opcode == 0xf6 ? 'M' : 'Z', '-' };
		return extension < 4 ? form : (struct form){ 'm', 'd' };
	case 0xff:
		return extension < 2 ? form : (struct form){ extension % 2 ? '.' : 'm', '-' };
	case TWO_BYTE(0x2c):
	case TWO_BYTE(0x2d):
		return reader->repeat ? form : (struct form){ 'm', '-' };
	case TWO_BYTE(0x7e):
		return reader->repeat ? (struct form){ 'm', '-' } : form;
	case TWO_BYTE(0x38): /* Of three bytes: movbe, crc32 and adcx write a register. */
		reader->at++;
		return (struct form){
			'm', next == 0xf0 || (next > 0xf0 && (reader->repeat || next == 0xf6)) ? 'r'
											       : '-'
		};
	case TWO_BYTE(0x3a): /* Likewise pextr. */
		reader->at++;
		return (struct form){ 'M', (next & 0xfc) == 0x14 ? 'e' : '-' };
	case TWO_BYTE(0xba):
		return extension == 4 ? (struct form){ 'M', '-' } : form; /* bt */
	default:
		return form;
	}
}

static size_t immediate_size(const struct reader *reader, char layout)
{
	size_t sized = reader->short_operand && !(reader->rex & REX_W) ? 2 : 4;

	switch (layout) {
	case 'b':
	case 'M':
		return 1;
	case 'z':
	case 'Z':
		return sized;
	case 'q':
		return reader->rex & REX_W ? 8 : sized;
	case 'p':
		return (reader->is_64_bit ? 8 : 4) >> reader->short_address;
	default:
		return 0;
	}
}

/* Without a REX prefix, bytes 4 to 7 are the second bytes of the first four registers. */
static unsigned int register_bit(const struct reader *reader, uint8_t number, bool is_byte)
{
	static const uint8_t of_high_byte[] = { [7] = RAX, [6] = RCX, [4] = RDX, [5] = RBX };

	return is_byte && !reader->rex && number >= 4 ? of_high_byte[number] : 1U << number;
}

static unsigned int written_by(const struct reader *reader, char writes, uint8_t reg,
			       const struct operand *operand)
{
	bool is_byte = writes >= 'A' && writes <= 'Z';
	unsigned int beside = register_bit(reader, reg, is_byte);
	unsigned int itself = operand->load_size ? 0 : register_bit(reader, operand->base, is_byte);

	switch (is_byte ? writes - 'A' + 'a' : writes) {
	case 'r':
	case 'o':
		return beside;
	case 'e':
		return itself;
	case 'x':
		return beside | itself;
	case 'w':
		return RAX | beside;
	case 'a':
		return RAX;
	case 'd':
		return RAX | RDX;
	case 'k':
		return RAX | RDX | RCX;
	case 'c':
		return RAX | RDX | RCX | RBX;
	case 's':
		return RAX | RCX | RSI | RDI;
	case 'y':
		return RAX | RCX | R11;
	default:
		return 0;
	}
}

/* Makes the operand's register the instruction's own, and the other way round. */
static void swap_registers(struct machine_instruction *instruction)
{
	uint8_t reg = instruction->reg;

	instruction->reg = instruction->operand.base;
	instruction->operand.base = reg;
}

/* Arithmetic between a register and a number. */
static enum operation immediate_operation(const struct fields *fields,
					  struct machine_instruction *instruction)
{
	const uint8_t add = 0, and = 4, subtract = 5;

	instruction->reg = instruction->operand.base;
	if (fields->extension == and)
		return OPERATION_LOWER;
	if ((fields->extension != add && fields->extension != subtract) ||
	    fields->immediate == INT32_MIN)
		return OPERATION_OTHER;
	instruction->operand.displacement =
		fields->extension == add ? fields->immediate : -fields->immediate;
	return OPERATION_ADDRESS;
}

/* Moves and arithmetic on whole registers. */
static enum operation word_operation(const struct fields *fields,
				     struct machine_instruction *instruction)
{
	bool in_memory = instruction->operand.load_size;

	/* Each of these has two encodings. In the first the operand is the destination. */
	if (!in_memory &&
	    (fields->opcode == 0x01 || fields->opcode == 0x29 || fields->opcode == 0x89))
		swap_registers(instruction);
	switch (fields->opcode) {
	case 0x01:
	case 0x03:
		return in_memory ? OPERATION_OTHER : OPERATION_ADD;
	case 0x29:
		return in_memory ? OPERATION_OTHER : OPERATION_LOWER;
	case 0x2b:
		return OPERATION_LOWER;
	case 0x39:
	case 0x3b:
		return in_memory ? OPERATION_OTHER : OPERATION_COMPARE;
	case 0x63:
		return in_memory ? OPERATION_LOAD_DISTANCE : OPERATION_OTHER;
	case 0x81:
	case 0x83:
		return in_memory ? OPERATION_OTHER : immediate_operation(fields, instruction);
	case 0x87:
		return in_memory ? OPERATION_OTHER : OPERATION_SWAP;
	case 0x89:
		return in_memory ? OPERATION_STORE : OPERATION_ADDRESS;
	case 0x8b:
		return in_memory ? OPERATION_LOAD : OPERATION_ADDRESS;
	case 0x8d:
		return OPERATION_ADDRESS;
	case 0x91 ... 0x97:
		instruction->operand.base = RAX_NUMBER;
		return OPERATION_SWAP;
	default:
		return OPERATION_OTHER;
	}
}

static enum operation operation_of(const struct reader *reader, const struct fields *fields,
				   struct machine_instruction *instruction)
{
	bool is_word = reader->is_64_bit ? reader->rex & REX_W : !reader->short_operand;

	switch (fields->opcode) {
	case 0x31:
	case 0x33:
		return !instruction->operand.load_size &&
				       instruction->operand.base == instruction->reg
			       ? OPERATION_CLEAR
			       : OPERATION_OTHER;
	case 0x50 ... 0x57:
		return OPERATION_PUSH;
	case 0x58 ... 0x5f:
		return OPERATION_POP;
	case 0x68:
	case 0x6a:
	case 0x9c:
	case 0xff:
		instruction->reg = REGISTER_NONE;
		return fields->opcode != 0xff || fields->extension == 6 ? OPERATION_PUSH
									: OPERATION_OTHER;
	case 0x8f:
	case 0x9d:
		instruction->reg = REGISTER_NONE;
		return OPERATION_POP;
	case 0xc9:
		instruction->reg = RBP_NUMBER;
		instruction->written = 1U << RBP_NUMBER | 1U << RSP_NUMBER;
		return OPERATION_LEAVE;
	case TWO_BYTE(0x05):
		return OPERATION_SYSTEM_CALL;
	default:
		return is_word ? word_operation(fields, instruction) : OPERATION_OTHER;
	}
}

static enum flow flow_of(const struct fields *fields)
{
	switch (fields->opcode) {
	case 0xcc:
	case 0xf4:
	case TWO_BYTE(0x0b):
		return FLOW_TRAP;
	case 0xcd:
	case TWO_BYTE(0x05):
		return FLOW_CALL;
	case 0xff:
		return fields->extension == 2 ? FLOW_CALL : FLOW_NEXT;
	default:
		return FLOW_NEXT;
	}
}

bool read_effect(struct reader *reader, unsigned int opcode,
		 struct machine_instruction *instruction)
{
	struct form form = read_form(reader, opcode);
	struct fields fields = { opcode, .extension = reader->bytes[reader->at] >> 3 & 7 };

	if (form.layout == '.')
		return false;
	if (form.layout == 'm' || form.layout == 'M' || form.layout == 'Z') {
		instruction->reg = dwarf_number(reader, fields.extension, REX_R);
		read_operand(reader, &instruction->operand);
	} else {
		instruction->reg = dwarf_number(reader, (uint8_t)opcode, REX_B);
	}
	fields.immediate = read_signed(reader, immediate_size(reader, form.layout));
	instruction->written =
		(uint16_t)written_by(reader, form.writes, instruction->reg, &instruction->operand);
	instruction->operation = operation_of(reader, &fields, instruction);
	instruction->flow = flow_of(&fields);
	instruction->is_padding = (opcode == 0x90 && !reader->repeat) || opcode == TWO_BYTE(0x1f);
	note_operand(reader, instruction);
	return true;
}

/*
 * VEX, EVEX, and AMD's XOP. In 32-bit code the first two are also LES, LDS and BOUND, which never
 * name a register.
 */
bool starts_vector(const struct reader *reader)
{
	const uint8_t *at = reader->bytes + reader->at;

	if (at[0] == 0x8f)
		return (at[1] & 0x1f) >= 8;
	return (at[0] == 0xc4 || at[0] == 0xc5 || at[0] == 0x62) &&
	       (reader->is_64_bit || at[1] >> 6 == 3);
}

/* `source` is the register in the prefix, and `kind` the prefix that it stands for. */
static unsigned int written_by_vector(unsigned int map_and_opcode, uint8_t kind, uint8_t source,
				      const struct machine_instruction *instruction)
{
	const struct operand *operand = &instruction->operand;
	unsigned int itself = operand->load_size ? 0 : 1U << operand->base;
	const uint8_t kind_66 = 1;

	switch (map_and_opcode) {
	case 0x12c ... 0x12d:
	case 0x150:
	case 0x193:
	case 0x1c5:
	case 0x1d7:
	case 0x2f2:
	case 0x2f5:
	case 0x2f7:
	case 0x3f0:
		return 1U << instruction->reg;
	case 0x178 ... 0x179:
		return kind > kind_66 ? 1U << instruction->reg : 0;
	case 0x17e:
		return kind == kind_66 ? itself : 0;
	case 0x2f3:
		return 1U << source;
	case 0x2f6:
		return 1U << instruction->reg | 1U << source;
	case 0x314 ... 0x317:
		return itself;
	default:
		return 0;
	}
}

/* Its opcode map says whether it has an immediate. */
bool read_vector(struct reader *reader, struct machine_instruction *instruction)
{
	const uint8_t *at = reader->bytes + reader->at;
	size_t prefix_size = at[0] == 0xc5 ? 2 : at[0] == 0x62 ? 4 : 3;
	uint8_t map = prefix_size == 2 ? 1 : at[1] & (prefix_size == 3 ? 0x1f : 0xf);
	uint8_t opcode = at[prefix_size], last = at[prefix_size == 2 ? 1 : 2];
	bool has_other_prefix = reader->rex || reader->short_operand;

	/* The prefix holds the bits of REX and a register, all inverted. */
	if (reader->is_64_bit)
		reader->rex = (uint8_t)~at[1] >> 5 & (prefix_size == 2 ? REX_R : 7);
	reader->at += prefix_size + 1;
	instruction->reg = dwarf_number(reader, reader->bytes[reader->at] >> 3, REX_R);
	if (map != 1 || opcode != 0x77) /* vzeroupper */
		read_operand(reader, &instruction->operand);
	reader->at += map == 3 || map == 8 ||
		      (map == 1 && ((opcode & 0xfc) == 0x70 || opcode == 0xc2 ||
				    (opcode >= 0xc4 && opcode <= 0xc6)));
	reader->rex = last & 0x40 ? 0 : REX_B;
	instruction->written = (uint16_t)written_by_vector(
		map << 8 | opcode, last & 3, dwarf_number(reader, (uint8_t)~last >> 3, REX_B),
		instruction);
	note_operand(reader, instruction);
	/* The kernel takes some of these for the jump or the nop that has the same opcode. */
	instruction->can_probe = false;
	if (has_other_prefix || (!reader->is_64_bit && reader->short_address))
		return false;
	if (at[0] == 0x8f)
		return map == 8 || map == 9;
	return (map >= 1 && map <= 3) || (prefix_size == 4 && (map == 5 || map == 6));
}
