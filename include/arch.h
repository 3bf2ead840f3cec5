/* Chooses the architecture's definitions, for BPF programs and ordinary C alike. */
#pragma once

#define ARCH_INLINE static inline __attribute__((always_inline))
/* Keeps the compiler from checking one copy of a number and using another, or from branching. */
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#include "include/arch/x86/arch.h"
#elif defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#include "include/arch/arm64/arch.h"
#else
#error "profd runs only on x86-64 and arm64"
#endif
