/* Notices on what keeps a profile from being read: missing names, interpreters, cut stacks. */
#pragma once

#include "daemon/query/sums.h"

int hints_add(const struct sums *sums, bool whole_stacks);
