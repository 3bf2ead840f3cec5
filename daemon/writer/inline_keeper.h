/*
 * Keeps the inlined calls of incidents in the store, so that they outlast a deploy. Reading DWARF
 * can take seconds, so a thread of its own does that, and only the saving is the writer's.
 */
#pragma once

#include "daemon/store/store.h"
#include "lib/worker.h"

struct inline_keeper;
struct symbols;

/* `writer` is the thread that writes the store. All are borrowed. NULL: out of memory. */
struct inline_keeper *inline_keeper_new(struct symbols *symbols, struct store *store,
					struct worker *writer);
/* Waits for a lookup that is under way, so the writer's thread must still run. Accepts NULL. */
void inline_keeper_stop(struct inline_keeper *keeper);
void inline_keeper_free(struct inline_keeper *keeper);

/* Asks for a span to be kept. Any thread; does not block. */
void inline_keeper_add(struct inline_keeper *keeper, int64_t since_ns, int64_t until_ns);
/* For the writer, when all closed intervals are stored: starts on the spans, if that is due. */
void inline_keeper_run(struct inline_keeper *keeper);
