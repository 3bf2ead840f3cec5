/* What the maker of unwind tables asks of the architecture, in arch/. */
#pragma once

#include "daemon/symbols/parse/symbol.h"
#include "include/bpf/unwind.h"

struct builder;
struct span;
struct tracer;

/* Adds spans for code of a fixed shape that lies between the spans so far, which are sorted. */
int arch_add_stub_spans(struct builder *builder);
void arch_add_stub_rows(struct builder *builder, const struct span *span);
/* The rule for the code from `start` to the next span, which may be NULL. */
struct unwind_rule arch_gap_rule(const struct builder *builder, uint32_t start,
				 const struct span *next);
/* The rule in a Go function whose frame has this many bytes. */
struct unwind_rule arch_go_rule(uint32_t depth);
/* The tracer's survey has its stretches. Afterwards tracer_rule() gives the rules. */
int arch_derive_rules(struct tracer *tracer, Elf *elf, const struct symbol_list *symbols);
