/* Names each lock as far as can be done without symbols; daemon/symbols/locks.c does the rest. */
#include "daemon/collect/locks/rows.h"

#include "daemon/collect/locks/types.h"
#include "daemon/collect/stacks/stacks.h"
#include "daemon/model/locks.h"
#include "include/bpf/buckets.h"
#include "lib/hash.h"
#include "lib/u64map.h"

#define NOT_SAMPLED "[not sampled]"

static const char *const home_classes[] = {
	[HOME_PAGE] = "page.ptl",     [HOME_MM] = "mmap_lock",	 [HOME_SIGHAND] = "siglock",
	[HOME_RUN_QUEUE] = "rq_lock", [HOME_ZONE] = "zone_lock",
};

static bool has_named_home(const struct lock_wait *wait)
{
	return wait->home.kind >= HOME_MM;
}

/* Tells locks apart; 0 for a row of several. A new process may reuse an old one's memory. */
static uint64_t instance_of(const struct lock_wait *wait)
{
	if (has_named_home(wait))
		return wait->address ^ hash_u64(wait->home.number);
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

static uint32_t suffix_of(const struct lock_namer *namer, struct dict *dict,
			  const struct lock_wait *wait)
{
	const struct lock_home *home = &wait->home;

	switch (home->kind) {
	case HOME_MM:
	case HOME_SIGHAND:
		return dict_add_format(dict, " of %.*s[%u]", COMM_SIZE, home->name, home->number);
	case HOME_RUN_QUEUE:
		return dict_add_format(dict, " of CPU %u", home->number);
	case HOME_ZONE:
		return dict_add_format(dict, " of node %u %.*s", home->number, LOCK_HOME_NAME_SIZE,
				       home->name);
	default:
		return dict_add_format(dict, "#%08x",
				       (uint32_t)address_id(&namer->secret, 0, wait->address));
	}
}

static uint32_t owner_of(struct dict *dict, const struct lock_owner *owner)
{
	if (owner->tid == LOCK_OWNER_READERS)
		return dict_add_string(dict, "[readers]");
	return owner->tid ? dict_add_format(dict, "%.*s[%u]", COMM_SIZE, owner->name, owner->tid)
			  : 0;
}

static uint32_t class_of(struct lock_namer *namer, struct dict *dict, const struct lock_wait *wait,
			 struct raw_lock *raw)
{
	const struct slab_lock *slab;

	if (wait->home.kind == HOME_UNKNOWN || wait->home.kind >= ARRAY_SIZE(home_classes))
		return 0;
	if (wait->home.kind != HOME_SLAB)
		return dict_add_string(dict, home_classes[wait->home.kind]);
	slab = lock_fields_find(&namer->fields, &wait->home, wait->type);
	if (!slab) {
		dict->failed = true;
		return 0;
	}
	raw->guesses = dict_add_string(dict, slab->guesses);
	return dict_add_string(dict, slab->class);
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

static uint64_t octave_high(uint32_t octave)
{
	return octave + 1 < LOCK_OCTAVES ? lock_octave_low(octave + 1) - 1 : UINT64_MAX;
}

static double octave_weight(const struct lock_row *row, uint32_t octave)
{
	uint64_t high = MIN(octave_high(octave), MAX(row->max_ns, lock_octave_low(octave)));

	return row->octaves[octave] * ((double)lock_octave_low(octave) + (double)high + 1);
}

/* Each octave goes in the bucket of its mean, as nearly as the row's total tells that. */
static int add_timings(struct interval *interval, const struct lock_row *row, uint32_t labels)
{
	struct shares time = { .left = row->ns };

	for (uint32_t i = 0; i < LOCK_OCTAVES; i++)
		time.weight_left += octave_weight(row, i);
	for (uint32_t i = 0; i < LOCK_OCTAVES; i++) {
		struct timing timing = { .labels = labels, .count = row->octaves[i] };

		if (!timing.count)
			continue;
		timing.sum_ns = shares_take(&time, octave_weight(row, i));
		timing.max_ns = MIN(row->max_ns, octave_high(i));
		timing.bucket = bucket_of(
			CLAMP(timing.sum_ns / timing.count, lock_octave_low(i), octave_high(i)));
		if (vec_push(&interval->lock_timings, timing) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_row(struct lock_namer *namer, const struct lock_row *row, bool told_apart,
		   struct interval *interval)
{
	const struct lock_wait *wait = &row->wait;
	struct dict *dict = interval->dict;
	struct sample sample = { .count = row->count, .value = row->ns, .max = row->max_ns };
	struct raw_lock raw = { .sample = (uint32_t)interval->samples[SIGNAL_LOCKS].count,
				.first_timing = (uint32_t)interval->lock_timings.count,
				.address = wait->address };
	struct labels labels = { 0 };

	if (row->hash) {
		labels = collect_labels(namer->collect, interval, &wait->task, &wait->mark);
		labels.value[LABEL_CLASS] = class_of(namer, dict, wait, &raw);
		labels.value[LABEL_OWNER] = owner_of(dict, &wait->owner);
		raw.suffix = told_apart ? suffix_of(namer, dict, wait)
					: dict_add_string(dict, LOCK_OTHERS_SUFFIX);
		sample.stack = stack_of(namer->collect, interval, wait);
	} else {
		labels.value[LABEL_LOCK] = labels.value[LABEL_CLASS] = labels.value[LABEL_CALLER] =
			dict_add_string(dict, NOT_SAMPLED);
		sample.stack = dict_add_stack(dict, &(uint32_t){ FRAME_UNKNOWN }, 1);
	}
	labels.value[LABEL_TYPE] = dict_add_string(dict, lock_type_info(wait->type)->name);
	sample.labels = dict_add_labels(dict, &labels);
	if (vec_push(&interval->samples[SIGNAL_LOCKS], sample) < 0 ||
	    add_timings(interval, row, sample.labels) < 0)
		return -ENOMEM;
	raw.timing_count = (uint32_t)interval->lock_timings.count - raw.first_timing;
	return row->hash ? vec_push(&interval->raw_locks, raw) : 0;
}

int locks_add_rows(struct lock_namer *namer, const lock_row_list *rows, struct interval *interval)
{
	__cleanup(u64map_free) struct u64map kept = { 0 };
	int r = choose_instances(rows, collect_config(namer->collect)->locks.instances, &kept);

	for (size_t i = 0; r == 0 && i < rows->count; i++) {
		const struct lock_row *row = &rows->items[i];
		bool told_apart = u64map_find(&kept, instance_of(&row->wait));

		if (!told_apart)
			interval_count(interval, COUNTER_TALLY, "locks", "folded", row->count);
		r = add_row(namer, row, told_apart, interval);
	}
	lock_fields_rest(&namer->fields);
	return r;
}
