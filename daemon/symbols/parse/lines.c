/*
 * Finds source lines with libdw. The units are walked once and matched with the sorted addresses,
 * since clang writes no .debug_aranges and libdw's own search needs them.
 */
#include "daemon/symbols/parse/lines.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include "daemon/symbols/parse/demangle.h"
#include "lib/intern.h"
#include "lib/search.h"

#define INLINE_DEPTH_MAX 32
#define NESTING_MAX 64
#define AMBIGUOUS UINT64_MAX

DEFINE_CLEANUP(Dwfl *, dwfl_end)
DEFINE_CLEANUP(Dwarf *, dwarf_end)

/* The address that a question stands for, and the entries that cover it. */
struct location {
	uint64_t address;
	uint32_t question;
	Dwarf_Die unit, function; /* Each has a NULL `addr` until it is found. */
};

struct locations {
	VEC(struct location) list;
};

static int no_other_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
			 const char *file, const char *link, GElf_Word crc, char **ret_path)
{
	return -1;
}

/* Sets each wanted name's address, or AMBIGUOUS if static functions share it. */
static void find_symbols(Dwfl_Module *module, const struct intern *wanted, uint64_t *addresses)
{
	for (int i = 1, count = dwfl_module_getsymtab(module); i < count; i++) {
		GElf_Addr address;
		GElf_Sym symbol;
		const char *name =
			dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL);
		int64_t id = name ? intern_find(wanted, name, strlen(name)) : -ENOENT;

		if (id >= 0 && symbol.st_shndx != SHN_UNDEF)
			addresses[id] = addresses[id] ? AMBIGUOUS : address + 1;
	}
}

static int locate_by_symbols(const struct records *questions, Dwfl_Module *module, uint64_t bias,
			     bool by_function, struct locations *locations)
{
	__cleanup(intern_free) struct intern wanted = { 0 };
	/* Each is one more than the address, so that 0 can mean none. */
	__autofree uint64_t *addresses = calloc(questions->list.count + 1, sizeof(*addresses));

	vec_foreach(question, &questions->list) {
		const char *name = by_function ? question->name : "_stext";

		if (!addresses || intern_add(&wanted, name, strlen(name)) < 0)
			return -ENOMEM;
	}
	find_symbols(module, &wanted, addresses);
	vec_foreach(question, &questions->list) {
		const char *name = by_function ? question->name : "_stext";
		uint64_t base = addresses[intern_find(&wanted, name, strlen(name))];
		uint64_t offset = question->offset - (by_function ? question->start : 0);
		struct location location = { base - 1 - bias + offset,
					     .question = question->index };

		if (name[0] && base && base != AMBIGUOUS &&
		    vec_push(&locations->list, location) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int locate_by_segments(const struct records *questions, const struct lines_source *source,
			      struct locations *locations)
{
	__cleanup(layout_free) struct layout layout = { 0 };
	int r = layout_read(source->code, source->bias, &layout);

	vec_foreach(question, &questions->list) {
		struct location location = { .question = question->index };

		if (r == 0 && layout_address(&layout, question->offset, &location.address))
			r = vec_push(&locations->list, location);
	}
	return r;
}

static int by_address(const void *a, const void *b)
{
	return COMPARE(((const struct location *)a)->address,
		       ((const struct location *)b)->address);
}

/* Notes a unit or a function in the locations that it covers, and says whether there were any. */
static bool match_ranges(struct locations *locations, Dwarf_Die *die, bool is_unit)
{
	struct location *items = locations->list.items;
	size_t count = locations->list.count;
	Dwarf_Addr base, start, end;
	bool any = false;

	for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
		if (!start) /* Code that the linker dropped is left at address 0. */
			continue;
		for (size_t i = partition_point(at, count, items[at].address < start);
		     i < count && items[i].address < end; i++) {
			*(is_unit ? &items[i].unit : &items[i].function) = *die;
			any = true;
		}
	}
	return any;
}

static void match_functions(struct locations *locations, Dwarf_Die *parent, unsigned int depth)
{
	Dwarf_Die die;

	if (depth > NESTING_MAX || dwarf_child(parent, &die) != 0)
		return;
	do {
		if (dwarf_tag(&die) == DW_TAG_subprogram)
			match_ranges(locations, &die, false);
		match_functions(locations, &die, depth + 1);
	} while (dwarf_siblingof(&die, &die) == 0);
}

/* Finds the child, through any blocks, that is an inlined call at the address. */
static bool find_inlined(Dwarf_Die *parent, uint64_t address, unsigned int depth, Dwarf_Die *ret)
{
	Dwarf_Die die;

	if (depth > NESTING_MAX || dwarf_child(parent, &die) != 0)
		return false;
	do {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(&die, address) > 0) {
			*ret = die;
			return true;
		}
		if (tag == DW_TAG_lexical_block && find_inlined(&die, address, depth + 1, ret))
			return true;
	} while (dwarf_siblingof(&die, &die) == 0);
	return false;
}

static void function_name(Dwarf_Die *die, char name[SYMBOL_NAME_MAX])
{
	Dwarf_Attribute attribute;
	const char *linked =
		dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));

	/* Only a mangled name says more: C's may be an internal alias, such as __GI_memcpy. */
	if (linked && (skip_prefix(linked, "_Z") || skip_prefix(linked, "_R")))
		symbol_display_name(linked, name);
	else
		snprintf(name, SYMBOL_NAME_MAX, "%s", dwarf_diename(die) ?: "");
}

/* Moves an answer to the line from which a function was inlined. */
static void step_out(Dwarf_Die *unit, Dwarf_Die *inlined, struct record *answer)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, line = 0;
	Dwarf_Files *files;

	answer->file = NULL;
	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) == 0 &&
	    dwarf_getsrcfiles(unit, &files, NULL) == 0)
		answer->file = dwarf_filesrc(files, file, NULL, NULL);
	dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line);
	answer->number = line;
}

static void answer_location(struct location *location, struct bytes *answers)
{
	Dwarf_Line *line = dwarf_getsrc_die(&location->unit, location->address);
	Dwarf_Die calls[INLINE_DEPTH_MAX] = { location->function };
	char name[SYMBOL_NAME_MAX] = "";
	struct record answer = { location->question, .name = name };
	size_t depth = 0;
	int number = 0;

	if (!line)
		return;
	dwarf_lineno(line, &number);
	answer.number = number;
	answer.file = dwarf_linesrc(line, NULL, NULL);
	while (location->function.addr && depth + 1 < INLINE_DEPTH_MAX &&
	       find_inlined(&calls[depth], location->address, 0, &calls[depth + 1]))
		depth++;
	for (; depth; depth--) {
		function_name(&calls[depth], name);
		record_put(answers, &answer);
		step_out(&location->unit, &calls[depth], &answer);
	}
	if (location->function.addr)
		function_name(&location->function, name);
	record_put(answers, &answer);
}

static void answer_locations(Dwarf *dwarf, struct locations *locations, struct bytes *answers)
{
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;

	vec_sort(&locations->list, by_address);
	while (dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0)
		if (die.addr && match_ranges(locations, &die, true))
			match_functions(locations, &die, 0);
	vec_foreach(location, &locations->list)
		if (location->unit.addr)
			answer_location(location, answers);
}

int lines_answer(const struct lines_source *source, const struct records *questions,
		 struct bytes *answers)
{
	static const Dwfl_Callbacks callbacks = {
		.find_debuginfo = no_other_file,
		.section_address = dwfl_offline_section_address,
	};
	__cleanup(dwarf_endp) Dwarf *shared =
		source->shared_fd < 0 ? NULL : dwarf_begin(source->shared_fd, DWARF_C_READ);
	__cleanup(dwfl_endp) Dwfl *session = dwfl_begin(&callbacks);
	__cleanup(vec_free) struct locations locations = { 0 };
	/* libdwfl applies a module's relocations to its DWARF. */
	Dwfl_Module *module = dwfl_report_offline(session, "", "", source->dwarf_fd);
	Dwarf_Addr bias = 0;
	Dwarf *dwarf;
	int r;

	dwfl_report_end(session, NULL, NULL);
	dwarf = module ? dwfl_module_getdwarf(module, &bias) : NULL;
	if (!dwarf)
		return -ENODATA;
	if (shared)
		dwarf_setalt(dwarf, shared);
	if (source->base == FROM_FILE_START)
		r = locate_by_segments(questions, source, &locations);
	else
		r = locate_by_symbols(questions, module, bias, source->base == FROM_FUNCTION,
				      &locations);
	if (r == 0)
		answer_locations(dwarf, &locations, answers);
	return r;
}
