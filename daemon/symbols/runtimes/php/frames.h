/* Turns the address of a PHP function, or of a file's name, into a name, a file and a line. */
#pragma once

#include "daemon/symbols/runtimes/confined/runtime.h"

bool php_name(struct target *target, const struct runtime_build *build, const uint64_t words[2],
	      struct reader_answer *answer);
