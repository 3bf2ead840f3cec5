/* Which intervals are dull enough to wait for the disk, where a power failure would lose them. */
#pragma once

#include "daemon/model/interval.h"

bool interval_is_idle(const struct interval *interval);
