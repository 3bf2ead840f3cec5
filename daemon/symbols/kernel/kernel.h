/* Names for the running kernel's addresses. Any thread. */
#pragma once

#include "daemon/model/interval.h"
#include "daemon/symbols/hooks.h"

struct kernel;

/* Starts a thread, which reads kallsyms and then follows modules until `stop_fd` is readable. */
int kernel_new(const struct symbols_hooks *hooks, int stop_fd, struct kernel **ret);
/* Waits for the thread. */
void kernel_stop(struct kernel *kernel);
void kernel_free(struct kernel *kernel);

/* Moves the frames of the raw object to their own, and turns addresses into offsets. */
void kernel_name_frames(struct kernel *kernel, struct interval *interval, uint32_t raw_object);
int kernel_name_address(struct kernel *kernel, uint64_t address, char *name, size_t size,
			uint64_t *ret_offset);
/* `offset` is into the kernel itself. */
bool kernel_in_section(struct kernel *kernel, uint64_t offset, const char *section);
/* Where a function of a stored object lies now. -ESTALE if that code is not loaded. */
int kernel_locate(struct kernel *kernel, const char *object_key, uint64_t offset,
		  uint64_t *ret_address, size_t *ret_size);

struct kernel_status {
	bool hidden;
	size_t bytes;
	uint64_t reads; /* Of kallsyms. */
};

/* Does not wait for a read. */
struct kernel_status kernel_status(struct kernel *kernel);
