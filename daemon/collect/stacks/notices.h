/* Turns what BPF programs say about code into notices for the symbols stage. */
#pragma once

#include "daemon/collect/collector.h"
#include "daemon/collect/stacks/unwind_tables.h"
#include "include/bpf/stack.h"

/* Zeroed but for `collect` and `tables`, it is empty. */
struct code_notices {
	const struct collect *collect;
	struct unwind_tables *tables;
	struct u64map announced; /* Code, in this epoch. */
	VEC(struct managed_code) runtimes;
	struct u64map runtime_index; /* By CODE_MANAGED id. */
};

enum object_kind code_object_kind(uint64_t id);

void notices_on_code(struct code_notices *notices, const struct code_record *record, size_t size);
void notices_on_runtime(struct code_notices *notices, const struct runtime_record *record);
/* Gives notice of the managed frames in a stack. */
void notices_on_stack(const struct code_notices *notices, const struct stack_record *record);
void notices_end_epoch(struct code_notices *notices);
void notices_free(struct code_notices *notices);
