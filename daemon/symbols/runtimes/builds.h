/*
 * Which of the code that samples meet belongs to a runtime. Each large file is inspected once, and
 * BPF is given the layout of those that are runtimes. Any thread.
 */
#pragma once

#include "daemon/symbols/helper/pool.h"
#include "daemon/symbols/hooks.h"
#include "daemon/symbols/runtimes/protocol.h"
#include "lib/json.h"

struct builds;

/* Called for each runtime in a process that has JIT code, whose id is `process->id`. */
typedef void (*jit_found_fn)(void *data, const struct code_mapping *process, uint64_t file,
			     uint64_t base);

/* `pool` does the work, and must have been stopped before free(). */
struct builds *builds_new(const struct symbols_hooks *hooks, struct helper_pool *pool,
			  jit_found_fn jit_found, void *data);
void builds_free(struct builds *builds);

/* Does not block. */
void builds_code_seen(struct builds *builds, const struct code_notice *notice);
/* Gives BPF the layout that a reader made for a process's JIT code. May block. */
void builds_offer_jit(struct builds *builds, uint64_t id, const struct runtime_layout *layout);
/* Forgets, in the background, code that no sample has met for long. */
void builds_expire(struct builds *builds);

/* The build that a file, or a process's JIT code, belongs to. False unless it is supported. */
bool builds_get(struct builds *builds, uint64_t id, struct runtime_build *ret);
/* As in frames: "python". */
const char *runtime_language(uint64_t kind);
/* A list with an entry for each runtime's file. */
json_t *builds_status(struct builds *builds);
/* Leaves of a frame's words only what tells its function. False if they do not divide so. */
bool runtime_strip_position(uint64_t kind, uint64_t words[2]);
