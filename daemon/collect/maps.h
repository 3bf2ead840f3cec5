/* Loading BPF objects that share maps, and reading maps out. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "daemon/collect/collector.h"
#include "daemon/collect/loader.h"

/* Makes and maps `shared_control` and `shared_gates`. */
int maps_create_common(struct collect *collect, struct error *error);
void maps_free_common(struct collect *collect);
/* The kernel's memory for all maps to which this process holds a descriptor. */
uint64_t maps_bytes(void);
/* What the maps that this process has mapped add to its resident memory. */
uint64_t maps_resident_bytes(void);
/* Clamps a size and rounds it down to a power of two, as ring buffers and masked tables need. */
uint32_t maps_round_size(uint64_t wanted, uint32_t least, uint32_t most);

/*
 * Open a skeleton with `NAME_bpf__open_opts(maps_options(collect))`, size its maps, and load it
 * with `maps_load(collect, skel->skeleton, error)`. Any thread. See loader.h.
 */
const struct bpf_object_open_opts *maps_options(const struct collect *collect);
int maps_load(struct collect *collect, struct bpf_object_skeleton *skeleton, struct error *error);

/*
 * An array's memory. A zeroed one is not mapped. Map a large one only while it is read, so that it
 * does not count as the daemon's memory too.
 */
struct mapping {
	void *data;
	size_t size;
};

int mapping_open(struct mapping *mapping, const struct bpf_map *map);
void mapping_close(struct mapping *mapping);

/* What one entry of a program's `counters` map means. A NULL name leaves it to the collector. */
struct counter_spec {
	enum counter_kind kind;
	const char *topic, *name;
};

struct counter_totals {
	uint64_t total[COUNTERS_MAX]; /* Since the program was loaded. */
	uint64_t added[COUNTERS_MAX]; /* Between the last two reads. */
};

/* Reads a `counters` map, and adds to the interval what it has gained since the last call. */
int maps_read_counters(const struct bpf_map *map, const struct counter_spec *specs, size_t count,
		       struct counter_totals *totals, struct interval *interval);
