/* Follows the counters of disks, or of network interfaces, from one drain to the next. */
#pragma once

#include "daemon/collect/machine/parse.h"
#include "daemon/model/interval.h"

struct known_device {
	struct device_reading last;
	char mapped_name[64]; /* What the device mapper calls a disk. */
	bool examined, partition;
};

/* Set the first three, and zero the rest. */
struct device_table {
	enum device_kind kind;
	const char *block_dir; /* "/sys/block" */
	size_t most_rows;      /* The less busy devices are summed as "[other]". */

	VEC(struct known_device) known; /* In the kernel's order. */
	bool started;
};

/* Adds what each device in `text` has gained. The first call only notes where they stand. */
int device_table_update(struct device_table *table, const char *text, struct interval *interval);
void device_table_free(struct device_table *table);
