/* Attaches programs to the kernel's hooks, by descriptor, and detaches many at once. */
#pragma once

#include <stdatomic.h>

#include "lib/u64map.h"
#include "lib/vec.h"

/* A VEC(int). */
struct descriptors {
	int *items;
	size_t count, capacity;
};

enum link_kind {
	LINK_TRACEPOINT,
	LINK_RAW_TRACEPOINT, /* Without a name, for a tp_btf program. */
	LINK_TRAMPOLINE,
	LINK_KPROBE,
	LINK_UPROBE,
};

/* All that it takes to make a link again. */
struct link_spec {
	enum link_kind kind;
	int program, file;
	uint64_t cookie;
	uint64_t number; /* A tracepoint's id, or an offset in `file`. */
	char *name;
};

/* A zeroed one is empty. */
struct links {
	VEC(struct link_spec) specs;
	struct descriptors links;
	struct descriptors events; /* The perf events under them. */
	struct descriptors
		files; /* The files that uprobes are in, whose leases must outlast them. */
};

int links_add_tracepoint(struct links *links, int program, uint32_t id, uint64_t cookie);
/* Whether the next one works, as it does from Linux 6.10 on. */
bool links_raw_take_cookies(void);
int links_add_raw_tracepoint(struct links *links, int program, const char *name, uint64_t cookie);
/* For a tp_btf program, which knows its tracepoint. */
int links_add_typed(struct links *links, int program);
/* These two attach to a function's return if the cookie has COOKIE_EXIT. */
int links_add_trampoline(struct links *links, int program, uint64_t cookie);
int links_add_kprobe(struct links *links, int program, const char *function, uint64_t cookie);
int links_add_uprobe(struct links *links, int program, int file, uint64_t offset, uint64_t cookie);
/* Takes over the descriptor, even on failure. */
int links_add_file(struct links *links, int file);

/* Attaches other programs to the same hooks. `programs` has their descriptors by the old ones. */
int links_copy(const struct links *links, const struct u64map *programs, struct links *ret);
/* Exchanges the links with those of their copy. */
void links_swap(struct links *links, struct links *copy);

/* Moves all of `from`. If there is no memory for that, closes them. */
void links_take(struct links *into, struct links *from);
/*
 * Returns when the kernel has let go, which takes a few RCU periods for each tracepoint. Once
 * `hurry` (optional) is set, it leaves the kernel to release the rest in its own time.
 */
void links_close(struct links *links, const atomic_bool *hurry);
