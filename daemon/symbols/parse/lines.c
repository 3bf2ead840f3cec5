/*
 * Finds source lines with libdw. The units are walked once and matched with the sorted addresses,
 * since clang writes no .debug_aranges and libdw's own search needs them.
 */
#include "daemon/symbols/parse/lines.h"

#include "daemon/symbols/parse/demangle.h"
#include "daemon/symbols/parse/split.h"
#include "lib/inlined.h"
#include "lib/search.h"

#define AMBIGUOUS UINT64_MAX

/* A function, or a call that was inlined in another scope. Scopes are numbered from 1. */
struct scope {
	Dwarf_Die die;
	uint32_t parent;
	uint32_t depth; /* 0 for a function. */
};

/* The address that a question stands for, and the entries that cover it. */
struct location {
	uint64_t address;
	uint32_t question;
	uint32_t scope; /* The innermost, or 0. */
	Dwarf_Die unit; /* It has a NULL `addr` until it is found. */
};

struct locations {
	struct dwarf_file file;
	VEC(struct location) list;
	VEC(struct scope) scopes;
	Dwarf_Addr split_base; /* While a split unit is matched, its `base`. */
};

static void locations_free(struct locations *locations)
{
	dwarf_file_close(&locations->file);
	vec_free(&locations->list);
	vec_free(&locations->scopes);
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

/*
 * Notes an entry in the locations that it covers, and says whether there were any. It is a unit if
 * `scope` is 0, and else takes only those locations that are in the scope `parent`.
 */
static bool match_ranges(struct locations *locations, Dwarf_Die *die, uint32_t scope,
			 uint32_t parent)
{
	struct location *items = locations->list.items;
	size_t count = locations->list.count;
	bool may_be_relative = locations->split_base && dwarf_hasattr(die, DW_AT_ranges);
	Dwarf_Addr base = 0, start, end;
	bool any = false;

	for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
		if (may_be_relative && !base) {
			start += locations->split_base;
			end += locations->split_base;
		}
		if (!start) /* Code that the linker dropped is left at address 0. */
			continue;
		for (size_t i = partition_point(at, count, items[at].address < start);
		     i < count && items[i].address < end; i++) {
			if (!scope)
				items[i].unit = *die;
			else if (items[i].scope == parent)
				items[i].scope = scope;
			else
				continue;
			any = true;
		}
	}
	return any;
}

static const struct scope *scope_of(const struct locations *locations, uint32_t number)
{
	return &locations->scopes.items[number - 1];
}

static int match_scope(struct locations *locations, Dwarf_Die *die, uint32_t parent,
		       unsigned int nesting);

/* Matches the inlined calls below an entry of a scope, through any blocks. */
static int match_calls(struct locations *locations, Dwarf_Die *entry, uint32_t scope,
		       unsigned int nesting)
{
	Dwarf_Die die;
	int r = 0;

	if (nesting > DWARF_NESTING_MAX || dwarf_child(entry, &die) != 0)
		return 0;
	do {
		if (dwarf_tag(&die) == DW_TAG_inlined_subroutine)
			r = match_scope(locations, &die, scope, nesting + 1);
		else if (dwarf_tag(&die) != DW_TAG_subprogram)
			r = match_calls(locations, &die, scope, nesting + 1);
	} while (r == 0 && dwarf_siblingof(&die, &die) == 0);
	return r;
}

static int match_scope(struct locations *locations, Dwarf_Die *die, uint32_t parent,
		       unsigned int nesting)
{
	struct scope scope = { *die, parent, parent ? scope_of(locations, parent)->depth + 1 : 0 };
	uint32_t number = (uint32_t)locations->scopes.count + 1;

	if (scope.depth > INLINE_DEPTH_MAX || !match_ranges(locations, die, number, parent))
		return 0;
	if (vec_push(&locations->scopes, scope) < 0)
		return -ENOMEM;
	return match_calls(locations, die, number, nesting);
}

static int match_function(void *locations, Dwarf_Die *function)
{
	return match_scope(locations, function, 0, 0);
}

static int locate(const struct lines_source *source, const struct records *questions,
		  struct locations *locations)
{
	struct dwarf_file *file = &locations->file;
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;
	int r = dwarf_file_open(file, source->dwarf, source->shared);

	if (r < 0)
		return r;
	if (source->base == FROM_FILE_START)
		r = locate_by_segments(questions, source, locations);
	else
		r = locate_by_symbols(questions, file->module, file->bias,
				      source->base == FROM_FUNCTION, locations);
	vec_sort(&locations->list, by_address);
	while (r == 0 && dwarf_get_units(file->dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0)
		if (die.addr && match_ranges(locations, &die, 0, 0))
			r = dwarf_each_function(&die, match_function, locations);
	return r;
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

static void answer_line(const struct locations *locations, struct location *location,
			struct bytes *answers)
{
	Dwarf_Line *line = dwarf_getsrc_die(&location->unit, location->address);
	char name[SYMBOL_NAME_MAX] = "";
	struct record answer = { location->question, .name = name };
	int number = 0;

	if (!line)
		return;
	dwarf_lineno(line, &number);
	answer.number = number;
	answer.file = dwarf_linesrc(line, NULL, NULL);
	if (!location->scope)
		record_put(answers, &answer);
	for (uint32_t at = location->scope; at; at = scope_of(locations, at)->parent) {
		Dwarf_Die die = scope_of(locations, at)->die;

		symbol_display_name(dwarf_function_name(&die), name);
		record_put(answers, &answer);
		step_out(&location->unit, &die, &answer);
	}
}

int lines_answer(const struct lines_source *source, const struct records *questions,
		 struct bytes *answers)
{
	__cleanup(locations_free) struct locations locations = { 0 };
	int r = locate(source, questions, &locations);

	vec_foreach(location, &locations.list)
		if (r == 0 && location->unit.addr)
			answer_line(&locations, location, answers);
	return r;
}

/* `chain` has the scope at each depth, as of the last answer. */
static void answer_inlined(const struct locations *locations, const struct location *location,
			   uint32_t chain[INLINE_DEPTH_MAX + 1], struct bytes *answers)
{
	uint32_t depth = location->scope ? scope_of(locations, location->scope)->depth : 0;
	uint32_t shared = depth;
	char name[SYMBOL_NAME_MAX];

	memset(chain + depth + 1, 0, (INLINE_DEPTH_MAX - depth) * sizeof(*chain));
	for (uint32_t at = location->scope; shared && chain[shared] != at;
	     at = scope_of(locations, at)->parent)
		chain[shared--] = at;
	record_put(answers, &(struct record){ location->question, .number = shared });
	while (shared++ < depth) {
		Dwarf_Die die = scope_of(locations, chain[shared])->die;

		symbol_display_name(dwarf_function_name(&die), name);
		record_put(answers, &(struct record){ location->question,
						      .name = name[0] ? name : "[unknown]" });
	}
}

int lines_answer_inlined(const struct lines_source *source, const struct records *questions,
			 struct bytes *answers)
{
	__cleanup(locations_free) struct locations locations = { 0 };
	uint32_t chain[INLINE_DEPTH_MAX + 1] = { 0 };
	char path[SYMBOL_NAME_MAX];
	int r = locate(source, questions, &locations);

	vec_foreach(location, &locations.list) {
		if (r == 0 && location->scope && scope_of(&locations, location->scope)->depth)
			answer_inlined(&locations, location, chain, answers);
		else if (location->unit.addr &&
			 split_unit_path(&location->unit, path, sizeof(path)))
			record_put(answers,
				   &(struct record){ location->question, .number = IN_SPLIT_UNIT,
						     .file = path });
	}
	return r;
}

static int answer_split_unit(struct locations *locations, Dwarf_Die *skeleton,
			     struct bytes *answers)
{
	__cleanup(split_unit_close) struct split_unit unit = { 0 };
	uint32_t chain[INLINE_DEPTH_MAX + 1] = { 0 };
	int r;

	if (!split_unit_open(&unit, &locations->file, skeleton))
		return 0;
	locations->split_base = unit.base;
	r = dwarf_each_function(&unit.die, match_function, locations);
	vec_foreach(location, &locations->list) {
		if (r == 0 && location->unit.addr == skeleton->addr)
			answer_inlined(locations, location, chain, answers);
		location->scope = 0; /* Its entry goes with the unit. */
	}
	return r;
}

int lines_answer_split(const struct lines_source *source, const char *path,
		       const struct records *questions, struct bytes *answers)
{
	__cleanup(locations_free) struct locations locations = { 0 };
	__cleanup(u64map_free) struct u64map seen = { 0 };
	char own_path[SYMBOL_NAME_MAX];
	int r = locate(source, questions, &locations);

	for (size_t i = 0; r == 0 && i < locations.list.count; i++) {
		Dwarf_Die unit = locations.list.items[i].unit;

		if (!unit.addr || u64map_find(&seen, (uintptr_t)unit.addr))
			continue;
		r = u64map_set(&seen, (uintptr_t)unit.addr, 0);
		if (r == 0 && split_unit_path(&unit, own_path, sizeof(own_path)) &&
		    (!path || streq(path, own_path)))
			r = answer_split_unit(&locations, &unit, answers);
	}
	return r;
}
