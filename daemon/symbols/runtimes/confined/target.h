/* The memory of a process that runs a runtime. It is untrusted, and changes while it is read. */
#pragma once

#include "lib/util.h"

struct target {
	int memory_fd; /* Its /proc/PID/mem. */
	uint64_t base; /* Where it has offset 0 of the runtime's file. */
	/* Reads that are left for this question. After them every read fails, which ends any walk.
	 */
	uint32_t reads_left;
	bool failed; /* A read has failed, so what was made of the results is void. */
};

/* On failure fills the buffer with zeros and sets `failed`. */
bool target_read(struct target *target, uint64_t address, void *buffer, size_t size);
/* Reads text up to a NUL, and cuts it to fit. */
bool target_read_text(struct target *target, uint64_t address, char *text, size_t size);
/* A copy to be freed. NULL, with `failed` set, also if `size` is over `limit`. */
void *target_copy(struct target *target, uint64_t address, uint64_t size, size_t limit);

/* A number of some type: `TARGET_GET(uint32_t, target, address)`. */
#define TARGET_GET(type, target, address)                                                          \
	({                                                                                         \
		type got_;                                                                         \
		target_read(target, address, &got_, sizeof(got_));                                 \
		got_;                                                                              \
	})

static inline uint64_t target_word(struct target *target, uint64_t address)
{
	return TARGET_GET(uint64_t, target, address);
}

/* Appends characters of 1 (Latin-1), 2 (UTF-16) or 4 bytes each to `text` as UTF-8, cut to fit. */
bool target_append_characters(struct target *target, uint64_t address, uint64_t count, size_t width,
			      char *text, size_t size);
