/*
 * The rules that lead from a symptom to its cause. Each reads one kind of evidence, adds a cause if
 * that evidence names one, and fails only if a query does.
 */
#pragma once

#include "daemon/query/explain/stacks.h"

/* usage.c: somebody used too much, or ended. */

int explain_cpu(struct inquiry *inquiry, const struct symptom *symptom);
int explain_collector(struct inquiry *inquiry, const struct symptom *symptom);
int explain_forks(struct inquiry *inquiry, const struct symptom *symptom);
int explain_interrupts(struct inquiry *inquiry, const struct symptom *symptom);
int explain_steal(struct inquiry *inquiry, const struct symptom *symptom);
int explain_packet_loss(struct inquiry *inquiry, const struct symptom *symptom);
/* For crashes and restarts. */
int explain_crash(struct inquiry *inquiry, const struct symptom *symptom);

/* growth.c: somebody filled memory or a file system. */

int explain_full_disk(struct inquiry *inquiry, const struct symptom *symptom);
/* For a leak, an OOM kill, and waits for memory. */
int explain_memory(struct inquiry *inquiry, const struct symptom *symptom);

/* resources.c: threads waited for something that all share. These need no blockers. */

int explain_run_queue(struct inquiry *inquiry, const struct symptom *symptom);
/* `name` is what blocker_name() calls the disk or the quota, or NULL. */
int explain_disk(struct inquiry *inquiry, const struct symptom *symptom, const char *name);
int explain_quota(struct inquiry *inquiry, const struct symptom *symptom, const char *name);
int explain_kernel_lock(struct inquiry *inquiry, const struct symptom *symptom);
/* Whether TCP lost far more in the incident than before. */
bool packets_were_lost(const struct inquiry *inquiry);

/* waits.c: follows the waits of a stall, or of slow calls, to their root. */

int explain_waits(struct inquiry *inquiry, const struct symptom *symptom);
int explain_slowdown(struct inquiry *inquiry, const struct symptom *symptom);
