/* One step along a chain: from a thread in a snapshot to whatever it was waiting for then. */
#pragma once

#include "daemon/collect/blockers/channels.h"
#include "daemon/model/blockers.h"

enum step_kind {
	STEP_NONE,   /* It was not waiting, or it will never be known for whom. */
	STEP_OPEN,   /* That will be known when its wait ends, if ever. */
	STEP_SOON,   /* That will be known once the snapshot has settled. */
	STEP_THREAD, /* `next` */
	STEP_END,    /* `end` */
};

struct step {
	enum step_kind kind;
	struct node *next;
	enum blocker_kind end;
	bool certain;	    /* Only `next` can end the wait, so this may be part of a deadlock. */
	bool by_waker;	    /* So `next` may only have been ahead in the queue. */
	bool last;	    /* `next` is to blame for what it uses, whatever it waits for itself. */
	bool whole_process; /* `next` only stands for its process. */
};

/* Set the first three, and zero the rest. */
struct stepper {
	const struct snapshot *snapshot;
	const struct channels *channels;
	int64_t now_ns;
	struct u64map first_woken; /* Of the waiters on each futex. */
};

void stepper_start(struct stepper *stepper);
void stepper_done(struct stepper *stepper);
struct step step_from(const struct stepper *stepper, const struct node *node);
