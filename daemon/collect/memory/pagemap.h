/*
 * Asks whether processes still have memory at some addresses. That waits for each one's memory map,
 * so a thread of its own does it. One batch of questions is under way at a time.
 */
#pragma once

#include "lib/vec.h"

enum presence {
	PRESENCE_UNKNOWN, /* The process has ended. */
	PRESENCE_ABSENT,
	PRESENCE_HELD, /* Private memory, resident or swapped. */
};

struct page_question {
	uint32_t pid;
	uint64_t page; /* Its address, in pages. */
	enum presence answer;

	/* For the asker. */
	size_t number;
	uint64_t taken_ns;
};

typedef VEC(struct page_question) page_questions;

struct pagemap;

int pagemap_new(struct pagemap **ret);
void pagemap_free(struct pagemap *pagemap);
/* Takes over the questions, unless an earlier batch has not been collected: -EBUSY. */
int pagemap_ask(struct pagemap *pagemap, page_questions *questions);
/* Hands back a batch with its answers, if one is ready in time; otherwise an empty list. */
page_questions pagemap_collect(struct pagemap *pagemap, int64_t timeout_ns);
