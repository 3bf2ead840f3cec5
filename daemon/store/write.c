/* Writes intervals as they come from the collectors. */
#include "daemon/store/internal.h"
#include "lib/hash.h"

static int64_t setup_of(const struct interval *interval, int64_t format_id)
{
	const struct machine *machine = &interval->machine;
	const uint32_t strings[] = { machine->host, machine->kernel, machine->boot_id,
				     machine->event, machine->scope };
	uint64_t hash = (uint64_t)format_id << 32 | machine->frequency;

	for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
		const char *text = dict_string(interval->dict, strings[i]);

		hash = hash_u64(hash) ^ hash_bytes(text, strlen(text));
	}
	return (int32_t)hash;
}

static int pack_table(struct catalog *catalog, struct packed_interval *packed, enum table_kind kind,
		      const struct interval *interval, const struct stored_frame *stored,
		      uint64_t *lost)
{
	struct table table = table_empty(kind, interval->dict);
	int r;

	table_borrow(&table, interval);
	table.start_ns = packed->entry.start_ns - catalog->meta[META_CLOCK_NS];
	r = catalog_pack_table(catalog, packed, VARIANT_MAIN, &table, stored);
	if (r != -E2BIG)
		return r;
	/* To fail would hold up every later interval. */
	*lost += table.rows.count;
	return 0;
}

/* Queries may be reading the interval, so the loss is added to a copy of its counters. */
static int pack_counters_with_loss(struct catalog *catalog, struct packed_interval *packed,
				   const struct interval *interval, uint64_t lost)
{
	__cleanup(interval_freep) struct interval *copy = interval_new();

	if (!copy)
		return -ENOMEM;
	vec_foreach(it, &interval->counters)
		interval_count(copy, it->kind, dict_string(interval->dict, it->topic),
			       dict_string(interval->dict, it->name), it->value);
	interval_count(copy, COUNTER_LOSS, "daemon", "rows too many to store", lost);
	return copy->dict->failed ? -ENOMEM
				  : pack_table(catalog, packed, TABLE_COUNTERS, copy, NULL, &lost);
}

int save_interval(struct catalog *catalog, struct function_cache *names, struct store_clock *clock,
		  const struct interval *interval)
{
	__autofree struct stored_frame *stored =
		calloc(interval->dict->frames.count, sizeof(*stored));
	__cleanup(packed_interval_free) struct packed_interval packed = {
		.entry.setup = setup_of(interval, catalog->format_id)
	};
	int r = stored ? clock_set_times(clock, catalog, interval, &packed.entry) : -ENOMEM;
	uint64_t lost = 0;

	if (r == 0)
		r = names_save(catalog, names, interval->dict, &packed.entry, stored);
	for (int kind = 0; r == 0 && kind < TABLE_COUNT; kind++)
		r = pack_table(catalog, &packed, kind, interval, stored, &lost);
	if (r == 0 && lost)
		r = pack_counters_with_loss(catalog, &packed, interval, lost);
	return r < 0 ? r : catalog_save(catalog, &packed);
}

struct batch {
	store_fetch_fn fetch;
	void *data;
	size_t count;
	int64_t now_ns;
};

static int write_batch(struct store *store, void *data)
{
	const struct batch *batch = data;
	int r = 0;

	for (size_t i = 0; r == 0 && i < batch->count; i++) {
		const struct interval *interval;

		r = batch->fetch(batch->data, i, &interval);
		if (r == 0)
			r = save_interval(store->catalog, &store->names, &store->clock, interval);
	}
	return r;
}

static int write_batch_and_tidy(struct store *store, void *data)
{
	struct batch *batch = data;
	int r = write_batch(store, batch);

	if (r == 0)
		r = maintain_steps(store, &batch->now_ns);
	return MIN(r, 0);
}

static int transact(struct store *store, store_work_fn work, struct batch *batch,
		    struct error *error)
{
	struct store_clock before;
	int r;

	clock_watch(&store->clock);
	before = store->clock;
	r = store_transact(store, work, batch);
	if (r == 0) {
		store->next_set_aside_ns = 0;
		return 0;
	}
	store->clock = before;
	return store_explain(store, r, "write", error);
}

int store_write_and_tidy(struct store *store, store_fetch_fn fetch, void *data, size_t count,
			 int64_t now_ns, struct error *error)
{
	struct batch batch = { fetch, data, count, now_ns };

	/* A failure to tidy must not hold the intervals up. */
	if (count > 1 && transact(store, write_batch_and_tidy, &batch, &(struct error){ 0 }) == 0)
		return 0;
	return transact(store, write_batch, &batch, error);
}

int store_fetch_from_array(void *intervals, size_t index, const struct interval **ret)
{
	*ret = ((struct interval *const *)intervals)[index];
	return 0;
}

int store_write(struct store *store, struct interval *const *intervals, size_t count,
		struct error *error)
{
	return transact(
		store, write_batch,
		&(struct batch){ store_fetch_from_array, (void *)intervals, .count = count },
		error);
}
