/* What the programs know of `profctl run`. */
#pragma once

#define RUNS_MAX 32 /* At once. */

enum runs_counter {
	RUNS_UNLABELLED, /* A new task could not be given its parent's label. */
};
