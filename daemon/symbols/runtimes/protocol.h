/*
 * What the daemon and a reader say to each other, over a socket that keeps messages whole. A reader
 * is a confined process that can read the memory of one other. The daemon sends a `reader_start`,
 * and gets the layout for BPF back; then it sends arrays of questions, and gets an answer to each.
 */
#pragma once

#include "daemon/symbols/runtimes/build.h"

#define READER_QUESTIONS_MAX 64
#define MAPPED_FILES_MAX 64
#define READER_LIFETIME_NS NS_PER_MIN
/* A file with less code than this is no runtime. */
#define RUNTIME_LEAST_CODE_BYTES MIB

struct reader_start {
	uint64_t base;
	struct runtime_build build;
};

struct reader_question {
	uint64_t words[2];
};

/* It is sent cut to `size`. */
struct reader_answer {
	uint32_t found, size;
	/* Innermost first: a line of four bytes, a name and a file, each of those with its NUL. */
	char frames[32 * KIB];
};

/* A file whose code a process has mapped. */
struct mapped_file {
	uint64_t id, start, end, base;
};
