/* Words for the language runtimes that the daemon has met. */
#pragma once

#include "cli/render/page.h"

static inline json_t *status_runtimes(const json_t *status)
{
	return json_object_get(json_object_get(status, "symbols"), "runtimes");
}

static inline bool runtime_is_read(const json_t *runtime)
{
	return !*json_text(runtime, "unsupported");
}

/* "CPython 3.11.2 in /usr/bin/python3.11", and if its frames are not read, why. */
struct sentence describe_runtime(const json_t *runtime);
