/* Builds an unwind table: lists the spans of each source, sorts them, and writes their rows. */
#include "daemon/symbols/unwind/table.h"

#include <zlib.h>

#include "daemon/symbols/arch.h"

#define MAX_INFLATED_SIZE (256 * MIB)

static void builder_free(struct builder *builder)
{
	layout_free(&builder->layout);
	vec_free(&builder->spans);
	free(builder->inflated);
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

/* elf_compress() would write to the file's image, which is mapped read-only. */
static struct elf_bytes find_debug_frame(struct builder *builder)
{
	struct elf_bytes raw = elf_section_bytes(builder->elf, ".debug_frame");
	GElf_Shdr header;
	GElf_Chdr packed;
	uLongf size;

	if (!raw.size ||
	    !gelf_getchdr(elf_section_named(builder->elf, ".debug_frame", &header), &packed))
		return raw;
	size = packed.ch_size;
	builder->inflated = size <= MAX_INFLATED_SIZE ? malloc(size) : NULL;
	if (!builder->inflated || uncompress(builder->inflated, &size, raw.start + sizeof(packed),
					     raw.size - sizeof(packed)) != Z_OK)
		return (struct elf_bytes){ 0 };
	return (struct elf_bytes){ builder->inflated, .size = size };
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

/* Programs from before Go 1.18 are left to their frame pointers. */
static int add_go_spans(struct builder *builder)
{
	struct go_table *go = &builder->go;
	struct go_function function;
	int r = 0;

	if (!go_table_find(builder->elf, go) ||
	    (go->magic != GO_MAGIC_1_18 && go->magic != GO_MAGIC_1_20))
		return 0;
	for (uint64_t i = 0; r == 0 && go_table_function(go, i, &function); i++)
		r = span_add(builder, function.address, function.size, SOURCE_GO, i);
	return r;
}

static int list_spans(struct builder *builder)
{
	int r = layout_read(builder->elf, 0, &builder->layout);

	builder->eh_frame = cfi_find_eh_frame(builder->elf);
	if (r == 0)
		r = add_cfi_spans(builder, &builder->eh_frame, SOURCE_EH_FRAME);
	/* Go's .debug_frame leads astray wherever the runtime changes stacks. */
	if (r == 0 && elf_is_go(builder->elf)) {
		r = add_go_spans(builder);
	} else if (r == 0) {
		builder->debug_frame =
			(struct cfi_section){ builder->elf, .bytes = find_debug_frame(builder) };
		r = add_cfi_spans(builder, &builder->debug_frame, SOURCE_DEBUG_FRAME);
	}
	if (r < 0)
		return r;
	if (!builder->spans.count)
		return -ENODATA;
	sort_spans(builder);
	r = arch_add_stub_spans(builder);
	sort_spans(builder);
	return r;
}

static void add_rows(struct builder *builder, const struct span *span)
{
	const struct span *next = span + 1;

	if (span->source == SOURCE_GO)
		go_add_rows(builder, span);
	else if (span->source == SOURCE_STUB)
		arch_add_stub_rows(builder, span);
	else
		cfi_add_rows(builder, span);
	if (next == builder->spans.items + builder->spans.count)
		next = NULL;
	if (!next || next->start > span->end)
		pages_add_row(&builder->writer, span->end, arch_gap_rule(builder, span->end, next));
}

int unwind_table_write(Elf *elf, int out_fd)
{
	__cleanup(builder_free) struct builder builder = { .elf = elf };
	GElf_Ehdr header;
	int r;

	if (!gelf_getehdr(elf, &header) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
	    header.e_ident[EI_DATA] != ELFDATA2LSB || header.e_machine != ARCH_ELF_MACHINE)
		return -ENODATA;
	r = list_spans(&builder);
	if (r < 0)
		return r;
	pages_start(&builder.writer, out_fd);
	vec_foreach(span, &builder.spans)
		if (!builder.writer.error)
			add_rows(&builder, span);
	return pages_finish(&builder.writer);
}
