/*
 * The blockers signal. A sample is waiting time that had somebody behind it. Its usual labels are
 * those of the victim's wait, its BLOCKER labels say who was at the root, and its stack is the
 * blocker's at the same instant.
 */
#pragma once

#include "daemon/model/waits.h"
#include "lib/util.h"

/* LABEL_BLOCKER_KIND, and what LABEL_BLOCKER then holds. */
enum blocker_kind {
	BLOCKER_THREAD,	  /* Its process's name. */
	BLOCKER_DEADLOCK, /* The same, for the next thread in the circle. */
	BLOCKER_QUOTA,	  /* The cgroup that has the limit. The stack is a throttled thread's. */
	BLOCKER_DISK,	  /* "vda", or "disk". These three have the stack that waited for them. */
	BLOCKER_PEER,	  /* "10.0.0.7:5432" */
	BLOCKER_NFS,	  /* "server:/export" */
	BLOCKER_KIND_COUNT
};

static inline const char *blocker_kind_name(enum blocker_kind kind)
{
	static const char *const names[BLOCKER_KIND_COUNT] = {
		[BLOCKER_THREAD] = "thread", [BLOCKER_DEADLOCK] = "deadlock",
		[BLOCKER_QUOTA] = "quota",   [BLOCKER_DISK] = "disk",
		[BLOCKER_PEER] = "peer",     [BLOCKER_NFS] = "nfs",
	};

	return names[kind];
}

/* LABEL_BLOCKER_STATE is one of these two, or else the cause of the blocker's own wait. */
#define BLOCKER_RUNNING "running"
#define BLOCKER_IDLE "idle"

/* The rest is what the collector leaves for the enrich stage. */

#define CHAIN_MAX_THREADS 8
#define BLOCKER_NAME_SIZE 64

/* What kind of thing joins a waiting thread to the next one. */
enum wait_link {
	LINK_OTHER,
	LINK_LOCK_WORD, /* The owner was read as if the lock were the C library's. */
	LINK_DISK,
	LINK_CHILD,
	LINK_PIPE, /* This and the rest are channels. */
	LINK_UNIX,
	LINK_SOCKET_PAIR, /* Neither side is known to be the server. */
	LINK_TCP,
	LINK_UDP,
};

/* A thread as a pass saw it. Until the enrich stage, the signal has a sample for each. */
struct raw_thread {
	struct raw_wait wait;
	bool running;
	enum wait_link link;
	uint32_t file; /* The one whose lock it waits for, as a string: "MAJOR:MINOR:INODE". */
};

/* A victim, the thread that it waited for, and so on. Some of those may turn out to be idle. */
struct raw_chain {
	uint32_t threads[CHAIN_MAX_THREADS], length; /* Indexes of `raw_threads`. */
	/* What the last one waited for. BLOCKER_THREAD: nothing that is known. */
	enum blocker_kind end;
	uint32_t end_name;    /* A string. */
	uint32_t quota_level; /* How far below the root the throttled cgroup is; 0 if not known. */
	bool whole_process;   /* Which thread of the last one's process it was is not known. */
	uint64_t count, ns;
};
