/* Finds the code that nothing describes, and gives it the rows that its instructions imply. */
#include "daemon/symbols/arch.h"
#include "daemon/symbols/unwind/builder.h"
#include "lib/search.h"

/* It takes three bytes of memory for each, and a few seconds for all. */
#define DERIVED_MAX (32 * MIB)
/* In more code than this, short gaps are taken for padding, so that it need not all be read. */
#define READ_WHOLE_MAX (16 * MIB)
#define SHORT_GAP 16
/* Every file has about half as much, from the start-up code. That needs no symbols. */
#define WITHOUT_SYMBOLS_MAX 1024
#define NOT_SURVEYED UINT32_MAX

static int add_gap(struct builder *builder, struct elf_bytes gap)
{
	struct survey *survey = &builder->tracer.survey;
	size_t size = MIN(gap.size, DERIVED_MAX - survey->size), number = survey->stretches.count;
	int r;

	if (is_only_padding(gap))
		return 0;
	r = survey_add(survey, (struct elf_bytes){ gap.start, size, gap.address });
	if (r == -ENOMEM)
		return r;
	return span_add(builder, gap.address, gap.size, SOURCE_DERIVED,
			r < 0 ? NOT_SURVEYED : number);
}

/* Adds the gaps that the first `described` spans leave in a range of code. */
static int add_gaps_in(struct builder *builder, size_t described, uint64_t address, uint64_t size)
{
	struct elf_bytes code = elf_bytes_from(builder->elf, address);
	struct span range;
	size_t next;
	int r = 0;

	if (!span_locate(builder, address, MIN(size, code.size), &range))
		return 0;
	next = partition_point(i, described, builder->spans.items[i].end <= range.start);
	for (uint32_t at = range.start; r == 0 && at < range.end; next++) {
		struct span span = { range.end, .end = range.end };
		uint32_t end, into = at - range.start;

		if (next < described)
			span = builder->spans.items[next];
		end = MIN(span.start, range.end);
		if (end > at && (size <= READ_WHOLE_MAX || end - at >= SHORT_GAP) &&
		    arch_gap_rule(builder, at, &span).kind != UNWIND_CLONE)
			r = add_gap(builder, (struct elf_bytes){ code.start + into, end - at,
								 address + into });
		at = span.end;
	}
	return r;
}

/* A segment of code may hold data too, so sections are better where the file has them. */
static int add_gaps(struct builder *builder)
{
	size_t described = builder->spans.count;
	bool has_sections = false;
	GElf_Shdr header;
	int r = 0;

	for (Elf_Scn *section = NULL; r == 0 && (section = elf_nextscn(builder->elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR) {
			r = add_gaps_in(builder, described, header.sh_addr, header.sh_size);
			has_sections = true;
		}
	}
	/* No code is at address 0, so a segment that starts there loses a byte of the header. */
	vec_foreach(segment, &builder->layout.segments)
		if (r == 0 && segment->code && !has_sections)
			r = add_gaps_in(builder, described, segment->address ?: 1, segment->size);
	return r;
}

int derived_add_spans(struct builder *builder)
{
	int r = add_gaps(builder);
	size_t size = builder->tracer.survey.size;

	if (r < 0 || !size)
		return r;
	if (size > WITHOUT_SYMBOLS_MAX)
		builder_symbols(builder);
	/* Short of memory, the rest of the table is still of use. */
	arch_derive_rules(&builder->tracer, builder->elf, &builder->symbols);
	return 0;
}

void derived_add_rows(struct builder *builder, const struct span *span)
{
	const struct unwind_rule none = rule_of_kind(UNWIND_NO_ROW | UNWIND_DERIVED), *last = NULL;
	const struct tracer *tracer = &builder->tracer;
	const struct stretch *stretch;

	span_add_row(builder, span, 0, none);
	if (span->detail == NOT_SURVEYED || !tracer->numbers)
		return;
	stretch = &tracer->survey.stretches.items[span->detail];
	for (size_t into = 0; into < stretch->bytes.size; into++) {
		const struct unwind_rule *found = tracer_rule(tracer, stretch->first + into);
		struct unwind_rule rule = found ? *found : none;

		if (found == last ||
		    (!found && tracer->survey.marks[stretch->first + into] & MARK_PADDING))
			continue;
		rule.kind |= rule.kind == UNWIND_SIGNAL ? 0 : UNWIND_DERIVED;
		span_add_row(builder, span, into, rule);
		last = found;
	}
	span_add_row(builder, span, stretch->bytes.size, none);
}
