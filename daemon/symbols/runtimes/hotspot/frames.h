/* Turns the two words that BPF gives for a frame into methods, with those that were inlined. */
#pragma once

#include "daemon/symbols/runtimes/hotspot/structs.h"

bool hotspot_name(struct target *target, const struct runtime_build *build, const uint64_t words[2],
		  struct reader_answer *answer);
