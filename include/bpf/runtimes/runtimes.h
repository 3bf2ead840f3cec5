/* What the steps through language runtimes share with the daemon. */
#pragma once

#include "include/arch.h"

enum runtime_kind {
	RUNTIME_NONE,
	RUNTIME_PYTHON,
	RUNTIME_JAVA,
	RUNTIME_JAVASCRIPT,
	RUNTIME_RUBY,
	RUNTIME_PHP,
	RUNTIME_KIND_COUNT
};

#define RUNTIME_LAYOUT_WORDS 32
#define RUNTIME_LAYOUTS_MAX 1024

/*
 * The value of `shared_runtimes`. Its key is the code id of a runtime's file, or that of the JIT
 * code of one process that runs it.
 */
struct runtime_layout {
	__u64 kind; /* enum runtime_kind */
	__u64 file; /* The code id of the runtime's file. */
	__u64 base; /* For JIT code: the process's address of offset 0 in that file. */
	/* The runtime's own struct of offsets. It comes from an untrusted parser. */
	__u64 words[RUNTIME_LAYOUT_WORDS];
};

/* Reads `words` as the runtime's own struct, and checks that it fits. */
#define RUNTIME_WORDS_AS(type, words)                                                              \
	({                                                                                         \
		_Static_assert(sizeof(type) <= sizeof(words), #type " is too large");              \
		(type *)(words);                                                                   \
	})

/* A frame's words are below 2^63, which tells them from code ids. */
#define RUNTIME_WORD_MASK (~0ULL >> 1)

/* Mixes a word into a check value, in the same way in BPF and in a runtime's reader. */
static inline __attribute__((always_inline)) __u64 runtime_check_add(__u64 check, __u64 word)
{
	check = (check ^ word) * 0xd6e8feb86659fd93ULL;
	return check ^ check >> 32;
}
