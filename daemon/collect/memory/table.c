#include "daemon/collect/memory/table.h"

#include "lib/hash.h"
#include "lib/vec.h"

/* A stack with no more samples than this keeps them all, so that its releases stay accurate. */
#define SAMPLES_OF_A_STACK 32

struct entry {
	size_t number;
	uint64_t slot;
	struct page_sample *sample;
};

static int compare_stacks(const struct page_sample *a, const struct page_sample *b)
{
	if (a->labels.pid != b->labels.pid)
		return COMPARE(a->labels.pid, b->labels.pid);
	return a->stack != b->stack ? COMPARE(a->stack, b->stack) : COMPARE(a->type, b->type);
}

static int compare_stacks_and_bytes(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;
	int by_stack = compare_stacks(a->sample, b->sample);

	if (by_stack || a->sample->bytes != b->sample->bytes)
		return by_stack ? by_stack : COMPARE(a->sample->bytes, b->sample->bytes);
	return COMPARE(a->sample->taken_ns, b->sample->taken_ns);
}

static int compare_ages(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return COMPARE(a->sample->taken_ns, b->sample->taken_ns);
}

/* One of the two, with a chance in step with its bytes, comes to stand for both. */
static void join(const struct page_table *table, struct entry *a, struct entry *b,
		 uint64_t *random_state)
{
	uint64_t bytes = a->sample->bytes + b->sample->bytes;
	bool first_stays = hash_u64(++*random_state) % bytes < a->sample->bytes;
	struct entry *leaving = first_stays ? b : a;

	if (!page_table_change(table, leaving->number, leaving->slot, 0))
		return;
	(first_stays ? a : b)->sample->bytes = bytes;
	leaving->sample = NULL;
}

/* Joins the lightest samples of each stack in pairs. Returns how many entries are left. */
static size_t join_samples(const struct page_table *table, struct entry *entries, size_t count,
			   uint64_t *random_state)
{
	size_t kept = 0;

	qsort(entries, count, sizeof(*entries), compare_stacks_and_bytes);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && !compare_stacks(entries[first].sample, entries[end].sample))
			end++;
		for (size_t at = first; at + SAMPLES_OF_A_STACK < end; at += 2)
			join(table, &entries[at], &entries[at + 1], random_state);
	}
	for (size_t i = 0; i < count; i++)
		if (entries[i].sample)
			entries[kept++] = entries[i];
	return kept;
}

ssize_t page_table_thin(const struct page_table *table, uint64_t *random_state)
{
	__cleanup(vec_free) VEC(struct entry) entries = { 0 };
	size_t most = table->size * 3 / 8, before = SIZE_MAX;
	ssize_t forgotten = 0;

	for (size_t number = 0; number < table->size; number++) {
		uint64_t slot = table->slots[number];

		if ((slot & PAGE_COUNTED) && PAGE_SLOT_STATE(slot) != PAGE_GONE &&
		    vec_push(&entries, (struct entry){ number, slot, &table->samples[number] }) < 0)
			return -ENOMEM;
	}
	while (entries.count > table->size / 4 && entries.count < before) {
		before = entries.count;
		entries.count = join_samples(table, entries.items, entries.count, random_state);
	}
	if (entries.count <= most)
		return 0;
	/* What has been held longest is the least likely to be freed. */
	vec_sort(&entries, compare_ages);
	for (size_t i = 0; i < entries.count - most; i++)
		forgotten +=
			page_table_change(table, entries.items[i].number, entries.items[i].slot, 0);
	return forgotten;
}
