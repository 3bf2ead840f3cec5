/* Calls the step of the runtime that the current mapping belongs to. */
#pragma once

#include "bpf/runtimes/php/step.bpf.h"
#include "bpf/runtimes/hotspot/step.bpf.h"
#include "bpf/runtimes/python/step.bpf.h"
#include "bpf/runtimes/ruby/step.bpf.h"
#include "bpf/runtimes/v8/step.bpf.h"

/* The verifier drops the step of a runtime that has not been seen, so it costs nothing. */
#define RUNTIME_IS(capture, kind)                                                                  \
	(RUNTIMES_SEEN & 1 << (kind) && (capture)->mapping.runtime == (kind))

/* Sets `capture->runtime`. 0 if the daemon has withdrawn the layout. */
__noinline int runtime_enter(struct capture *capture)
{
	const struct runtime_layout *layout;
	__u64 code;

	if (!capture)
		return 0;
	code = capture->mapping.code;
	if (capture->runtime.tag != cache_tag(capture, code)) {
		layout = bpf_map_lookup_elem(&shared_runtimes, &code);
		if (!layout)
			return 0;
		capture->runtime.layout = *layout;
		capture->runtime.tag = cache_tag(capture, code);
	}
	capture->runtime.base = capture->runtime.layout.base ?: capture->mapping.bias;
	return 1;
}

static __always_inline int runtime_step(struct capture *capture)
{
	if (!capture->progress.unfinished && !runtime_enter(capture))
		return RUNTIME_NATIVE;
	if (RUNTIME_IS(capture, RUNTIME_PYTHON))
		return python_step(capture);
	if (RUNTIME_IS(capture, RUNTIME_JAVA))
		return hotspot_step(capture);
	if (RUNTIME_IS(capture, RUNTIME_RUBY))
		return ruby_step(capture);
	if (RUNTIME_IS(capture, RUNTIME_PHP))
		return php_step(capture);
	if (RUNTIME_IS(capture, RUNTIME_JAVASCRIPT))
		return v8_step(capture);
	return RUNTIME_NATIVE;
}
