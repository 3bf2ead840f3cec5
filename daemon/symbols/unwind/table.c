/* Builds an unwind table: lists the spans of each source, sorts them, and writes their rows. */
#include "daemon/symbols/unwind/table.h"

#include "daemon/symbols/arch.h"
#include "daemon/symbols/code/functions.h"
#include "daemon/symbols/parse/compressed.h"
#include "daemon/symbols/unwind/builder.h"

static void builder_free(struct builder *builder)
{
	layout_free(&builder->layout);
	vec_free(&builder->spans);
	free(builder->unpacked);
	symbol_list_free(&builder->symbols);
	tracer_free(&builder->tracer);
}

static int compare_spans(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	if (a->start != b->start)
		return COMPARE(a->start, b->start);
	return a->source != b->source ? COMPARE(a->source, b->source)
				      : COMPARE(a->detail, b->detail);
}

/* Afterwards no two overlap: a span ends where the next starts. */
static void sort_spans(struct builder *builder)
{
	struct span *last = NULL;

	vec_sort(&builder->spans, compare_spans);
	vec_foreach(span, &builder->spans) {
		if (last && span->start == last->start)
			continue;
		if (last)
			last->end = MIN(last->end, span->start);
		last = last ? last + 1 : span;
		*last = *span;
	}
	builder->spans.count = last ? (size_t)(last - builder->spans.items) + 1 : 0;
}

/* It may be in the file, in its debug file, or in its MiniDebugInfo. */
static struct cfi_section find_debug_frame(struct builder *builder)
{
	struct elf_bytes bytes = elf_debug_section(builder->elf, "frame", &builder->unpacked);

	if (!bytes.size)
		bytes = elf_debug_section(builder->debug, "frame", &builder->unpacked);
	if (!bytes.size && elf_section_bytes(builder->elf, ".gnu_debugdata").size)
		bytes = elf_debug_section(builder_symbols(builder)->mini, "frame",
					  &builder->unpacked);
	return (struct cfi_section){ builder->elf, .bytes = bytes };
}

static int add_cfi_spans(struct builder *builder, const struct cfi_section *section,
			 enum source source)
{
	struct fde fde;
	int r = 0;

	for (uint64_t at = 0; r == 0 && fde_next(section, &at, &fde);)
		r = span_add(builder, fde.address, fde.size, source, fde.offset);
	return r;
}

static bool find_go_table(struct builder *builder)
{
	struct go_table *go = &builder->go;

	return go_table_find(builder->elf, go) &&
	       (go->magic == GO_MAGIC_1_18 || go->magic == GO_MAGIC_1_20);
}

static int add_go_spans(struct builder *builder)
{
	struct go_function function;
	int r = 0;

	for (uint64_t i = 0; r == 0 && go_table_function(&builder->go, i, &function); i++)
		r = span_add(builder, function.address, function.size, SOURCE_GO, i);
	return r;
}

static int list_spans(struct builder *builder)
{
	bool is_go = elf_is_go(builder->elf), is_old_go = is_go && !find_go_table(builder);
	int r = layout_read(builder->elf, 0, &builder->layout);

	builder->eh_frame = cfi_find_eh_frame(builder->elf);
	if (r == 0)
		r = add_cfi_spans(builder, &builder->eh_frame, SOURCE_EH_FRAME);
	/* Go's .debug_frame leads astray wherever the runtime changes stacks. */
	if (r == 0 && !is_go) {
		builder->debug_frame = find_debug_frame(builder);
		r = add_cfi_spans(builder, &builder->debug_frame, SOURCE_DEBUG_FRAME);
	} else if (r == 0 && !is_old_go) {
		r = add_go_spans(builder);
	}
	sort_spans(builder);
	if (r == 0)
		r = arch_add_stub_spans(builder);
	sort_spans(builder);
	/* Programs from before Go 1.18 are left to their frame pointers. */
	if (r == 0 && !is_old_go)
		r = derived_add_spans(builder);
	sort_spans(builder);
	return r == 0 && !builder->spans.count && !is_old_go ? -ENODATA : r;
}

static void add_rows(struct builder *builder, const struct span *span)
{
	const struct span *next = span + 1;

	if (span->source == SOURCE_GO)
		go_add_rows(builder, span);
	else if (span->source == SOURCE_STUB)
		arch_add_stub_rows(builder, span);
	else if (span->source == SOURCE_DERIVED)
		derived_add_rows(builder, span);
	else
		cfi_add_rows(builder, span);
	if (next == builder->spans.items + builder->spans.count)
		next = NULL;
	if (!next || next->start > span->end)
		pages_add_row(&builder->writer, span->end, arch_gap_rule(builder, span->end, next));
}

static bool is_native(Elf *elf)
{
	GElf_Ehdr header;

	return gelf_getehdr(elf, &header) && header.e_ident[EI_CLASS] == ELFCLASS64 &&
	       header.e_ident[EI_DATA] == ELFDATA2LSB && header.e_machine == ARCH_ELF_MACHINE;
}

int unwind_list_derived(Elf *elf, struct symbol_list *ret)
{
	__cleanup(builder_free) struct builder builder = { .elf = elf };
	int r = is_native(elf) && !elf_is_go(elf) ? list_spans(&builder) : 0;

	return r == 0 && builder.tracer.numbers ? list_derived_functions(&builder.tracer, ret) : r;
}

int unwind_table_write(Elf *elf, Elf *debug, int out_fd)
{
	__cleanup(builder_free) struct builder builder = { elf, .debug = debug };
	int r = is_native(elf) ? list_spans(&builder) : -ENODATA;

	if (r < 0)
		return r;
	pages_start(&builder.writer, out_fd);
	vec_foreach(span, &builder.spans)
		if (!builder.writer.error)
			add_rows(&builder, span);
	return pages_finish(&builder.writer);
}
