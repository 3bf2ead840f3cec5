#include "daemon/recent/recent.h"

#include "daemon/recent/merge.h"
#include "lib/lock.h"

#define KEEP_CUTS_NS (10 * NS_PER_MIN)
#define USUAL_CUT_BYTES (6 * MIB)

/* An interval in one or more parts, which share a dictionary. Queries hold it while they run. */
struct record {
	struct dict *dict;
	VEC(struct interval) parts;
	struct u64map call_buckets; /* The latest that any part has given. */
	size_t row_bytes;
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
	struct unwritten unwritten;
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
	free(record);
}

DEFINE_CLEANUP(struct record *, record_release)

/* Returns a record with room for one part and no dictionary, or NULL. */
static struct record *record_new(void)
{
	__autofree struct record *record = calloc(1, sizeof(*record));

	if (!record || vec_reserve(&record->parts, 1) < 0)
		return NULL;
	record->holders = 1;
	return TAKE(record);
}

static size_t record_bytes(const struct record *record)
{
	return record ? dict_bytes(record->dict) + record->row_bytes : 0;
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
	if (vec_push(&recent->unwritten.list, whole->parts.items) < 0)
		return -ENOMEM;
	recent->unwritten.bytes += record_bytes(whole);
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
	    vec_reserve(&recent->unwritten.list, 1) < 0)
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

const struct unwritten *recent_unwritten(const struct recent *recent)
{
	return &recent->unwritten;
}

void recent_release(struct recent *recent, size_t count)
{
	struct unwritten *unwritten = &recent->unwritten;

	LOCKED(&recent->lock);
	unwritten->list.count = unwritten->bytes = 0;
	vec_foreach(entry, &recent->entries) {
		if (entry->whole && count) {
			record_release(TAKE(entry->whole));
			count--;
		} else if (entry->whole) {
			unwritten->list.items[unwritten->list.count++] = entry->whole->parts.items;
			unwritten->bytes += record_bytes(entry->whole);
		}
	}
	forget_cuts(recent, recent->cut_limit);
}

void recent_forget_cuts(struct recent *recent)
{
	LOCKED(&recent->lock);
	forget_cuts(recent, 0);
}

static void rename_in(const struct record *record, const char *key, store_name_fn name, void *data)
{
	for (uint32_t id = 1; record && id < record->dict->objects.count; id++)
		if (skip_prefix(dict_string(record->dict, dict_object(record->dict, id)->key), key))
			name(data, record->dict, id);
}

void recent_rename(struct recent *recent, const char *key, store_name_fn name, void *data)
{
	LOCKED(&recent->lock);
	vec_foreach(entry, &recent->entries) {
		rename_in(entry->whole, key, name, data);
		rename_in(entry->cut, key, name, data);
	}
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
	vec_free(&recent->unwritten.list);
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
	const struct interval *first = NULL;
	size_t count = 0;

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
	return first ? intervals_merge(ret, first, count, &options) : -ENODATA;
}
