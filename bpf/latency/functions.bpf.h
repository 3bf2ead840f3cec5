/* System calls and kernel functions. */
#pragma once

#include "bpf/latency/thread.bpf.h"

#define SIGKILL 9
#define ERESTARTSYS 512
#define ERESTART_RESTARTBLOCK 516

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	unsigned long sig[1];
} sigset_t___latency;

struct sigpending___latency {
	sigset_t___latency signal;
};

struct task_struct___latency {
	struct sigpending___latency pending;
};

#pragma clang attribute pop

static __always_inline __u32 route_of_syscall(__u64 number)
{
	bool is_32_bit = arch_syscall_is_32_bit(bpf_get_current_task_btf());

	if (number >= SYSCALL_NUMBERS)
		return ROUTE_NONE;
	return (is_32_bit ? ROUTE_SYSCALLS_32_BIT : ROUTE_SYSCALLS) + number;
}

/* The kernel ends an execveat that succeeds under the number of execve. */
__noinline int probe_of_exec(__u32 route)
{
	struct thread_calls *calls = calls_of(bpf_get_current_task_btf(), false);
	struct hit hit = { .probe = probe_at(ROUTE_SYSCALLS + ARCH_EXECVEAT) };

	return calls && hit.probe && calls_find(calls, &hit) ? hit.probe : probe_at(route);
}

static __always_inline __u32 probe_of_syscall_end(__u64 number)
{
	__u32 route = route_of_syscall(number);

	if (route == ROUTE_SYSCALLS + ARCH_EXECVE ||
	    route == ROUTE_SYSCALLS_32_BIT + ARCH_EXECVE_32_BIT)
		return probe_of_exec(route);
	return probe_at(route);
}

/* A call that never comes back is counted at its start, with no duration. */
__noinline int tally_call_without_return(__u32 probe)
{
	struct call_measure measure = { .context = CONTEXT_KERNEL };
	struct call_values values = {};
	struct gate *gate;

	if (!task_in_scope(bpf_get_current_task_btf()) || !(gate = gate_enter(&measure.side)))
		return 0;
	tally_call(probe, &values, &measure, NULL);
	gate_leave(gate);
	return 0;
}

/* Whether a call was cut short because its thread is being killed, so that it never returns. */
static __always_inline bool ended_by_kill(__s64 result)
{
	struct task_struct___latency *task = (void *)bpf_get_current_task_btf();

	return (result == -EINTR || (result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK)) &&
	       task->pending.signal.sig[0] & 1UL << (SIGKILL - 1);
}

SEC("tp_btf/sys_enter")
int syscall_begin(__u64 *ctx)
{
	struct hit hit = { .probe = probe_at(route_of_syscall(ctx[1])) };
	struct probe_plan *plan = plan_hit(hit.probe);

	if (plan && plan->flags & PLAN_NO_RETURN)
		tally_call_without_return(hit.probe);
	else if (plan)
		thread_call_begin(plan, &hit);
	return 0;
}

SEC("tp_btf/sys_exit")
int syscall_end(__u64 *ctx)
{
	struct hit hit = { .probe = probe_of_syscall_end(arch_system_call_number((void *)ctx[0])) };
	struct probe_plan *plan = plan_hit(hit.probe);
	struct call_measure measure = { .result = ctx[1], .has_result = true };

	if (!plan || plan->flags & PLAN_NO_RETURN || (plan->flags & PLAN_FORKS && !measure.result))
		return 0;
	if (ended_by_kill(measure.result))
		calls_abandon(1U << NEST_SYSCALL);
	else
		thread_call_end(ctx, plan, &hit, &measure, STACK_KERNEL | STACK_USER);
	return 0;
}

static __always_inline void set_function_result(const struct probe_plan *plan, __u64 value,
						struct call_measure *measure)
{
	if (plan->flags & PLAN_RESULT_INT)
		measure->result = (__s32)value;
	else if (plan->flags & PLAN_RESULT_LONG || -value <= ERROR_MOST)
		measure->result = value;
	measure->has_result =
		plan->flags & (PLAN_RESULT_INT | PLAN_RESULT_LONG | PLAN_RESULT_POINTER) ? 1 : 0;
}

static __always_inline void function_begin(void *ctx, __u64 sp)
{
	struct hit hit = { .probe = bpf_get_attach_cookie(ctx), .sp = sp };
	struct probe_plan *plan = plan_hit(hit.probe);

	if (plan)
		thread_call_begin(plan, &hit);
}

static __always_inline void kernel_function_end(void *ctx, __u64 value)
{
	struct hit hit = { .probe = COOKIE_PROBE(bpf_get_attach_cookie(ctx)) };
	struct probe_plan *plan = plan_hit(hit.probe);
	struct call_measure measure = {};

	if (!plan)
		return;
	set_function_result(plan, value, &measure);
	thread_call_end(ctx, plan, &hit, &measure, STACK_KERNEL | STACK_USER);
}

SEC("fentry")
int fentry_begin(void *ctx)
{
	function_begin(ctx, plain_address(ctx)); /* The arguments lie on the thread's stack. */
	return 0;
}

SEC("fexit")
int fexit_end(void *ctx)
{
	__u64 value = 0;

	bpf_get_func_ret(ctx, &value);
	kernel_function_end(ctx, value);
	return 0;
}

SEC("kprobe")
int kprobe_begin(struct arch_regs *ctx)
{
	function_begin(ctx, *arch_stack_pointer_in(ctx));
	return 0;
}

SEC("kretprobe")
int kprobe_end(struct arch_regs *ctx)
{
	kernel_function_end(ctx, arch_return_value(ctx));
	return 0;
}
