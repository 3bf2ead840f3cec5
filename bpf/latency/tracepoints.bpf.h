/*
 * One program for every tracepoint. Its attach cookie names a probe, whose plan says where in the
 * event's record the key, the values and the result are.
 */
#pragma once

#include "bpf/latency/keyed.bpf.h"

static __always_inline const char *field_string(__u64 record, const struct field_location *field)
{
	__u32 location = 0;

	if (field->kind == FIELD_CHARS)
		return (const char *)(record + field->offset);
	bpf_probe_read_kernel(&location, sizeof(location), (const void *)(record + field->offset));
	return (const char *)(record + (location & 0xffff));
}

/* A number, or the first seven bytes of a string. */
static __always_inline __u64 field_read(__u64 record, const struct field_location *field)
{
	__u32 spare = (64 - field->size * 8) & 63;
	__u64 value = 0;

	if (field->kind >= FIELD_CHARS) {
		bpf_probe_read_kernel_str(&value, sizeof(value), field_string(record, field));
		return value;
	}
	/* Records lie in a buffer of several pages, so reading past a short field is safe. */
	value = PEEK_AT((const __u64 *)(record + field->offset)) << spare;
	return field->kind == FIELD_SIGNED ? (__u64)((__s64)value >> spare) : value >> spare;
}

/* Global, so that the verifier goes through the kinds of field once. */
__noinline int field_store(__u64 record, const struct field_location *field, __u64 *to)
{
	if (field && to)
		*to = field_read(record, field);
	return 0;
}

__noinline int event_key(__u64 record, const struct event_layout *layout, struct hit *hit)
{
	__u64 value = 0;

	if (!layout || !hit)
		return 0;
	for (int i = 0; i < KEY_FIELDS && layout->key[i].kind; i++) {
		field_store(record, &layout->key[i], &value);
		hit->key = hash_add(hit->key + 1, value);
	}
	return 0;
}

__noinline int event_values(__u64 record, const struct event_layout *layout,
			    struct call_values *values)
{
	if (!layout || !values)
		return 0;
	for (int i = 0; i < VALUE_NUMBERS; i++)
		if (layout->number[i].kind)
			field_store(record, &layout->number[i], &values->number[i]);
	if (layout->text.kind)
		bpf_probe_read_kernel_str(values->text, sizeof(values->text),
					  field_string(record, &layout->text));
	return 0;
}

static __always_inline void event_result(__u64 record, const struct probe_plan *plan,
					 const struct event_layout *layout,
					 struct call_measure *measure)
{
	if (!layout->result.kind)
		return;
	field_store(record, &layout->result, (__u64 *)&measure->result);
	if (plan->flags & PLAN_NEGATED && measure->result > 0)
		measure->result = -measure->result;
	measure->has_result = true;
}

/* The kernel puts a pointer to the tracepoint's registers in place of the record's header. */
static __always_inline __u64 event_stack_pointer(__u64 record)
{
	const void *regs = PEEK_AT((const void *const *)record);

	return PEEK_AT(arch_stack_pointer_in(regs));
}

static __always_inline void pair_begin(__u64 record, struct probe_plan *plan, struct hit *hit)
{
	struct thread_calls *calls = calls_for_start(plan);
	struct open_call *call;

	if (!calls)
		return;
	if (plan->flags & PLAN_FALLBACK)
		calls->handled++;
	if (plan->nesting == NEST_KERNEL)
		hit->sp = event_stack_pointer(record);
	if (plan->enter.key[0].kind)
		event_key(record, &plan->enter, hit);
	call = call_prepare(calls, plan, hit);
	if (!call)
		return;
	if (plan->flags & PLAN_VALUES_AT_START)
		event_values(record, &plan->enter, &call->values);
	call_start(calls, call);
}

static __always_inline void pair_end(void *ctx, __u64 record, struct probe_plan *plan,
				     struct hit *hit, struct call_measure *measure)
{
	struct thread_calls *calls = calls_of(bpf_get_current_task_btf(), false);
	struct open_call *call;
	__u32 depth;

	if (calls) {
		if (plan->flags & PLAN_FALLBACK)
			calls->handled++;
		if (plan->exit.key[0].kind)
			event_key(record, &plan->exit, hit);
	}
	depth = call_match(calls, plan, hit, measure);
	if (!calls || !depth)
		return;
	call = call_at(calls, depth - 1);
	if (call && plan->flags & PLAN_VALUES_AT_END)
		event_values(record, &plan->exit, &call->values);
	event_result(record, plan, &plan->exit, measure);
	call_finish(ctx, calls, plan, depth, measure, STACK_KERNEL | STACK_USER);
}

SEC("tracepoint")
int thread_pair(void *ctx)
{
	__u64 cookie = bpf_get_attach_cookie(ctx), record = plain_address(ctx);
	struct hit hit = { .probe = COOKIE_PROBE(cookie) };
	struct probe_plan *plan = plan_hit(hit.probe);
	struct call_measure measure = {};

	if (plan && cookie & COOKIE_EXIT)
		pair_end(ctx, record, plan, &hit, &measure);
	else if (plan)
		pair_begin(record, plan, &hit);
	return 1; /* 0 would hide the event from perf. */
}

/*
 * The kernel skips classic programs on a CPU where any task is in the middle of a system call on a
 * map, and a preemptible kernel may leave it there for milliseconds. Raw programs run regardless.
 * This one follows thread_pair() and does its work, without the fields, when it was skipped.
 */
SEC("raw_tp")
int pair_fallback(void *ctx)
{
	struct thread_calls *calls = calls_of(bpf_get_current_task_btf(), false);
	struct call_measure measure = {};
	struct probe_plan *plan;
	struct hit hit = { .sp = plain_address(ctx), .flags = CALL_NO_FIELDS };
	__u64 cookie = bpf_get_attach_cookie(ctx);

	hit.probe = COOKIE_PROBE(cookie);
	if (!is_our_turn(bpf_map_lookup_elem(&plans, &hit.probe)))
		return 0;
	if (calls && calls->handled) {
		calls->handled--;
		return 0;
	}
	plan = plan_hit(hit.probe);
	if (!plan)
		return 0;
	if (cookie & COOKIE_EXIT)
		thread_call_end(ctx, plan, &hit, &measure, 0);
	else
		thread_call_begin(plan, &hit);
	return 0;
}

SEC("tracepoint")
int keyed_pair(void *ctx)
{
	__u64 cookie = bpf_get_attach_cookie(ctx), record = plain_address(ctx);
	struct hit hit = { .probe = COOKIE_PROBE(cookie) };
	struct probe_plan *plan = plan_hit(hit.probe);
	struct pending_key key = { .probe = hit.probe };
	struct call_measure measure = {};
	struct pending_call *begun;

	if (!plan)
		return 1;
	event_key(record, cookie & COOKIE_EXIT ? &plan->exit : &plan->enter, &hit);
	key.key = hit.key;
	if (!(cookie & COOKIE_EXIT)) {
		begun = keyed_prepare(ctx, plan, &key);
		if (begun) {
			event_values(record, &plan->enter, &begun->call.values);
			begun->call.start_ns = bpf_ktime_get_ns();
		}
		return 1;
	}
	begun = bpf_map_lookup_elem(&pending, &key);
	if (!begun) {
		count_lone_keyed_end(plan);
		return 1;
	}
	event_values(record, &plan->exit, &begun->call.values);
	event_result(record, plan, &plan->exit, &measure);
	keyed_finish(&key, begun, &measure);
	return 1;
}

/* This is a separate function, since its caller needs the BPF stack for stack_capture(). */
__noinline int tally_event(__u64 record, __u32 probe, __u32 side, __u64 stack)
{
	struct probe_plan *plan = bpf_map_lookup_elem(&plans, &probe);
	struct call_measure measure = { .side = side };
	struct call_values values = {};
	struct call_origin origin = {};

	if (!plan)
		return 0;
	origin_of_current(&origin);
	origin.stack = stack;
	__builtin_memcpy(measure.during, origin.during, sizeof(measure.during));
	event_values(record, &plan->enter, &values);
	event_result(record, plan, &plan->enter, &measure);
	return tally_call(probe, &values, &measure, &origin);
}

SEC("tracepoint")
int single_event(void *ctx)
{
	__u32 probe = bpf_get_attach_cookie(ctx), side = 0;
	struct probe_plan *plan = plan_hit(probe);
	struct gate *gate;
	__u64 stack;

	if (!plan || !task_in_scope(bpf_get_current_task_btf()) || !(gate = gate_enter(&side)))
		return 1;
	if (!leave_untimed(plan, probe)) {
		stack = stack_capture(ctx, stack_flags_in(context_current()));
		tally_event(plain_address(ctx), probe, side, stack);
	}
	gate_leave(gate);
	return 1;
}
