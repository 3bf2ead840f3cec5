/* The requests of the symbols stage that go back to BPF (daemon/collect/stacks/code.h). */
#pragma once

#include "include/bpf/runtimes/runtimes.h"
#include "lib/error.h"

/* All NULL under --no-collect. */
struct symbols_hooks {
	void *data;
	void (*offer_table)(void *data, uint64_t code_id, int table_fd);
	int (*offer_runtime)(void *data, uint64_t code_id, const struct runtime_layout *layout,
			     struct error *error);
	int (*identify_program)(void *data);
	int (*read_kernel)(void *data, uint64_t address, void *buffer, size_t size);
	/* Ends the interval, since other code may soon lie where a module was. May block. */
	void (*close_interval)(void *data);
};
