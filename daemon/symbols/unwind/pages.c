#include "daemon/symbols/unwind/pages.h"

#include "daemon/collect/stacks/unwind_file.h"
#include "lib/file.h"

#define MAX_DISTANCE (1U << (32 - UNWIND_RULE_BITS))
#define MAX_LEAVES ((size_t)UNWIND_PAGE_WORDS * UNWIND_PAGE_WORDS)
#define WORDS_PER_RULE (sizeof(struct unwind_rule) / sizeof(uint32_t))
#define LAST_RULE (UNWIND_PAGE_WORDS / WORDS_PER_RULE - 1)

static void write_page(struct page_writer *writer)
{
	if (!writer->error)
		writer->error = fd_write_all(writer->fd, &writer->page, sizeof(writer->page));
	writer->digest = unwind_digest_add(writer->digest, &writer->page);
	writer->pages++;
	memset(&writer->page, 0, sizeof(writer->page));
	writer->rule_count = 0;
}

static void write_leaf(struct page_writer *writer)
{
	if (!writer->error)
		writer->error = writer->starts.count < MAX_LEAVES
					? vec_push(&writer->starts, writer->page.base)
					: -EFBIG;
	write_page(writer);
}

/* False if the row does not fit in the current leaf. */
static bool put_row(struct page_writer *writer, uint32_t offset, const struct unwind_rule *rule)
{
	struct unwind_page *page = &writer->page;
	size_t rank = 0, rule_count;

	if (!page->count)
		page->base = offset;
	while (rank < writer->rule_count &&
	       !unwind_rules_are_equal(&page->rules[LAST_RULE - rank], rule))
		rank++;
	rule_count = MAX(writer->rule_count, rank + 1);
	if (offset - page->base >= MAX_DISTANCE ||
	    page->count + 1 + rule_count * WORDS_PER_RULE > UNWIND_PAGE_WORDS)
		return false;
	writer->rule_count = rule_count;
	page->rules[LAST_RULE - rank] = *rule;
	page->words[page->count++] =
		(offset - page->base) << UNWIND_RULE_BITS | (uint32_t)(LAST_RULE - rank);
	return true;
}

static void put_held_row(struct page_writer *writer)
{
	if (writer->held_offset && unwind_rules_are_equal(&writer->held, &writer->written))
		return;
	if (!put_row(writer, writer->held_offset, &writer->held)) {
		write_leaf(writer);
		put_row(writer, writer->held_offset, &writer->held);
	}
	writer->written = writer->held;
}

void pages_start(struct page_writer *writer, int fd)
{
	*writer = (struct page_writer){ .fd = fd, .held.kind = UNWIND_NO_ROW };
	writer->error = fd_write_all(fd, UNWIND_FILE_MAGIC, UNWIND_FILE_MAGIC_SIZE);
}

void pages_add_row(struct page_writer *writer, uint32_t offset, struct unwind_rule rule)
{
	if (offset > writer->held_offset) {
		put_held_row(writer);
		writer->held_offset = offset;
	}
	writer->held = rule;
}

/* Writes the level above the last `starts.count` pages, and leaves its own starts there. */
static void write_level(struct page_writer *writer, uint16_t level)
{
	size_t children = writer->starts.count;
	uint32_t first_child = writer->pages - (uint32_t)children;

	writer->starts.count = 0;
	for (size_t at = 0; at < children; at += UNWIND_PAGE_WORDS) {
		struct unwind_page *page = &writer->page;

		page->base = first_child + (uint32_t)at;
		page->count = (uint16_t)MIN(children - at, UNWIND_PAGE_WORDS);
		page->level = level;
		memcpy(page->words, writer->starts.items + at, page->count * sizeof(uint32_t));
		writer->starts.items[writer->starts.count++] = page->words[0];
		write_page(writer);
	}
}

int pages_finish(struct page_writer *writer)
{
	put_held_row(writer);
	write_leaf(writer);
	for (uint16_t level = 1; writer->starts.count > 1; level++)
		write_level(writer, level);
	vec_free(&writer->starts);
	if (writer->error)
		return writer->error;
	return fd_write_all(writer->fd, &writer->digest, sizeof(writer->digest));
}
