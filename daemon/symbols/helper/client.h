/* The daemon's side of openers: starting them, asking them, and abandoning those that hang. */
#pragma once

#include "daemon/symbols/helper/protocol.h"

/* All the openers of one daemon. Any thread. */
struct helpers;

int helpers_new(const struct config *config, struct helpers **ret);
/* Ends every call, now and later, with -ECANCELED. */
void helpers_cancel(struct helpers *helpers);
void helpers_free(struct helpers *helpers);
const struct helper_settings *helpers_settings(const struct helpers *helpers);
/* Readable once they are cancelled. */
int helpers_cancel_fd(const struct helpers *helpers);

struct helpers_usage {
	uint64_t rss_bytes, cpu_ns;
	size_t running, stuck;
	uint64_t abandoned; /* So far. */
};

struct helpers_usage helpers_usage(struct helpers *helpers);

/* One opener, started when it is first called. It dies with the thread that started it. */
struct helper {
	struct helpers *helpers;
	bool for_query; /* Its CPU time is no cost of collecting, and is not counted. */
	pid_t pid;	/* 0 if it is not running. */
	int socket;
};

struct helper_call {
	struct helper_request request;
	int fds[HELPER_MAX_FDS];
	int64_t patience_ns; /* For the first reply. 0: the configured timeout. */
	int64_t deadline_ns; /* For the last, on the monotonic clock. 0: none. */
	/* For the last only if it has a descriptor. `fd` is borrowed, or negative. */
	void (*on_reply)(void *data, const struct helper_reply *reply, int fd);
	void *data;
	struct helper_reply reply; /* The last. */
};

#define HELPER_CALL(operation_)                                                                    \
	{                                                                                          \
		.request.operation = (operation_), .fds = { -1, -1 }                               \
	}

/* The operation's result. An opener that does not answer in time is abandoned. */
int helper_call(struct helper *helper, struct helper_call *call);
/* Serves as a cleanup. Never waits long. */
void helper_stop(struct helper *helper);
/* Words for a failure that any operation may have. */
const char *helper_failure(int result);
