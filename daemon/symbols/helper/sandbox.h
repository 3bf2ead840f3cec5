/*
 * Runs one job on untrusted bytes in a parser: a child process with no privilege, a system call
 * filter, limits on memory, output and time, and no descriptors but those that it is handed. Each
 * job has a process of its own, so a file that takes over its parser reaches no other job.
 */
#pragma once

#include <seccomp.h>
#include <sys/types.h>

#include "lib/util.h"

/* AddressSanitizer reserves terabytes, and reports on standard error. */
#if defined(__has_feature)
#define SANITIZED __has_feature(address_sanitizer)
#elif defined(__SANITIZE_ADDRESS__)
#define SANITIZED true
#else
#define SANITIZED false
#endif

#define SANDBOX_UID 65534
#define SANDBOX_MAX_FDS 5
#define SANDBOX_OUTPUT_MAX (128 * MIB)

struct sandbox {
	int64_t timeout_ns;
	uint64_t memory_bytes;
	void (*started)(pid_t parser); /* May be NULL. */
	scmp_filter_ctx filter;
};

struct sandbox_job {
	/* Runs in the parser. Returns 0 or a negative errno. */
	int (*run)(const struct sandbox_job *job);
	const void *argument;
	int fds[SANDBOX_MAX_FDS]; /* Those that are not positive are ignored. */
	uint64_t extra_bytes;	  /* Of memory. */
	uint64_t output_bytes;	  /* A lower limit than SANDBOX_OUTPUT_MAX, or 0. */
	void *result;		  /* Copied back from the parser, and so untrusted. */
	size_t result_size;
};

/* Makes the filter. The caller sets the other fields. */
int sandbox_prepare(struct sandbox *sandbox);
void sandbox_free(struct sandbox *sandbox);
/* Starts a job and does not wait for it. Its pid, or -1. */
pid_t sandbox_start(const struct sandbox *sandbox, const struct sandbox_job *job);
/* The job's result, HELPER_CRASHED, HELPER_TIMED_OUT or HELPER_UNAVAILABLE. One thread only. */
int sandbox_run(const struct sandbox *sandbox, const struct sandbox_job *job);
