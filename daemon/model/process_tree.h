/* Who started whom, among rows of processes. */
#pragma once

#include "daemon/model/process.h"
#include "lib/dict.h"

#define NO_PARENT UINT32_MAX
/* The `status` of a process whose end was noticed only later. */
#define PROCESS_STATUS_UNKNOWN UINT32_MAX

/* The `serial` of a summed row, from its labels and the `serial` of the process above it. */
uint32_t process_summed_serial(const struct dict *dict, uint32_t labels, uint32_t parent_serial);

struct process_tree {
	uint32_t *parents; /* For each row: its nearest ancestor's, or NO_PARENT. */
	uint32_t *order;   /* The rows, each after its parent. */
};

/* The rows lie `stride` bytes apart. Whatever they hold, the result has no circle. 0 or -ENOMEM. */
int process_tree_build(const struct process *rows, size_t count, size_t stride,
		       struct process_tree *ret);
/* Serves as a cleanup on a zeroed one. */
void process_tree_free(struct process_tree *tree);
