/* Names the structure and field of a lock in a slab object, from BTF. One thread only. */
#pragma once

#include <bpf/btf.h>

#include "include/bpf/locks.h"
#include "lib/dict.h"
#include "lib/u64map.h"

/* Remembers the names that it has found. A zeroed one is ready. */
struct lock_fields {
	struct intern names;
	struct u64map by_location; /* From the hash of a location to an id in `names`. */
	struct btf *kernel;	   /* Held until lock_fields_drop_btf(). */
	bool without_btf;	   /* Name every lock by its cache and offset. */
};

/* A string of `dict`: "dentry.d_lock", or failing that "kmalloc-192+0x40". */
uint32_t lock_fields_class(struct lock_fields *fields, const struct lock_wait *wait,
			   struct dict *dict);
/* The kernel's BTF takes megabytes, and is seldom needed again. */
void lock_fields_drop_btf(struct lock_fields *fields);
void lock_fields_free(struct lock_fields *fields);
