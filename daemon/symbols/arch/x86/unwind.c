/* Rows for the code that linkers and C libraries leave undescribed, but whose shape is fixed. */
#include "daemon/symbols/arch.h"
#include "lib/search.h"

#define FUNCTION_ALIGNMENT 16
#define MAX_START_SIZE 128 /* Of the code at a program's entry point. */
#define MAX_CONSTRUCTORS 64

/* Instructions, as little-endian numbers. */
#define ENDBR64 0xfa1e0ff3
#define SUBTRACT_8_FROM_SP 0x08ec8348
#define PUSH_FROM_MEMORY 0x35ff
#define HALT 0xf4
#define SYSCALL_THEN_TEST 0xc08548050f

#define PUSH_FROM_MEMORY_SIZE 6
#define CLONE_GAP 10 /* From the system call to the return. */

enum stub {
	STUB_FRAMELESS,
	STUB_LAZY_PLT,
	STUB_INIT,
	STUB_START,
};

/* The first `size` bytes at a file offset, as a number. */
static uint64_t code_at(const struct builder *builder, uint64_t offset, size_t size)
{
	struct elf_bytes file = { 0 };

	file.start = (const uint8_t *)elf_rawfile(builder->elf, &file.size);
	return number_at(&file, offset, size);
}

/* glibc's entry point ends with a call and a halt. MAX_START_SIZE if this one does not. */
static uint64_t start_size(const struct builder *builder, uint64_t entry)
{
	struct span span;

	if (!span_locate(builder, entry, MAX_START_SIZE, &span))
		return MAX_START_SIZE;
	for (uint64_t at = (uint64_t)span.start + 8; at < span.end; at++)
		if (code_at(builder, at, 1) == HALT &&
		    arch_ends_with_call(code_at(builder, at - 8, 8)))
			return at + 1 - span.start;
	return MAX_START_SIZE;
}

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
	/* Without a halt, only the next function or the end of the code bounds the entry point's.
	 */
	if (stub == STUB_START && span.end - span.start == MAX_START_SIZE &&
	    (next == described || spans[next].start > span.end))
		return 0;
	return span_add(builder, address, size, SOURCE_STUB, stub);
}

/* A constructor's first instruction is often the first touch of its page, and so is sampled. */
static int add_constructors(struct builder *builder, size_t described, const char *section)
{
	struct elf_bytes bytes = elf_section_bytes(builder->elf, section);
	struct cursor cursor = cursor_at(&bytes, 0);
	int r = 0;

	for (int i = 0; i < MAX_CONSTRUCTORS && cursor_has_more(&cursor) && r == 0; i++)
		r = add_in_gap(builder, described, cursor_number(&cursor, 8), 1, STUB_FRAMELESS);
	return r;
}

int arch_add_stub_spans(struct builder *builder)
{
	static const struct {
		const char *name;
		enum stub stub;
	} sections[] = {
		{ ".plt", STUB_LAZY_PLT },	{ ".plt.got", STUB_FRAMELESS },
		{ ".plt.sec", STUB_FRAMELESS }, { ".iplt", STUB_FRAMELESS },
		{ ".init", STUB_INIT },		{ ".fini", STUB_INIT },
	};
	size_t described = builder->spans.count;
	GElf_Ehdr file;
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(sections) && r == 0; i++) {
		GElf_Shdr header;

		if (elf_section_named(builder->elf, sections[i].name, &header))
			r = add_in_gap(builder, described, header.sh_addr, header.sh_size,
				       sections[i].stub);
	}
	if (r == 0 && gelf_getehdr(builder->elf, &file))
		r = add_in_gap(builder, described, file.e_entry, start_size(builder, file.e_entry),
			       STUB_START);
	if (r == 0)
		r = add_constructors(builder, described, ".init_array");
	return r < 0 ? r : add_constructors(builder, described, ".fini_array");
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

	if (code_at(builder, span->start, 2) != PUSH_FROM_MEMORY) {
		span_add_row(builder, span, 0, entries);
		return;
	}
	entries.kind = UNWIND_PLT;
	entries.offset = code_at(builder, second, 4) == ENDBR64 ? 9 : 11; /* Where its push ends. */
	span_add_row(builder, span, 0, rule_after_pushes(1));
	span_add_row(builder, span, PUSH_FROM_MEMORY_SIZE, rule_after_pushes(2));
	span_add_row(builder, span, ARCH_PLT_ENTRY_SIZE, entries);
}

/* These align the stack by one word, and undo that just before their last byte, the return. */
static void add_init_rows(struct builder *builder, const struct span *span)
{
	uint32_t prologue = code_at(builder, span->start, 4) == ENDBR64 ? 8 : 4;

	span_add_row(builder, span, 0, unwind_entry_rule());
	if (code_at(builder, (uint64_t)span->start + prologue - 4, 4) != SUBTRACT_8_FROM_SP ||
	    prologue >= span->end - span->start) {
		span_add_row(builder, span, 1, rule_of_kind(UNWIND_NO_ROW));
		return;
	}
	span_add_row(builder, span, prologue, rule_after_pushes(1));
	span_add_row(builder, span, span->end - span->start - 1, unwind_entry_rule());
}

void arch_add_stub_rows(struct builder *builder, const struct span *span)
{
	if (span->detail == STUB_LAZY_PLT)
		add_plt_rows(builder, span);
	else if (span->detail == STUB_INIT)
		add_init_rows(builder, span);
	else if (span->detail == STUB_START)
		span_add_row(builder, span, 0, rule_of_kind(UNWIND_OUTERMOST));
	else
		span_add_row(builder, span, 0, unwind_entry_rule());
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
	if (next->start - start == CLONE_GAP && code_at(builder, start, 5) == SYSCALL_THEN_TEST)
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
