/* Ranks waits for kernel locks, or for locks in user code, by the labels that were asked for. */
#pragma once

#include "daemon/query/sums.h"

#define LOCKS_USUAL_KEYS (LABEL_BIT(LABEL_LOCK) | LABEL_BIT(LABEL_TYPE) | LABEL_BIT(LABEL_CALLER))
#define LOCKS_KEYS                                                                                 \
	(LOCKS_USUAL_KEYS | WHO_LABELS | LABEL_BIT(LABEL_CLASS) | LABEL_BIT(LABEL_OWNER) |         \
	 LABEL_BIT(LABEL_CONTEXT) | LABEL_BIT(LABEL_DURING) | LABEL_BIT(LABEL_RUNTIME))
#define LOCKS_POWERS 64

struct locks_request {
	bool user;	 /* Locks in user code, whose waits are sampled. */
	bool histogram;	 /* For kernel locks only. */
	label_mask keys; /* Some of LOCKS_KEYS. 0: the usual ones, and in user code the stack. */
	size_t limit;
};

struct lock_row {
	struct sample sum;
	uint32_t lock, type, caller; /* Whatever the keys; but 0 if its waits differ in that. */
	uint32_t leaf;		     /* The latest frame of its caller. */
	uint32_t source;	     /* "function (file:line)", or 0. */
};

struct locks {
	label_mask keys;
	bool by_stack;
	TABLE(struct lock_row) rows; /* The longest first. */
	size_t row_count;	     /* Before the limit. */
	uint64_t count, ns;
	uint64_t below[LOCKS_POWERS]; /* The waits from 2^(i-1) ns to below 2^i ns. */
};

int query_locks(struct query *query, const struct locks_request *request, struct locks *locks,
		struct error *error);
