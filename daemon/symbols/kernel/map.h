/*
 * Where the kernel's code lies: the kernel itself, modules, and stubs, which are BPF programs and
 * other code that it makes as it runs. Code that has gone stays listed until its samples have been
 * named. One thread at a time.
 */
#pragma once

#include "daemon/symbols/kernel/ksyms.h"
#include "daemon/symbols/key.h"
#include "lib/u64map.h"

enum region_kind {
	REGION_CORE,
	REGION_MODULE,
	REGION_STUB
};

struct region {
	enum region_kind kind;
	uint64_t start, end;
	int64_t loaded_ns, unloaded_ns; /* Wall time. The second is INT64_MAX while it is there. */
	char *owner;			/* "kernel", "nfs", "bpf" */
	char *identity;			/* A build id, or a stub's symbol. */
	struct ksyms symbols;		/* None for a stub. */
	bool read;			/* Its symbols have been read. */
	bool exact;			/* A stub's end is known, and not guessed. */
	bool listed;
};

struct section {
	char name[24];
	uint64_t start, end;
};

/* Zero it, and set `root` to "", or in tests to a directory that holds proc and sys. */
struct kernel_map {
	const char *root;
	bool hidden; /* The kernel does not show its addresses. */
	struct region core;
	uint64_t image_end; /* Of the core's data. */
	VEC(struct region) regions;
	struct u64map stubs; /* By its start, the index of the latest stub there. */
	VEC(struct section) sections;
};

void kernel_map_free(struct kernel_map *map);
size_t kernel_map_bytes(const struct kernel_map *map);

/* Compares the modules with /proc/modules, which is quick. True if one needs its symbols read. */
bool kernel_map_list_modules(struct kernel_map *map, int64_t now_ns);
/* Reads from kallsyms what is missing, which is slow. With `resync`, stubs not in it have gone. */
int kernel_map_read(struct kernel_map *map, bool resync, int64_t now_ns);
void kernel_map_unload_module(struct kernel_map *map, const char *name, int64_t now_ns);
/* A `size` of 0 says that the stub at `address` has gone. */
int kernel_map_set_stub(struct kernel_map *map, const char *owner, const char *name,
			uint64_t address, uint64_t size, int64_t now_ns);
/* Forgets what was gone by then. */
void kernel_map_expire(struct kernel_map *map, int64_t until_ns);

/* The code that held an address for most of a span of time, or NULL. */
const struct region *kernel_map_region(const struct kernel_map *map, uint64_t address,
				       int64_t since_ns, int64_t until_ns);
/* The function at an address in a region, and its end. */
bool region_function(const struct region *region, uint64_t address, struct ksym *ret,
		     uint64_t *ret_end);
/* The symbol of code or data that holds an address now. */
bool kernel_map_symbol(const struct kernel_map *map, uint64_t address, struct ksym *ret);
