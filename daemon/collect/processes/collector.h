/* What other parts may ask of the processes collector. */
#pragma once

#include "daemon/collect/collector.h"

/*
 * Any thread but the collect thread. Waits, for a fraction of a second at most, until the accounts
 * and the commands of the processes that have just ended are complete.
 */
void processes_await_exits(struct collect *collect);
