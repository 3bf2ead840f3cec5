#include "daemon/recent/recent.h"

#include "daemon/recent/merge.h"
#include "daemon/store/spool.h"
#include "lib/lock.h"

#define KEEP_CUTS_NS (10 * NS_PER_MIN)
#define USUAL_CUT_BYTES (6 * MIB)

/* An interval in one or more parts, which share a dictionary. Queries hold it while they run. */
struct record {
	struct dict *dict;
	VEC(struct interval) parts;
	struct u64map call_buckets; /* The latest that any part has given. */
	size_t row_bytes;
	struct bytes packed; /* If it has any, there is no dictionary, and the one part has only its
				times. */
	unsigned int holders;
};

/* One interval. It has either record or both; the open one has only `cut`. */
struct entry {
	struct record *whole; /* In one part, until it has been written. */
	struct record *cut;
	bool open;
	bool asked; /* A query's answer has ended in it. */
	int64_t closed_ns;
};

struct recent {
	pthread_mutex_t
		lock; /* Over the entries and their records. Only the writer changes them. */
	VEC(struct entry) entries;
	VEC(struct record *) unwritten; /* The `whole` of each entry that has one. */
	struct store_format *format;	/* Of packed records; NULL before the first. */
	struct interval *fetched;	/* The last that was unpacked for the writer. */
	size_t cut_limit, slowest;
};

static void record_release(struct record *record)
{
	if (!record || --record->holders)
		return;
	vec_foreach(part, &record->parts)
		interval_free_rows(part);
	vec_free(&record->parts);
	u64map_free(&record->call_buckets);
	dict_free(record->dict);
	bytes_free(&record->packed);
	free(record);
}

DEFINE_CLEANUP(struct record *, record_release)

/* Returns a record with room for one part and no dictionary, or NULL. */
static struct record *record_new(void)
{
	__autofree struct record *record = calloc(1, sizeof(*record));

	if (!record)
		return NULL;
	/* vec_reserve() would make room for eight. */
	record->parts.items = malloc(sizeof(*record->parts.items));
	if (!record->parts.items)
		return NULL;
	record->parts.capacity = 1;
	record->holders = 1;
	return TAKE(record);
}

static size_t record_bytes(const struct record *record)
{
	if (!record)
		return 0;
	return record->row_bytes +
	       (record->dict ? dict_bytes(record->dict) : record->packed.data.capacity);
}

/* Adds the sum of some intervals to a record, as its next part. */
static int record_append(struct recent *recent, struct record *record, const struct interval *from,
			 size_t count, const struct u64map *call_buckets)
{
	const struct merge_options everything = { ALL_PARTS, DETAIL_OFFSETS, recent->slowest,
						  call_buckets };
	struct interval part = { .dict = record->dict ?: dict_new() };

	record->dict = part.dict;
	if (!part.dict || intervals_merge(&part, from, count, &everything) < 0 ||
	    vec_push(&record->parts, part) < 0) {
		interval_free_rows(&part);
		return -ENOMEM;
	}
	record->row_bytes += interval_row_bytes(&part);
	return 0;
}

static struct entry *open_entry(const struct recent *recent)
{
	struct entry *last =
		recent->entries.count ? &recent->entries.items[recent->entries.count - 1] : NULL;

	return last && last->open ? last : NULL;
}

/* Forgets the oldest cuts until the rest fit in `limit` bytes, and all that are too old. */
static void forget_cuts(struct recent *recent, size_t limit)
{
	int64_t too_old = clock_ns(CLOCK_MONOTONIC) - KEEP_CUTS_NS;
	size_t bytes = 0, kept = 0;

	vec_foreach(entry, &recent->entries)
		bytes += record_bytes(entry->cut);
	vec_foreach(entry, &recent->entries) {
		if (!entry->open &&
		    (bytes > limit || !entry->asked || entry->closed_ns < too_old)) {
			bytes -= record_bytes(entry->cut);
			record_release(TAKE(entry->cut));
		}
		if (entry->cut || entry->whole)
			recent->entries.items[kept++] = *entry;
	}
	recent->entries.count = kept;
}

static int add_whole(struct recent *recent, struct entry *entry, struct record *whole)
{
	if (vec_push(&recent->unwritten, whole) < 0)
		return -ENOMEM;
	entry->whole = whole;
	entry->open = false;
	entry->closed_ns = clock_ns(CLOCK_MONOTONIC);
	return 0;
}

static int close_entry(struct recent *recent, struct entry *entry)
{
	struct record *whole = record_new();

	if (whole &&
	    record_append(recent, whole, entry->cut->parts.items, entry->cut->parts.count,
			  &entry->cut->call_buckets) == 0 &&
	    add_whole(recent, entry, whole) == 0)
		return 0;
	record_release(whole);
	return -ENOMEM;
}

/* An interval that nobody cut is the usual case, and is kept as it is, without a copy. */
static int add_uncut(struct recent *recent, struct interval *interval)
{
	__cleanup(record_releasep) struct record *whole = record_new();
	struct entry entry = { 0 };

	if (!whole || vec_reserve(&recent->entries, 1) < 0 ||
	    vec_reserve(&recent->unwritten, 1) < 0)
		return -ENOMEM;
	whole->dict = interval->dict;
	whole->row_bytes = interval_row_bytes(interval);
	whole->parts.items[whole->parts.count++] = *interval;
	free(interval);
	add_whole(recent, &entry, TAKE(whole));
	return vec_push(&recent->entries, entry);
}

/*
 * Forgets all cuts in the open interval but the last, at which the latest answer may have ended.
 * Parts repeat each other's rows, so their sum is smaller. Without memory, it changes nothing.
 */
static void join_parts(struct recent *recent, struct entry *open)
{
	__cleanup(record_releasep) struct record *joined = record_new();
	const struct interval *parts = open->cut->parts.items;
	size_t last = open->cut->parts.count - 1;

	if (!joined || last < 2 || record_append(recent, joined, parts, last, NULL) < 0 ||
	    record_append(recent, joined, parts + last, 1, NULL) < 0)
		return;
	u64map_foreach(call, &open->cut->call_buckets)
		u64map_set(&joined->call_buckets, call->key, call->value);
	record_release(open->cut);
	open->cut = TAKE(joined);
}

static int add_part(struct recent *recent, struct interval *part)
{
	struct entry *open = open_entry(recent);
	bool full = false;

	if (open) {
		if (record_append(recent, open->cut, part, 1, NULL) < 0)
			return -ENOMEM;
	} else {
		__cleanup(record_releasep) struct record *cut = record_new();

		if (!cut || record_append(recent, cut, part, 1, NULL) < 0 ||
		    vec_push(&recent->entries, (struct entry){ .open = true }) < 0)
			return -ENOMEM;
		open = open_entry(recent);
		open->cut = TAKE(cut);
	}
	u64map_foreach(call, &part->call_buckets)
		u64map_set(&open->cut->call_buckets, call->key, call->value);
	if (part->partial && record_bytes(open->cut) > recent->cut_limit) {
		join_parts(recent, open);
		/* With so little room left, the parts would soon have to be joined again. */
		full = record_bytes(open->cut) > recent->cut_limit / 8 * 7;
	}
	/* If this fails the interval stays open, and is closed with the next. */
	if (!part->partial || full)
		close_entry(recent, open);
	interval_free(part);
	return 0;
}

int recent_add(struct recent *recent, struct interval *interval)
{
	LOCKED(&recent->lock);
	struct entry *open = open_entry(recent);
	int r = 0;

	/* A stored interval has no gap inside it. */
	if (open && open->cut->parts.items[open->cut->parts.count - 1].end_ns != interval->start_ns)
		r = close_entry(recent, open);
	if (r == 0)
		r = interval->partial || open_entry(recent) ? add_part(recent, interval)
							    : add_uncut(recent, interval);
	forget_cuts(recent, recent->cut_limit);
	return r;
}

struct unwritten recent_unwritten(const struct recent *recent)
{
	struct unwritten unwritten = { .count = recent->unwritten.count };

	vec_foreach(record, &recent->unwritten)
		unwritten.bytes += record_bytes(*record);
	if (unwritten.count)
		unwritten.until_ns =
			recent->unwritten.items[unwritten.count - 1]->parts.items->end_ns;
	return unwritten;
}

int recent_fetch(struct recent *recent, size_t index, const struct interval **ret)
{
	const struct record *record = recent->unwritten.items[index];
	int r = 0;

	interval_free(TAKE(recent->fetched));
	if (!record->dict)
		r = spool_unpack(&record->packed, recent->format, ALL_TABLES, &recent->fetched);
	if (r == 0)
		*ret = recent->fetched ?: record->parts.items;
	return r;
}

/* Queries read `packed` only once the dictionary is gone, so the packing needs no lock. */
static int record_pack(struct recent *recent, struct record *record)
{
	struct interval *whole = record->parts.items;
	int r = recent->format ? 0 : store_format_own(&recent->format);

	if (r == 0)
		r = spool_pack(whole, &record->packed);
	if (r < 0)
		return r;
	LOCKED(&recent->lock);
	interval_free_rows(whole);
	dict_free(TAKE(record->dict));
	*whole = (struct interval){ .start_ns = whole->start_ns, .end_ns = whole->end_ns };
	record->row_bytes = sizeof(*whole);
	return 0;
}

int recent_pack(struct recent *recent, size_t index, const struct bytes **ret)
{
	struct record *record = recent->unwritten.items[index];
	int r = record->dict ? record_pack(recent, record) : 0;

	if (r == 0)
		*ret = &record->packed;
	return r;
}

void recent_release(struct recent *recent, size_t count)
{
	interval_free(TAKE(recent->fetched));
	LOCKED(&recent->lock);
	recent->unwritten.count = 0;
	vec_foreach(entry, &recent->entries) {
		if (entry->whole && count) {
			record_release(TAKE(entry->whole));
			count--;
		} else if (entry->whole) {
			recent->unwritten.items[recent->unwritten.count++] = entry->whole;
		}
	}
	forget_cuts(recent, recent->cut_limit);
}

void recent_forget_cuts(struct recent *recent)
{
	LOCKED(&recent->lock);
	forget_cuts(recent, 0);
}

struct renaming {
	const char *key;
	store_name_fn name;
	void *data;
};

static bool has_key(const struct dict *dict, uint32_t object, const char *key)
{
	return skip_prefix(dict_string(dict, dict_object(dict, object)->key), key);
}

static void rename_in(struct dict *dict, const struct renaming *renaming)
{
	for (uint32_t id = 1; id < dict->objects.count; id++)
		if (has_key(dict, id, renaming->key))
			renaming->name(renaming->data, dict, id);
}

/* It unpacks no table, so it is quick. */
static bool packed_has_key(const struct recent *recent, const struct bytes *packed, const char *key)
{
	__cleanup(interval_freep) struct interval *interval = NULL;

	spool_unpack(packed, recent->format, 0, &interval);
	for (uint32_t id = 1; interval && id < interval->dict->objects.count; id++)
		if (has_key(interval->dict, id, key))
			return true;
	return false;
}

/* True if the bytes changed. Without memory, they do not. */
static bool rename_packed(const struct recent *recent, struct bytes *packed,
			  const struct renaming *renaming)
{
	__cleanup(interval_freep) struct interval *interval = NULL;
	__cleanup(bytes_free) struct bytes renamed = { 0 };

	if (!packed_has_key(recent, packed, renaming->key) ||
	    spool_unpack(packed, recent->format, ALL_TABLES, &interval) < 0)
		return false;
	rename_in(interval->dict, renaming);
	if (interval->dict->failed || spool_pack(interval, &renamed) < 0)
		return false;
	if (renamed.data.count == packed->data.count &&
	    memcmp(renamed.data.items, packed->data.items, packed->data.count) == 0)
		return false;
	bytes_free(packed);
	*packed = renamed;
	renamed = (struct bytes){ 0 };
	return true;
}

bool recent_rename(struct recent *recent, const char *key, store_name_fn name, void *data)
{
	const struct renaming renaming = { key, name, data };
	bool repacked = false;

	LOCKED(&recent->lock);
	vec_foreach(entry, &recent->entries) {
		if (entry->whole && entry->whole->dict)
			rename_in(entry->whole->dict, &renaming);
		else if (entry->whole)
			repacked |= rename_packed(recent, &entry->whole->packed, &renaming);
		if (entry->cut)
			rename_in(entry->cut->dict, &renaming);
	}
	return repacked;
}

void recent_keep_cuts(struct recent *recent)
{
	LOCKED(&recent->lock);
	if (open_entry(recent))
		open_entry(recent)->asked = true;
}

struct recent *recent_new(const struct config *config)
{
	struct recent *recent = malloc(sizeof(*recent));

	if (recent)
		*recent = (struct recent){ .lock = PTHREAD_MUTEX_INITIALIZER,
					   .cut_limit = config_scale(config, USUAL_CUT_BYTES),
					   .slowest = config->latency.slowest };
	return recent;
}

void recent_free(struct recent *recent)
{
	if (!recent)
		return;
	vec_foreach(entry, &recent->entries) {
		record_release(entry->whole);
		record_release(entry->cut);
	}
	vec_free(&recent->entries);
	vec_free(&recent->unwritten);
	store_format_freep(&recent->format);
	interval_free(recent->fetched);
	free(recent);
}

int recent_hold(struct recent *recent, struct held_intervals *ret)
{
	LOCKED(&recent->lock);
	if (vec_reserve(&ret->list, recent->entries.count) < 0)
		return -ENOMEM;
	vec_foreach(entry, &recent->entries) {
		struct record *record = entry->cut ?: entry->whole;
		const struct interval *parts = record->parts.items;

		record->holders++;
		entry->asked |= entry->open;
		ret->list.items[ret->list.count++] = (struct held_interval){
			.record = record,
			.start_ns = parts->start_ns,
			.end_ns = parts[record->parts.count - 1].end_ns,
			.stored = !entry->open && !entry->whole,
		};
	}
	return 0;
}

void recent_let_go(struct recent *recent, struct held_intervals *held)
{
	LOCKED(&recent->lock);
	vec_foreach(interval, &held->list)
		record_release(interval->record);
	vec_free(&held->list);
}

int recent_copy(struct recent *recent, const struct held_interval *held, const struct scan *scan,
		struct interval *ret)
{
	const struct merge_options options = { scan->parts, scan->detail, recent->slowest,
					       &held->record->call_buckets };
	__cleanup(interval_freep) struct interval *unpacked = NULL;
	const struct interval *first = NULL;
	size_t count = 0;
	int r = 0;

	LOCKED(&recent->lock);
	/* The open interval may have gained parts since it was held. */
	vec_foreach(part, &held->record->parts) {
		if (part->end_ns <= scan->since_ns ||
		    part->start_ns >= MIN(scan->until_ns, held->end_ns))
			continue;
		first = first ?: part;
		count++;
	}
	*ret = (struct interval){ .dict = scan->dict };
	if (!first)
		return -ENODATA;
	if (!held->record->dict)
		r = spool_unpack(&held->record->packed, recent->format,
				 scan->parts | TABLE_BIT(TABLE_MACHINE) | TABLE_BIT(TABLE_COUNTERS),
				 &unpacked);
	return r < 0 ? r : intervals_merge(ret, unpacked ?: first, count, &options);
}
