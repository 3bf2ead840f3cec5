/*
 * Takes the same steps as bpf/unwind/walk.bpf.h, by the tables in the kernel. It follows only the
 * rules that need no more than the record has. At any other frame, such as one with no row or one
 * of a language runtime, the stack stays cut short.
 */
#include "daemon/collect/stacks/deferred.h"

#include <bpf/bpf.h>

#include "bpf/unwind/step_cfi.h"
#include "bpf/unwind/step_signal.h"
#include "bpf/unwind/table.h"
#include "include/bpf/runtimes/runtimes.h"
#include "lib/search.h"

/* Between drains, the walks are tried when they take this much memory, but only this often. */
#define RETRY_BYTES (16 * KIB)
#define RETRY_NS (100 * NS_PER_MS)

struct deferred_walk {
	size_t size;
	uint16_t cut_words; /* Of the stack, before any were added here. */
	_Alignas(struct deferred_record) uint8_t record[];
};

struct walker {
	const struct deferred_walks *walks;
	const struct deferred_record *record;
	struct unwind_state state;
	struct stack_record stack;
	bool waits; /* For a table. */
	/* The file of the current frame. */
	uint64_t code;
	struct unwind_table table;
	bool is_runtime;
	struct unwind_page page;
};

static __u64 slot_value(const struct deferred_record *record, uint64_t slot)
{
	size_t at = partition_point(i, record->words, record->word[i].slot < slot);

	return at < record->words && record->word[at].slot == slot ? record->word[at].value
								   : UNWIND_UNREADABLE;
}

static __u64 read_stack(void *data, __u64 address)
{
	const struct deferred_record *record = ((const struct walker *)data)->record;

	return address % 8
		       ? UNWIND_UNREADABLE
		       : slot_value(record, DEFERRED_STACK_SLOT + (address - record->bottom) / 8);
}

static const struct unwind_page *read_page(void *data, __u64 key)
{
	struct walker *walker = data;

	return bpf_map_lookup_elem(walker->walks->pages_fd, &key, &walker->page) == 0
		       ? &walker->page
		       : NULL;
}

/* Makes the file at the instruction pointer the current one. NULL if the record knows of none. */
static const struct deferred_word *enter_code(struct walker *walker)
{
	const struct deferred_word *word = walker->record->word,
				   *end = word + walker->record->words;
	struct runtime_layout layout;

	while (word < end && (!word->code || word->value != walker->state.ip))
		word++;
	if (word == end)
		return NULL;
	if (word->code == walker->code)
		return word;
	walker->code = word->code;
	if (bpf_map_lookup_elem(walker->walks->tables_fd, &word->code, &walker->table) < 0)
		walker->table.status = UNWIND_PENDING;
	walker->is_runtime =
		bpf_map_lookup_elem(walker->walks->runtimes_fd, &word->code, &layout) == 0;
	return word;
}

/* STACK_GOES_ON, STACK_COMPLETE, or anything else if the step cannot be taken here. */
static enum stack_end step(struct walker *walker, const struct unwind_rule *rule)
{
	switch (rule->kind & UNWIND_KIND_MASK) {
	case UNWIND_SIGNAL:
		return step_signal(&walker->state, read_stack, walker);
	case UNWIND_OUTERMOST:
	case UNWIND_OFFSET:
	case UNWIND_LOAD:
	case UNWIND_IN_REGISTER:
	case UNWIND_PLT:
	case UNWIND_CLONE:
		walker->state.by_derived = rule->kind & UNWIND_DERIVED;
		return step_cfi(&walker->state, rule, read_stack, walker);
	default:
		return STACK_UNSUPPORTED;
	}
}

/* Adds the callers of the frame at which BPF stopped, and says how the stack ends. */
static enum stack_end walk(struct walker *walker)
{
	const struct deferred_record *record = walker->record;
	struct unwind_state *state = &walker->state;
	struct stack_record *stack = &walker->stack;
	enum stack_end end = STACK_GOES_ON;

	*state = (struct unwind_state){ .ip = slot_value(record, ARCH_IP),
					.in_call = record->in_call };
	for (size_t number = 0; number < ARCH_REGISTERS; number++)
		state->registers[number] = slot_value(record, number);
	for (uint32_t frames = record->frames; end == STACK_GOES_ON; frames++) {
		const struct deferred_word *word = enter_code(walker);
		struct unwind_rule rule = { .kind = UNWIND_NO_ROW };

		if (!word || walker->is_runtime)
			return STACK_TABLE_PENDING;
		walker->waits = walker->table.status == UNWIND_PENDING;
		if (walker->table.status == UNWIND_LOADED)
			unwind_find_rule(&walker->table, word->offset - state->in_call, read_page,
					 walker, &rule);
		if (frames > record->frames) {
			bool is_signal = rule.kind == UNWIND_SIGNAL; /* No call came before it. */

			if (frames > STACK_USER_DEPTH || stack->words > STACK_WORDS - 2)
				return STACK_TOO_DEEP;
			if (rule.kind == UNWIND_FIBER_END && state->in_call)
				return STACK_COMPLETE;
			if (state->by_derived && !is_signal && !word->follows_call)
				return STACK_TABLE_PENDING;
			stack->word[stack->words++] = word->code;
			stack->word[stack->words++] = word->offset - (state->in_call && !is_signal);
		}
		state->by_derived = false;
		end = step(walker, &rule);
	}
	return end == STACK_COMPLETE ? end : STACK_TABLE_PENDING;
}

/* False if a later try may get further. */
static bool finish_one(struct deferred_walks *walks, const struct deferred_walk *deferred)
{
	struct walker walker = { walks, .record = (const void *)deferred->record };
	const struct cached_stack *cached = stack_cache_find(walks->cache, walker.record->id);

	if (!cached || cached->resolved) /* Then it is too late for the walk's one sample. */
		return true;
	stack_cache_to_record(cached, walker.record->id, &walker.stack);
	walker.stack.words = deferred->cut_words;
	walker.stack.end = walk(&walker);
	stack_cache_replace(walks->cache, &walker.stack);
	walks->finished += walker.stack.end == STACK_COMPLETE;
	return !walker.waits;
}

void deferred_finish(struct deferred_walks *walks)
{
	size_t kept = 0;

	vec_foreach(deferred, &walks->waiting) {
		if (finish_one(walks, *deferred)) {
			walks->bytes -= (*deferred)->size;
			free(*deferred);
		} else {
			walks->waiting.items[kept++] = *deferred;
		}
	}
	walks->waiting.count = kept;
	walks->tried_ns = clock_ns(CLOCK_MONOTONIC);
}

static bool make_room(struct deferred_walks *walks, size_t size)
{
	if (walks->bytes + size > RETRY_BYTES &&
	    clock_ns(CLOCK_MONOTONIC) - walks->tried_ns >= RETRY_NS)
		deferred_finish(walks);
	return walks->bytes + size <= walks->limit_bytes && vec_reserve(&walks->waiting, 1) == 0;
}

void deferred_add(struct deferred_walks *walks, const struct deferred_record *record, size_t size)
{
	const struct cached_stack *cut = stack_cache_find(walks->cache, record->cut_id);
	struct deferred_walk *deferred;
	struct stack_record stack;

	if (!cut)
		return;
	stack_cache_to_record(cut, record->id, &stack);
	stack_cache_add(walks->cache, &stack);
	deferred = make_room(walks, size) ? malloc(sizeof(*deferred) + size) : NULL;
	if (!deferred)
		return;
	*deferred = (struct deferred_walk){ size, stack.words };
	memcpy(deferred->record, record, size);
	walks->waiting.items[walks->waiting.count++] = deferred;
	walks->bytes += size;
}

void deferred_free(struct deferred_walks *walks)
{
	vec_foreach(deferred, &walks->waiting)
		free(*deferred);
	vec_free(&walks->waiting);
}
