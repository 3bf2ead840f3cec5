/*
 * The step out of YJIT's code. It has one native frame for each entry from C, since its methods
 * jump to each other. On arm64 that frame always has a record, which x29 points to.
 */
#pragma once

#include "bpf/runtimes/runtime.bpf.h"
#include "bpf/unwind/step_frame_pointer.h"
#include "include/bpf/runtimes/ruby.h"

/* RUNTIME_NATIVE if the frame is not YJIT's. */
static __always_inline int yjit_step(struct capture *capture)
{
	__u64 fp = unwind_register(&capture->state, ARCH_FP, walk_read, capture);
	__u64 ip = arch_code_address(walk_read(capture, fp + 8));

	if (!ruby_holds(&RUNTIME_LAYOUT(struct ruby_layout, capture)->code,
			ip - capture->runtime.base))
		return RUNTIME_NATIVE;
	return step_frame_pointer(&capture->state, false, walk_read, capture);
}
