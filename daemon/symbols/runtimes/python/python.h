/* CPython, 3.8 to 3.15. */
#pragma once

#include "daemon/symbols/runtimes/confined/runtime.h"

extern const struct runtime_ops python_runtime;
