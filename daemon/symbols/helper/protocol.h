/*
 * What the daemon and an opener say to each other, over a socket that keeps messages whole. The
 * daemon sends the settings and then one request at a time; the opener answers each with any
 * number of replies, the last of them REPLY_DONE. An opener is privileged and trusted. It finds and
 * opens files, but leaves reading them to parsers (sandbox.h), which are neither.
 */
#pragma once

#include "daemon/config/config.h"
#include "daemon/model/code.h"
#include "daemon/model/container.h"
#include "daemon/symbols/key.h"
#include "daemon/symbols/table.h"
#include "lib/credentials.h"

#define HELPER_FLAG "--symbols-helper"
#define HELPER_SOCKET_FD 3
#define FUNCTION_MAX_BYTES (4 * MIB)
/* A process with generated code is forgotten this long after its last sample. */
#define PERF_MAP_IDLE_NS NS_PER_MIN

struct helper_settings {
	char state_dir[PATH_MAX]; /* Empty under --no-collect. */
	char debug_dirs[CONFIG_LIST_SIZE];
	int64_t timeout_ns;
	uint64_t parser_bytes, cache_bytes;
};

enum helper_operation {
	/*
	 * Caches the tables of the file at `mapping` and `path`; with a `key`, only its unwind
	 * table. The descriptor is that of the program for code_identify().
	 */
	HELPER_LOAD,
	/* Looks again for the debug file of `key`, and if there is one caches its names. */
	HELPER_RECHECK,
	/* Adds watches for debug files to an inotify descriptor, and rechecks the whole cache. */
	HELPER_SWEEP,
	HELPER_TRIM,
	/* `value` is the offset of the function `name` in `path`. */
	HELPER_FIND_FUNCTION,
	/* Writes to the descriptor the function at `offset` in `key`. `value` is its address. */
	HELPER_READ_FUNCTION,
	/* Whether the asker may read a file of the kernel, or of the module `name`. */
	HELPER_KERNEL_ACCESS,
	HELPER_FILE_ACCESS, /* Whether the asker may read `path`, and `offset` is its inode. */
	/*
	 * Reads questions from one descriptor and writes answers to another (parse/records.h).
	 * `value` is the uid that the DWARF belongs to.
	 */
	HELPER_SOURCE_LINES,
	HELPER_KERNEL_LINES, /* The same, for `key.build_id`. `name` is a module's, or empty. */
	/*
	 * The same, from the map of `mapping`, whose addresses gain `offset`. With no descriptors,
	 * it only keeps the map within reach, in case the process ends.
	 */
	HELPER_PERF_MAP,
	/* Lets go of the maps that will not be needed. `value` is how many are left. */
	HELPER_RELEASE_MAPS,
	HELPER_CONTAINER_NAME, /* `name` is that of `container`. */
	/* Whether `path` exists for `mapping`; or with no path, `name` is its command. */
	HELPER_FIND_COMMAND,
	/* These two take the descriptors of the program for code_identify() and of their output. */
	HELPER_INSPECT_RUNTIME,	  /* A runtime_build for the file at `mapping` and `path`. */
	HELPER_LIST_MAPPED_FILES, /* A mapped_file for each large file that `mapping.pid` runs. */
	/*
	 * Starts a reader (runtimes/protocol.h) of `mapping.pid` on the socket that it is given.
	 * `value` is that process's start of stack. The opener can do nothing else afterwards.
	 */
	HELPER_START_READER,
	HELPER_OPERATION_COUNT
};

#define HELPER_MAX_FDS 2

struct helper_request {
	enum helper_operation operation;
	bool wants_table;
	/* For lines: lines_answer_inlined(). With no questions, only whether there is DWARF. */
	bool only_inlined;
	struct credentials asker; /* Who sent the query, if this is for one. */
	struct code_mapping mapping;
	struct container_ref container;
	struct file_key key;
	uint64_t offset;
	char name[SYMBOL_NAME_MAX], path[PATH_MAX];
};

enum reply_kind {
	REPLY_PARSING,	/* `value` is the pid of a parser. */
	REPLY_TABLE,	/* Comes with the descriptor of the unwind table, if there is one. */
	REPLY_IMPROVED, /* The cache has names from a debug file for `key`. */
	REPLY_READER,	/* `value` is the pid of a reader. */
	REPLY_DONE,	/* May stand for REPLY_TABLE too, and then comes with the descriptor. */
};

struct helper_reply {
	enum reply_kind kind;
	int result;
	struct file_key key;
	uint64_t value;
	uint64_t cached_bytes; /* Added to the cache for this request. */
	pid_t reused_parser;   /* One that goes on running, or 0. */
	uint16_t machine;
	bool names_hidden; /* The cached names are from a debug file that the asker may not read. */
	char name[CONTAINER_NAME_SIZE];
};

/* Results of any operation, beside its own. */
#define HELPER_GONE (-ESTALE) /* The file is nowhere to be found, or has changed. */
#define HELPER_NOT_ELF (-ENOEXEC)
#define HELPER_CRASHED (-EBADMSG) /* The parser died. */
#define HELPER_TIMED_OUT (-ETIME)
#define HELPER_UNAVAILABLE (-ECHILD) /* It could not be started or confined. */

/* `fds` has HELPER_MAX_FDS entries, those not in use negative and last, or is NULL. */
int helper_send(int socket, const void *message, size_t size, const int *fds);
/* -EPIPE at the end of the stream. */
int helper_receive(int socket, void *message, size_t size, int *ret_fds);
