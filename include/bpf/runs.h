/* The counters of bpf/runs/runs.bpf.c. */
#pragma once

enum runs_counter {
	RUNS_UNLABELLED, /* A new task could not be given its parent's label. */
};
