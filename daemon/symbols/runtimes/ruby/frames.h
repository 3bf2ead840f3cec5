/* Turns an iseq, a position in it and a method's entry into a name, a file and a line. */
#pragma once

#include "daemon/symbols/runtimes/confined/runtime.h"

bool ruby_name(struct target *target, const struct runtime_build *build, const uint64_t words[2],
	       struct reader_answer *answer);
