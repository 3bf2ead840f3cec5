/*
 * Intervals from JSON, for tests that plant what a query should find. Every key may be left out.
 *
 *   {"start": -60, "duration": 10,     seconds; a start below 1e9 counts from now. Without a start
 *                                      it follows the one before. Or "start_ns", "end_ns" and
 *                                      "duration_ns".
 *    "repeat": 6,                      that many copies, one after another
 *    "machine": {"host", "kernel", "boot_id", "event", "scope", "frequency", "cpus", "value": [],
 *                or fields by their names in daemon/model/machine.h: "forks": 9},
 *    "disks", "filesystems", "interfaces": [{"name", "detail", and fields by name}],
 *    "events": [{LABELS, "kind": "crash", "at", "detail", "stack", "count", "rss_bytes",
 *                "limit_bytes", "duration_ns"}],
 *    "kernel_log": [{"at", "text"}],
 *    a signal's name, or "probe_events": [{LABELS, "stack", "count", "ns" or "value", "max_ns"}],
 *    "timings", "lock_timings": [{LABELS, "ns": of each, "count", "on_cpu_ns", "run_queue_ns"}],
 *    "calls": [{LABELS, "stack", "detail", "tid", "at": seconds into the interval, "duration_ns",
 *               "on_cpu_ns", "run_queue_ns", "result", "in_flight"}],
 *    "accounts": [{LABELS, "value": [by enum account_field; null if missing]}],
 *    "processes": [{LABELS, "parent_pid", "ancestor_pid", "serial", "at", "lifetime_ns", "status",
 *                   "executable", "grown_bytes", and fields by name: "cpu_ns"}],
 *    "symptoms": [{LABELS, "measure": "lock_waits", "since": seconds from the epoch, "level",
 *                  "usual", "detail", "ended", "verdict": the cause, as a sentence}],
 *    "counters": [{"kind": "loss|tally|notice|probe|cost", "topic", "name", "value"}]}
 *
 * LABELS are keys named as label_name() does, with strings or integers: "pid": 7, "comm": "cc1".
 * A count is 1 if left out, and a CPU row's "ns" is its count times the period. The "on_cpu_ns"
 * and "run_queue_ns" of a timing are for each call; giving either makes it split.
 *
 * A stack is folded, outermost first: "main;libc.so.6!read;vfs_read_[k];[nfs]!nfs_read+0x10".
 * A frame is in the file "app" unless it says otherwise; an object in brackets is kernel code,
 * but for [vdso] and [jit]. "libx.so!0x1234" has no name, and "[truncated]" is itself.
 * "python:/app/cart.py!Cart.total@12" is a managed frame at line 12, "python:![collector]" is one
 * with no file, and "python=python3!eval" is in that runtime's own code.
 */
#pragma once

#include "daemon/model/interval.h"
#include "lib/json.h"

/* NULL if memory runs out. `next_ns` is where an interval without a start begins. */
struct interval *planted_interval(const json_t *json, int64_t now_ns, int64_t next_ns);
uint32_t planted_stack(struct dict *dict, const char *folded);
