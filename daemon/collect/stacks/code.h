/* What the symbols stage may ask of BPF. Any thread, once collect_start() has returned. */
#pragma once

#include "daemon/collect/collector.h"
#include "include/bpf/runtimes/runtimes.h"

/*
 * Answers a notice that wanted a table. `table_fd` holds what unwind_table_write() wrote, is
 * untrusted, and stays the caller's; -1 says that this code has no table, and only that call
 * does not block.
 */
void unwind_tables_offer(struct collect *collect, uint64_t code_id, int table_fd);

/*
 * Tells BPF which runtime some code belongs to, or with NULL that it is to forget that. For the
 * first of its kind the programs are loaded again, which takes a good part of a second.
 */
int stacks_offer_runtime(struct collect *collect, uint64_t code_id,
			 const struct runtime_layout *layout, struct error *error);

/* A borrowed descriptor of the program for code_identify(), or a negative errno. */
int code_identify_program(struct collect *collect);
/*
 * The id that samples give to the code in `file_fd`. Maps the file, which can hang on a dead
 * mount, so it works in any process that was handed the program's descriptor.
 */
int code_identify(int program_fd, int file_fd, uint64_t *ret_id);

/* Copies kernel text. */
int code_read_kernel(struct collect *collect, uint64_t address, void *buffer, size_t size);
