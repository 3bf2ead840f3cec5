/*
 * Where a call leaves its return address in a link register, no fixed place on the stack tells
 * whether the call is over. The chain of frame records does, if the function keeps one.
 */
#pragma once

#include <stdbool.h>
#include <linux/types.h>

#define FRAME_CHAIN_MOST_RECORDS 32
#define FRAME_CHAIN_LONGEST_LINK 0x10000

struct frame_record {
	__u64 caller_fp, return_address;
};

/* It must be a constant, so that it is inlined. */
typedef bool (*frame_read_fn)(const void *process, __u64 fp, struct frame_record *ret);

/*
 * Whether the chain from `fp` leads past the stack pointer at which a call began, with no record of
 * that call. A chain that breaks off or is too long proves nothing.
 */
static inline __attribute__((always_inline)) bool frame_chain_omits(__u64 fp, __u64 call_sp,
								    __u32 return_address,
								    frame_read_fn read,
								    const void *process)
{
	struct frame_record record;

	for (int i = 0; i < FRAME_CHAIN_MOST_RECORDS && fp < call_sp; i++) {
		if (!read(process, fp, &record) || (__u32)record.return_address == return_address ||
		    record.caller_fp - fp - 1 >= FRAME_CHAIN_LONGEST_LINK)
			return false;
		fp = record.caller_fp;
	}
	return fp - call_sp < FRAME_CHAIN_LONGEST_LINK;
}
