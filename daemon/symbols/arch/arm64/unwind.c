/* Rows for the code that linkers leave undescribed, and for Go's frames. */
#include "daemon/symbols/arch.h"
#include "daemon/symbols/unwind/builder.h"

#define FUNCTION_ALIGNMENT 16
#define PLT_HEADER_SIZE 32
#define PUSH_X16_AND_LINK 0xa9bf7bf0

int arch_add_stub_spans(struct builder *builder)
{
	static const char *const sections[] = { ".plt", ".plt.got", ".iplt" };
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(sections) && r == 0; i++) {
		GElf_Shdr header;

		if (elf_section_named(builder->elf, sections[i], &header))
			r = span_add(builder, header.sh_addr, header.sh_size, SOURCE_STUB, 0);
	}
	return r;
}

/* Only the header of a lazy table has a frame, from its first or second instruction on. */
void arch_add_stub_rows(struct builder *builder, const struct span *span)
{
	struct unwind_rule pushed = unwind_entry_rule();

	pushed.offset = 16;
	span_add_row(builder, span, 0, unwind_entry_rule());
	for (uint64_t at = 0; at <= ARCH_INSTRUCTION_ALIGNMENT; at += ARCH_INSTRUCTION_ALIGNMENT) {
		if (builder_code_at(builder, span->start + at, 4) == PUSH_X16_AND_LINK) {
			span_add_row(builder, span, at + ARCH_INSTRUCTION_ALIGNMENT, pushed);
			span_add_row(builder, span, PLT_HEADER_SIZE, unwind_entry_rule());
		}
	}
}

/* Padding gets the rule that the next function is likely to start with, which saves a row. */
struct unwind_rule arch_gap_rule(const struct builder *builder, uint32_t start,
				 const struct span *next)
{
	if (next && next->start - start < FUNCTION_ALIGNMENT)
		return unwind_entry_rule();
	return rule_of_kind(UNWIND_NO_ROW);
}

/* A Go function keeps the link register at the bottom of its frame, and x29 just below that. */
struct unwind_rule arch_go_rule(uint32_t depth)
{
	struct unwind_rule rule = unwind_entry_rule();

	if (depth > INT32_MAX)
		return rule_of_kind(UNWIND_UNSUPPORTED);
	rule.kind |= UNWIND_SAVES_OTHERS;
	if (depth) {
		rule.kind |= UNWIND_SLOTS_FROM_REG;
		rule.offset = (int32_t)depth;
		rule.base_slot = 0;
		rule.fp_slot = -1;
	}
	return rule;
}
