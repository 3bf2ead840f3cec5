/*
 * Reads of kernel memory that cost a load. BPF_CORE_READ() calls a helper for each field, which
 * with cold caches and guarded returns takes many times as long. A bad address gives 0 either way.
 */
#pragma once

#include "bpf/common/kernel.bpf.h"
#include "include/bpf/host.h"

/* The verifier turns it into a move, and guards the loads that follow. */
extern void *bpf_rdonly_cast(const void *object, __u32 type) __ksym __weak;

#define WORD_TYPE HOST_FACT(HOST_WORD_TYPE)
#define KERNEL_IS_RECENT (WORD_TYPE != 0)

/* A number or a pointer. */
#define PEEK_AT(address)                                                                           \
	({                                                                                         \
		typeof(address) peek_at = (address);                                               \
		__u32 peek_type = WORD_TYPE;                                                       \
		typeof((void)0, *peek_at) peek_value;                                              \
                                                                                                   \
		if (peek_type)                                                                     \
			peek_value = *(volatile typeof(peek_value) *)bpf_rdonly_cast(peek_at,      \
										     peek_type);   \
		else                                                                               \
			bpf_probe_read_kernel(&peek_value, sizeof(peek_value), peek_at);           \
		peek_value;                                                                        \
	})

/* A field of a struct that CO-RE relocates. */
#define PEEK(pointer, field) PEEK_AT(__builtin_preserve_access_index(&(pointer)->field))
