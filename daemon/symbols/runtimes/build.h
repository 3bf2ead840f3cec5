/* What inspecting a runtime's file gives. A confined parser fills it in, so it is untrusted. */
#pragma once

#include "include/bpf/runtimes/runtimes.h"
#include "lib/util.h"

#define BUILD_PARTS_MAX 48
#define BUILD_READER_WORDS 256

/* Code of the runtime that stays a frame under the language's: "[garbage collector]". */
struct runtime_part {
	uint64_t start, end; /* File offsets. */
	char name[48];
};

struct runtime_build {
	char version[32];
	char unsupported[128]; /* Why its frames cannot be read; empty if they can. */
	struct runtime_layout layout;
	uint64_t reader_words[BUILD_READER_WORDS]; /* The runtime's own struct, for its reader. */
	uint32_t part_count;
	struct runtime_part parts[BUILD_PARTS_MAX];
};
