/*
 * Calls that begin and end on one thread. Each thread has a stack of them, which only it changes,
 * except that the daemon voids a call that can no longer end. A void call has probe 0, and is
 * popped when it comes to the top.
 */
#pragma once

#include "bpf/latency/clocks.bpf.h"
#include "bpf/latency/tally.bpf.h"
#include "bpf/stacks/stack.bpf.h"

#define SLOW_STACKS_PER_SECOND 250

static const struct pending_call no_pending_call;

static __always_inline struct thread_calls *calls_of(struct task_struct *task, bool create)
{
	__u32 zero = 0;

	if (!task->pid)
		return bpf_map_lookup_elem(&idle_calls, &zero);
	return bpf_task_storage_get(&shared_calls, task, NULL,
				    create ? BPF_LOCAL_STORAGE_GET_F_CREATE : 0);
}

static __always_inline struct pending_key deep_key(__u32 depth)
{
	return (struct pending_key){ .key = bpf_get_current_task(), .depth = depth };
}

static __always_inline struct open_call *call_at(struct thread_calls *calls, __u64 depth)
{
	struct pending_key key;

	asm volatile("" : "+r"(depth)); /* Makes the checked register the one that indexes. */
	if (depth < CALLS_INLINE)
		return &calls->call[depth];
	key = deep_key(depth);
	return bpf_map_lookup_elem(&pending, &key);
}

/* The probes of the outermost calls below `depth`. */
static __always_inline void calls_enclosing(const struct thread_calls *calls, __u32 depth,
					    __u16 *during)
{
#pragma unroll
	for (__u32 i = 0; i < CALL_MARK_DEPTH; i++)
		during[i] = calls->call[i].probe & (__s32)(i - depth) >> 31;
}

static __always_inline void calls_pop(struct thread_calls *calls)
{
	__u32 depth = calls->depth - 1;

	calls->depth = depth;
	calls->too_deep = 0;
	if (depth >= CALLS_INLINE) {
		struct pending_key key = deep_key(depth);

		bpf_map_delete_elem(&pending, &key);
	}
}

/* A call's plan, unless its probe has gone since the call began. */
static __always_inline struct probe_plan *plan_of_call(const struct open_call *call)
{
	__u32 probe = call->probe;
	struct probe_plan *plan = bpf_map_lookup_elem(&plans, &probe);

	return plan && plan->flags & PLAN_ACTIVE && call->start_ns >= plan->since_ns ? plan : NULL;
}

/* Voids a call whose end will never come. */
static __always_inline void call_abandon(struct open_call *call)
{
	struct probe_plan *plan = plan_of_call(call);

	if (plan && !(call->flags & CALL_UNTIMED))
		count_unmatched(plan);
	call->probe = 0;
}

/* Adds an empty call to the map of pending calls. One that had its key will never end. */
static __always_inline struct pending_call *pending_open(struct probe_plan *plan,
							 const struct pending_key *key)
{
	struct pending_call *begun = map_slot(&pending, key, &no_pending_call);

	if (!begun) {
		count_lost(plan, LATENCY_PENDING_FULL);
		return NULL;
	}
	if (begun->call.start_ns) {
		call_abandon(&begun->call);
		*begun = no_pending_call;
	}
	begun->call.probe = key->probe;
	return begun;
}

static __always_inline struct pending_key user_call_key(__u32 probe, __u64 goroutine, __u64 sp)
{
	__u64 hash = hash_add(hash_add(bpf_get_current_pid_tgid() >> 32, 0), goroutine);

	return (struct pending_key){ .key = hash_add(hash, sp), .probe = probe };
}

/*
 * Voids a call that the current thread is no longer inside. A user function whose frame is intact
 * may be a suspended coroutine's, so it moves to the pending calls, where its end can find it.
 */
__noinline int call_set_aside(struct open_call *call)
{
	struct probe_plan *plan = call ? plan_of_call(call) : NULL;
	struct pending_call *suspended;
	struct pending_key key;

	if (!call)
		return 0;
	if (!plan || call->nesting != NEST_USER || frame_is_overwritten(call)) {
		call_abandon(call);
		return 0;
	}
	key = user_call_key(call->probe, 0, call->sp);
	suspended = pending_open(plan, &key);
	if (suspended) {
		suspended->origin.task.pid = bpf_get_current_pid_tgid() >> 32;
		suspended->call = *call;
	}
	call->probe = 0;
	return 0;
}

struct calls_walk {
	struct thread_calls *calls;
	struct hit hit;
	__u32 nesting;
	__u32 depth;
};

/* Whether the start of a call shows that the one on top is over, though its end was not seen. */
static __always_inline bool superseded(const struct open_call *top, const struct calls_walk *walk)
{
	bool again = top->probe == walk->hit.probe && top->sp == walk->hit.sp;

	switch (walk->nesting) {
	case NEST_KERNEL: /* Only calls on the task's own stack can be compared by depth. */
		return again ||
		       (top->entry_tag && top->probe == walk->hit.probe && top->sp < walk->hit.sp &&
			!((top->flags | walk->hit.flags) & CALL_NO_FIELDS));
	case NEST_SYSCALL:
		return top->nesting == NEST_KERNEL || top->nesting == NEST_SYSCALL;
	case NEST_USER:
		return again;
	default:
		return false;
	}
}

static long prune_step(__u32 step, void *data)
{
	struct calls_walk *walk = data;
	struct open_call *top;

	if (!walk->calls->depth)
		return 1;
	top = call_at(walk->calls, walk->calls->depth - 1);
	if (top) {
		if (!plan_of_call(top) || superseded(top, walk))
			call_abandon(top);
		else if (call_was_left(top, bpf_get_current_task_btf()))
			call_set_aside(top);
		else
			return 1;
	}
	calls_pop(walk->calls);
	return 0;
}

/* Pops the calls that are void, and those that a new call of this nesting supersedes. */
__noinline int calls_prune(struct thread_calls *calls, const struct hit *hit, __u32 nesting)
{
	struct calls_walk walk = { .calls = calls, .nesting = nesting };

	if (!calls)
		return 0;
	if (hit)
		walk.hit = *hit;
	bpf_loop(CALLS_MAX, prune_step, &walk, 0);
	return 0;
}

static __always_inline bool call_matches(const struct open_call *call, const struct hit *hit)
{
	if (call->probe != hit->probe)
		return false;
	if (call->nesting == NEST_USER)
		return call->sp == hit->sp && call->key == hit->key;
	return call->key == hit->key || (call->flags | hit->flags) & CALL_NO_FIELDS;
}

static long find_step(__u32 step, void *data)
{
	struct calls_walk *walk = data;
	__u32 depth = walk->calls->depth - step;
	struct open_call *call = call_at(walk->calls, depth - 1);

	if (!call || !call_matches(call, &walk->hit))
		return 0;
	walk->depth = depth;
	return 1;
}

/* The depth, from 1, of the innermost call that this hit ends; or 0. */
__noinline int calls_find(struct thread_calls *calls, const struct hit *hit)
{
	struct calls_walk walk = { .calls = calls };

	if (!calls || !hit)
		return 0;
	walk.hit = *hit;
	bpf_loop(calls->depth, find_step, &walk, 0);
	return walk.depth;
}

/* A call cannot outlive the one that it is inside, unless both are the same stretch of code. */
static long inner_step(__u32 step, void *data)
{
	struct calls_walk *walk = data;
	struct open_call *call = call_at(walk->calls, walk->depth + step);

	if (call && call->nesting != NEST_FREE && call->sp != walk->hit.sp)
		call_set_aside(call);
	return 0;
}

static long shift_step(__u32 step, void *data)
{
	struct calls_walk *walk = data;
	__u64 depth = walk->depth + step - 1;

	asm volatile("" : "+r"(depth));
	if (depth >= CALLS_INLINE - 1)
		return 1;
	walk->calls->call[depth] = walk->calls->call[depth + 1];
	return 0;
}

/* Takes out a call that has ended although it is not the innermost. */
__noinline int calls_remove_outer(struct thread_calls *calls, __u32 depth)
{
	struct calls_walk walk = { .calls = calls, .depth = depth };
	struct open_call *call;

	if (!calls || !(call = call_at(calls, depth - 1)))
		return 0;
	walk.hit.sp = call->sp;
	if (call->nesting != NEST_FREE)
		bpf_loop(calls->depth - depth, inner_step, &walk, 0);
	call->probe = 0;
	if (calls->depth <= CALLS_INLINE) {
		bpf_loop(calls->depth - depth, shift_step, &walk, 0);
		calls_pop(calls);
	}
	return calls_prune(calls, NULL, NEST_FREE);
}

static long abandon_step(__u32 step, void *data)
{
	struct calls_walk *walk = data;
	struct open_call *call = call_at(walk->calls, step);

	if (call && walk->nesting & 1U << (call->nesting & 7))
		call_abandon(call);
	return 0;
}

/* Gives up the current thread's calls of some nestings, one bit for each. */
static __always_inline void calls_abandon(__u32 nestings)
{
	struct calls_walk walk = { .nesting = nestings };

	walk.calls = calls_of(bpf_get_current_task_btf(), false);
	if (!walk.calls || !walk.calls->depth)
		return;
	walk.calls->busy = true;
	barrier();
	bpf_loop(walk.calls->depth, abandon_step, &walk, 0);
	calls_prune(walk.calls, NULL, NEST_FREE);
	barrier();
	walk.calls->busy = false;
}

/* Makes room for a call past CALLS_INLINE. */
__noinline int calls_deepen(struct thread_calls *calls, __u32 context)
{
	struct pending_call *deep;
	struct pending_key key;

	if (!calls || calls->depth >= CALLS_MAX || calls->too_deep)
		return false;
	key = deep_key(calls->depth);
	deep = map_slot(&pending, &key, &no_pending_call);
	if (!deep)
		return false;
	labels_of_current(&deep->origin.task, context);
	calls_enclosing(calls, CALLS_INLINE, deep->origin.during);
	deep->origin.tid = (__u32)bpf_get_current_pid_tgid();
	return true;
}

/* Keeps out a probe that fires in the middle of this one, in an interrupt or in a helper. */
static __always_inline bool calls_acquire(struct thread_calls *calls)
{
	if (READ_ONCE(calls->busy))
		return false;
	calls->busy = true;
	barrier();
	return true;
}

static __always_inline void calls_release(struct thread_calls *calls)
{
	barrier();
	calls->busy = false;
}

/* The current thread's calls, for one to begin. NULL if it is not to be watched. */
static __always_inline struct thread_calls *calls_for_start(struct probe_plan *plan)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread_calls *calls;

	if (!task_in_scope(task) || collection_paused())
		return NULL;
	calls = calls_of(task, !(plan->flags & PLAN_ANY_CONTEXT));
	if (!calls)
		count_lost(plan, LATENCY_NO_STORAGE);
	return calls;
}

/* Prepares the next call of the stack. Fill in its values, then call_start(). */
static __always_inline struct open_call *call_prepare(struct thread_calls *calls,
						      struct probe_plan *plan, struct hit *hit)
{
	struct open_call *call;

	if (!calls_acquire(calls)) {
		count_lost(plan, LATENCY_REENTERED);
		return NULL;
	}
	if (calls->depth)
		calls_prune(calls, hit, plan->nesting);
	if (calls->depth >= CALLS_INLINE && !calls_deepen(calls, context_of(plan))) {
		calls->too_deep = calls->too_deep_probe == hit->probe ? calls->too_deep + 1 : 1;
		calls->too_deep_probe = hit->probe;
		count_lost(plan, LATENCY_TOO_DEEP);
		calls_release(calls);
		return NULL;
	}
	if (leave_untimed(plan, hit->probe))
		hit->flags |= CALL_UNTIMED;
	/* An untimed call is kept if its end could be taken for another's, or its start repeat. */
	call = NULL;
	if (!(hit->flags & CALL_UNTIMED) || calls->depth || plan->nesting == NEST_USER)
		call = call_at(calls, calls->depth);
	if (!call) {
		calls_release(calls);
		return NULL;
	}
	call->key = hit->key;
	call->sp = hit->sp;
	call->probe = hit->probe;
	call->nesting = plan->nesting;
	call->flags = hit->flags;
	call->sampled = false;
	call->entry_tag = plan->nesting == NEST_KERNEL && !(plan->flags & PLAN_ANY_CONTEXT)
				  ? kernel_entry_tag(bpf_get_current_task_btf())
				  : 0;
	__builtin_memset(&call->values, 0, sizeof(call->values));
	return call;
}

static __always_inline void call_start(struct thread_calls *calls, struct open_call *call)
{
	struct task_struct *task = bpf_get_current_task_btf();

	clocks_start(call, task);
	call->start_ns = bpf_ktime_get_ns();
	call->serial = hash_add(task->pid, call->start_ns);
	barrier();
	calls->depth++;
	calls_release(calls);
}

/* Begins a call that has no fields. */
static __always_inline void thread_call_begin(struct probe_plan *plan, struct hit *hit)
{
	struct thread_calls *calls = calls_for_start(plan);
	struct open_call *call = calls ? call_prepare(calls, plan, hit) : NULL;

	if (call)
		call_start(calls, call);
}

/* Sets the duration and its split, and returns the depth of the call that ends here, or 0. */
__noinline int call_measure_end(struct thread_calls *calls, const struct hit *hit,
				struct call_measure *measure)
{
	__u64 now = bpf_ktime_get_ns();
	struct open_call *call;
	__u32 depth;

	if (!calls || !hit || !measure || !calls->depth)
		return 0;
	depth = calls->depth;
	call = call_at(calls, depth - 1);
	if (!call || !call_matches(call, hit)) {
		depth = calls_find(calls, hit);
		call = depth ? call_at(calls, depth - 1) : NULL;
	}
	if (!call || !plan_of_call(call))
		return 0;
	call->flags |= hit->flags;
	measure->duration_ns = now - call->start_ns;
	clocks_split(call, bpf_get_current_task_btf(), 0, measure);
	calls_enclosing(calls, depth - 1, measure->during);
	return depth;
}

/* The depth of the call that ends here, or 0. After a depth, call_finish() must follow. */
static __always_inline __u32 call_match(struct thread_calls *calls, struct probe_plan *plan,
					const struct hit *hit, struct call_measure *measure)
{
	__u32 depth = 0;

	if (calls) {
		if (!calls_acquire(calls))
			return 0;
		if (calls->too_deep && calls->too_deep_probe == hit->probe) {
			calls->too_deep--;
			calls_release(calls);
			return 0;
		}
		depth = call_measure_end(calls, hit, measure);
		if (depth)
			return depth;
		calls_release(calls);
	}
	if (!(hit->flags & CALL_NO_FIELDS) && task_in_scope(bpf_get_current_task_btf()))
		count_lone_end(plan);
	return 0;
}

static __always_inline void call_record(void *ctx, struct probe_plan *plan, struct open_call *call,
					struct call_measure *measure, __u32 stack_flags)
{
	struct gate *gate = call->flags & CALL_UNTIMED ? NULL : gate_enter(&measure->side);
	__u64 stack = 0;

	if (!gate)
		return;
	measure->context = context_of(plan);
	if (is_interrupt(measure->context)) {
		__builtin_memset(measure->during, 0, sizeof(measure->during));
		stack_flags &= STACK_KERNEL;
	}
	if (call->flags & CALL_NO_FIELDS)
		count(LATENCY_NO_FIELDS);
	tally_call(call->probe, &call->values, measure, NULL);
	if (joins_slowest(call->probe, measure->side, measure->duration_ns)) {
		if (stack_flags && stack_allowed(plan, call->start_ns + measure->duration_ns,
						 SLOW_STACKS_PER_SECOND))
			stack = stack_capture(ctx, stack_flags);
		report_slow_call(call, measure, NULL, stack);
	}
	gate_leave(gate);
}

static __always_inline void call_finish(void *ctx, struct thread_calls *calls,
					struct probe_plan *plan, __u32 depth,
					struct call_measure *measure, __u32 stack_flags)
{
	struct open_call *call = call_at(calls, depth - 1);

	if (call)
		call_record(ctx, plan, call, measure, stack_flags);
	/* This comes last, since a sample may be taken while the call is being recorded. */
	if (call && READ_ONCE(call->sampled))
		report_duration(call->probe, call->serial, measure->duration_ns);
	if (depth == calls->depth)
		calls_pop(calls);
	else
		calls_remove_outer(calls, depth);
	calls_release(calls);
}

/* Ends a call whose end has no fields but the result, which is in `measure` already. */
static __always_inline void thread_call_end(void *ctx, struct probe_plan *plan,
					    const struct hit *hit, struct call_measure *measure,
					    __u32 stack_flags)
{
	struct thread_calls *calls = calls_of(bpf_get_current_task_btf(), false);
	__u32 depth = call_match(calls, plan, hit, measure);

	if (calls && depth)
		call_finish(ctx, calls, plan, depth, measure, stack_flags);
}
