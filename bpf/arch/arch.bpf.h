/* Chooses what BPF programs know of the architecture, beyond include/arch.h. */
#pragma once

#ifdef __TARGET_ARCH_x86
#include "bpf/arch/x86/arch.bpf.h"
#include "bpf/arch/x86/jumps.bpf.h"
#else
#include "bpf/arch/arm64/arch.bpf.h"
#include "bpf/arch/arm64/jumps.bpf.h"
#endif
