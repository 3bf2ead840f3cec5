/* V8, as Node has it. */
#pragma once

#include "daemon/symbols/runtimes/confined/runtime.h"

extern const struct runtime_ops v8_runtime;
