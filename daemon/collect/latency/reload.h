/*
 * Replaces the probes' programs by ones that know the language runtimes seen since, while the
 * probes go on counting. The new programs are attached beside the old, and do nothing until a
 * probe's plan names their generation. Calls in flight are in maps that both share. For the
 * registry's thread.
 */
#pragma once

#include "daemon/collect/latency/probes.h"

/*
 * On failure the old programs stay. -EBUSY: a kernel function's call is in flight, and the kernel
 * would not report its end after the change.
 */
int reload_group(struct attacher *attacher, struct probe_table *table, enum program_group group,
		 const atomic_bool *hurry, struct error *error);
