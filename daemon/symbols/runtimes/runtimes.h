/*
 * Names for the frames of Python, Java and the like. BPF gives two words for each, and a reader
 * turns them into a name, a file and a line as soon as they are first seen: by the end of the
 * interval the process may have ended, or its objects moved. Any thread.
 */
#pragma once

#include "daemon/model/interval.h"
#include "daemon/symbols/helper/pool.h"
#include "daemon/symbols/hooks.h"
#include "lib/json.h"

struct runtimes;

/* `pool` inspects files and processes. */
int runtimes_new(const struct config *config, const struct symbols_hooks *hooks,
		 struct helpers *helpers, struct helper_pool *pool, struct runtimes **ret);
/* Ends its own thread. The helpers have been cancelled, and the pool stopped. */
void runtimes_stop(struct runtimes *runtimes);
void runtimes_free(struct runtimes *runtimes);

/* These do not block. */
void runtimes_code_seen(struct runtimes *runtimes, const struct code_notice *notice);
void runtimes_frames_seen(struct runtimes *runtimes, const struct managed_notice *notice);

/* Waits a short time for frames that are still being named. Comes before objects get their keys. */
int runtimes_name_interval(struct runtimes *runtimes, struct interval *interval);

/* A list of the runtimes that samples have met. */
json_t *runtimes_status(struct runtimes *runtimes);
/* Adds what the readers use. */
void runtimes_add_usage(struct runtimes *runtimes, struct helpers_usage *usage);
