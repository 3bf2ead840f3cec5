/*
 * arm64 instructions, as far as the finder of exits needs them: the flow of control, the stack
 * pointer, and what the kernel's uprobes accept. It does not tell what they do to other registers.
 */
#include "daemon/symbols/isa/arm64/instruction.h"

#include "include/isa/arm64.h"

#define NOP 0xd503201f
/* How far a compiler puts the adr of a switch before its jump. */
#define SWITCH_WITHIN 12

struct code {
	const uint8_t *bytes;
	size_t count;
};

static uint32_t word_at(struct code code, size_t index)
{
	uint32_t word = 0;

	if (index < code.count)
		memcpy(&word, code.bytes + A64_SIZE * index, sizeof(word));
	return word;
}

/* The kernel simulates only the plain forms: not retaa, say, which authenticates its address. */
static bool read_indirect(uint32_t word, struct machine_instruction *instruction)
{
	uint32_t kind = a64_bits(word, 21, 3);
	bool is_plain = (word & 0xff9ffc1f) == 0xd61f0000;

	instruction->can_probe = is_plain;
	instruction->operand.base = (uint8_t)a64_source(word);
	if (a64_is_indirect_call(word))
		instruction->flow = FLOW_CALL;
	else if (kind == 2 && (word == A64_RET || !is_plain))
		instruction->flow = FLOW_RETURN;
	else
		instruction->flow = FLOW_INDIRECT;
	return kind <= 2;
}

/*
 * From Armv9.5 an instruction that signs the return address may mix in its own address. The kernel
 * runs a probed instruction elsewhere, so the signature would be wrong and the return would crash.
 */
static bool signs_pointer(uint32_t word)
{
	return word >> 16 == 0xdac1;
}

/* The hints, such as paciasp, may sign too. */
static void read_system(uint32_t word, struct machine_instruction *instruction)
{
	instruction->can_probe = instruction->is_padding = word == NOP;
	if (word >> 24 != 0xd4)
		return;
	instruction->flow = (word & 0xffe0001f) == 0xd4000001 ? FLOW_CALL : FLOW_TRAP; /* svc */
}

static bool read_branch(uint32_t word, struct machine_instruction *instruction)
{
	if (a64_is_indirect(word))
		return read_indirect(word, instruction);
	if (word >> 25 == 0x6a) {
		read_system(word, instruction);
		return true;
	}
	instruction->target = instruction->address + (uint64_t)a64_distance(word);
	if (a64_is_conditional(word)) {
		instruction->flow = FLOW_BRANCH;
		instruction->condition = a64_condition(word);
		instruction->can_probe = !a64_branches_on_flags(word) || !(word & 0x10); /* bc */
		return true;
	}
	instruction->flow = a64_is_call(word) ? FLOW_CALL : FLOW_JUMP;
	return a64_is_call(word) || a64_is_jump(word);
}

static bool is_access(uint32_t word)
{
	return (word & 0x0a000000) == 0x08000000;
}

/* What a load or a store whose base is sp pushes. */
static int32_t pushed_by_access(uint32_t word)
{
	bool is_vector = a64_bits(word, 26, 1);

	if ((word & 0x3a800000) == 0x28800000) { /* A pair, with write-back. */
		uint32_t size = word >> 30;

		if (!is_vector && size == 1) /* Of tagged memory, or with a sign. */
			return PUSHED_UNKNOWN;
		return -(int32_t)a64_signed_bits(word, 15, 7) *
		       (4 << (is_vector ? size : size / 2));
	}
	if ((word & 0x3b200400) == 0x38000400) /* One register, with write-back. */
		return -(int32_t)a64_signed_bits(word, 12, 9);
	/* The other forms that can write back: lists of vectors, tags, authenticated loads. */
	if ((word & 0xbe800000) == 0x0c800000 || (word & 0xfb200400) == 0xd9200400 ||
	    (word & 0xff200c00) == 0xf8200c00)
		return PUSHED_UNKNOWN;
	return 0;
}

static void read_access(uint32_t word, struct machine_instruction *instruction)
{
	bool is_ordered = (word & 0x3f000000) == 0x08000000;
	bool copies_block = (word & 0x3b200c00) == 0x19000400;

	instruction->reads_memory = true;
	instruction->can_probe = !is_ordered && !copies_block && !a64_loads_literal(word);
	instruction->loads_exclusive = is_ordered && a64_bits(word, 22, 2) == 1;
	if (a64_loads_literal(word))
		instruction->reference = instruction->address + (uint64_t)a64_distance(word);
	else if (a64_source(word) == A64_SP)
		instruction->pushed = pushed_by_access(word);
}

/* A switch adds a distance from its table to the address of a label, and jumps to the sum. */
static bool starts_switch(struct code code)
{
	uint32_t label = a64_destination(word_at(code, 0)), sum = A64_SP;

	for (size_t i = 1; i <= SWITCH_WITHIN; i++) {
		uint32_t word = word_at(code, i);

		if (a64_ends_block(word))
			return a64_is_indirect(word) && a64_source(word) == sum;
		if (is_access(word) && a64_source(word) == label)
			return false; /* The label is that of the table itself. */
		if (word >> 24 == 0x8b && a64_source(word) == label)
			sum = a64_destination(word);
	}
	return false;
}

static void read_address(struct code code, struct machine_instruction *instruction)
{
	uint32_t word = word_at(code, 0), next = word_at(code, 1);
	uint64_t value = a64_adr_value(word, instruction->address);

	if (a64_is_adr(word) && !starts_switch(code))
		instruction->reference = value;
	else if (a64_is_adrp(word) && a64_adds_constant(next) &&
		 a64_source(next) == a64_destination(word))
		instruction->reference = value + (uint64_t)a64_constant_added(next);
}

/* What a computation whose destination is register 31 pushes. For most, that discards the result.
 */
static int32_t pushed_by_computing(uint32_t word)
{
	bool adds_register = (word & 0x3fe00000) == 0x0b200000;
	bool masks = (word & 0x1f800000) == 0x12000000 && a64_bits(word, 29, 2) != 3;
	bool adds_vectors = (word & 0xffa0f000) == 0x04205000;
	bool adds_otherwise = (word & 0x3f000000) == 0x11000000;
	bool tags = (word & 0xffe0fc00) == 0x9ac01000;

	if (a64_adds_constant(word) && a64_source(word) == A64_SP)
		return -a64_constant_added(word);
	if (adds_register && a64_bits(word, 30, 1) && a64_source(word) == A64_SP)
		return 0; /* It subtracts an amount that is not known. */
	return adds_register || masks || adds_vectors || adds_otherwise || tags ? PUSHED_UNKNOWN
										: 0;
}

bool arm64_decode(const uint8_t *bytes, size_t size, uint64_t address,
		  struct machine_instruction *ret)
{
	struct code code = { bytes, size / A64_SIZE };
	uint32_t word = word_at(code, 0), group = a64_bits(word, 25, 4);

	*ret = (struct machine_instruction){ address, .size = A64_SIZE, .can_probe = true,
					     .operand = { .base = REGISTER_NONE,
							  .index = REGISTER_NONE },
					     .links_frame = a64_links_frame(word) };
	if (!code.count || address % A64_SIZE)
		return false;
	if (word >> 16 == 0) { /* udf. Linkers and Go fill with zeros. */
		ret->flow = FLOW_TRAP;
		ret->is_padding = !word;
		ret->can_probe = false;
	} else if (group >> 1 == 5) {
		return read_branch(word, ret);
	} else if (is_access(word)) {
		read_access(word, ret);
	} else if (a64_is_adr(word) || a64_is_adrp(word)) {
		read_address(code, ret);
	} else if (signs_pointer(word)) {
		ret->can_probe = false;
	} else if (a64_destination(word) == A64_SP) {
		ret->pushed = pushed_by_computing(word);
	}
	/* The groups that are not assigned are a sign that data is being read as code. */
	return word >> 16 == 0 || !(group == 1 || group == 3 || (group == 0 && !(word >> 31)));
}
