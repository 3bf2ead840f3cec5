/* Finishes the labels of lock waits: the caller, from the stack, and the lock's class and name. */
#include "daemon/model/locks.h"

#include <fnmatch.h>

#include "daemon/symbols/symbols.h"
#include "lib/hash.h"
#include "lib/u64map.h"

#define SYMBOL_SIZE 512
#define CONFIRMING_FRAMES 2

/* Frames of the tracepoint, and locking functions that some kernels keep outside their sections. */
static const char *const machinery[] = {
	"bpf_prog_*",
	"bpf_trace_run*",
	"bpf_get_stack*",
	"*trace*_contention_*",
	"*queued_*_lock_slowpath*",
	"_raw_*_lock*",
	"*mutex_lock_slowpath*",
	"*rt_mutex_slowlock*",
	"rwsem_down_*_slowpath*",
	"__percpu_down_read*",
	"__down_*",
};

struct explainer {
	struct symbols *symbols;
	struct interval *interval;
	struct dict *dict;
	struct u64map machinery; /* By frame: 1 if it is not part of it, 2 if it is. */
	struct u64map classes;	 /* By address: what its heaviest row suggests. */
};

static const char *symbol_of(const struct dict *dict, uint32_t frame)
{
	return dict_string(dict, dict_frame(dict, frame)->symbol);
}

static bool work_out_machinery(const struct explainer *explainer, uint32_t frame)
{
	const struct dict *dict = explainer->dict;

	if (!dict_frame_is_kernel(dict, frame))
		return false;
	if (streq(dict_string(dict, dict_object(dict, dict_frame(dict, frame)->object)->name),
		  "[bpf]"))
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(machinery); i++)
		if (fnmatch(machinery[i], symbol_of(dict, frame), 0) == 0)
			return true;
	return symbols_frame_in_section(explainer->symbols, dict, frame, "lock") ||
	       symbols_frame_in_section(explainer->symbols, dict, frame, "sched");
}

static bool is_machinery(struct explainer *explainer, uint32_t frame)
{
	uint64_t *known = u64map_slot(&explainer->machinery, frame);

	if (known && !*known)
		*known = 1 + work_out_machinery(explainer, frame);
	return known ? *known == 2 : work_out_machinery(explainer, frame);
}

/* Makes the stack start at the function that asked for the lock. */
static uint32_t trim(struct explainer *explainer, uint32_t stack)
{
	size_t depth, skip = 0;
	const uint32_t *frames = dict_stack(explainer->dict, stack, &depth);

	/* A BPF program is nameless where the kernel does not list them. */
	if (depth > 1 && !dict_frame(explainer->dict, frames[0])->symbol &&
	    is_machinery(explainer, frames[1]))
		skip++;
	while (skip + 1 < depth && is_machinery(explainer, frames[skip]))
		skip++;
	return depth ? dict_add_stack(explainer->dict, frames + skip, depth - skip)
		     : dict_add_stack(explainer->dict, &(uint32_t){ FRAME_UNKNOWN }, 1);
}

static uint32_t innermost(const struct dict *dict, uint32_t stack)
{
	size_t depth;
	const uint32_t *frames = dict_stack(dict, stack, &depth);

	return depth ? frames[0] : FRAME_UNKNOWN;
}

/* With the offset of the return address, as in the kernel's backtraces. */
static uint32_t caller_of(struct dict *dict, uint32_t stack)
{
	uint32_t id = innermost(dict, stack);
	const struct frame *frame = dict_frame(dict, id);

	if (!frame->symbol || !dict_frame_is_kernel(dict, id))
		return dict_frame_name(dict, id);
	return dict_add_format(dict, "%s+0x%" PRIx64, symbol_of(dict, id),
			       frame->offset - frame->start + 1);
}

/* Whether one of the first callers has a word in its name that starts with `word`. */
static bool callers_mention(const struct dict *dict, uint32_t stack, const char *word)
{
	size_t depth;
	const uint32_t *frames = dict_stack(dict, stack, &depth);

	for (size_t i = 0; i < MIN(depth, CONFIRMING_FRAMES); i++) {
		const char *name = symbol_of(dict, frames[i]);

		for (const char *at = name; (at = strstr(at, word)); at++)
			if (at == name || at[-1] == '_')
				return true;
	}
	return false;
}

static uint32_t confirmed_guess(struct dict *dict, const struct raw_lock *raw, uint32_t stack)
{
	char list[2 * SYMBOL_SIZE], *rest = list;

	snprintf(list, sizeof(list), "%s", dict_string(dict, raw->guesses));
	for (char *class; (class = strsep(&rest, (const char[]){ LABEL_SEPARATOR, 0 }));) {
		const char *word = strsep(&class, "=");

		if (class && callers_mention(dict, stack, word))
			return dict_add_string(dict, class);
	}
	return 0;
}

static struct sample *sample_of(const struct explainer *explainer, const struct raw_lock *raw)
{
	return &explainer->interval->samples[SIGNAL_LOCKS].items[raw->sample];
}

/* The class that a row's callers suggest, if the collector was not sure of one; else 0. */
static uint32_t class_by_callers(const struct explainer *explainer, const struct raw_lock *raw)
{
	const struct sample *sample = sample_of(explainer, raw);
	struct dict *dict = explainer->dict;

	if (dict_labels(dict, sample->labels)->value[LABEL_CLASS])
		return confirmed_guess(dict, raw, sample->stack);
	return dict_add_format(
		dict, "[lock in %s]",
		dict_string(dict, dict_frame_name(dict, innermost(dict, sample->stack))));
}

/* Hashed, since both neighbouring locks and the ids of their guesses differ in the lowest bits. */
static uint64_t class_key(const struct raw_lock *raw)
{
	return hash_u64(raw->address) ^ raw->guesses;
}

/* One lock must have one name, whoever called. Rows come heaviest first. */
static int agree_on_class(struct explainer *explainer, const struct raw_lock *raw)
{
	uint64_t *class = u64map_slot(&explainer->classes, class_key(raw));

	if (class && !*class)
		*class = class_by_callers(explainer, raw);
	return class ? 0 : -ENOMEM;
}

static bool name_by_symbol(const struct explainer *explainer, const struct raw_lock *raw,
			   struct labels *labels)
{
	const char *suffix = dict_string(explainer->dict, raw->suffix);
	char symbol[SYMBOL_SIZE];
	uint64_t offset;

	if (symbols_kernel_name(explainer->symbols, raw->address, symbol, sizeof(symbol), &offset) <
	    0)
		return false;
	labels->value[LABEL_CLASS] = dict_add_string(explainer->dict, symbol);
	if (!offset)
		labels->value[LABEL_LOCK] = labels->value[LABEL_CLASS];
	else if (streq(suffix, LOCK_OTHERS_SUFFIX))
		labels->value[LABEL_LOCK] =
			dict_add_format(explainer->dict, "%s%s", symbol, suffix);
	else
		labels->value[LABEL_LOCK] =
			dict_add_format(explainer->dict, "%s+0x%" PRIx64, symbol, offset);
	return true;
}

static void label(const struct explainer *explainer, const struct raw_lock *raw)
{
	struct sample *sample = sample_of(explainer, raw);
	struct dict *dict = explainer->dict;
	struct labels labels = *dict_labels(dict, sample->labels);
	uint32_t *class = &labels.value[LABEL_CLASS];

	if (*class || !name_by_symbol(explainer, raw, &labels)) {
		const uint64_t *agreed = u64map_find(&explainer->classes, class_key(raw));

		if (!*class || raw->guesses)
			*class = (agreed ? (uint32_t)*agreed : class_by_callers(explainer, raw))
					 ?: *class;
		labels.value[LABEL_LOCK] = dict_add_format(dict, "%s%s", dict_string(dict, *class),
							   dict_string(dict, raw->suffix));
	}
	labels.value[LABEL_CALLER] = caller_of(dict, sample->stack);
	sample->labels = dict_add_labels(dict, &labels);
	for (uint32_t i = 0; i < raw->timing_count; i++)
		explainer->interval->lock_timings.items[raw->first_timing + i].labels =
			sample->labels;
}

static int heaviest_first(const void *a, const void *b, void *explainer)
{
	return COMPARE(sample_of(explainer, b)->value, sample_of(explainer, a)->value);
}

int symbols_explain_locks(struct symbols *symbols, struct interval *interval)
{
	struct explainer explainer = { .symbols = symbols,
				       .interval = interval,
				       .dict = interval->dict };
	int r = 0;

	if (!interval->raw_locks.count)
		return 0;
	qsort_r(interval->raw_locks.items, interval->raw_locks.count, sizeof(struct raw_lock),
		heaviest_first, &explainer);
	vec_foreach(raw, &interval->raw_locks) {
		struct sample *sample = sample_of(&explainer, raw);

		sample->stack = trim(&explainer, sample->stack);
		if (raw->address && r == 0)
			r = agree_on_class(&explainer, raw);
	}
	vec_foreach(raw, &interval->raw_locks)
		label(&explainer, raw);
	vec_free(&interval->raw_locks);
	u64map_free(&explainer.machinery);
	u64map_free(&explainer.classes);
	return interval->dict->failed ? -ENOMEM : r;
}
