/* Rows for the code that linkers and C libraries leave undescribed, but whose shape is fixed. */
#include "daemon/symbols/arch.h"
#include "daemon/symbols/code/derive.h"
#include "daemon/symbols/unwind/builder.h"
#include "lib/search.h"

#define FUNCTION_ALIGNMENT 16
/* Libraries are linked last, so their code is in this much at the end of a static program. */
#define LIBRARIES_MAX (4 * MIB)

/* Instructions, as little-endian numbers. */
#define ENDBR64 0xfa1e0ff3
#define PUSH_FROM_MEMORY 0x35ff
#define SYSCALL_THEN_TEST 0xc08548050f

#define PUSH_FROM_MEMORY_SIZE 6
#define CLONE_GAP 10 /* From the system call to the return. */

enum stub {
	STUB_FRAMELESS,
	STUB_LAZY_PLT,
	STUB_FIBER_END,
};

/* Adds a span if it starts in a gap between the first `described` ones. */
static int add_in_gap(struct builder *builder, size_t described, uint64_t address, uint64_t size,
		      enum stub stub)
{
	const struct span *spans = builder->spans.items;
	struct span span;
	size_t next;

	if (!span_locate(builder, address, size, &span))
		return 0;
	next = partition_point(i, described, spans[i].start <= span.start);
	if (next && spans[next - 1].end > span.start)
		return 0;
	return span_add(builder, address, size, SOURCE_STUB, stub);
}

/*
 * A library of fibers plants a return address under each fiber's first function. It leads to code
 * that ends the fiber, and the byte before that is what the unwinder looks up.
 */
static int add_fiber_ends(struct builder *builder, const struct segment *segment)
{
	static const struct {
		const char *code;
		size_t end_at;
	} shapes[] = {
		/* glibc: mov %rbx, %rsp; mov (%rsp), %rdi; test %rdi, %rdi */
		{ "\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff", 0 },
		/* Boost: push %rbp; jmp *%rbx; and then xor %rdi, %rdi; call _exit */
		{ "\x55\xff\xe3\x48\x31\xff\xe8", 3 },
	};
	uint64_t skipped = segment->size - MIN(segment->size, LIBRARIES_MAX);
	struct elf_bytes code = elf_bytes_from(builder->elf, segment->address + skipped);
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(shapes) && r == 0 && code.size; i++) {
		const uint8_t *found =
			memmem(code.start, code.size, shapes[i].code, strlen(shapes[i].code));
		size_t end = found ? (size_t)(found - code.start) + shapes[i].end_at : 0;

		if (number_at(&code, end - 4, 4) == ENDBR64)
			end -= 4;
		if (end)
			r = span_add(builder, code.address + end - 1, 1, SOURCE_STUB,
				     STUB_FIBER_END);
	}
	return r;
}

int arch_add_stub_spans(struct builder *builder)
{
	static const struct {
		const char *name;
		enum stub stub;
	} sections[] = {
		{ ".plt", STUB_LAZY_PLT },
		{ ".plt.got", STUB_FRAMELESS },
		{ ".plt.sec", STUB_FRAMELESS },
		{ ".iplt", STUB_FRAMELESS },
	};
	size_t described = builder->spans.count;
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(sections) && r == 0; i++) {
		GElf_Shdr header;

		if (elf_section_named(builder->elf, sections[i].name, &header))
			r = add_in_gap(builder, described, header.sh_addr, header.sh_size,
				       sections[i].stub);
	}
	vec_foreach(segment, &builder->layout.segments)
		if (r == 0 && segment->code)
			r = add_fiber_ends(builder, segment);
	return r;
}

static struct unwind_rule rule_after_pushes(int words)
{
	struct unwind_rule rule = unwind_entry_rule();

	rule.offset += 8 * words;
	return rule;
}

/* The first entry pushes a word and jumps to the resolver. The others push one and jump to it. */
static void add_plt_rows(struct builder *builder, const struct span *span)
{
	struct unwind_rule entries = unwind_entry_rule();
	uint64_t second = (uint64_t)span->start + ARCH_PLT_ENTRY_SIZE;

	if (builder_code_at(builder, span->start, 2) != PUSH_FROM_MEMORY) {
		span_add_row(builder, span, 0, entries);
		return;
	}
	entries.kind = UNWIND_PLT;
	entries.offset =
		builder_code_at(builder, second, 4) == ENDBR64 ? 9 : 11; /* Where its push ends. */
	span_add_row(builder, span, 0, rule_after_pushes(1));
	span_add_row(builder, span, PUSH_FROM_MEMORY_SIZE, rule_after_pushes(2));
	span_add_row(builder, span, ARCH_PLT_ENTRY_SIZE, entries);
}

void arch_add_stub_rows(struct builder *builder, const struct span *span)
{
	struct unwind_rule rule = unwind_entry_rule();

	if (span->detail == STUB_FIBER_END)
		rule.kind = UNWIND_FIBER_END;
	if (span->detail == STUB_LAZY_PLT)
		add_plt_rows(builder, span);
	else
		span_add_row(builder, span, 0, rule);
}

/*
 * Padding gets the rule that the next function is likely to start with, which saves a row for each.
 * glibc ends the description of clone() before the system call, since the two sides differ after
 * it.
 */
struct unwind_rule arch_gap_rule(const struct builder *builder, uint32_t start,
				 const struct span *next)
{
	struct unwind_rule rule = unwind_entry_rule();

	if (!next || next->start - start >= FUNCTION_ALIGNMENT)
		return rule_of_kind(UNWIND_NO_ROW);
	if (next->start - start == CLONE_GAP &&
	    builder_code_at(builder, start, 5) == SYSCALL_THEN_TEST)
		rule.kind = UNWIND_CLONE;
	else if (next->start % FUNCTION_ALIGNMENT)
		rule = rule_of_kind(UNWIND_NO_ROW);
	return rule;
}

/* A Go function with a frame has saved the frame pointer just below its return address. */
struct unwind_rule arch_go_rule(uint32_t depth)
{
	struct unwind_rule rule = unwind_entry_rule();

	if (depth > INT32_MAX - 8)
		return rule_of_kind(UNWIND_UNSUPPORTED);
	rule.offset += (int32_t)depth;
	rule.fp_slot = depth ? -2 : UNWIND_SLOT_SAME;
	rule.base_slot = UNWIND_SLOT_LOST;
	rule.kind |= UNWIND_SAVES_OTHERS;
	return rule;
}

int arch_derive_rules(struct tracer *tracer, Elf *elf, const struct symbol_list *symbols)
{
	return derive_rules(tracer, elf, symbols);
}
