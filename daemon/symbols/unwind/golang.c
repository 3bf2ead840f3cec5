/*
 * Rows from .gopclntab, which even a stripped Go program keeps. It gives the stack's depth at every
 * instruction, and so the callers that frame pointers miss: those of leaves and of prologues.
 */
#include "daemon/symbols/arch.h"
#include "daemon/symbols/unwind/builder.h"

#define HEADER_QUANTUM 6 /* Where the table says how many bytes make a unit of length. */

/* Offsets in a function's record. */
#define FUNCTION_DEPTHS 16
#define FUNCTION_FLAGS_1_18 37
#define FUNCTION_FLAGS_1_20 41

#define FLAG_OUTERMOST 1
#define FLAG_WRITES_SP 2

/* Whether the depths of a function start at 0 and never change. */
static bool has_no_frame(struct cursor depths)
{
	const uint64_t up_by_one = zigzag_encode(1);

	return cursor_uleb(&depths) == up_by_one && cursor_uleb(&depths) && !cursor_uleb(&depths);
}

/* The rule that holds for all of a function, or UNWIND_NO_ROW if its depths give its rules. */
static enum unwind_kind whole_function_rule(const char *name, uint64_t flags, struct cursor depths)
{
	/* mcall() leaves a goroutine for good, which may then run on elsewhere. */
	if (flags & FLAG_OUTERMOST || streq(name, "runtime.mcall"))
		return UNWIND_OUTERMOST;
	if (streq(name, "runtime.morestack"))
		return UNWIND_GO_MORESTACK;
	if (!(flags & FLAG_WRITES_SP))
		return UNWIND_NO_ROW;
	/* Until Go 1.21 these two had no frame on x86-64, and cleared the frame pointer on arm64.
	 */
	if ((streq(name, "runtime.systemstack") || streq(name, "runtime.asmcgocall")) &&
	    (has_no_frame(depths) || ARCH_HAS_LINK_REGISTER))
		return UNWIND_GO_SWITCH;
	return UNWIND_SWITCH;
}

void go_add_rows(struct builder *builder, const struct span *span)
{
	const struct go_table *go = &builder->go;
	size_t flags_at = go->magic == GO_MAGIC_1_18 ? FUNCTION_FLAGS_1_18 : FUNCTION_FLAGS_1_20;
	struct go_function function = { .name = "" };
	uint32_t depth = UINT32_MAX;
	uint64_t depths_at, flags;
	enum unwind_kind kind;
	struct cursor depths;

	go_table_function(go, span->detail, &function);
	flags = number_at(&go->bytes, function.record + flags_at, 1);
	depths_at = number_at(&go->bytes, function.record + FUNCTION_DEPTHS, 4);
	depths = cursor_at(&go->bytes, go->values + depths_at);
	kind = whole_function_rule(function.name, flags, depths);
	span_add_row(builder, span, 0, rule_of_kind(kind));
	/* Pairs of a change in depth and a length. The first replaces the row above. */
	for (uint64_t at = 0; kind == UNWIND_NO_ROW && depths_at && at < span->end - span->start;) {
		uint32_t change = (uint32_t)cursor_uleb(&depths);
		uint32_t length = (uint32_t)cursor_uleb(&depths);

		if (!change || !length || depths.failed)
			break;
		depth += (uint32_t)zigzag_decode(change);
		span_add_row(builder, span, at, arch_go_rule(depth));
		at += length * number_at(&go->bytes, HEADER_QUANTUM, 1);
	}
}
