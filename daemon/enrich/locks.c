#include "daemon/enrich/locks.h"

#include <inttypes.h>

#include "daemon/enrich/names.h"
#include "daemon/enrich/tracing.h"
#include "daemon/model/locks.h"
#include "lib/u64map.h"

#define SYMBOL_SIZE 512

/* The kernel keeps its locking code in two sections, except for these on some versions. */
static bool is_locking_frame(struct symbols *symbols, const struct dict *dict, uint32_t frame)
{
	const char *name = function_of(dict, frame);

	if (!dict_frame_is_kernel(dict, frame))
		return false;
	return is_tracing_frame(dict, frame) ||
	       has_any_part(name, NAMES("_lock_slowpath", "rt_mutex_slowlock")) ||
	       has_any_prefix(name, NAMES("_raw_spin_lock", "_raw_read_lock", "_raw_write_lock",
					  "rwsem_down_", "__percpu_down_read", "__down_")) ||
	       symbols_frame_in_section(symbols, dict, frame, "lock") ||
	       symbols_frame_in_section(symbols, dict, frame, "sched");
}

/* Makes the stack start at the function that asked for the lock, and returns that frame. */
static uint32_t trim_to_caller(struct symbols *symbols, struct dict *dict, uint32_t *stack)
{
	size_t depth, skip = 0;
	const uint32_t *frames = dict_stack(dict, *stack, &depth);
	uint32_t caller = FRAME_UNKNOWN;

	if (!depth) {
		*stack = dict_add_stack(dict, &caller, 1);
		return caller;
	}
	/* A BPF program has no name where the kernel does not list them. */
	if (depth > 1 && !*function_of(dict, frames[0]) &&
	    is_locking_frame(symbols, dict, frames[1]))
		skip++;
	while (skip + 1 < depth && is_locking_frame(symbols, dict, frames[skip]))
		skip++;
	caller = frames[skip];
	*stack = dict_add_stack(dict, frames + skip, depth - skip);
	return caller;
}

/* With the offset of the return address, as in the kernel's backtraces. */
static uint32_t caller_label(struct dict *dict, uint32_t caller)
{
	const struct frame *frame = dict_frame(dict, caller);

	if (!frame->symbol || !dict_frame_is_kernel(dict, caller))
		return dict_frame_name(dict, caller);
	return dict_add_format(dict, "%s+0x%" PRIx64, function_of(dict, caller),
			       frame->offset - frame->start + 1);
}

static bool name_static_lock(struct symbols *symbols, struct dict *dict, const struct raw_lock *raw,
			     struct labels *labels)
{
	uint32_t *lock = &labels->value[LABEL_LOCK];
	char symbol[SYMBOL_SIZE];
	uint64_t offset;

	if (symbols_kernel_name(symbols, raw->address, symbol, sizeof(symbol), &offset) < 0)
		return false;
	*lock = labels->value[LABEL_CLASS] = dict_add_string(dict, symbol);
	if (offset && raw->folded)
		*lock = dict_add_format(dict, "%s#other", symbol);
	else if (offset)
		*lock = dict_add_format(dict, "%s+0x%" PRIx64, symbol, offset);
	return true;
}

/* Improves on a class that the collector could not tell, or knew only by its kmalloc cache. */
static uint32_t class_by_caller(struct dict *dict, const struct labels *labels, uint32_t caller)
{
	const char *class = dict_string(dict, labels->value[LABEL_CLASS]);

	if (!*class)
		return dict_add_format(dict, "[lock in %s]",
				       dict_string(dict, dict_frame_name(dict, caller)));
	if (skip_prefix(class, "kmalloc-") && has_suffix(class, "+0x0") &&
	    streq(dict_string(dict, labels->value[LABEL_TYPE]), "mutex") &&
	    has_any_prefix(function_of(dict, caller), NAMES("pipe_", "anon_pipe_")))
		return dict_add_string(dict, "pipe_inode_info.mutex");
	return 0;
}

static void name_lock(const struct address_key *key, struct dict *dict, const struct raw_lock *raw,
		      struct labels *labels)
{
	const char *class = dict_string(dict, labels->value[LABEL_CLASS]);
	uint32_t *lock = &labels->value[LABEL_LOCK];

	if (raw->folded)
		*lock = dict_add_format(dict, "%s#other", class);
	else if (raw->belongs_to)
		*lock = dict_add_format(dict, "%s of %s", class,
					dict_string(dict, raw->belongs_to));
	else
		*lock = dict_add_format(dict, "%s#%08x", class,
					(uint32_t)address_id(key, 0, raw->address));
}

void enrich_locks(struct symbols *symbols, const struct address_key *key, struct interval *interval)
{
	/* By address. A lock has one class whoever called, and the longest waits come first. */
	__cleanup(u64map_free) struct u64map classes = { 0 };
	struct dict *dict = interval->dict;

	vec_foreach(raw, &interval->raw_locks) {
		struct sample *sample = &interval->samples[SIGNAL_LOCKS].items[raw->sample];
		struct labels labels = *dict_labels(dict, sample->labels);
		uint32_t caller = trim_to_caller(symbols, dict, &sample->stack);
		uint32_t *class = &labels.value[LABEL_CLASS];
		uint64_t *known = u64map_slot(&classes, raw->address);

		if (!known) {
			dict->failed = true;
			return;
		}
		if (*class || !name_static_lock(symbols, dict, raw, &labels)) {
			if (!*known || !raw->address)
				*known = class_by_caller(dict, &labels, caller) ?: *class;
			*class = (uint32_t)*known;
			name_lock(key, dict, raw, &labels);
		}
		labels.value[LABEL_CALLER] = caller_label(dict, caller);
		sample->labels = dict_add_labels(dict, &labels);
		for (uint32_t i = 0; i < raw->timing_count; i++)
			interval->lock_timings.items[raw->first_timing + i].labels = sample->labels;
	}
}
