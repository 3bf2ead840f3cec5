/* Replaces the raw managed frames in an interval's stacks with named ones. */
#pragma once

#include "daemon/model/interval.h"
#include "daemon/symbols/runtimes/builds.h"
#include "daemon/symbols/runtimes/name_cache.h"

#define UNNAMED_MANAGED_FRAME "[unnamed function]"

bool stack_has_unnamed_function(const struct dict *dict, uint32_t stack);

/* `file_of` gives the runtime's code id for a managed one. Also marks the runtimes' own objects. */
int stacks_name_managed(struct interval *interval, struct builds *builds, struct name_cache *names,
			uint64_t (*file_of)(void *data, uint64_t managed_id), void *data);
