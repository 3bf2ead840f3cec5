/* Turns the two words that BPF took from one of V8's frames into the functions that they mean. */
#pragma once

#include "daemon/symbols/runtimes/confined/runtime.h"

bool v8_name(struct target *target, const struct runtime_build *build, const uint64_t words[2],
	     struct reader_answer *answer);
