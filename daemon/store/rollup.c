/*
 * Sums a period's intervals into one of the next level, a table at a time and a few intervals at a
 * step. The database changes only in the last step, and the intervals that were summed stay.
 */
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
	struct draft draft;
	int kind; /* Of the table that is being summed. */
	bool twin;
	size_t next;	    /* Its next source. */
	struct table table; /* With a dictionary of its own; NULL before the first source. */
	uint32_t main_gone; /* While a twin is summed: the labels that it is there to keep. */
	uint64_t damaged;
};

static int slot_of(const struct rollup *rollup)
{
	return rollup->kind + (rollup->twin ? TWIN : 0);
}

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
	draft_free(&rollup->draft);
	vec_free(&rollup->sources.list);
	free(rollup);
}

bool rollup_wanted(const struct store *store, int level)
{
	return level < LEVEL_COUNT &&
	       levels[level].span_ns <= store->limits.retention_ns / FEWEST_INTERVALS;
}

struct gathering {
	int64_t span_ns, clock_ns;
	struct entries *sources;
};

static bool belongs(const struct gathering *gathering, const struct entry *entry)
{
	const struct entry *pair[] = { gathering->sources->list.items, entry };
	int64_t periods[2];

	for (int i = 0; i < 2; i++)
		periods[i] = (pair[i]->start_ns / 2 + pair[i]->end_ns / 2 - gathering->clock_ns) /
			     gathering->span_ns;
	return periods[0] == periods[1] && pair[0]->setup == entry->setup;
}

/* 1 at the first interval that is not of the period. */
static int gather(void *data, const struct entry *entry)
{
	struct gathering *gathering = data;
	size_t count = gathering->sources->list.count;

	if (count && (count == MOST_SOURCES || !belongs(gathering, entry)))
		return 1;
	return vec_push(&gathering->sources->list, *entry);
}

/* Finds the sources of a level's next interval. 1 if no more will join them. */
static int find_sources(struct db *db, const struct marks *marks, int level, struct entries *ret)
{
	struct gathering gathering = { levels[level].span_ns, marks->value[MARK_CLOCK_NS], ret };
	int r = catalog_walk(db, level - 1, marks->value[MARK_REACHED_NS + level], INT64_MAX,
			     gather, &gathering);

	if (r || !ret->list.count)
		return r;
	for (int finer = level - 2; finer >= 0; finer--) {
		struct entry next;

		r = catalog_next(db, finer, ret->list.items[ret->list.count - 1].end_ns, &next);
		if (r)
			return r < 0 ? r : !belongs(&gathering, &next);
	}
	return 0;
}

int rollup_start(struct store *store, const struct marks *marks, int level, bool early)
{
	__cleanup(vec_free) struct entries sources = { 0 };
	int r = find_sources(store->db, marks, level, &sources);
	struct entry *entry;

	if (r < 0 || !sources.list.count || !(r || early))
		return MIN(r, 0);
	store->rollup = calloc(1, sizeof(*store->rollup));
	if (!store->rollup)
		return -ENOMEM;
	entry = &store->rollup->draft.entry;
	entry->level = level;
	entry->start_ns = sources.list.items[0].start_ns;
	vec_foreach(source, &sources.list) {
		entry->end_ns = source->end_ns;
		entry->duration_ns = MIN(entry->duration_ns + source->duration_ns, STORE_MAX_TIME);
		entry->setup = source->setup;
	}
	store->rollup->sources = sources;
	sources = (struct entries){ 0 };
	return 1;
}

/* The size of a level's intervals at which its share of the store reaches as far as it should. */
static double allowance_of(const struct level *level, uint64_t bytes, int64_t retention_ns)
{
	return (double)bytes * level->share / 100 /
	       (double)CLAMP(retention_ns / level->span_ns, 1, level->intervals);
}

static struct quota quota_of(const struct store *store, const struct rollup *rollup)
{
	const struct level *level = &levels[rollup->draft.entry.level];
	const struct limits *limits = &store->limits;
	double allowance = allowance_of(level, limits->bytes, limits->retention_ns);
	double scale = allowance / allowance_of(level, USUAL_STORE_BYTES, STORE_MAX_TIME);
	double memory = MIN(limits->memory_scale, 8), spare;
	int kind = rollup->kind;
	struct quota quota = {
		.rows = (size_t)(level->rows * MIN(scale, memory)),
		.calls = 2 * (size_t)limits->slowest,
		.twin = rollup->twin,
	};

	if (kind != SIGNAL_CPU) {
		quota.rows /= 4;
		allowance /= 4;
	}
	if (quota.twin) {
		quota.rows /= 4;
		allowance /= 8;
	}
	quota.rows = MAX(quota.rows, kind == TABLE_ACCOUNTS ? FEWEST_ACCOUNTS : FEWEST_ROWS);
	spare = allowance * 3 / 4 -
		FLAT_ROW_COST * (double)MIN(rollup->table.rows.count, quota.rows);
	quota.stack_bytes = (size_t)MIN(MAX(spare, allowance / 8), MOST_STACK_BYTES * memory);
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

static int add_source(struct store *store, struct rollup *rollup, struct zipper *zipper)
{
	const struct entry *source = &rollup->sources.list.items[rollup->next++];
	struct table *table = &rollup->table;
	struct unpacker unpacker = { zipper, DETAIL_FUNCTIONS, reduced_frame, table->dict, NULL };
	int slot = source->tables >> slot_of(rollup) & 1 ? slot_of(rollup) : rollup->kind;
	struct quota quota;
	int r;

	if (table->kind == TABLE_COUNTERS)
		forget_unlisted_calls(table);
	if (!(source->tables >> slot & 1))
		return 0;
	table->start_ns = source->start_ns;
	r = catalog_load_table(store->db, &unpacker, source, slot, table);
	if (r == -EBADMSG)
		rollup->damaged += !rollup->twin;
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

static int count_damage(struct rollup *rollup)
{
	struct interval view = { .dict = rollup->table.dict };

	table_lend(&rollup->table, &view);
	interval_count(&view, COUNTER_LOSS, "daemon", LOSS_DAMAGED, rollup->damaged);
	table_borrow(&rollup->table, &view);
	return view.dict->failed ? -ENOMEM : 0;
}

static bool twin_is_useless(const struct rollup *rollup)
{
	return rollup->twin && !(rollup->main_gone & ~rollup->table.wear.labels_gone);
}

static int pack_table(struct store *store, struct rollup *rollup, struct zipper *zipper)
{
	struct table *table = &rollup->table;
	struct quota quota = quota_of(store, rollup);
	__autofree struct site *sites = NULL;
	int r = table->kind == TABLE_COUNTERS ? count_damage(rollup) : 0;

	r = r ?: table_reduce(table, &quota);
	if (r < 0 || twin_is_useless(rollup))
		return MIN(r, 0);
	sites = calloc(table->dict->frames.count, sizeof(*sites));
	if (!sites)
		return -ENOMEM;
	for (uint32_t frame = 0; frame < table->dict->frames.count; frame++)
		sites[frame] = reduced_site(table->dict, frame);
	table->start_ns = rollup->draft.entry.start_ns;
	return draft_add_table(&rollup->draft, zipper, slot_of(rollup), table, sites);
}

static void next_slot(struct rollup *rollup)
{
	uint32_t *noted = &rollup->draft.entry.labels_gone[rollup->kind != SIGNAL_CPU];
	uint32_t gone = rollup->table.wear.labels_gone;

	if (rollup->twin) {
		*noted |= rollup->main_gone & gone;
		rollup->twin = false;
		rollup->kind++;
	} else if (gone && table_has_samples(rollup->kind)) {
		rollup->main_gone = gone;
		rollup->twin = true;
	} else {
		*noted |= gone;
		rollup->kind++;
	}
	drop_table(rollup);
}

static int advance(struct store *store, struct rollup *rollup, struct zipper *zipper)
{
	int r;

	if (!rollup->table.dict) {
		if (!table_init(&rollup->table, rollup->kind, NULL)) {
			rollup->kind++;
			return 0;
		}
		rollup->table.dict = dict_new();
		if (!rollup->table.dict)
			return -ENOMEM;
	}
	if (rollup->next < rollup->sources.list.count && !twin_is_useless(rollup))
		return add_source(store, rollup, zipper);
	r = pack_table(store, rollup, zipper);
	next_slot(rollup);
	return r;
}

int rollup_step(struct store *store, struct marks *marks)
{
	__cleanup(zipper_free) struct zipper zipper = { 0 };
	struct rollup *rollup = store->rollup;
	const struct entry *entry = &rollup->draft.entry;
	int r = 0;

	while (r == 0 && rollup->kind < TABLE_KIND_COUNT) {
		if (zipper.spent >= STEP_BYTES)
			return 0;
		r = advance(store, rollup, &zipper);
	}
	r = r ?: marks_set(store->db, marks, MARK_REACHED_NS + entry->level, entry->end_ns);
	r = r ?: draft_save(&rollup->draft, store->db, marks);
	rollup_free(TAKE(store->rollup));
	return r;
}
