/* The frames of each stack id, for as long as a program may still hold that id. */
#pragma once

#include "include/bpf/stack.h"
#include "lib/u64map.h"

struct stack_cache {
	struct u64map by_id;
	size_t bytes, limit;
	uint32_t epoch;
};

struct cached_stack {
	uint32_t used;		  /* The last epoch that sent or resolved it. */
	uint32_t resolved, stack; /* A drain, and the stack in its interval. */
	uint16_t kernel_words, words, size;
	uint8_t end; /* enum stack_end */
	uint8_t packed[];
};

/* A stack that does not fit is left out. */
void stack_cache_add(struct stack_cache *cache, const struct stack_record *record);
/* Gives a stack that the cache has other frames, if those fit. */
void stack_cache_replace(struct stack_cache *cache, const struct stack_record *record);
struct cached_stack *stack_cache_find(const struct stack_cache *cache, uint64_t id);
void stack_cache_unpack(const struct cached_stack *stack, uint64_t ret[static STACK_WORDS]);
void stack_cache_to_record(const struct cached_stack *stack, uint64_t id, struct stack_record *ret);
/* Drops the stacks that were last used before `epoch`. */
void stack_cache_expire(struct stack_cache *cache, uint32_t epoch);
void stack_cache_free(struct stack_cache *cache);
