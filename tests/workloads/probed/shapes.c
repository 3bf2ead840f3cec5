/*
 * Functions that leave in unusual ways, for an optimising compiler. `shapes MODE` prints a sum
 * that depends on every call having returned to its own caller.
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define PROBED __attribute__((noinline, used))
#define KEEP() __asm__ volatile("" : : : "memory")
#define ROUNDS 100

static volatile long sum;

PROBED long slow_target(long n)
{
	nanosleep(&(struct timespec){ 0, 1000000 }, NULL);
	return n + 1;
}

PROBED long tail_call(long n)
{
	return slow_target(n * 3);
}

PROBED long into_library(long n)
{
	return strtol(n & 1 ? "17" : "4", NULL, 10);
}

static long (*volatile pointer)(long) = into_library;

PROBED long through_pointer(long n)
{
	return pointer(n + 1);
}

__attribute__((cold)) PROBED void rarely(long n)
{
	sum += n;
}

PROBED long with_cold_part(long n)
{
	if (n % 10 == 0) {
		rarely(n);
		rarely(sum & 3);
		return 7;
	}
	return n;
}

/* A jump table with nothing on the stack, whose cases take time after the jump. */
PROBED long with_switch(long n)
{
	switch (n % 6) {
	case 0:
		return slow_target(n);
	case 1:
		return slow_target(n ^ 5);
	case 2:
		return slow_target(n * n);
	case 3:
		return slow_target(sum & 1);
	case 4:
		return slow_target(n >> 1);
	default:
		return slow_target(-n);
	}
}

long conditional_tail_call(long n), loops_to_entry(long n), only_returns(long n);

#define FUNCTION(name, code)                                                                       \
	__asm__(".text\n.globl " name "\n.type " name ",@function\n" name ":\n" code "\n"          \
		".size " name ",.-" name)

#ifdef __x86_64__
FUNCTION("conditional_tail_call", "cmp $50,%rdi; jl labs@PLT; lea 2(%rdi),%rax; ret");
FUNCTION("loops_to_entry", "sub $7,%rdi; jg loops_to_entry; mov %rdi,%rax; ret");
FUNCTION("only_returns", "ret");
FUNCTION("jumps_into_instruction", "jmp 1f+1; 1: mov $0xc3c3c3c3,%eax; ret");
FUNCTION("holds_data", "mov 1f(%rip),%eax; ret; 1: .byte 0xc3,0xc3,0xc3,0xc3");
FUNCTION("holds_a_table", "lea 1f(%rip),%rax; movzbl (%rax),%eax; add %rdi,%rax; jmp *%rax;"
			  "1: .byte 0xc3");
FUNCTION("reads_before_a_jump", "movzbl 1f(%rip),%eax; jmp *%rdi; 1: .byte 0xc3");
FUNCTION("calls_over_data", "call 1f; .byte 0xc3; 1: pop %rax; movzbl (%rax),%eax; ret");
FUNCTION("holds_anothers_data", "call labs@PLT; ret; .long 0xc3c30000");
FUNCTION("saves_flags", "pushf; popf; ret");
#ifndef __PIC__
FUNCTION("reads_a_fixed_address", "call labs; movzbl 1f(%rax),%eax; ret; 1: .byte 0xc3");
FUNCTION("takes_a_fixed_address", "mov $1f,%edi; call puts; ret; 1: .byte 0xc3");
#endif
FUNCTION("holds_garbage", "ret; .byte 0x06");
FUNCTION("never_ends", "inc %eax");
FUNCTION("hinted_exit", "test %edi,%edi; .byte 0x3e; jne labs@PLT; ret");
#elif defined(__aarch64__)
FUNCTION("conditional_tail_call", "cmp x0,#50; b.lt labs; add x0,x0,#2; ret");
FUNCTION("loops_to_entry", "sub x0,x0,#7; tbz x0,#63,loops_to_entry; ret");
FUNCTION("only_returns", "ret");
FUNCTION("holds_data", "ldr w0,1f; ret; 1: .word 0xd65f03c0");
FUNCTION("authenticates", "hint #25; .inst 0xd65f0bff"); /* paciasp; retaa */
FUNCTION("spins", "mov w2,#1; ldaxr w1,[x0]; cbnz w1,spins; stxr w1,w2,[x0]; cbnz w1,spins; ret");
#else
#define conditional_tail_call(n) 0
#define loops_to_entry(n) 0
#define only_returns(n) 0
#endif

static void run_tails(void)
{
	for (long i = 0; i < ROUNDS; i++) {
		sum += tail_call(i) + slow_target(i) + through_pointer(i);
		sum += with_cold_part(i) + with_switch(i);
		sum += conditional_tail_call(i) + loops_to_entry(i);
		(void)only_returns(i);
	}
}

static ucontext_t scheduler, coroutines[2];

PROBED long yields(int self)
{
	swapcontext(&coroutines[self], &scheduler);
	KEEP();
	return self;
}

static void first_coroutine(void)
{
	for (;;)
		sum += 1 + yields(0);
}

static void second_coroutine(void)
{
	for (;;)
		sum += 1000 * yields(1);
}

/* Ends with both coroutines suspended. */
static void run_coroutines(void)
{
	static char stacks[2][65536];

	for (int i = 0; i < 2; i++) {
		getcontext(&coroutines[i]);
		coroutines[i].uc_stack =
			(stack_t){ .ss_sp = stacks[i], .ss_size = sizeof(stacks[i]) };
		makecontext(&coroutines[i], i ? second_coroutine : first_coroutine, 0);
	}
	for (int i = 0; i < 2 * (ROUNDS + 1); i++)
		swapcontext(&scheduler, &coroutines[i % 2]);
}

static jmp_buf recovery;

PROBED long may_jump(long n)
{
	if (n % 4 == 3)
		longjmp(recovery, 1);
	return n;
}

static void run_jumps(void)
{
	for (volatile long i = 0; i < ROUNDS; i++)
		if (!setjmp(recovery))
			sum += may_jump(i);
}

/* Any system call but write and exit_group kills the process. */
static void run_filtered(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	puts("filtering"); /* Lets stdio make its own calls first. */
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 5, code }) < 0)
		exit(1);
	for (long i = 0; i < ROUNDS; i++)
		sum += with_cold_part(i);
}

PROBED void *own_return_address(void)
{
	KEEP();
	return __builtin_return_address(0);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";

	if (!strcmp(mode, "tails"))
		run_tails();
	else if (!strcmp(mode, "coroutines"))
		run_coroutines();
	else if (!strcmp(mode, "jumps"))
		run_jumps();
	else if (!strcmp(mode, "filtered"))
		run_filtered();
	else
		sum = (char *)own_return_address() - (char *)main;
	printf("%ld\n", sum);
	return 0;
}
