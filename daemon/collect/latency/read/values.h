/* Spells out what a call carried: its error, its devices and its other fields. */
#pragma once

#include "daemon/collect/latency/target/target.h"
#include "lib/dict.h"
#include "lib/u64map.h"

/* Names of devices, by the kernel's own dev_t. One thread only. */
struct devices {
	int tables[2]; /* The mountinfo of the first process, and the daemon's own. */
	bool read, checked;
	struct intern names;
	struct u64map mounts, disks; /* To ids of names. */
};

void devices_init(struct devices *devices);
/* The next use first sees whether anything was mounted since. */
void devices_recheck(struct devices *devices);
void devices_free(struct devices *devices);

/* "ENOENT", "restart", or 0 for no error. */
uint32_t error_label(struct dict *dict, uint32_t error);
/* "dev=/mnt;op=read": the values that are labels, or all. */
uint32_t values_label(struct devices *devices, struct dict *dict, const struct value_names *names,
		      const struct call_values *values, bool all);
