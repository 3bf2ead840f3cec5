/* The observed cgroups by id, with those that were removed lately. Collect thread. */
#pragma once

#include "daemon/collect/cgroups/containers.h"
#include "daemon/model/interval.h"
#include "lib/error.h"
#include "lib/u64map.h"

/* The fields of an account that come from the cgroup's own files. */
#define FILE_FIELD_COUNT (ACCOUNT_MEMORY_BYTES + 1)

struct cgroup_reading {
	uint32_t present; /* As in `struct account`. */
	uint64_t value[FILE_FIELD_COUNT];
};

struct cgroup {
	uint64_t id, parent;
	struct container *container;
	int64_t made_ns; /* Monotonic. Only for a unit that profd saw start. */
	bool removed;
	uint8_t drains_gone; /* Intervals closed since it was removed. */
	uint32_t walk;	     /* The last walk that found it. */

	/* For accounts.c. */
	bool counted; /* All that its files showed up to `last` is accounted for. */
	bool busy, due, unreadable;
	int64_t read_ns;
	struct cgroup_reading last;

	char path[];
};

struct cgroup_tree {
	int root_fd;  /* The hierarchy's root. */
	uint64_t top; /* The id of the highest cgroup observed. */
	struct u64map by_id;
	size_t limit;
	uint32_t walks;
	bool overflowed;		   /* A cgroup was left out, for the limit. */
	const struct collect_hooks *hooks; /* For the names of containers. */
};

/* `only` is a directory, or "" for all. -ENOENT on a host with no cgroup v2. */
int cgroup_tree_open(struct cgroup_tree *tree, const char *only, size_t limit,
		     const struct collect_hooks *hooks, struct error *error);
void cgroup_tree_close(struct cgroup_tree *tree);

struct cgroup *cgroup_tree_find(const struct cgroup_tree *tree, uint64_t id);
/* Finds or adds. NULL if the parent is unknown or the tree is full. */
struct cgroup *cgroup_tree_add(struct cgroup_tree *tree, uint64_t id, uint64_t parent,
			       const char *name);
/* Brings the tree into line with the file system. */
void cgroup_tree_walk(struct cgroup_tree *tree);
/* Once an interval: forgets removed cgroups that no record can name any more. */
void cgroup_tree_age(struct cgroup_tree *tree);

void cgroup_set_labels(const struct cgroup *cgroup, struct dict *dict, struct labels *labels);
int cgroup_add_account(const struct cgroup *cgroup, struct account account,
		       struct interval *interval);

static inline struct cgroup *cgroup_of_entry(const struct u64map_entry *entry)
{
	return (struct cgroup *)(uintptr_t)entry->value; /* NOLINT(performance-no-int-to-ptr) */
}

/* A cgroup's path as seen from `root_fd`. */
static inline const char *cgroup_relative(const char *path)
{
	return path[1] ? path + 1 : ".";
}
