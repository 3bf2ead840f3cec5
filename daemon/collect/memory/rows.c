/*
 * A page that is gone may only have moved: the kernel compacts memory, joins pages into huge ones,
 * and swaps. So if a private page has lasted, its address decides, and is followed from then on.
 */
#include "daemon/collect/memory/rows.h"

#include "daemon/model/memory.h"
#include "include/arch.h"

#define LASTING_NS NS_PER_SEC
#define PAGEMAP_PATIENCE_NS (50 * NS_PER_MS)
/* An address that is followed is looked at in one of this many intervals. */
#define FOLLOW_INTERVALS 3
/* Names that are not used are forgotten, and a release must be named as its gain was. */
#define RENEW_NAMES_NS (2 * NS_PER_MIN)

struct draining {
	struct memory_rows *rows;
	const struct page_table *table;
	struct interval *interval;
	VEC(struct page_sample) gained; /* The private ones of this drain. */
	page_questions questions;
	bool any_gone; /* Among the questions. */
	int result;
};

static void draining_free(struct draining *draining)
{
	vec_free(&draining->gained);
	vec_free(&draining->questions);
}

static void add_row(struct draining *draining, const struct page_sample *page, uint64_t bytes,
		    enum memory_row kind)
{
	struct interval *interval = draining->interval;
	struct labels labels =
		collect_labels(draining->rows->collect, interval, &page->labels, NULL);
	struct sample sample = {
		.stack = stacks_resolve(draining->rows->stacks, interval, page->stack, NULL),
		.count = bytes != 0,
		.value = bytes,
	};

	labels.value[LABEL_STATE] = dict_add_string(interval->dict, memory_row_states[kind]);
	labels.value[LABEL_TYPE] = dict_add_string(
		interval->dict, page->type == PAGE_SHARED ? MEMORY_SHARED : MEMORY_PRIVATE);
	sample.labels = dict_add_labels(interval->dict, &labels);
	if (vec_push(&interval->samples[SIGNAL_MEMORY], sample) < 0)
		draining->result = -ENOMEM;
}

static void release(struct draining *draining, size_t number, uint64_t slot)
{
	struct page_sample page = draining->table->samples[number];

	if (page_table_change(draining->table, number, slot, 0))
		add_row(draining, &page, page.bytes, MEMORY_RELEASED);
}

static void count_gains(struct draining *draining)
{
	const struct page_table *table = draining->table;

	for (size_t number = 0; number < table->size; number++) {
		const struct page_sample *page = &table->samples[number];
		uint64_t slot = table->slots[number];
		bool ended = PAGE_SLOT_STATE(slot) == PAGE_ENDED;

		if ((slot & PAGE_COUNTED) ||
		    !(ended || (PAGE_SLOT_STATE(slot) == PAGE_HELD && page->type != PAGE_UNSEEN)) ||
		    !page_table_change(table, number, slot, slot | PAGE_COUNTED))
			continue;
		add_row(draining, page, page->bytes, MEMORY_GAINED);
		if (page->type == PAGE_PRIVATE && vec_push(&draining->gained, *page) < 0)
			draining->result = -ENOMEM;
	}
}

/* Memory that is freed and used again is at the same address too, but has a new sample near it. */
static bool is_replaced(const struct draining *draining, const struct page_sample *old)
{
	vec_foreach(page, &draining->gained)
		if (page->labels.pid == old->labels.pid && page->taken_ns > old->held_ns &&
		    (MAX(page->index, old->index) - MIN(page->index, old->index))
				    << ARCH_PAGE_SHIFT <=
			    2 * MAX(page->bytes, old->bytes))
			return true;
	return false;
}

static void examine(struct draining *draining, size_t number, uint64_t slot)
{
	const struct page_sample *page = &draining->table->samples[number];
	bool gone = PAGE_SLOT_STATE(slot) == PAGE_GONE;

	if (page->type != PAGE_PRIVATE || page->held_ns < page->taken_ns + LASTING_NS ||
	    is_replaced(draining, page)) {
		release(draining, number, slot);
	} else if (gone || draining->interval->partial ||
		   (number + draining->rows->intervals) % FOLLOW_INTERVALS == 0) {
		draining->any_gone |= gone;
		if (vec_push(&draining->questions,
			     (struct page_question){ page->labels.pid, page->index,
						     .number = number,
						     .taken_ns = page->taken_ns }) < 0)
			draining->result = -ENOMEM;
	}
}

static bool is_in_doubt(uint64_t slot)
{
	return PAGE_SLOT_STATE(slot) == PAGE_GONE || PAGE_SLOT_STATE(slot) == PAGE_MOVED;
}

static void take_answers(struct draining *draining, int64_t timeout_ns)
{
	__cleanup(vec_free) page_questions answers =
		pagemap_collect(draining->rows->pagemap, timeout_ns);
	const struct page_table *table = draining->table;

	vec_foreach(it, &answers) {
		uint64_t slot = table->slots[it->number];

		if (!is_in_doubt(slot) || table->samples[it->number].taken_ns != it->taken_ns)
			continue;
		if (it->answer == PRESENCE_HELD)
			page_table_change(table, it->number, slot,
					  PAGE_SLOT_WITH(slot, PAGE_MOVED));
		else if (it->answer == PRESENCE_UNKNOWN && PAGE_SLOT_STATE(slot) == PAGE_MOVED)
			page_table_change(table, it->number, slot,
					  PAGE_SLOT_WITH(slot, PAGE_ENDED));
		else
			release(draining, it->number, slot);
	}
}

static void count_releases(struct draining *draining)
{
	const struct page_table *table = draining->table;

	take_answers(draining, 0);
	for (size_t number = 0; number < table->size; number++) {
		uint64_t slot = table->slots[number];

		if (is_in_doubt(slot))
			examine(draining, number, slot);
	}
	if (pagemap_ask(draining->rows->pagemap, &draining->questions) == 0) {
		take_answers(draining, draining->any_gone || draining->interval->partial
					       ? PAGEMAP_PATIENCE_NS
					       : 0);
		return;
	}
	/* One process keeps the thread waiting. Most pages that are gone have been freed. */
	vec_foreach(it, &draining->questions)
		if (!draining->interval->partial &&
		    PAGE_SLOT_STATE(table->slots[it->number]) == PAGE_GONE)
			release(draining, it->number, table->slots[it->number]);
}

/* An empty row has its stack named, and is then dropped. */
static void tend_held(struct draining *draining)
{
	__cleanup(u64map_free) struct u64map renewed = { 0 };
	const struct page_table *table = draining->table;
	struct memory_rows *rows = draining->rows;
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	bool renew = !draining->interval->partial && now_ns - rows->renewed_ns > RENEW_NAMES_NS;

	rows->held_samples = rows->held_bytes = 0;
	for (size_t number = 0; number < table->size; number++) {
		const struct page_sample *page = &table->samples[number];
		uint64_t slot = table->slots[number];

		if (!(slot & PAGE_COUNTED))
			continue;
		if (PAGE_SLOT_STATE(slot) == PAGE_ENDED) {
			add_row(draining, page, page->bytes, MEMORY_ENDED);
			table->slots[number] = 0;
			continue;
		}
		rows->held_samples++;
		rows->held_bytes += page->bytes;
		if (renew && !u64map_find(&renewed, page->stack) &&
		    u64map_set(&renewed, page->stack, 0) == 0)
			add_row(draining, page, 0, MEMORY_GAINED);
	}
	if (renew)
		rows->renewed_ns = now_ns;
}

void memory_rows_keep(struct memory_rows *rows, const struct page_table *table)
{
	for (size_t number = 0; number < table->size; number++)
		if (PAGE_SLOT_STATE(table->slots[number]) > PAGE_FILLING)
			stacks_keep(rows->stacks, table->samples[number].stack);
}

int memory_rows_drain(struct memory_rows *rows, const struct page_table *table,
		      struct interval *interval)
{
	__cleanup(draining_free) struct draining draining = { rows, table, .interval = interval };

	count_gains(&draining);
	count_releases(&draining);
	tend_held(&draining);
	rows->intervals += !interval->partial;
	return draining.result;
}
