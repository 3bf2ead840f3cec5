/* The parts of the symbols stage, for the files that implement symbols.h. */
#pragma once

#include "daemon/symbols/files.h"
#include "daemon/symbols/jit.h"
#include "daemon/symbols/kernel/kernel.h"
#include "daemon/symbols/runtimes/runtimes.h"

#define BOOT_ID_SIZE 40

struct symbols {
	struct symbols_hooks hooks;
	struct helpers *helpers;
	struct inline_cache *inlines;
	char boot_id[BOOT_ID_SIZE];
	/* NULL under --no-collect. */
	struct helper_pool *pool;
	struct files *files;
	struct runtimes *runtimes;
	struct jit *jit;
	struct kernel *kernel;
};

/* The id in a key that is `prefix`, this boot's id, and the id that BPF gave to some code; or 0. */
static inline uint64_t id_of_object(const struct symbols *symbols, const char *key,
				    const char *prefix)
{
	const char *rest = skip_prefix(key, prefix);

	rest = rest && symbols->files ? skip_prefix(rest, symbols->boot_id) : NULL;
	return rest && *rest == ':' ? strtoull(rest + 1, NULL, 16) : 0;
}
