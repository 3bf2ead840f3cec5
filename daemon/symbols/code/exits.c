#include "daemon/symbols/code/exits.h"

#include "daemon/symbols/code/paths.h"
#include "daemon/symbols/code/walk.h"
#include "daemon/symbols/parse/gopclntab.h"

#define PARTS_MAX 256
#define CODE_MAX_BYTES (1 * MIB)

struct search {
	const struct code_image *image;
	struct function_exits *result;
	struct walk walk;
	/* The function, its cold parts, and the functions that any of them jumps to. */
	VEC(const struct symbol *) parts;
	uint64_t bytes;
	uint64_t entry;
	const struct machine_instruction *probed_entry; /* At `entry`, or a little after it. */
	uint16_t common_flags;
	bool loads_exclusive;
};

static int by_address(const void *a, const void *b)
{
	return COMPARE(((const struct symbol *)a)->address, ((const struct symbol *)b)->address);
}

int code_image_read(struct code_image *image, Elf *code, Elf *debug, struct decoder *decoder)
{
	struct go_table go;
	GElf_Ehdr header;
	int r;

	if (!gelf_getehdr(code, &header))
		return -ENOEXEC;
	*image = (struct code_image){ .elf = code,
				      .machine = header.e_machine,
				      .is_fixed = header.e_type == ET_EXEC,
				      .decoder = decoder };
	r = layout_read(code, 0, &image->layout);
	if (r == 0)
		r = symbol_list_read(&image->functions, code, debug);
	if (r == 0)
		r = symbol_list_settle(&image->functions, code);
	vec_sort(&image->functions.symbols, by_address);
	if (r < 0 || !elf_is_go(code) || !go_table_find(code, &go))
		return r;
	image->go_is_known = (go.magic == GO_MAGIC_1_18 || go.magic == GO_MAGIC_1_20) &&
			     gelf_getclass(code) == ELFCLASS64;
	return symbol_list_add_go(&image->go_functions, code);
}

void code_image_free(struct code_image *image)
{
	layout_free(&image->layout);
	symbol_list_free(&image->functions);
	symbol_list_free(&image->go_functions);
}

static int compare_to_symbol(const void *key, const void *item)
{
	const struct symbol *symbol = item;
	uint64_t address = *(const uint64_t *)key;

	return address < symbol->address ? -1 : address - symbol->address >= symbol->size;
}

static const struct symbol *function_at(const struct symbol_list *list, uint64_t address)
{
	const struct symbol *found = NULL;

	if (list->symbols.count)
		found = bsearch(&address, list->symbols.items, list->symbols.count, sizeof(*found),
				compare_to_symbol);
	return found && !found->data ? found : NULL;
}

/* Whether an address is in a stub that goes on to a function that the loader chooses. */
static bool is_in_plt(const struct code_image *image, uint64_t address)
{
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	GElf_Shdr header;

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		if (elf_section_named(image->elf, sections[i], &header) &&
		    address - header.sh_addr < header.sh_size)
			return true;
	return false;
}

static int refuse(const struct search *search, enum refusal refusal, uint64_t address)
{
	search->result->refusal = refusal;
	search->result->address = address;
	return EXITS_REFUSED;
}

static const struct symbol *part_at(const struct search *search, uint64_t address)
{
	vec_foreach(part, &search->parts)
		if (compare_to_symbol(&address, *part) == 0)
			return *part;
	return NULL;
}

/*
 * A function with no symbol is known only from .eh_frame, where a signal trampoline begins a byte
 * early, inside the padding before it. `code` points to its start, at `offset` in the file.
 */
static bool starts_inside_padding(const struct code_image *image, const struct symbol *part,
				  const uint8_t *code, uint64_t offset)
{
	struct machine_instruction padding;
	uint64_t gap;

	if (*part->name || part == image->functions.symbols.items)
		return false;
	gap = part->address - part[-1].address - part[-1].size;
	for (; gap && gap <= offset; gap -= padding.size) {
		if (!instruction_decode(image->decoder, image->machine, code - gap,
					gap + part->size, part->address - gap, &padding) ||
		    !padding.is_padding)
			return false;
		if (padding.size > gap)
			return true;
	}
	return false;
}

static int add_part(struct search *search, const struct symbol *part)
{
	const struct layout *layout = &search->image->layout;
	size_t file_size = 0;
	const uint8_t *file = (const uint8_t *)elf_rawfile(search->image->elf, &file_size);
	uint64_t offset, last, bad = 0;
	int r;

	if (part->unsized || !layout_offset(layout, part->address, true, &offset) ||
	    !layout_offset(layout, part->address + part->size - 1, true, &last) || last < offset ||
	    last - offset != part->size - 1 || last >= file_size)
		return refuse(search, REFUSED_NO_SIZE, part->address);
	if (starts_inside_padding(search->image, part, file + offset, offset))
		return refuse(search, REFUSED_SPLIT_INSTRUCTION, part->address);
	search->bytes += part->size;
	if (search->parts.count == PARTS_MAX || search->bytes > CODE_MAX_BYTES)
		return refuse(search, REFUSED_TOO_LARGE, search->entry);
	if (vec_push(&search->parts, part) < 0)
		return -ENOMEM;
	r = walk_decode(&search->walk, file + offset, part->size, part->address, &bad);
	return r == -EILSEQ ? refuse(search, REFUSED_UNKNOWN_INSTRUCTION, bad) : r;
}

static bool is_cold_part_of(const struct symbol *part, const struct symbol *function)
{
	const char *rest = *function->name ? skip_prefix(part->name, function->name) : NULL;

	return rest && !part->data && skip_prefix(rest, ".cold");
}

/* A jump table may be the only way into a cold part, so those are also sought by name. */
static int gather_parts(struct search *search, const struct symbol *function)
{
	int r = add_part(search, function);

	vec_foreach(symbol, &search->image->functions.symbols)
		if (r == 0 && is_cold_part_of(symbol, function))
			r = add_part(search, symbol);
	for (size_t i = 0; r == 0 && i < search->walk.code.count; i++) {
		const struct machine_instruction *jump = &search->walk.code.items[i];
		const struct symbol *target;

		if (!is_direct_jump(jump) || part_at(search, jump->target) ||
		    is_in_plt(search->image, jump->target))
			continue;
		target = function_at(&search->image->functions, jump->target);
		if (target)
			r = add_part(search, target);
		else if (!part_at(search, jump->target - 1)) /* The end stands for "unreachable". */
			r = refuse(search, REFUSED_STRAY_JUMP, jump->address);
	}
	return r;
}

/* Whether control runs off the end of the known code. A last call is one that never returns. */
static bool runs_past_end(const struct walk *walk, const struct machine_instruction *at)
{
	if (at->depth == DEPTH_UNREACHED || at->is_padding ||
	    (at->flow != FLOW_NEXT && at->flow != FLOW_BRANCH))
		return false;
	do
		at = walk_next(walk, at);
	while (at && at->is_padding);
	return !at;
}

/*
 * A function may take its own address. Any other in its code may be that of a table, which cannot
 * be told from the label of a computed goto.
 */
static bool may_be_data(const struct search *search, uint64_t address, bool is_read)
{
	const struct symbol *part = part_at(search, address);

	return part && (is_read || address != part->address);
}

/* An address in the function's code that an instruction seems to use as data, or 0. */
static uint64_t data_used_by(const struct search *search, const struct machine_instruction *at)
{
	uint64_t next = at->address + at->size;

	if (may_be_data(search, at->reference, at->reads_memory))
		return at->reference;
	if (search->image->is_fixed && may_be_data(search, at->constants[0], at->reads_memory))
		return at->constants[0];
	if (search->image->is_fixed && may_be_data(search, at->constants[1], false))
		return at->constants[1];
	/* A call over some bytes puts their address on the stack. */
	if (at->flow == FLOW_CALL && at->target != next && may_be_data(search, at->target, false))
		return next;
	return 0;
}

/* The sweep from end to end is believed only if all that the code says of itself agrees with it. */
static int check_agreement(const struct search *search)
{
	const struct walk *walk = &search->walk;

	vec_foreach(at, &walk->code) {
		const struct machine_instruction *target =
			at->target ? walk_find(walk, at->target) : NULL;
		uint64_t data = data_used_by(search, at);

		if (target && target->address != at->target)
			return refuse(search, REFUSED_SPLIT_INSTRUCTION, at->address);
		if (data)
			return refuse(search, REFUSED_DATA, data);
		if (runs_past_end(walk, at))
			return refuse(search, REFUSED_NO_END, at->address);
	}
	return 0;
}

/* Steps over what cannot be probed or need not be, as long as the stack stays as it was. */
static const struct machine_instruction *choose_entry(const struct walk *walk,
						      const struct machine_instruction *at)
{
	while ((at->is_padding || !at->can_probe) && at->flow == FLOW_NEXT && !at->pushed &&
	       !at->loads_exclusive && walk_next(walk, at))
		at = walk_next(walk, at);
	return at;
}

/* The jump's own part, and the first others. To go to the entry is to begin another call. */
static void set_ranges(const struct search *search, uint64_t address, struct indirect_jump *jump)
{
	for (size_t i = 0; i < JUMP_RANGES && i <= search->parts.count; i++) {
		const struct symbol *part =
			i ? search->parts.items[i - 1] : part_at(search, address);
		uint32_t skipped = part->address == search->entry;

		jump->inside[i].start = (int32_t)(part->address + skipped - address);
		jump->inside[i].size = (uint32_t)part->size - skipped;
	}
}

static uint8_t exit_flags(const struct search *search, const struct machine_instruction *at)
{
	const struct symbol *part, *function = search->parts.items[0];
	uint8_t conditional = at->flow == FLOW_BRANCH ? SITE_CONDITIONAL : 0;

	switch (at->flow) {
	case FLOW_RETURN:
		part = part_at(search, at->address);
		return SITE_EXIT |
		       (part == function || is_cold_part_of(part, function) ? SITE_OWN_RETURN : 0);
	case FLOW_LINKED_JUMP:
		return SITE_EXIT | SITE_TAIL_CALL;
	case FLOW_INDIRECT: /* A tail call is made with nothing left on the stack. */
		return at->depth ? 0 : SITE_EXIT | SITE_TAIL_CALL | SITE_INDIRECT;
	case FLOW_JUMP:
	case FLOW_BRANCH:
		if (at->target >= search->entry && at->target <= search->probed_entry->address)
			return SITE_RESTART | conditional;
		if (!part_at(search, at->target) && is_in_plt(search->image, at->target))
			return SITE_EXIT | SITE_TAIL_CALL | conditional;
		return 0;
	default:
		return 0;
	}
}

static int add_site(struct search *search, const struct machine_instruction *at, uint8_t flags)
{
	struct probe_sites *sites = &search->result->sites;
	struct probe_site site = { .flags = flags | search->common_flags,
				   .condition = at->condition };
	uint64_t offset;

	/* A loop that retries an exclusive store would never end, if its test were probed. */
	if (flags & SITE_CONDITIONAL && search->loads_exclusive)
		return refuse(search, REFUSED_BY_KERNEL, at->address);
	if (!at->can_probe || !layout_offset(&search->image->layout, at->address, true, &offset))
		return refuse(search, REFUSED_BY_KERNEL, at->address);
	if (sites->count == PROBE_SITES_MAX)
		return refuse(search, REFUSED_TOO_LARGE, search->entry);
	if (flags & SITE_INDIRECT) {
		site.jump = (struct indirect_jump){ at->operand.displacement, at->operand.base,
						    at->operand.index, at->operand.scale,
						    .load_size = at->operand.load_size };
		set_ranges(search, at->address, &site.jump);
	}
	site.offset = offset;
	sites->site[sites->count++] = site;
	return 0;
}

static int list_sites(struct search *search)
{
	const struct machine_instruction *entry = search->probed_entry;
	int r = 0;

	vec_foreach(at, &search->walk.code) {
		search->loads_exclusive |= at->loads_exclusive;
		search->common_flags |= at->links_frame ? SITE_LINKS_FRAME : 0;
	}
	vec_foreach(at, &search->walk.code) {
		uint8_t flags = at->depth == DEPTH_UNREACHED ? 0 : exit_flags(search, at);

		if (r == 0 && flags && at != entry)
			r = add_site(search, at, flags);
	}
	return r < 0 ? r : add_site(search, entry, SITE_ENTRY | exit_flags(search, entry));
}

static int run_search(struct search *search, uint64_t offset)
{
	const struct code_image *image = search->image;
	struct machine_instruction *entry;
	const struct symbol *function = NULL;
	int r;

	if (layout_address(&image->layout, offset, &search->entry))
		function = function_at(&image->functions, search->entry);
	if (!function)
		return refuse(search, REFUSED_NO_SIZE, search->entry);
	if (function_at(&image->go_functions, search->entry))
		search->common_flags = SITE_GO;
	if (search->common_flags && !image->go_is_known)
		return refuse(search, REFUSED_OLD_GO, search->entry);
	r = gather_parts(search, function);
	if (r < 0)
		return r;
	walk_sort(&search->walk);
	entry = walk_find(&search->walk, search->entry);
	if (!entry || entry->address != search->entry)
		return refuse(search, REFUSED_SPLIT_INSTRUCTION, search->entry);
	search->probed_entry = choose_entry(&search->walk, entry);
	r = walk_trace(&search->walk, entry);
	if (r == 0)
		r = check_agreement(search);
	return r < 0 ? r : list_sites(search);
}

int exits_find(const struct code_image *image, uint64_t offset, struct function_exits *ret)
{
	struct search search = { image, ret,
				 .walk = { image->decoder, .machine = image->machine } };
	int r;

	ret->sites.count = 0;
	r = run_search(&search, offset);
	walk_free(&search.walk);
	vec_free(&search.parts);
	return r;
}
