/*
 * Sums a period's intervals into one of the next level, a table at a time and a few intervals at a
 * step. The database changes only in the last step, and the intervals that were summed stay.
 */
#include "daemon/store/compact.h"
#include "daemon/store/internal.h"
#include "daemon/store/reduce.h"

#define MOST_SOURCES 4096
/* A step ends once it has unpacked this much. */
#define STEP_BYTES (2 * MIB)
/* A level is built only if the limit on age has room for this many of its intervals. */
#define FEWEST_INTERVALS 8

/* What the default `store` leaves to the database. */
#define USUAL_STORE_BYTES (448 * MIB)
#define FEWEST_ROWS 2048
#define FEWEST_ACCOUNTS 4096
#define MOST_STACK_BYTES (256 * KIB)
/* What a row of the flat table takes in the store, roughly, in bytes. */
#define FLAT_ROW_COST 1.5

struct rollup {
	struct entries sources;
	struct packed_interval packed;
	int kind; /* Of the table that is being summed. */
	enum variant variant;
	size_t next;		 /* Its next source. */
	struct table table;	 /* With a dictionary of its own; NULL before the first source. */
	label_mask main_dropped; /* The labels that the second variant is there to keep. */
	uint64_t damaged;
	struct u64map runtimes; /* The objects that are a runtime's own code. */
};

static void drop_table(struct rollup *rollup)
{
	dict_free(TAKE(rollup->table.dict));
	table_release(&rollup->table);
	rollup->next = 0;
}

void rollup_free(struct rollup *rollup)
{
	if (!rollup)
		return;
	drop_table(rollup);
	packed_interval_free(&rollup->packed);
	vec_free(&rollup->sources.list);
	u64map_free(&rollup->runtimes);
	free(rollup);
}

bool rollup_wanted(const struct store *store, int level)
{
	return level < LEVEL_COUNT &&
	       levels[level].span_ns <= store->limits.retention_ns / FEWEST_INTERVALS;
}

struct period {
	int64_t span_ns, clock_ns;
	struct entries *sources;
};

static bool is_in_period(const struct period *period, const struct entry *entry)
{
	const struct entry *pair[] = { period->sources->list.items, entry };
	int64_t numbers[2];

	for (int i = 0; i < 2; i++)
		numbers[i] = (pair[i]->start_ns / 2 + pair[i]->end_ns / 2 - period->clock_ns) /
			     period->span_ns;
	return numbers[0] == numbers[1] && pair[0]->setup == entry->setup;
}

/* 1 at the first interval that is not of the period. */
static int gather(void *data, const struct entry *entry)
{
	struct period *period = data;
	size_t count = period->sources->list.count;

	if (count && (count == MOST_SOURCES || !is_in_period(period, entry)))
		return 1;
	return vec_push(&period->sources->list, *entry);
}

/* Finds the sources of a level's next interval. 1 if no more will join them. */
static int find_sources(struct catalog *catalog, int level, struct entries *ret)
{
	struct period period = { levels[level].span_ns, catalog->meta[META_CLOCK_NS], ret };
	int r = catalog_walk(catalog, level - 1, catalog->meta[META_REACHED_NS + level], INT64_MAX,
			     gather, &period);

	if (r || !ret->list.count)
		return r;
	for (int finer = level - 2; finer >= 0; finer--) {
		struct entry next;

		r = catalog_next(catalog, finer, ret->list.items[ret->list.count - 1].end_ns,
				 &next);
		if (r)
			return r < 0 ? r : !is_in_period(&period, &next);
	}
	return 0;
}

static int find_runtimes(struct db *db, struct u64map *ret)
{
	__finish sqlite3_stmt *row = NULL;
	int r = db_first(db, "SELECT id FROM objects WHERE runtime != '' AND kind != ?",
			 DB_VALUES(DB_INT(OBJECT_SOURCE)), &row);

	for (; r > 0; r = db_step(row))
		if (u64map_set(ret, (uint64_t)sqlite3_column_int64(row, 0), true) < 0)
			return -ENOMEM;
	return r;
}

int rollup_start(struct store *store, int level, bool early)
{
	__cleanup(vec_free) struct entries sources = { 0 };
	int r = find_sources(store->catalog, level, &sources);
	struct entry *entry;

	if (r < 0 || !sources.list.count || !(r || early))
		return MIN(r, 0);
	store->rollup = calloc(1, sizeof(*store->rollup));
	if (!store->rollup)
		return -ENOMEM;
	entry = &store->rollup->packed.entry;
	entry->level = level;
	entry->start_ns = sources.list.items[0].start_ns;
	vec_foreach(source, &sources.list) {
		entry->end_ns = source->end_ns;
		entry->duration_ns = MIN(entry->duration_ns + source->duration_ns, STORE_MAX_TIME);
		entry->setup = source->setup;
	}
	store->rollup->sources = sources;
	sources = (struct entries){ 0 };
	r = find_runtimes(store->catalog->db, &store->rollup->runtimes);
	if (r < 0)
		rollup_free(TAKE(store->rollup));
	return r < 0 ? r : 1;
}

/* The size of a level's intervals at which its share of the store reaches as far as it should. */
static double interval_size_of(const struct level *level, uint64_t bytes, int64_t retention_ns)
{
	return (double)bytes * level->share / 100 /
	       (double)CLAMP(retention_ns / level->span_ns, 1, level->intervals);
}

static struct quota quota_of(const struct store *store, const struct rollup *rollup)
{
	const struct level *level = &levels[rollup->packed.entry.level];
	const struct limits *limits = &store->limits;
	double size = interval_size_of(level, limits->bytes, limits->retention_ns);
	double scale = size / interval_size_of(level, USUAL_STORE_BYTES, STORE_MAX_TIME);
	double memory = MIN(limits->memory_scale, 8), spare;
	int kind = rollup->kind;
	struct quota quota = {
		.rows = (size_t)(level->rows * MIN(scale, memory)),
		.calls = 2 * (size_t)limits->slowest,
		.keep_labels = rollup->variant == VARIANT_LABELS,
	};

	if (kind != SIGNAL_CPU) {
		quota.rows /= 4;
		size /= 4;
	}
	/* A process takes as much room as a dozen samples. */
	if (kind == TABLE_PROCESSES)
		quota.rows /= 16;
	if (quota.keep_labels) {
		quota.rows /= 4;
		size /= 8;
	}
	quota.rows = MAX(quota.rows, kind == TABLE_ACCOUNTS ? FEWEST_ACCOUNTS : FEWEST_ROWS);
	spare = size * 3 / 4 - FLAT_ROW_COST * (double)MIN(rollup->table.rows.count, quota.rows);
	quota.stack_bytes = (size_t)MIN(MAX(spare, size / 8), MOST_STACK_BYTES * memory);
	return quota;
}

static void forget_unlisted_calls(struct table *table)
{
	size_t kept = 0;

	for (size_t row = 0; row < table->rows.count; row++) {
		const struct counter *counter = table_row(table, row);

		if (counter->kind != COUNTER_PROBE ||
		    !streq(dict_string(table->dict, counter->name), COUNTER_UNLISTED))
			*(struct counter *)table_row(table, kept++) = *counter;
	}
	table->rows.count = kept;
}

static int64_t add_frame(void *data, const struct stored_frame *stored)
{
	const struct rollup *rollup = data;
	struct stored_frame frame = *stored;

	frame.in_runtime = u64map_find(&rollup->runtimes, frame.object);
	return rollup_frame_add(rollup->table.dict, &frame);
}

static int add_source(struct store *store, struct rollup *rollup)
{
	const struct entry *source = &rollup->sources.list.items[rollup->next++];
	struct table *table = &rollup->table;
	struct unpacker unpacker = { &store->catalog->codec, DETAIL_FUNCTIONS, add_frame,
				     .data = rollup };
	enum variant variant = source->tables[rollup->variant] & TABLE_BIT(table->kind)
				       ? rollup->variant
				       : VARIANT_MAIN;
	struct quota quota;
	int r;

	if (table->kind == TABLE_COUNTERS)
		forget_unlisted_calls(table);
	if (!(source->tables[variant] & TABLE_BIT(table->kind)))
		return 0;
	table->start_ns = source->start_ns;
	r = catalog_load_table(store->catalog, &unpacker, source, variant, table);
	if (r == -EBADMSG)
		rollup->damaged += rollup->variant == VARIANT_MAIN;
	else if (r < 0)
		return r;
	/* Stacks that are rare so far get a chance to prove common. */
	quota = quota_of(store, rollup);
	quota.stack_bytes += quota.stack_bytes / 2;
	if (table->kind != TABLE_CALLS && table->rows.count < quota.rows &&
	    dict_bytes(table->dict) < 8 * quota.stack_bytes && table->rows.count < 4 * FEWEST_ROWS)
		return 0;
	r = table_reduce(table, &quota);
	return r > 0 ? table_compact(table) : r;
}

static int count_what_is_left_out(struct rollup *rollup)
{
	struct interval view = { .dict = rollup->table.dict };

	table_lend(&rollup->table, &view);
	interval_count(&view, COUNTER_LOSS, "daemon", LOSS_DAMAGED, rollup->damaged);
	vec_foreach(source, &rollup->sources.list)
		if (source->format->has_unknown)
			interval_count(
				&view, COUNTER_NOTICE, "daemon",
				"another version of profd recorded more, which was left out when it was summed",
				source->duration_ns);
	table_borrow(&rollup->table, &view);
	return view.dict->failed ? -ENOMEM : 0;
}

/* The second variant is pointless once it has lost the labels that it was to keep. */
static bool variant_is_useless(const struct rollup *rollup)
{
	return rollup->variant == VARIANT_LABELS &&
	       !(rollup->main_dropped & ~rollup->table.dropped.labels);
}

static int pack_table(struct store *store, struct rollup *rollup)
{
	struct table *table = &rollup->table;
	struct quota quota = quota_of(store, rollup);
	__autofree struct stored_frame *stored = NULL;
	int r = table->kind == TABLE_COUNTERS ? count_what_is_left_out(rollup) : 0;

	if (r == 0)
		r = table_reduce(table, &quota);
	if (r < 0 || variant_is_useless(rollup))
		return MIN(r, 0);
	stored = calloc(table->dict->frames.count, sizeof(*stored));
	if (!stored)
		return -ENOMEM;
	for (uint32_t frame = 0; frame < table->dict->frames.count; frame++)
		stored[frame] = rollup_frame_stored(table->dict, frame);
	table->start_ns = rollup->packed.entry.start_ns;
	return catalog_pack_table(store->catalog, &rollup->packed, rollup->variant, table, stored);
}

static void next_table(struct rollup *rollup)
{
	label_mask dropped = rollup->table.dropped.labels;

	if (rollup->variant == VARIANT_MAIN)
		rollup->main_dropped = dropped;
	if (rollup->variant == VARIANT_MAIN && dropped && table_has_samples(rollup->kind)) {
		rollup->variant = VARIANT_LABELS;
	} else {
		rollup->packed.entry.labels_dropped[rollup->kind != SIGNAL_CPU] |=
			rollup->main_dropped & dropped;
		rollup->variant = VARIANT_MAIN;
		rollup->kind++;
	}
	drop_table(rollup);
}

static int advance(struct store *store, struct rollup *rollup)
{
	int r;

	if (!rollup->table.dict)
		rollup->table = table_empty(rollup->kind, dict_new());
	if (!rollup->table.dict)
		return -ENOMEM;
	if (rollup->next < rollup->sources.list.count && !variant_is_useless(rollup))
		return add_source(store, rollup);
	r = pack_table(store, rollup);
	next_table(rollup);
	return r;
}

int rollup_step(struct store *store)
{
	struct rollup *rollup = store->rollup;
	const struct entry *entry = &rollup->packed.entry;
	int r = 0;

	while (r == 0 && rollup->kind < TABLE_COUNT) {
		if (store->catalog->codec.spent >= STEP_BYTES)
			return 0;
		r = advance(store, rollup);
	}
	if (r == 0)
		r = catalog_set(store->catalog, META_REACHED_NS + entry->level, entry->end_ns);
	if (r == 0)
		r = catalog_save(store->catalog, &rollup->packed);
	rollup_free(TAKE(store->rollup));
	return r;
}
