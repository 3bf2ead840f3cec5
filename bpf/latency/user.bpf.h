/*
 * User functions. One program runs at the entry and at every instruction that may leave the
 * function (include/bpf/probe_sites.h), and writes nothing to the process. An end belongs to the
 * start that had the same stack pointer and the same return address.
 *
 * A call is kept with its thread's other calls while the thread is inside it. It is kept in the
 * map of pending calls once the thread has switched to another stack, and always in Go.
 */
#pragma once

#include "bpf/arch/arch.bpf.h"
#include "bpf/latency/keyed.bpf.h"
#include "include/bpf/probe_sites.h"

/* By attach cookie. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 2048);
	__type(key, __u64);
	__type(value, struct indirect_jump);
} indirect_jumps SEC(".maps");

/* Whether the current thread is about to jump out of the function. */
__noinline int jump_leaves(__u64 cookie)
{
	struct indirect_jump *jump = bpf_map_lookup_elem(&indirect_jumps, &cookie);
	__u64 distance;

	if (!jump || !arch_indirect_distance(jump, &distance))
		return false;
	for (int i = 0; i < JUMP_RANGES; i++)
		if (distance - jump->inside[i].start < jump->inside[i].size)
			return false;
	return true;
}

/* Whether the instruction of a site will exit or restart this time. */
static __always_inline bool site_is_taken(const struct arch_regs *regs, __u64 cookie)
{
	if (COOKIE_SITE_FLAGS(cookie) & SITE_CONDITIONAL)
		return arch_condition_holds(regs, COOKIE_CONDITION(cookie));
	return !(COOKIE_SITE_FLAGS(cookie) & SITE_INDIRECT) || jump_leaves(cookie);
}

/* Marks, or unmarks, the call at this frame as about to pass its entry again. True if it was. */
__noinline int user_call_restarts(const struct hit *hit, __u32 restarts)
{
	struct thread_calls *calls = calls_of(bpf_get_current_task_btf(), false);
	struct open_call *call;
	struct pending_key key;
	__u32 depth, was;

	if (!hit)
		return false;
	key = user_call_key(hit->probe, hit->goroutine, hit->sp);
	depth = calls && calls->depth && !hit->goroutine ? calls_find(calls, hit) : 0;
	call = calls && depth ? call_at(calls, depth - 1) : bpf_map_lookup_elem(&pending, &key);
	if (!call)
		return false;
	was = call->flags & CALL_RESTARTS;
	call->flags = (call->flags & ~CALL_RESTARTS) | (restarts ? CALL_RESTARTS : 0);
	return was ? true : false;
}

static __always_inline void go_call_begin(void *ctx, struct probe_plan *plan, const struct hit *hit)
{
	struct pending_key key = user_call_key(hit->probe, hit->goroutine, hit->sp);
	struct pending_call *begun = collection_paused() ? NULL : pending_open(plan, &key);

	if (!begun)
		return;
	labels_of_current(&begun->origin.task, CONTEXT_USER);
	begun->call.flags = hit->flags | (leave_untimed(plan, hit->probe) ? CALL_UNTIMED : 0);
	if (stack_allowed(plan, bpf_ktime_get_ns(), START_STACKS_PER_SECOND))
		begun->origin.stack = stack_capture(ctx, STACK_USER | STACK_NO_FRAME);
	begun->goroutine = hit->goroutine;
	begun->call.key = hit->key;
	begun->call.sp = hit->sp;
	begun->call.nesting = NEST_USER;
	begun->call.start_ns = bpf_ktime_get_ns();
}

/* Ends a call that is not among its thread's. False if there is none. */
static __always_inline bool pending_user_call_end(void *ctx, struct probe_plan *plan,
						  const struct hit *hit,
						  struct call_measure *measure)
{
	struct pending_key key = user_call_key(hit->probe, hit->goroutine, hit->sp);
	struct open_call *call = bpf_map_lookup_elem(&pending, &key);

	if (!call || call->key != hit->key || !plan_of_call(call))
		return false;
	measure->duration_ns = bpf_ktime_get_ns() - call->start_ns;
	call_record(ctx, plan, call, measure, STACK_USER | STACK_NO_FRAME);
	if (call->sampled)
		report_duration(call->probe, call->serial, measure->duration_ns);
	bpf_map_delete_elem(&pending, &key);
	return true;
}

static __always_inline void user_call_end(void *ctx, struct probe_plan *plan, const struct hit *hit,
					  bool expected)
{
	struct thread_calls *calls =
		hit->goroutine ? NULL : calls_of(bpf_get_current_task_btf(), false);
	struct call_measure measure = {};

	if (calls && calls_acquire(calls)) {
		__u32 depth = call_measure_end(calls, hit, &measure);

		if (depth) {
			call_finish(ctx, calls, plan, depth, &measure, STACK_USER | STACK_NO_FRAME);
			return;
		}
		calls_release(calls);
	}
	/* A call that found no room has been counted as lost. */
	if (!pending_user_call_end(ctx, plan, hit, &measure) && expected &&
	    !(calls && calls->too_deep))
		count_lone_end(plan);
}

SEC("uprobe")
int user_function(struct arch_regs *ctx)
{
	__u64 cookie = bpf_get_attach_cookie(ctx), stack_top = 0;
	struct hit hit = { .probe = COOKIE_PROBE(cookie), .sp = *arch_stack_pointer_in(ctx) };
	struct probe_plan *plan = plan_hit(hit.probe);
	__u32 site = COOKIE_SITE_FLAGS(cookie);

	if (!plan || !task_in_scope(bpf_get_current_task_btf()))
		return 0;
	hit.key = arch_return_address(ctx);
	hit.flags = site & SITE_LINKS_FRAME ? CALL_LINKS_FRAME : 0;
	if (site & SITE_GO) { /* Its stack may move, but a frame keeps its distance from the top. */
		hit.goroutine = arch_goroutine(ctx);
		bpf_probe_read_user(&stack_top, sizeof(stack_top),
				    (void *)(hit.goroutine + GO_G_STACK_TOP));
		hit.sp -= stack_top;
	}
	if (site & SITE_ENTRY && !user_call_restarts(&hit, false)) {
		if (hit.goroutine)
			go_call_begin(ctx, plan, &hit);
		else
			thread_call_begin(plan, &hit);
	}
	if (!(site & (SITE_EXIT | SITE_RESTART)) || !site_is_taken(ctx, cookie))
		return 0;
	if (site & SITE_RESTART)
		user_call_restarts(&hit, true);
	else
		user_call_end(ctx, plan, &hit, site & SITE_OWN_RETURN);
	return 0;
}
