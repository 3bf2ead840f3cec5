/* Finds the rule for a file offset in an unwind table. It is both BPF and ordinary C. */
#pragma once

#include "include/bpf/unwind.h"

#define UNWIND_LINE_WORDS 16

/* It must be a constant, so that it is inlined. */
typedef const struct unwind_page *(*unwind_page_fn)(void *pages, __u64 key);

/* The last word of a page that is not above `key`, or the first. */
ARCH_INLINE __u64 unwind_search(const struct unwind_page *page, __u64 key)
{
	__u64 low = 0, left = page->count;

	/* The page is seldom in the cache, and its lines come sooner if asked for all at once. */
	for (int i = 0; i < UNWIND_PAGE_WORDS; i += UNWIND_LINE_WORDS)
		if (i < 4 * UNWIND_LINE_WORDS || left > 4 * UNWIND_LINE_WORDS)
			(void)*(const volatile __u32 *)&page->words[i];
	for (int i = 0; i < UNWIND_SEARCH_STEPS; i++) {
		__u64 half = left / 2, probe = low + half, above;

		OPAQUE(probe);
		if (probe >= UNWIND_PAGE_WORDS)
			break;
		above = (key - page->words[probe]) >> 63;
		OPAQUE(above);
		low += half & (above - 1);
		left -= half;
	}
	return low;
}

ARCH_INLINE bool unwind_leaf_rule(const struct unwind_page *page, __u64 row,
				  struct unwind_rule *ret)
{
	__u64 rule;

	OPAQUE(row);
	if (row >= UNWIND_PAGE_WORDS)
		return false;
	rule = page->words[row] & ((1 << UNWIND_RULE_BITS) - 1);
	OPAQUE(rule);
	if (rule >= UNWIND_PAGE_WORDS / 2)
		return false;
	*ret = page->rules[rule];
	return true;
}

/* False if a page is missing or damaged. Every table has a row for offset 0. */
ARCH_INLINE bool unwind_find_rule(const struct unwind_table *table, __u32 offset,
				  unwind_page_fn find_page, void *pages, struct unwind_rule *ret)
{
	__u64 number = table->root;

	for (int i = 0; i < UNWIND_LEVELS; i++) {
		const struct unwind_page *page = find_page(pages, table->first_key + number);
		__u64 key;

		if (!page)
			return false;
		if (page->level == 0) {
			key = ((__u64)(offset - page->base) + 1) << UNWIND_RULE_BITS;
			return unwind_leaf_rule(page, unwind_search(page, key - 1), ret);
		}
		number = page->base + unwind_search(page, offset);
	}
	return false;
}
