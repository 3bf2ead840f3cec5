#include "daemon/collect/blockers/sightings.h"

#define MOST_SNAPSHOTS 64
#define NODES_PER_SIGHTING 4
#define IO_MEMORY_NS (3 * NS_PER_SEC)
/* A thread that used no more than this time, or this share of a CPU, has only retried. */
#define RETRY_NS (5 * NS_PER_MS)
#define RETRY_SHARE 10

static void release(struct sightings *sightings, struct sighting *sighting)
{
	if (--sighting->references)
		return;
	LIST_REMOVE(sighting, link);
	sightings->count--;
	free(sighting);
}

static void note_change(struct sightings *sightings, const struct sighting *sighting)
{
	sightings->news |=
		sighting->references > 1 && sighting->last_ns - sighting->first_ns > SETTLED_NS / 2;
}

static void end(struct sightings *sightings, struct sighting *sighting)
{
	if (!sighting->ended)
		note_change(sightings, sighting);
	sighting->ended = true;
}

/* For one that is no longer its thread's latest. */
static void retire(struct sightings *sightings, struct sighting *sighting)
{
	while (sighting) {
		struct sighting *suspended = TAKE(sighting->suspended);

		end(sightings, sighting);
		release(sightings, sighting);
		sighting = suspended;
	}
}

struct sighting *sightings_find(const struct sightings *sightings, uint32_t tid)
{
	const uint64_t *value = u64map_find(&sightings->current, tid);

	return value ? (void *)(uintptr_t)*value : NULL;
}

/* Timers wake many waiters, which then find that nothing has changed and wait again. */
static bool has_only_retried(const struct sighting *known, const struct seen_thread *seen,
			     int64_t now_ns, bool watched)
{
	const struct seen_thread *before = &known->seen;

	return (watched || seen->target.kind == TARGET_RUNTIME) &&
	       seen->target.kind != TARGET_NONE && seen->target.kind < TARGET_CPU &&
	       seen->record.stack == before->record.stack &&
	       seen->target.channel == before->target.channel &&
	       seen->record.futex_address / 8 == before->record.futex_address / 8 &&
	       seen->run_ns - before->run_ns <=
		       (uint64_t)MAX(RETRY_NS, (now_ns - known->last_ns) / RETRY_SHARE);
}

/* A pass may find such a waiter on its way back: on a CPU, or in a short wait for another lock. */
static bool may_be_retrying(const struct sighting *known, const struct seen_thread *seen,
			    bool watched)
{
	return watched && !known->ended && is_held_up(known) &&
	       known->seen.target.kind < TARGET_CPU &&
	       seen->run_ns - known->seen.run_ns <= RETRY_NS;
}

static bool goes_on(const struct sighting *known, const struct seen_thread *seen, int64_t now_ns,
		    bool watched)
{
	if (known->ended || seen->running || known->seen.running ||
	    seen->record.facts.state != known->seen.record.facts.state)
		return false;
	return seen->switches == known->seen.switches ||
	       has_only_retried(known, seen, now_ns, watched);
}

static float io_rate_of(const struct sighting *known, uint64_t bytes, int64_t now_ns)
{
	double span_ns = (double)(IO_MEMORY_NS + now_ns - known->last_ns);

	return (float)(((double)known->io_rate * IO_MEMORY_NS + (double)bytes * NS_PER_SEC) /
		       span_ns);
}

static struct sighting *add_sighting(struct sightings *sightings, uint32_t tid, int64_t now_ns)
{
	struct sighting *sighting = malloc(sizeof(*sighting));

	if (!sighting || u64map_set(&sightings->current, tid, (uintptr_t)sighting) < 0) {
		free(sighting);
		return NULL;
	}
	*sighting = (struct sighting){ .first_ns = now_ns, .ran_ns = now_ns, .references = 1 };
	LIST_INSERT_HEAD(&sightings->all, sighting, link);
	sightings->count++;
	return sighting;
}

/* The sighting that goes on with what is seen now, or else a new one. `known` may be NULL. */
static struct sighting *next_sighting(struct sightings *sightings, struct sighting *known,
				      const struct seen_thread *seen, int64_t now_ns, bool watched)
{
	struct sighting *sighting;

	if (known && known->suspended && !goes_on(known, seen, now_ns, watched)) {
		sighting = TAKE(known->suspended);
		*u64map_find(&sightings->current, seen->tid) = (uintptr_t)sighting;
		retire(sightings, known);
		known = sighting;
	}
	if (known && goes_on(known, seen, now_ns, watched)) {
		if (seen->switches != known->seen.switches)
			known->ran_ns = now_ns;
		if (seen->record.facts.state != WAIT_RUNNABLE) /* This wait is no short one. */
			retire(sightings, TAKE(known->suspended));
		return known;
	}
	sighting = add_sighting(sightings, seen->tid, now_ns);
	if (sighting && known && may_be_retrying(known, seen, watched))
		sighting->suspended = known;
	else if (sighting)
		retire(sightings, known);
	return sighting;
}

struct sighting *sightings_see(struct sightings *sightings, const struct seen_thread *seen,
			       int64_t now_ns, bool watched)
{
	struct sighting *known = sightings_find(sightings, seen->tid), *sighting;
	struct seen_thread whole = *seen;
	uint32_t disk = seen->disk;
	float io_rate = 0;

	if (known && seen->target.kind == TARGET_UNCHANGED) {
		whole = known->seen;
		whole.record = seen->record;
	} else if (seen->target.kind == TARGET_UNCHANGED) {
		whole.target.kind = TARGET_NONE;
	}
	if (known) {
		sightings->switches += whole.switches - MIN(whole.switches, known->seen.switches);
		io_rate = io_rate_of(
			known, whole.io_bytes - MIN(whole.io_bytes, known->seen.io_bytes), now_ns);
		disk = disk ?: known->disk;
	} else if (sightings->current.count >= sightings->limit / 2) {
		sightings->untracked++;
		return NULL;
	}
	sighting = next_sighting(sightings, known, &whole, now_ns, watched);
	if (!sighting)
		return NULL;
	if (whole.target.owner != sighting->seen.target.owner)
		sighting->owner_ns = now_ns;
	sighting->seen = whole;
	sighting->last_ns = now_ns;
	sighting->io_rate = io_rate;
	sighting->disk = disk;
	return sighting;
}

void sightings_see_again(struct sightings *sightings, uint32_t tid, int64_t now_ns)
{
	struct sighting *sighting = sightings_find(sightings, tid);

	if (!sighting)
		return;
	retire(sightings, TAKE(sighting->suspended));
	sighting->io_rate = io_rate_of(sighting, 0, now_ns);
	sighting->last_ns = now_ns;
}

struct sighting *sightings_wake(struct sightings *sightings, const struct wake *wake)
{
	struct sighting *sighting = sightings_find(sightings, wake->tid);

	if (sighting && sighting->suspended && sighting->suspended->seen.switches == wake->switches)
		sighting = sighting->suspended;
	if (!sighting || sighting->ended || sighting->seen.switches != wake->switches)
		return NULL;
	sighting->wake = *wake;
	end(sightings, sighting);
	return sighting;
}

void sightings_set_resting(struct sightings *sightings, struct sighting *sighting, bool resting)
{
	if (resting != sighting->resting)
		note_change(sightings, sighting);
	sighting->resting = resting;
}

void sightings_end_pass(struct sightings *sightings, int64_t now_ns)
{
	__cleanup(vec_free) VEC(struct sighting *) gone = { 0 };

	sightings_foreach(sighting, sightings) if (sighting->last_ns != now_ns &&
						   vec_push(&gone, sighting) < 0) break;
	vec_foreach(sighting, &gone) {
		u64map_remove(&sightings->current, (*sighting)->seen.tid);
		retire(sightings, *sighting);
	}
}

static int compare_nodes(const void *left, const void *right)
{
	const struct node *a = left, *b = right;

	return COMPARE(sighting_key(a->sighting), sighting_key(b->sighting));
}

struct snapshot *sightings_snapshot(struct sightings *sightings, int64_t now_ns, uint64_t weight_ns)
{
	struct snapshot snapshot = { .time_ns = now_ns, .weight_ns = weight_ns };

	sightings_foreach(sighting, sightings) snapshot.pending += is_held_up(sighting);
	if (!snapshot.pending || vec_reserve(&sightings->snapshots, 1) < 0 ||
	    vec_reserve(&snapshot.nodes, sightings->current.count) < 0)
		return NULL;
	sightings_foreach(sighting, sightings)
	{
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it has room. */
		snapshot.nodes.items[snapshot.nodes.count++] = (struct node){
			.sighting = sighting,
			.pending_ns = is_held_up(sighting) ? weight_ns : 0,
			.pending_count = is_held_up(sighting),
		};
		sighting->references++;
	}
	vec_sort(&snapshot.nodes, compare_nodes);
	sightings->snapshots.items[sightings->snapshots.count] = snapshot;
	return &sightings->snapshots.items[sightings->snapshots.count++];
}

struct node *snapshot_seek(const struct snapshot *snapshot, uint64_t key)
{
	size_t low = 0, high = snapshot->nodes.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (sighting_key(snapshot->nodes.items[middle].sighting) < key)
			low = middle + 1;
		else
			high = middle;
	}
	return snapshot->nodes.items + low;
}

struct node *snapshot_find(const struct snapshot *snapshot, uint64_t key)
{
	struct node *node = snapshot_seek(snapshot, key);

	return node < snapshot->nodes.items + snapshot->nodes.count &&
			       sighting_key(node->sighting) == key
		       ? node
		       : NULL;
}

static void remove_snapshot(struct sightings *sightings, size_t index)
{
	struct snapshot *snapshot = &sightings->snapshots.items[index];

	vec_foreach(node, &snapshot->nodes)
		release(sightings, node->sighting);
	vec_free(&snapshot->nodes);
	memmove(snapshot, snapshot + 1, (--sightings->snapshots.count - index) * sizeof(*snapshot));
}

/* False if the wait is not in that snapshot. */
static bool move_pending(const struct node *node, struct snapshot *to)
{
	struct node *heir = snapshot_find(to, sighting_key(node->sighting));

	if (!heir || heir->sighting != node->sighting)
		return false;
	to->pending += !heir->pending_count;
	heir->pending_ns += node->pending_ns;
	heir->pending_count += node->pending_count;
	return true;
}

/* A wait that has not ended is in the later snapshots, but for those that caught it retrying. */
static void merge_into_next(struct sightings *sightings, size_t index)
{
	struct snapshot *snapshot = &sightings->snapshots.items[index], *next = snapshot + 1;
	const struct snapshot *last = &sightings->snapshots.items[sightings->snapshots.count - 1];

	vec_foreach(node, &snapshot->nodes)
		for (struct snapshot *to = next; node->pending_count && to <= last; to++)
			if (move_pending(node, to) || node->sighting->ended)
				break;
	next->weight_ns += snapshot->weight_ns;
	remove_snapshot(sightings, index);
}

/* The one that, with the next, stands for the least time. That keeps them evenly spaced. */
static size_t least_missed(const struct sightings *sightings, int64_t now_ns)
{
	const struct snapshot *list = sightings->snapshots.items;
	size_t least = 0;

	for (size_t i = 1; i + 1 < sightings->snapshots.count; i++)
		if (now_ns - list[i].time_ns > SETTLED_NS &&
		    list[i].weight_ns + list[i + 1].weight_ns <
			    list[least].weight_ns + list[least + 1].weight_ns)
			least = i;
	return least;
}

static bool is_too_large(const struct sightings *sightings)
{
	size_t nodes = 0;

	vec_foreach(snapshot, &sightings->snapshots)
		nodes += snapshot->nodes.count;
	return sightings->snapshots.count > MOST_SNAPSHOTS || sightings->count > sightings->limit ||
	       nodes > NODES_PER_SIGHTING * sightings->limit;
}

void sightings_trim(struct sightings *sightings, int64_t now_ns)
{
	for (size_t i = sightings->snapshots.count; i-- > 0;)
		if (!sightings->snapshots.items[i].pending)
			remove_snapshot(sightings, i);
	while (sightings->snapshots.count > 1 && is_too_large(sightings))
		merge_into_next(sightings, least_missed(sightings, now_ns));
}

void sightings_free(struct sightings *sightings)
{
	while (sightings->snapshots.count)
		remove_snapshot(sightings, sightings->snapshots.count - 1);
	sightings_foreach(sighting, sightings) retire(sightings, sighting);
	vec_free(&sightings->snapshots);
	u64map_free(&sightings->current);
}
