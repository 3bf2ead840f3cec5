#include "daemon/enrich/waits.h"

#include <inttypes.h>

#include "daemon/enrich/causes.h"
#include "daemon/enrich/futexes.h"
#include "daemon/enrich/names.h"
#include "daemon/model/waits.h"
#include "lib/u64map.h"

/* The number of innermost frames that say how the thread lost the CPU, not what it was doing. */
static size_t scheduler_frames(const struct dict *dict, const uint32_t *frames, size_t kernel_depth)
{
	size_t count = 0;

	for (size_t i = 0; i < kernel_depth; i++) {
		const char *name = function_of(dict, frames[i]);

		name += strspn(name, "_");
		if (has_any_prefix(name,
				   NAMES("asm_sysvec_", "asm_common_interrupt", "el1h_64_irq")) ||
		    (i == count &&
		     has_any_prefix(name, NAMES("schedule", "io_schedule", "preempt_schedule",
						"cond_resched", "finish_task_switch", "switch_to",
						"exit_to_user_mode", "syscall_exit_to_user_mode",
						"irqentry_exit"))))
			count = i + 1;
	}
	return count;
}

/* Cuts the scheduler's frames off. Returns the cause that the kernel's frames hint at. */
static enum wait_cause read_kernel_stack(struct dict *dict, struct u64map *hints, uint32_t *stack)
{
	enum wait_cause hint = CAUSE_OTHER;
	size_t depth, kernel_depth = 0, cut;
	const uint32_t *frames = dict_stack(dict, *stack, &depth);

	for (; kernel_depth < depth && dict_frame_is_kernel(dict, frames[kernel_depth]);
	     kernel_depth++) {
		uint32_t symbol = dict_frame(dict, frames[kernel_depth])->symbol;
		const uint64_t *known = u64map_find(hints, symbol);
		enum wait_cause cause = known ? *known : wait_hint_of(dict_string(dict, symbol));

		dict->failed |= !known && u64map_set(hints, symbol, cause) < 0;
		hint = MIN(hint, cause);
	}
	cut = scheduler_frames(dict, frames, kernel_depth);
	if (cut && cut < depth)
		*stack = dict_add_stack(dict, frames + cut, depth - cut);
	return hint;
}

/* "PID:SYMBOL[+0xOFFSET]", or else "PID:#ID". */
static void name_futex(const struct address_key *key, struct dict *dict, const struct raw_wait *raw,
		       struct labels *labels)
{
	const char *pid = dict_string(dict, labels->value[LABEL_PID]);
	const struct frame *word = dict_frame(dict, raw->futex_word);
	const char *symbol = function_of(dict, raw->futex_word);
	uint32_t *lock = &labels->value[LABEL_LOCK];

	if (raw->futex_word && word->symbol) {
		labels->value[LABEL_CLASS] = word->symbol;
		*lock = word->offset == word->start
				? dict_add_format(dict, "%s:%s", pid, symbol)
				: dict_add_format(dict, "%s:%s+0x%" PRIx64, pid, symbol,
						  word->offset - word->start);
	} else if (raw->futex_address) {
		uint64_t id = address_id(key, strtoull(pid, NULL, 10), raw->futex_address);

		*lock = dict_add_format(dict, "%s:#%08x", pid, (uint32_t)id);
	}
}

void enrich_waits(const struct address_key *key, struct interval *interval)
{
	static const char *const states[WAIT_STATE_COUNT] = {
		[WAIT_RUNNABLE] = "runnable",
		[WAIT_SLEEPING] = "sleeping",
		[WAIT_UNINTERRUPTIBLE] = "uninterruptible",
		[WAIT_IDLE] = "idle",
		[WAIT_STOPPED] = "stopped",
	};
	__cleanup(u64map_free) struct u64map hints = { 0 }; /* By symbol. */
	struct dict *dict = interval->dict;

	vec_foreach(raw, &interval->raw_waits) {
		struct sample *sample = &interval->samples[SIGNAL_WAITS].items[raw->sample];
		struct labels labels = *dict_labels(dict, sample->labels);
		enum wait_cause hint = read_kernel_stack(dict, &hints, &sample->stack);
		bool in_call = labels.value[LABEL_DURING];
		enum wait_cause cause = wait_cause_of(&raw->facts, hint, in_call);
		bool idle = wait_is_idle(&raw->facts, cause) && !in_call;

		if (cause == CAUSE_FUTEX) {
			struct futex_use use = futex_use_of(dict, sample->stack, &raw->facts);

			labels.value[LABEL_TYPE] = dict_add_string(dict, use.type);
			idle = !in_call &&
			       (use.parked || (!use.contended && raw->facts.flags & WAIT_LONG));
			if (!idle && use.caller != FRAME_UNKNOWN)
				labels.value[LABEL_CALLER] = dict_frame_name(dict, use.caller);
			if (!idle)
				name_futex(key, dict, raw, &labels);
		}
		labels.value[LABEL_STATE] = dict_add_string(dict, states[raw->facts.state]);
		labels.value[LABEL_CAUSE] = dict_add_string(dict, wait_cause_name(cause));
		labels.value[LABEL_IDLE] = idle ? dict_add_string(dict, "yes") : 0;
		sample->labels = dict_add_labels(dict, &labels);
	}
}
