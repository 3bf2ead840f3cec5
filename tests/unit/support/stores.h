/* Opens and fills stores for tests and tools. */
#pragma once

#include "daemon/store/store.h"

DEFINE_CLEANUP(struct store_reader *, store_reader_close)

/* The default limits, on a store in `directory`. */
struct config stores_config(const char *directory);
/* Runs store_maintain() until nothing is due. */
int stores_settle(struct store *store, int64_t now_ns, struct error *error);
/* Writes a JSON array of the intervals of planted.h. */
int stores_plant(struct store *store, const json_t *list, int64_t now_ns, struct error *error);
