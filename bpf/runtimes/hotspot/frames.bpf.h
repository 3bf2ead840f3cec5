/* Chooses what the step through HotSpot knows of the architecture. */
#pragma once

#ifdef __TARGET_ARCH_x86
#include "bpf/runtimes/hotspot/arch/x86/frames.bpf.h"
#else
#include "bpf/runtimes/hotspot/arch/arm64/frames.bpf.h"
#endif
