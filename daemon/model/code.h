/*
 * How the collect stage tells the symbols stage about code.
 *
 * In an interval fresh from the collectors, no frame has a name and objects are raw:
 *
 *   kind            key                      offsets
 *   OBJECT_KERNEL   RAW_KERNEL_KEY           addresses
 *   OBJECT_FILE     RAW_CODE_KEY of its id   file offsets
 *   OBJECT_VDSO     RAW_CODE_KEY of its id   from the start of the vDSO
 *   OBJECT_ANON     RAW_CODE_KEY of its id   addresses
 *   OBJECT_SOURCE   MANAGED_KEY of its id    managed_key() of the frame
 *
 * The symbols stage edits objects and frames in place, after which two of them may be equal.
 */
#pragma once

#include <inttypes.h>
#include <limits.h>

#include "lib/dict.h"
#include "lib/hash.h"

#define MANAGED_KEY_PREFIX "managed:"
#define MANAGED_KEY MANAGED_KEY_PREFIX "%016" PRIx64
#define RAW_PREFIX "raw:"
#define RAW_KERNEL_KEY RAW_PREFIX "kernel"
#define RAW_CODE_KEY RAW_PREFIX "%016" PRIx64

/* A piece of user code, and a process in which a sample met it. */
struct code_mapping {
	uint64_t id; /* Of a file's identity; of the vDSO; of (process, start time, exec). */
	uint64_t start, end;	   /* Its addresses. */
	uint64_t process_start_ns; /* Since boot, as in /proc/PID/stat. */
	uint32_t pid;		   /* 0 if no process is known. */
	/* These serve when the process has ended before it could be looked at. */
	uint32_t own_pid;	  /* In its own pid namespace. */
	uint32_t uid, gid;	  /* With which it opens files. */
	uint32_t mount_namespace; /* The inode of /proc/PID/ns/mnt. */
	uint64_t cgroup;	  /* Its id, or 0 if that is not known. */
};

/* Sent when a sample first meets a piece of user code, and again when its table is missed. */
struct code_notice {
	struct code_mapping mapping;
	enum object_kind kind;
	bool wants_table;    /* Answer with unwind_tables_offer(). */
	char path[PATH_MAX]; /* In that process's mount namespace. */
};

/* A language runtime in a process, and in those that it has forked. */
struct managed_code {
	uint64_t id;
	uint64_t file,
		base; /* The code id of the runtime's file, and the address of its offset 0. */
	uint64_t stack_start; /* As in /proc/PID/stat. It changes at exec. */
};

/* Sent for each run of a language's frames in a stack, the first time in an interval. */
struct managed_notice {
	struct managed_code code;
	uint32_t pid;
	const uint64_t *words; /* Two for each frame. */
	size_t count;
};

static inline uint64_t managed_key(uint64_t code_id, const uint64_t words[2])
{
	return hash_u64(hash_u64(code_id ^ words[0]) ^ words[1]);
}
