/*
 * arm64 instructions for a listing. Whatever can hold an address is read here and not by capstone,
 * which does not know the newer instructions.
 */
#include <inttypes.h>

#include "include/isa/arm64.h"
#include "lib/isa/isa.h"

/* How far a compiler puts an adrp before the instruction that completes its address. */
#define PAIRED_WITHIN 8
#define MOVE_WIDE_MASK 0x001fffe0

static uint32_t word_at(const uint8_t *bytes, size_t size, size_t index)
{
	uint32_t word = 0;

	if (index < size / A64_SIZE)
		memcpy(&word, bytes + A64_SIZE * index, sizeof(word));
	return word;
}

static struct instruction_field field_in(uint32_t mask, bool relative, uint64_t value)
{
	return (struct instruction_field){ 0, A64_SIZE, relative, value, .mask = mask };
}

/* An adrp gives a page. The next add, load or store that uses its register gives the rest. */
static struct instruction_field page_field(const uint8_t *bytes, size_t size, uint64_t address)
{
	uint32_t first = word_at(bytes, size, 0);
	struct instruction_field field =
		field_in(A64_ADR_MASK, true, a64_adr_value(first, address));

	for (size_t i = 1; i <= PAIRED_WITHIN; i++) {
		uint32_t word = word_at(bytes, size, i);
		bool accesses = (word & 0x3f000000) == 0x39000000;

		if (a64_source(word) == a64_destination(first) &&
		    (accesses || a64_adds_constant(word))) {
			field.value += accesses ? a64_bits(word, 10, 12) << (word >> 30)
						: (uint64_t)a64_constant_added(word);
			return field;
		}
		if (a64_ends_block(word) || a64_destination(word) == a64_destination(first))
			break;
	}
	field.is_partial = true;
	return field;
}

static bool is_move_wide(uint32_t word)
{
	return (word & 0xdf800000) == 0xd2800000; /* movz or movk, of 64 bits. */
}

/* The kernel patches addresses into runs of moves that each set 16 bits of one register. */
static struct instruction_field moved_field(const uint8_t *bytes, size_t size)
{
	struct instruction_field field = field_in(MOVE_WIDE_MASK, false, 0);
	uint32_t first = word_at(bytes, size, 0);
	size_t count = 0;

	for (uint32_t word = first;
	     count < 4 && is_move_wide(word) && a64_destination(word) == a64_destination(first);
	     word = word_at(bytes, size, ++count))
		field.value |= (uint64_t)a64_bits(word, 5, 16) << 16 * a64_bits(word, 21, 2);
	field.is_partial = count < 4;
	return field;
}

static const char *register_name(uint32_t number, char prefix, char *to)
{
	if (number == A64_SP)
		sprintf(to, "%czr", prefix);
	else
		sprintf(to, "%c%u", prefix, number);
	return to;
}

/* The atomic instructions of Armv8.1, which are the hot ones in a contended lock. */
static bool print_atomic(uint32_t word, struct instruction *ret)
{
	static const char *const names[] = { "ldadd",  "ldclr",	 "ldeor",  "ldset", "ldsmax",
					     "ldsmin", "ldumax", "ldumin", "swp" };
	static const char *const widths[] = { "b", "h", "", "" };
	bool is_cas = (word & 0x3fa07c00) == 0x08a07c00;
	char prefix = word >> 30 == 3 ? 'x' : 'w', first[4], second[4], base[4] = "sp";

	if (!is_cas &&
	    ((word & 0x3f200c00) != 0x38200000 || a64_bits(word, 12, 4) >= ARRAY_SIZE(names)))
		return false;
	snprintf(ret->mnemonic, sizeof(ret->mnemonic), "%s%s%s%s",
		 is_cas ? "cas" : names[a64_bits(word, 12, 4)],
		 a64_bits(word, is_cas ? 22 : 23, 1) ? "a" : "",
		 a64_bits(word, is_cas ? 15 : 22, 1) ? "l" : "", widths[word >> 30]);
	snprintf(ret->operands, sizeof(ret->operands), "%s, %s, [%s]",
		 register_name(a64_bits(word, 16, 5), prefix, first),
		 register_name(a64_destination(word), prefix, second),
		 a64_source(word) == A64_SP ? base : register_name(a64_source(word), 'x', base));
	return true;
}

/* Those that guard returns and indirect jumps are in nearly every function of some systems. */
static bool print_guard(uint32_t word, struct instruction *ret)
{
	static const struct {
		uint32_t word;
		const char *mnemonic, *operands;
	} guards[] = {
		{ 0xd503233f, "paciasp", "" }, { 0xd503237f, "pacibsp", "" },
		{ 0xd50323bf, "autiasp", "" }, { 0xd50323ff, "autibsp", "" },
		{ 0xd65f0bff, "retaa", "" },   { 0xd65f0fff, "retab", "" },
		{ 0xd503245f, "bti", "c" },    { 0xd503249f, "bti", "j" },
		{ 0xd50324df, "bti", "jc" },   { 0xd50320ff, "xpaclri", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(guards); i++) {
		if (guards[i].word != word)
			continue;
		snprintf(ret->mnemonic, sizeof(ret->mnemonic), "%s", guards[i].mnemonic);
		snprintf(ret->operands, sizeof(ret->operands), "%s", guards[i].operands);
		return true;
	}
	return false;
}

static void describe_data(const char *directive, uint64_t value, size_t size,
			  struct instruction *ret)
{
	*ret = (struct instruction){ INSTRUCTION_PLAIN, .size = size };
	snprintf(ret->mnemonic, sizeof(ret->mnemonic), "%s", directive);
	snprintf(ret->operands, sizeof(ret->operands), "0x%0*" PRIx64, 2 * (int)size, value);
}

void arm64_describe(const cs_insn *decoded, const uint8_t *bytes, size_t size, uint64_t address,
		    struct instruction *ret)
{
	uint32_t word = word_at(bytes, size, 0), next = word_at(bytes, size, 1);
	uint64_t target = address + (uint64_t)a64_distance(word);

	if (size < A64_SIZE) {
		describe_data(".byte", bytes[0], 1, ret);
		ret->kind = INSTRUCTION_UNKNOWN;
		return;
	}
	/* No instruction starts like a kernel address, and ftrace keeps one between functions. */
	if (next >> 24 == 0xff) {
		describe_data(".xword", (uint64_t)next << 32 | word, sizeof(uint64_t), ret);
		ret->immediate = (struct instruction_field){ .size = sizeof(uint64_t),
							     .value = (uint64_t)next << 32 | word };
		return;
	}
	if (!decoded)
		describe_data(".inst", word, A64_SIZE, ret);
	if (!print_guard(word, ret))
		print_atomic(word, ret);
	if (a64_is_call(word) || a64_is_jump(word) || a64_is_conditional(word)) {
		ret->kind = a64_is_call(word) ? INSTRUCTION_CALL : INSTRUCTION_JUMP;
		ret->immediate = field_in(a64_distance_mask(word), true, target);
	} else if (a64_loads_literal(word)) {
		ret->displacement = field_in(a64_distance_mask(word), true, target);
	} else if (a64_is_adr(word)) {
		ret->displacement = field_in(A64_ADR_MASK, true, a64_adr_value(word, address));
	} else if (a64_is_adrp(word)) {
		ret->displacement = page_field(bytes, size, address);
	} else if (is_move_wide(word)) {
		ret->immediate = moved_field(bytes, size);
	}
}

bool arm64_guess_branch(const uint8_t *bytes, size_t at, int64_t *ret_target)
{
	uint32_t word = word_at(bytes + at, A64_SIZE, 0);

	*ret_target = (int64_t)at + a64_distance(word);
	return at % A64_SIZE == 0 &&
	       (a64_is_call(word) || a64_is_jump(word) || a64_is_conditional(word));
}
