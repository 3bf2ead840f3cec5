/* Ruby (MRI), 3.1 to 3.4. */
#pragma once

#include "daemon/symbols/runtimes/confined/runtime.h"

extern const struct runtime_ops ruby_runtime;
