#include "daemon/symbols/code/survey.h"

#include <fnmatch.h>

#include "daemon/symbols/code/paths.h"
#include "include/arch.h"
#include "lib/hash.h"
#include "lib/search.h"

#define PADDING_MAX 128
#define COLD_DISTANCE (32 * KIB)
/* Each round settles at least the functions that call only settled ones. */
#define ROUNDS_MAX 64
#define VISITS_PER_BYTE 2
#define VISITS_AT_LEAST 100000
#define FOUND_RETURN (-EALREADY)

int survey_add(struct survey *survey, struct elf_bytes bytes)
{
	if (survey->stretches.count) {
		const struct stretch *last = &survey->stretches.items[survey->stretches.count - 1];

		if (bytes.address < last->bytes.address + last->bytes.size)
			return -EINVAL;
	}
	if (!bytes.size || bytes.address + bytes.size < bytes.address)
		return -EINVAL;
	if (vec_push(&survey->stretches, (struct stretch){ bytes, survey->size }) < 0)
		return -ENOMEM;
	survey->size += bytes.size;
	return 0;
}

void survey_free(struct survey *survey)
{
	vec_free(&survey->stretches);
	free(survey->marks);
	u64map_free(&survey->never_return);
	u64map_free(&survey->referenced);
	u64map_free(&survey->stubs);
}

static const struct stretch *stretch_at(struct survey *survey, uint64_t address)
{
	const struct stretch *all = survey->stretches.items, *found = all + survey->last_stretch;
	size_t next;

	if (address - found->bytes.address < found->bytes.size)
		return found;
	next = partition_point(i, survey->stretches.count, all[i].bytes.address <= address);
	if (!next || address - all[next - 1].bytes.address >= all[next - 1].bytes.size)
		return NULL;
	survey->last_stretch = next - 1;
	return &all[next - 1];
}

bool survey_find(struct survey *survey, uint64_t address, size_t *ret)
{
	const struct stretch *stretch = stretch_at(survey, address);

	if (stretch)
		*ret = stretch->first + (address - stretch->bytes.address);
	return stretch;
}

unsigned int survey_marks(struct survey *survey, uint64_t address)
{
	size_t index;

	return survey_find(survey, address, &index) ? survey->marks[index] : 0;
}

static void add_mark(struct survey *survey, uint64_t address, unsigned int mark)
{
	size_t index;

	if (survey_find(survey, address, &index))
		survey->marks[index] |= mark;
}

bool survey_decode(struct survey *survey, uint64_t address, struct machine_instruction *ret)
{
	const struct stretch *stretch = stretch_at(survey, address);
	size_t into = stretch ? address - stretch->bytes.address : 0;

	return stretch && instruction_decode(NULL, ARCH_ELF_MACHINE, stretch->bytes.start + into,
					     stretch->bytes.size - into, address, ret);
}

/* Functions of the C and C++ libraries, whose code is usually in another file. */
static bool is_known_never_to_return(const char *name)
{
	static const char *const patterns[] = {
		"abort",
		"exit",
		"_[Ee]xit",
		"quick_exit",
		"pthread_exit",
		"thrd_exit",
		"err",
		"errx",
		"verr",
		"verrx",
		"*longjmp",
		"__longjmp_chk",
		"__assert_*fail",
		"__stack_chk_fail*",
		"__chk_fail",
		"__fortify_fail",
		"_Unwind_Resume",
		"__cxa_throw*",
		"__cxa_rethrow",
		"__cxa_bad_*",
		"__cxa_call_unexpected",
		"_ZSt9terminatev",
		"_ZSt[12][0-9]__throw_*",
		"_ZSt21__glibcxx_assert_fail*",
		"__pthread_unwind_next",
	};

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		if ((patterns[i][0] == name[0] || patterns[i][0] == '*') &&
		    fnmatch(patterns[i], name, 0) == 0)
			return true;
	return false;
}

static int note_symbol(struct survey *survey, const struct symbol *symbol)
{
	bool is_label =
		(symbol->unsized && symbol->binding == STB_LOCAL) || strstr(symbol->name, ".cold");

	if (symbol->data || is_label)
		return 0;
	add_mark(survey, symbol->address, MARK_NAMED);
	return is_known_never_to_return(symbol->name)
		       ? u64map_set(&survey->never_return, symbol->address, 1)
		       : 0;
}

/* A library calls its own exported functions through stubs. */
static int link_stubs(struct survey *survey, const struct symbol_list *symbols)
{
	__cleanup(u64map_free) struct u64map by_name = { 0 };

	vec_foreach(stub, &symbols->symbols)
		if (stub->plt && u64map_set(&by_name, hash_bytes(stub->name, strlen(stub->name)),
					    stub->address) < 0)
			return -ENOMEM;
	vec_foreach(function, &symbols->symbols) {
		const uint64_t *stub;

		if (function->plt || function->indirect || function->binding == STB_LOCAL ||
		    !survey_marks(survey, function->address))
			continue;
		stub = u64map_find(&by_name, hash_bytes(function->name, strlen(function->name)));
		if (stub && u64map_set(&survey->stubs, *stub, function->address) < 0)
			return -ENOMEM;
	}
	return 0;
}

static uint64_t through_stub(const struct survey *survey, uint64_t address)
{
	const uint64_t *function = u64map_find(&survey->stubs, address);

	return function ? *function : address;
}

static int note_instruction(struct survey *survey, const struct machine_instruction *at)
{
	if (is_direct_jump(at))
		add_mark(survey, at->target,
			 MARK_JUMPED | (at->target + COLD_DISTANCE < at->address ? MARK_COLD : 0));
	else if (at->flow == FLOW_CALL && at->target && at->target != at->address + at->size)
		add_mark(survey, through_stub(survey, at->target), MARK_CALLED);
	else if (at->reference && !at->reads_memory)
		return u64map_set(&survey->referenced, at->reference, 1);
	else if (at->operand.base == REGISTER_NONE && at->operand.index != REGISTER_NONE)
		return u64map_set(&survey->referenced, at->constants[0], 1);
	return 0;
}

/* Linkers also fill with zeros, or with traps of one byte. `at` is NULL for no instruction. */
static bool is_filler(const struct machine_instruction *at, uint8_t first_byte)
{
	return at ? at->is_padding || (at->flow == FLOW_TRAP && at->size == 1) : !first_byte;
}

bool is_only_padding(struct elf_bytes bytes)
{
	struct machine_instruction at;

	for (size_t into = 0; into < bytes.size;) {
		bool is_code = instruction_decode(NULL, ARCH_ELF_MACHINE, bytes.start + into,
						  bytes.size - into, bytes.address + into, &at);

		if (!is_filler(is_code ? &at : NULL, bytes.start[into]))
			return false;
		into += is_code ? at.size : 1;
	}
	return true;
}

/* Data among the code leads this astray, but only for a few instructions after it. */
static int sweep(struct survey *survey, const struct stretch *stretch)
{
	uint8_t *marks = survey->marks + stretch->first;
	struct machine_instruction at;

	for (size_t into = 0, size; into < stretch->bytes.size; into += size) {
		bool is_code = survey_decode(survey, stretch->bytes.address + into, &at);
		bool is_padding = is_filler(is_code ? &at : NULL, stretch->bytes.start[into]);

		for (size = 1; is_code && size < at.size; size++)
			is_code = !(marks[into + size] & MARK_NAMED);
		if (!is_code)
			size = 1;
		marks[into] |= is_code ? MARK_INSTRUCTION : 0;
		for (size_t i = 0; is_padding && i < size; i++)
			marks[into + i] |= MARK_PADDING;
		if (is_code && note_instruction(survey, &at) < 0)
			return -ENOMEM;
	}
	return 0;
}

static bool may_return(struct survey *survey, uint64_t function)
{
	unsigned int marks = survey_marks(survey, through_stub(survey, function));

	return (!(marks & MARK_CALLED) || marks & MARK_RETURNS) &&
	       !u64map_find(&survey->never_return, function);
}

uint64_t survey_after_call(struct survey *survey, const struct machine_instruction *call)
{
	uint64_t next = call->address + call->size;
	unsigned int marks;

	if (call->target && !may_return(survey, call->target))
		return 0;
	for (size_t index; next - call->address < PADDING_MAX; next++) {
		if (!survey_find(survey, next, &index))
			return 0;
		marks = survey->marks[index];
		if (marks_show_function(marks) ||
		    (marks & MARK_NAMED && call->operation != OPERATION_SYSTEM_CALL))
			return 0;
		if (!(marks & MARK_PADDING))
			break;
	}
	return next;
}

struct return_search {
	struct survey *survey;
	uint16_t *visited; /* For each byte, the last search that came by. */
	uint16_t number;
};

/* What cannot be followed is taken to return. */
static int seek_return(void *data, uint64_t address, void *state, struct machine_instruction *at)
{
	struct return_search *search = data;
	struct survey *survey = search->survey;
	size_t index;

	if (!survey_find(survey, address, &index))
		return may_return(survey, address) ? FOUND_RETURN : PATH_ENDS;
	if (search->visited[index] == search->number)
		return PATH_ENDS;
	search->visited[index] = search->number;
	if (survey->marks[index] & MARK_RETURNS || !survey_decode(survey, address, at))
		return FOUND_RETURN;
	if (at->flow == FLOW_CALL)
		return survey_after_call(survey, at) ? PATH_GOES_ON : PATH_ENDS;
	return falls_through(at) || at->flow == FLOW_JUMP || at->flow == FLOW_TRAP ? PATH_GOES_ON
										   : FOUND_RETURN;
}

/* Returns how many more functions are now known to return. */
static size_t find_returns_once(struct return_search *search, struct paths *paths)
{
	struct survey *survey = search->survey;
	size_t found = 0;

	vec_foreach(stretch, &survey->stretches) {
		for (size_t into = 0; into < stretch->bytes.size; into++) {
			uint8_t *marks = &survey->marks[stretch->first + into];

			if ((*marks & (MARK_CALLED | MARK_RETURNS)) != MARK_CALLED)
				continue;
			if (!++search->number) {
				memset(search->visited, 0, survey->size * sizeof(*search->visited));
				search->number++;
			}
			if (paths_follow_from(paths, stretch->bytes.address + into, search) == 0)
				continue;
			*marks |= MARK_RETURNS;
			found++;
		}
	}
	return found;
}

/*
 * What follows a call that never returns belongs to another path, or to another function. A
 * function returns only if a path leads out of it through calls that all return.
 */
static int find_returns(struct survey *survey)
{
	__autofree uint16_t *visited = calloc(survey->size, sizeof(*visited));
	struct return_search search = { survey, .visited = visited };
	__cleanup(paths_free) struct paths paths = {
		seek_return, &search,
		.visits_left = VISITS_AT_LEAST + VISITS_PER_BYTE * survey->size
	};

	if (!visited)
		return -ENOMEM;
	for (int round = 1; find_returns_once(&search, &paths); round++)
		if (round == ROUNDS_MAX)
			paths.visits_left = 0;
	return 0;
}

int survey_run(struct survey *survey, const struct symbol_list *symbols)
{
	int r = 0;

	survey->marks = calloc(survey->size, 1);
	if (!survey->marks)
		return -ENOMEM;
	vec_foreach(symbol, &symbols->symbols)
		if (r == 0)
			r = note_symbol(survey, symbol);
	if (r == 0)
		r = link_stubs(survey, symbols);
	vec_foreach(stretch, &survey->stretches)
		if (r == 0)
			r = sweep(survey, stretch);
	return r < 0 ? r : find_returns(survey);
}
