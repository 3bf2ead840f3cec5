/* For client_on_wait(): gives up at a time on the monotonic clock. */
#pragma once

#include "lib/util.h"

static inline int past_deadline(void *deadline_ns)
{
	return clock_ns(CLOCK_MONOTONIC) > *(int64_t *)deadline_ns ? -ETIMEDOUT : 0;
}
