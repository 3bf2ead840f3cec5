/* Turns a SPEC that has no glob into a target. */
#pragma once

#include "daemon/collect/latency/target/catalog.h"
#include "daemon/collect/latency/target/spec.h"

/* -ENODEV: it needs a module that is not loaded. -ENOENT: there is no such thing. */
int target_resolve(const struct spec *spec, const struct catalog *catalog, struct target *ret,
		   struct error *error);
