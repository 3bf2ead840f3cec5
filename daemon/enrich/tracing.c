/* How many such frames there are depends on the kernel and on who else traces, so names decide. */
#include "daemon/enrich/tracing.h"

#include "daemon/enrich/names.h"

#define MAX_DEPTH 512

bool is_tracing_frame(const struct dict *dict, uint32_t frame)
{
	const char *const *prefixes = NAMES(
		"bpf_prog_", "bpf_trampoline_", "bpf_trace_run", "bpf_get_stack", "__bpf_get_stack",
		"__bpf_trace_", "__traceiter_", "perf_trace_", "perf_syscall_", "trace_syscall_e",
		"trace_contention_", "trace_event_raw_event_", "trace_call_bpf",
		"syscall_trace_enter", "syscall_exit_work", "syscall_exit_to_user_mode");

	return dict_frame_is_kernel(dict, frame) &&
	       (has_any_prefix(function_of(dict, frame), prefixes) ||
		streq(dso_of(dict, frame), "[bpf]"));
}

/* The kernel gives the place of a tracepoint twice: as itself, then as a return address. */
static bool is_repeated(const struct dict *dict, uint32_t first, uint32_t second)
{
	const struct frame *a = dict_frame(dict, first), *b = dict_frame(dict, second);

	return dict_frame_is_kernel(dict, first) && a->object == b->object &&
	       a->offset == b->offset + 1;
}

static bool is_trampoline(const struct dict *dict, uint32_t id)
{
	return dict_frame_is_kernel(dict, id) &&
	       skip_prefix(function_of(dict, id), "bpf_trampoline_");
}

/*
 * A function that is timed by fexit calls a trampoline, which calls the function's body. Both outer
 * frames go. A sample in the trampoline itself keeps them: that time is the probe's.
 */
static uint32_t drop_trampolines(struct dict *dict, uint32_t stack)
{
	size_t depth, kept = 0;
	const uint32_t *frames = dict_stack(dict, stack, &depth);
	uint32_t rest[MAX_DEPTH];

	if (depth > MAX_DEPTH)
		return stack;
	for (size_t i = 0; i < depth; i++) {
		if (!kept || !is_trampoline(dict, frames[i]) ||
		    is_tracing_frame(dict, frames[i - 1]))
			rest[kept++] = frames[i];
		else if (i + 1 < depth && dict_frame(dict, frames[i + 1])->symbol ==
						  dict_frame(dict, frames[i - 1])->symbol)
			i++;
	}
	return kept < depth ? dict_add_stack(dict, rest, kept) : stack;
}

static uint32_t trim(struct dict *dict, uint32_t stack)
{
	size_t depth, cut = 0;
	const uint32_t *frames = dict_stack(dict, stack, &depth);

	if (depth > 1 && is_repeated(dict, frames[0], frames[1]))
		cut++;
	while (cut < depth && is_tracing_frame(dict, frames[cut]))
		cut++;
	return drop_trampolines(dict,
				cut ? dict_add_stack(dict, frames + cut, depth - cut) : stack);
}

static bool has_trampolines(const struct dict *dict)
{
	for (uint32_t frame = 0; frame < dict->frames.count; frame++)
		if (is_trampoline(dict, frame))
			return true;
	return false;
}

void tracing_trim(struct interval *interval)
{
	bool trampolines = has_trampolines(interval->dict);

	vec_foreach(call, &interval->calls)
		call->stack = trim(interval->dict, call->stack);
	vec_foreach(event, &interval->probe_events)
		event->stack = trim(interval->dict, event->stack);
	vec_foreach(event, &interval->events)
		event->stack = trim(interval->dict, event->stack);
	for (size_t signal = 0; signal < SIGNAL_COUNT; signal++) {
		vec_foreach(sample, &interval->samples[signal]) {
			if (signals[signal].traced)
				sample->stack = trim(interval->dict, sample->stack);
			else if (trampolines)
				sample->stack = drop_trampolines(interval->dict, sample->stack);
		}
	}
}
