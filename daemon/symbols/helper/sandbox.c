/* Starts, confines and waits for parsers. */
#include "daemon/symbols/helper/sandbox.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "daemon/symbols/helper/protocol.h"
#include "lib/log.h"

/* The address space of the program and its libraries. */
#define PROGRAM_BYTES (128 * MIB)

int sandbox_prepare(struct sandbox *sandbox)
{
	/* With no call that handles or masks signals, a parser cannot escape its timer. */
	static const int allowed[] = {
		SCMP_SYS(read),
		SCMP_SYS(pread64),
		SCMP_SYS(write),
		SCMP_SYS(pwrite64),
		SCMP_SYS(writev),
		SCMP_SYS(lseek),
		SCMP_SYS(close),
		SCMP_SYS(fstat),
		SCMP_SYS(brk),
		SCMP_SYS(mremap),
		SCMP_SYS(munmap),
		SCMP_SYS(exit_group),
		SCMP_SYS(clock_nanosleep),
	};
	const struct {
		int call;
		struct scmp_arg_cmp argument;
	} allowed_if[] = {
		{ SCMP_SYS(mmap), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0) },
		{ SCMP_SYS(madvise), SCMP_A2(SCMP_CMP_EQ, MADV_DONTNEED, 0) },
		/* libelf and fdopen() check their descriptors. */
		{ SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_EQ, F_GETFD, 0) },
		{ SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_EQ, F_GETFL, 0) },
		/* This is how glibc spells fstat(). */
		{ SCMP_SYS(newfstatat), SCMP_A3(SCMP_CMP_EQ, AT_EMPTY_PATH, 0) },
	};
	scmp_filter_ctx filter = sandbox->filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	int r = filter ? 0 : -ENOMEM;

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(allowed); i++)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(allowed_if); i++)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_if[i].call, 1,
				     allowed_if[i].argument);
	if (r == 0 && SANITIZED)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(sigaltstack), 0);
	return r;
}

void sandbox_free(struct sandbox *sandbox)
{
	seccomp_release(TAKE(sandbox->filter));
}

static int close_others(const struct sandbox_job *job)
{
	for (unsigned int from = 0;;) {
		unsigned int next = SANITIZED && from <= STDERR_FILENO ? STDERR_FILENO : UINT_MAX;

		for (size_t i = 0; i < SANDBOX_MAX_FDS; i++)
			if (job->fds[i] > 0 && (unsigned int)job->fds[i] >= from)
				next = MIN(next, (unsigned int)job->fds[i]);
		if (next > from && close_range(from, next - 1, 0) < 0)
			return -errno;
		if (next == UINT_MAX)
			return 0;
		from = next + 1;
	}
}

/* A limit that is lower already stays. */
static bool lower_limit(int resource, uint64_t value)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) < 0)
		return false;
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, value);
	return setrlimit(resource, &limit) == 0;
}

static bool set_limits(const struct sandbox *sandbox, const struct sandbox_job *job)
{
	uint64_t memory = sandbox->memory_bytes + job->extra_bytes, mapped = PROGRAM_BYTES;
	uint64_t output = MIN(job->output_bytes ?: UINT64_MAX, SANDBOX_OUTPUT_MAX);
	struct itimerval timer = {
		.it_value = { sandbox->timeout_ns / NS_PER_SEC,
			      sandbox->timeout_ns % NS_PER_SEC / NS_PER_US },
	};
	struct stat status;

	for (size_t i = 0; i < SANDBOX_MAX_FDS; i++)
		if (job->fds[i] > 0 && fstat(job->fds[i], &status) == 0)
			mapped += status.st_size;
	if (setitimer(ITIMER_REAL, &timer, NULL) < 0 || !lower_limit(RLIMIT_CORE, 0) ||
	    !lower_limit(RLIMIT_FSIZE, output))
		return false;
	return SANITIZED ||
	       (lower_limit(RLIMIT_DATA, memory) && lower_limit(RLIMIT_AS, memory + mapped));
}

static bool drop_privilege(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	/*
	 * Root may have no other user to become, as in a user namespace. The filter still holds
	 * then, and it allows no call in which the uid counts.
	 */
	if (geteuid() == 0 && setgroups(0, NULL) == 0 &&
	    setresgid(SANDBOX_UID, SANDBOX_UID, SANDBOX_UID) == 0 &&
	    setresuid(SANDBOX_UID, SANDBOX_UID, SANDBOX_UID) < 0 && errno != EPERM &&
	    errno != EINVAL)
		return false;
	return syscall(SYS_capset, &header, none) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0;
}

static bool confine(const struct sandbox *sandbox, const struct sandbox_job *job)
{
	prctl(PR_SET_NAME, "profd-parser");
	signal(SIGXFSZ, SIG_IGN);
	/* A change of user clears the signal for the parent's death, so that comes after it. */
	return close_others(job) == 0 && set_limits(sandbox, job) && drop_privilege() &&
	       prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && seccomp_load(sandbox->filter) == 0;
}

static int wait_for(pid_t parser)
{
	int status;

	if (TEMP_FAILURE_RETRY(waitpid(parser, &status, 0)) < 0)
		return HELPER_UNAVAILABLE;
	if (WIFEXITED(status))
		return -WEXITSTATUS(status);
	log_debug("a parser was ended by signal %d", WTERMSIG(status));
	return WTERMSIG(status) == SIGALRM ? HELPER_TIMED_OUT : HELPER_CRASHED;
}

pid_t sandbox_start(const struct sandbox *sandbox, const struct sandbox_job *job)
{
	pid_t parser = fork();

	if (parser == 0)
		_exit(confine(sandbox, job) ? -job->run(job) : -HELPER_UNAVAILABLE);
	return parser;
}

int sandbox_run(const struct sandbox *sandbox, const struct sandbox_job *job)
{
	size_t size = MAX(job->result_size, 1);
	struct sandbox_job own = *job;
	pid_t parser;
	int r;

	own.result = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (own.result == MAP_FAILED)
		return HELPER_UNAVAILABLE;
	parser = sandbox_start(sandbox, &own);
	if (parser > 0 && sandbox->started)
		sandbox->started(parser);
	r = parser < 0 ? HELPER_UNAVAILABLE : wait_for(parser);
	if (job->result)
		memcpy(job->result, own.result, job->result_size);
	munmap(own.result, size);
	return r;
}
