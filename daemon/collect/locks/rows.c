/* Names each lock as far as can be done without symbols; daemon/enrich/locks.c does the rest. */
#include "daemon/collect/locks/rows.h"

#include "daemon/collect/stacks/stacks.h"
#include "daemon/model/locks.h"
#include "include/bpf/buckets.h"
#include "lib/hash.h"
#include "lib/u64map.h"

#define NOT_SAMPLED "[not sampled]"

static const char *const location_classes[] = {
	[IN_PAGE] = "page.ptl",	    [IN_MM] = "mmap_lock",   [IN_SIGHAND] = "siglock",
	[IN_RUN_QUEUE] = "rq_lock", [IN_ZONE] = "zone_lock",
};

static const char *const type_names[LOCK_TYPE_COUNT] = {
	[LOCK_SPINLOCK] = "spinlock",
	[LOCK_RWLOCK_READ] = "rwlock-read",
	[LOCK_RWLOCK_WRITE] = "rwlock-write",
	[LOCK_MUTEX] = "mutex",
	[LOCK_RWSEM_READ] = "rwsem-read",
	[LOCK_RWSEM_WRITE] = "rwsem-write",
	[LOCK_SEMAPHORE] = "semaphore",
	[LOCK_RT_MUTEX] = "rt-mutex",
	[LOCK_RT_RWLOCK_READ] = "rt-rwlock-read",
	[LOCK_RT_RWLOCK_WRITE] = "rt-rwlock-write",
	[LOCK_PERCPU_RWSEM_READ] = "percpu-rwsem-read",
	[LOCK_PERCPU_RWSEM_WRITE] = "percpu-rwsem-write",
	[LOCK_OTHER] = "other",
};

/* Tells locks apart; 0 for a row of several. A new process may reuse an old one's memory. */
static uint64_t instance_of(const struct lock_wait *wait)
{
	if (wait->location.kind >= IN_MM)
		return wait->address ^ hash_u64(wait->location.number);
	return wait->tallied ? wait->address : 0;
}

static int compare_by_wait(const void *a, const void *b)
{
	const struct u64map_entry *left = a, *right = b;

	return COMPARE(right->value, left->value);
}

/* Leaves in `kept` the `limit` instances that were waited for longest. */
static int choose_instances(const lock_row_list *rows, size_t limit, struct u64map *kept)
{
	__cleanup(vec_free) VEC(struct u64map_entry) ranking = { 0 };

	vec_foreach(row, rows) {
		uint64_t *ns = u64map_slot(kept, instance_of(&row->wait));

		if (!ns)
			return -ENOMEM;
		*ns += row->ns;
	}
	u64map_remove(kept, 0);
	u64map_foreach(entry, kept)
		if (vec_push(&ranking, *entry) < 0)
			return -ENOMEM;
	vec_sort(&ranking, compare_by_wait);
	for (size_t i = limit; i < ranking.count; i++)
		u64map_remove(kept, ranking.items[i].key);
	return 0;
}

static uint32_t belongs_to(struct dict *dict, const struct lock_location *location)
{
	switch (location->kind) {
	case IN_MM:
	case IN_SIGHAND:
		return dict_add_format(dict, "%.*s[%u]", COMM_SIZE, location->name,
				       location->number);
	case IN_RUN_QUEUE:
		return dict_add_format(dict, "CPU %u", location->number);
	case IN_ZONE:
		return dict_add_format(dict, "node %u %.*s", location->number, LOCATION_NAME_SIZE,
				       location->name);
	default:
		return 0;
	}
}

static uint32_t owner_of(struct dict *dict, const struct lock_owner *owner)
{
	if (owner->tid == LOCK_OWNER_READERS)
		return dict_add_string(dict, "[readers]");
	return owner->tid ? dict_add_format(dict, "%.*s[%u]", COMM_SIZE, owner->name, owner->tid)
			  : 0;
}

static uint32_t class_of(struct lock_fields *fields, struct dict *dict,
			 const struct lock_wait *wait)
{
	uint32_t kind = wait->location.kind;

	if (kind == IN_SLAB)
		return lock_fields_class(fields, wait, dict);
	return kind && kind < ARRAY_SIZE(location_classes)
		       ? dict_add_string(dict, location_classes[kind])
		       : 0;
}

static uint32_t stack_of(struct collect *collect, struct interval *interval,
			 const struct lock_wait *wait)
{
	struct stacks *stacks = collect_state(collect, &stacks_collector, NULL);
	uint64_t frames[LOCK_INLINE_DEPTH];
	size_t depth = 0;

	if (!lock_type_spins(wait->type))
		return stacks_resolve(stacks, interval, wait->stack, NULL);
	for (; depth < LOCK_INLINE_DEPTH && wait->frames[depth]; depth++)
		frames[depth] = wait->frames[depth];
	return stacks_from_kernel(stacks, interval, frames, depth, depth == LOCK_INLINE_DEPTH, 0);
}

static uint64_t lock_bucket_high(uint32_t bucket)
{
	return bucket + 1 < LOCK_BUCKETS ? lock_bucket_low(bucket + 1) - 1 : UINT64_MAX;
}

static double bucket_weight(const struct lock_row *row, uint32_t bucket)
{
	uint64_t high = MIN(lock_bucket_high(bucket), MAX(row->max_ns, lock_bucket_low(bucket)));

	return row->buckets[bucket] * ((double)lock_bucket_low(bucket) + (double)high + 1);
}

/* The store has finer buckets. Each of the row's goes in the one that holds its estimated mean. */
static int add_timings(struct interval *interval, const struct lock_row *row, uint32_t labels)
{
	struct shares time = { .left = row->ns };

	for (uint32_t i = 0; i < LOCK_BUCKETS; i++)
		time.weight_left += bucket_weight(row, i);
	for (uint32_t i = 0; i < LOCK_BUCKETS; i++) {
		struct timing timing = { .labels = labels, .count = row->buckets[i] };

		if (!timing.count)
			continue;
		timing.sum_ns = shares_take(&time, bucket_weight(row, i));
		timing.max_ns = MIN(row->max_ns, lock_bucket_high(i));
		timing.bucket = bucket_of(CLAMP(timing.sum_ns / timing.count, lock_bucket_low(i),
						lock_bucket_high(i)));
		if (vec_push(&interval->lock_timings, timing) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_row(struct collect *collect, struct lock_fields *fields, const struct lock_row *row,
		   bool folded, struct interval *interval)
{
	const struct lock_wait *wait = &row->wait;
	struct dict *dict = interval->dict;
	struct sample sample = { .count = row->count, .value = row->ns, .max = row->max_ns };
	struct raw_lock raw = { .sample = (uint32_t)interval->samples[SIGNAL_LOCKS].count,
				.first_timing = (uint32_t)interval->lock_timings.count,
				.belongs_to = belongs_to(dict, &wait->location),
				.address = wait->address,
				.folded = folded };
	struct labels labels = { 0 };

	if (row->hash) {
		labels = collect_labels(collect, interval, &wait->task, &wait->mark);
		labels.value[LABEL_CLASS] = class_of(fields, dict, wait);
		labels.value[LABEL_OWNER] = owner_of(dict, &wait->owner);
		sample.stack = stack_of(collect, interval, wait);
	} else {
		labels.value[LABEL_LOCK] = labels.value[LABEL_CLASS] = labels.value[LABEL_CALLER] =
			dict_add_string(dict, NOT_SAMPLED);
		sample.stack = dict_add_stack(dict, &(uint32_t){ FRAME_UNKNOWN }, 1);
	}
	labels.value[LABEL_TYPE] = dict_add_string(dict, type_names[MIN(wait->type, LOCK_OTHER)]);
	sample.labels = dict_add_labels(dict, &labels);
	if (vec_push(&interval->samples[SIGNAL_LOCKS], sample) < 0 ||
	    add_timings(interval, row, sample.labels) < 0)
		return -ENOMEM;
	raw.timing_count = (uint32_t)interval->lock_timings.count - raw.first_timing;
	return row->hash ? vec_push(&interval->raw_locks, raw) : 0;
}

static int longest_first(const void *a, const void *b)
{
	const struct lock_row *left = a, *right = b;

	return COMPARE(right->ns, left->ns);
}

int locks_add_rows(struct collect *collect, struct lock_fields *fields, lock_row_list *rows,
		   struct interval *interval)
{
	__cleanup(u64map_free) struct u64map kept = { 0 };
	int r = choose_instances(rows, collect_config(collect)->locks.instances, &kept);

	vec_sort(rows, longest_first);
	for (size_t i = 0; r == 0 && i < rows->count; i++) {
		const struct lock_row *row = &rows->items[i];
		bool folded = !u64map_find(&kept, instance_of(&row->wait));

		if (folded)
			interval_count(interval, COUNTER_TALLY, "locks", "folded", row->count);
		r = add_row(collect, fields, row, folded, interval);
	}
	lock_fields_drop_btf(fields);
	return r;
}
