/* A parser that has been taken over can do nothing but spoil its own answer. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "daemon/symbols/helper/protocol.h"
#include "daemon/symbols/helper/sandbox.h"

static int confined(struct sandbox_job job)
{
	__cleanup(sandbox_free) struct sandbox sandbox = { .timeout_ns = 2 * NS_PER_SEC,
							   .memory_bytes = 64 * MIB };

	assert_int_equal(sandbox_prepare(&sandbox), 0);
	/* cmocka catches these, and a parser would inherit that. */
	signal(SIGSEGV, SIG_DFL);
	signal(SIGILL, SIG_DFL);
	return sandbox_run(&sandbox, &job);
}

struct attempt {
	const char *what;
	long call, arguments[6];
};

static int attempt(const struct sandbox_job *job)
{
	const struct attempt *it = job->argument;
	const long *a = it->arguments;

	return syscall(it->call, a[0], a[1], a[2], a[3], a[4], a[5]) < 0 ? -errno : 0;
}

static void test_forbidden_calls_fail(void **state)
{
	const long folder = (long)getenv("TMPDIR") ?: (long)"/tmp";
	struct itimerval never = { 0 };
	sigset_t blocked = { 0 };
	const struct attempt attempts[] = {
		{ "open", SYS_openat, { AT_FDCWD, folder, O_RDONLY } },
		{ "exec", SYS_execve, { folder } },
		{ "fork", SYS_clone, { SIGCHLD } },
		{ "socket", SYS_socket, { AF_UNIX, SOCK_STREAM } },
		{ "signal the opener", SYS_kill, { getpid(), 0 } },
		{ "trace the opener", SYS_ptrace, { PTRACE_PEEKDATA, getpid() } },
		{ "make code", SYS_mmap, { 0, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1 } },
		{ "change protection", SYS_mprotect, { 0, 0, PROT_EXEC } },
		{ "stop the timer", SYS_setitimer, { ITIMER_REAL, (long)&never } },
		{ "block the timer", SYS_rt_sigprocmask, { SIG_BLOCK, (long)&blocked, 0, 8 } },
		{ "touch limits", SYS_prlimit64, { 0 } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(attempts); i++) {
		int r = confined((struct sandbox_job){ .run = attempt, .argument = &attempts[i] });

		if (r != -EPERM)
			fail_msg("%s gave %d", attempts[i].what, r);
	}
}

static void test_only_handed_descriptors_are_open(void **state)
{
	__autoclose int below = memfd_create("below", 0), handed = memfd_create("handed", 0),
			above = memfd_create("above", 0);
	const int fds[] = { STDOUT_FILENO, below, handed, above };

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
		struct attempt write = { "write", SYS_write, { fds[i], (long)"x", 1 } };
		struct sandbox_job job = { .run = attempt, .argument = &write, .fds = { handed } };

		assert_int_equal(confined(job), fds[i] == handed ? 0 : -EBADF);
	}
}

static void test_output_is_limited(void **state)
{
	__autoclose int fd = memfd_create("out", 0);
	struct attempt write = { "write", SYS_pwrite64, { fd, (long)"x", 1, SANDBOX_OUTPUT_MAX } };

	assert_int_equal(
		confined((struct sandbox_job){ .run = attempt, .argument = &write, .fds = { fd } }),
		-EFBIG);
}

static void test_memory_is_limited(void **state)
{
	static const long kinds[] = { MAP_PRIVATE, MAP_SHARED };

	if (SANITIZED) {
		print_message("AddressSanitizer cannot run under a limit on memory\n");
		skip();
	}
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct attempt map = { "map",
				       SYS_mmap,
				       { 0, MIB, PROT_WRITE, kinds[i] | MAP_ANONYMOUS, -1 } };
		struct sandbox_job job = { .run = attempt, .argument = &map };

		assert_int_equal(confined(job), 0);
		map.arguments[1] = 256 * MIB;
		assert_int_equal(confined(job), -ENOMEM);
	}
}

static int block(const struct sandbox_job *job)
{
	char byte;

	return (int)read(job->fds[0], &byte, 1);
}

static int crash(const struct sandbox_job *job)
{
	*(int *)job->result = 7;
	__builtin_trap();
}

static void test_a_hang_and_a_crash_are_told_apart(void **state)
{
	int ends[2], result = 0;

	assert_int_equal(pipe(ends), 0);
	assert_int_equal(confined((struct sandbox_job){ .run = block, .fds = { ends[0] } }),
			 HELPER_TIMED_OUT);
	assert_int_equal(confined((struct sandbox_job){
				 .run = crash, .result = &result, .result_size = sizeof(result) }),
			 HELPER_CRASHED);
	assert_int_equal(result, 7);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_forbidden_calls_fail),
		cmocka_unit_test(test_only_handed_descriptors_are_open),
		cmocka_unit_test(test_output_is_limited),
		cmocka_unit_test(test_memory_is_limited),
		cmocka_unit_test(test_a_hang_and_a_crash_are_told_apart),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
