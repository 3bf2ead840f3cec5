/* HotSpot, the JVM of OpenJDK. */
#pragma once

#include "daemon/symbols/runtimes/confined/runtime.h"

extern const struct runtime_ops hotspot_runtime;
