/* PHP 8.0 to 8.5, but for its thread-safe builds. */
#pragma once

#include "daemon/symbols/runtimes/confined/runtime.h"

extern const struct runtime_ops php_runtime;
