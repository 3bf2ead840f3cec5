/* Waits that were described stay as they were measured; only the rest is shared out. */
#include "daemon/collect/locks/estimate.h"

#include <math.h>

#include "lib/u64map.h"

/* One tally, summed over the CPUs, and the rows that go with it. */
struct group {
	struct lock_tally total;
	size_t first, count;
};

struct groups {
	VEC(struct group) list;
	struct u64map by_key; /* Index + 1. */
};

uint64_t shares_take(struct shares *shares, double weight)
{
	uint64_t share = shares->left;

	if (weight <= 0)
		return 0;
	/* The last weight takes all, whatever rounding has done to their sum. */
	if (weight < shares->weight_left * (1 - 1e-9))
		share = (uint64_t)round((double)shares->left * weight / shares->weight_left);
	share = MIN(share, shares->left);
	shares->left -= share;
	shares->weight_left -= weight;
	return share;
}

static uint64_t key_of(const struct lock_row *row)
{
	return lock_key(row->wait.tallied ? row->wait.address : 0, row->wait.type);
}

static int compare_rows(const void *a, const void *b)
{
	return COMPARE(key_of(a), key_of(b));
}

static void groups_free(struct groups *groups)
{
	vec_free(&groups->list);
	u64map_free(&groups->by_key);
}

static struct group *group_of(struct groups *groups, uint64_t key)
{
	uint64_t *index = u64map_slot(&groups->by_key, key);

	if (index && !*index && vec_push(&groups->list, (struct group){ .total.key = key }) == 0)
		*index = groups->list.count;
	return index && *index ? &groups->list.items[*index - 1] : NULL;
}

static int group_by_tally(struct groups *groups, const lock_row_list *rows,
			  const struct lock_tally *tallies, size_t tally_count)
{
	for (size_t i = 0; i < rows->count; i++) {
		struct group *group = group_of(groups, key_of(&rows->items[i]));

		if (!group)
			return -ENOMEM;
		if (!group->count++)
			group->first = i;
	}
	for (const struct lock_tally *tally = tallies; tally < tallies + tally_count; tally++) {
		struct group *group;

		if (!tally->count)
			continue;
		/* A lock whose row found no room joins the others of its type. */
		group = group_of(groups, u64map_find(&groups->by_key, tally->key)
						 ? tally->key
						 : lock_key(0, (uint8_t)tally->key));
		if (!group)
			return -ENOMEM;
		group->total.count += tally->count;
		group->total.ns += tally->ns;
		group->total.max_ns = MAX(group->total.max_ns, tally->max_ns);
	}
	return 0;
}

/* The part of a tally that its rows do not hold. Its `max_ns` is 0 if a row has the longest. */
static struct lock_tally rest_of(struct lock_tally rest, const struct lock_row *rows, size_t count)
{
	for (const struct lock_row *row = rows; row < rows + count; row++) {
		rest.count -= MIN(rest.count, row->count);
		rest.ns -= MIN(rest.ns, row->ns);
		if (row->max_ns >= rest.max_ns)
			rest.max_ns = 0;
	}
	return rest;
}

/* Replaces the rows' estimates with shares of the rest. False if no row is like it. */
static bool share_out(const struct lock_tally *rest, struct lock_row *rows, size_t count)
{
	struct shares waits = { .left = rest->count }, time = { .left = rest->ns };
	struct lock_row *end = rows + count, *slowest = NULL;

	for (struct lock_row *row = rows; row < end; row++)
		waits.weight_left += (double)row->extra_count;
	if (waits.weight_left == 0 && (!count || !rows->wait.tallied))
		return false;
	/* With no estimate, the waits for one lock are taken to be like those that were seen. */
	for (struct lock_row *row = waits.weight_left == 0 ? rows : end; row < end; row++) {
		row->extra_count = row->count;
		row->extra_ns = row->ns;
		waits.weight_left += (double)row->count;
	}
	for (struct lock_row *row = rows; row < end; row++) {
		uint64_t mean = row->extra_ns / MAX(row->extra_count, 1) + 1;

		row->extra_count = shares_take(&waits, (double)row->extra_count);
		row->extra_ns = row->extra_count * mean;
		time.weight_left += (double)row->extra_ns;
	}
	for (struct lock_row *row = rows; row < end; row++) {
		row->count += row->extra_count;
		row->ns += shares_take(&time, (double)row->extra_ns);
		if (row->extra_count && (!slowest || row->max_ns > slowest->max_ns))
			slowest = row;
	}
	if (slowest)
		slowest->max_ns = MAX(slowest->max_ns, rest->max_ns);
	return true;
}

/* Scales the buckets to the row's final count. */
static void fit_histogram(struct lock_row *row)
{
	struct shares waits = { .left = row->count };

	row->max_ns = CLAMP(row->max_ns, howmany(row->ns, row->count), row->ns);
	for (size_t i = 0; i < LOCK_BUCKETS; i++)
		waits.weight_left += row->buckets[i];
	if (waits.weight_left == 0)
		row->buckets[lock_bucket_of(row->ns / row->count)] = (uint32_t)row->count;
	for (size_t i = 0; waits.weight_left > 0 && i < LOCK_BUCKETS; i++)
		row->buckets[i] = (uint32_t)shares_take(&waits, row->buckets[i]);
}

int64_t locks_estimate(lock_row_list *rows, const struct lock_tally *tallies, size_t tally_count)
{
	__cleanup(groups_free) struct groups groups = { 0 };
	int64_t estimated = 0;
	size_t kept = 0;

	vec_sort(rows, compare_rows);
	if (group_by_tally(&groups, rows, tallies, tally_count) < 0 ||
	    vec_reserve(rows, LOCK_TYPE_COUNT) < 0)
		return -ENOMEM;
	vec_foreach(group, &groups.list) {
		struct lock_row *first = rows->items + group->first;
		struct lock_tally rest = rest_of(group->total, first, group->count);

		estimated += (int64_t)rest.count;
		if (rest.count && !share_out(&rest, first, group->count) &&
		    vec_push(rows, (struct lock_row){ .count = rest.count,
						      .ns = rest.ns,
						      .max_ns = rest.max_ns,
						      .wait.type = (uint8_t)rest.key }) < 0)
			return -ENOMEM;
	}
	vec_foreach(row, rows) {
		if (row->count) {
			fit_histogram(row);
			rows->items[kept++] = *row;
		}
	}
	rows->count = kept;
	return estimated;
}
