/* Kernel functions: whether one exists, whether it is safe to probe, and what it returns. */
#pragma once

#include "daemon/collect/latency/target/target.h"
#include "lib/error.h"

int kernel_function_resolve(const char *name, struct target *target, struct error *error);
