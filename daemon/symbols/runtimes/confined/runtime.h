/*
 * One language runtime, outside the kernel. Its functions run only in confined processes, and
 * everything that they read is untrusted. To add a runtime, give it a folder here and one in
 * bpf/runtimes/, and list it in confined/reader.c and bpf/runtimes/dispatch.bpf.h.
 */
#pragma once

#include "daemon/symbols/runtimes/build.h"
#include "daemon/symbols/runtimes/confined/image.h"
#include "daemon/symbols/runtimes/confined/target.h"
#include "daemon/symbols/runtimes/protocol.h"

#define FRAME_NAME_SIZE 512
#define FRAME_FILE_SIZE 1024
/* The longest source text that a reader may copy, for the time of one answer. */
#define SOURCE_LENGTH_MAX (32 * MIB)

#define PART_GARBAGE_COLLECTOR "[garbage collector]"
#define PART_REGEX "[regex engine]"

struct runtime_ops {
	/*
	 * False if the file is not this runtime. Otherwise sets the version, and then either the
	 * words for BPF and the reader, or the reason why it cannot.
	 */
	bool (*inspect)(const struct image *image, struct runtime_build *build);
	/*
	 * Optional. Completes the build from a live process, when its reader starts. If the
	 * runtime's step is to be called in that process's JIT code, it must be set.
	 */
	bool (*attach)(struct target *target, struct runtime_build *build);
	/*
	 * Answers with the frames that two words from BPF stand for: usually one, more where calls
	 * were inlined, or none. False unless it is sure that it has read what was sampled. A
	 * reader serves one process, so it may keep bounded caches in static variables.
	 */
	bool (*name)(struct target *target, const struct runtime_build *build,
		     const uint64_t words[2], struct reader_answer *answer);
};

/* Adds a frame outside those added so far. `file` may be empty, and `line` 0. */
void answer_add(struct reader_answer *answer, const char *name, const char *file, uint32_t line);

/* Sets the reason why a build's frames cannot be read. Returns true, for inspect() to return. */
bool build_refuse(struct runtime_build *build, const char *reason);
/* Makes the function that holds an address a part, with its hot or cold half. Address 0 adds
 * nothing. */
void build_add_part(struct runtime_build *build, const struct image *image, uint64_t address,
		    const char *name);
