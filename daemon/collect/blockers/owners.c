#include "daemon/collect/blockers/owners.h"

#include "lib/hash.h"

#define FLOOD_BYTES_PER_SECOND ((double)MIB) /* Less than this slows no disk down. */
#define DEEPEST_STACK MIB /* A thread that is deeper may be on a stack of its own making. */

enum alias_kind {
	BY_INNER_TID,
	BY_CPU,
};

static uint64_t alias(enum alias_kind kind, uint64_t scope, uint64_t id)
{
	return hash_u64(scope << 2 | kind) ^ id;
}

struct index {
	struct u64map aliases; /* To a thread_key(). */
	VEC(const struct sighting *) disk_users;
};

static void index_free(struct index *index)
{
	u64map_free(&index->aliases);
	vec_free(&index->disk_users);
}

/* If memory runs out, some owners are not found. */
static void index_threads(struct index *index, const struct snapshot *snapshot)
{
	uint32_t kinds = 0;

	vec_foreach(node, &snapshot->nodes)
		kinds |= 1U << node->sighting->seen.target.kind;
	vec_foreach(node, &snapshot->nodes) {
		const struct sighting *sighting = node->sighting;
		const struct seen_thread *seen = &sighting->seen;
		uint64_t key = sighting_key(sighting);

		if (kinds & 1U << TARGET_LOCK_WORD)
			u64map_set(&index->aliases,
				   alias(BY_INNER_TID, seen->pid_namespace, seen->inner_tid), key);
		if (seen->running)
			u64map_set(&index->aliases, alias(BY_CPU, 0, seen->cpu), key);
		if (sighting->disk && sighting->io_rate >= 1 &&
		    vec_push(&index->disk_users, sighting) < 0)
			return;
	}
}

static uint64_t look_up(const struct index *index, uint64_t wanted)
{
	const uint64_t *key = u64map_find(&index->aliases, wanted);

	return key ? *key : 0;
}

/*
 * Each of a disk's users has a share of its time that goes by their bytes, and one is drawn by
 * those shares. The waiter's own share is the disk's doing.
 */
static uint64_t draw_disk_user(const struct index *index, const struct sighting *waiter,
			       uint64_t seed)
{
	double total = 0, drawn;

	vec_foreach(user, &index->disk_users)
		total += (*user)->disk == waiter->seen.disk ? (*user)->io_rate : 0;
	if (total < FLOOD_BYTES_PER_SECOND)
		return 0;
	drawn = total * (double)(uint32_t)hash_u64(seed ^ waiter->seen.tid) / UINT32_MAX;
	vec_foreach(user, &index->disk_users) {
		drawn -= (*user)->disk == waiter->seen.disk ? (*user)->io_rate : 0;
		if (drawn < 0)
			return (*user)->seen.record.task.pid == waiter->seen.record.task.pid
				       ? 0
				       : sighting_key(*user);
	}
	return 0;
}

/* The first thread's stack lies elsewhere than its thread pointer, which then has to match. */
static uint64_t find_by_stack(const struct snapshot *snapshot, uint32_t pid, uint64_t address)
{
	const struct node *end = snapshot_seek(snapshot, thread_key(pid, UINT32_MAX));

	for (const struct node *node = snapshot_seek(snapshot, thread_key(pid, 0)); node < end;
	     node++) {
		const struct seen_thread *seen = &node->sighting->seen;

		if (address && (address == seen->thread_pointer ||
				(address >= seen->stack_pointer && address < seen->thread_pointer &&
				 seen->thread_pointer - seen->stack_pointer < DEEPEST_STACK)))
			return sighting_key(node->sighting);
	}
	return 0;
}

static uint64_t owner_of(const struct sightings *sightings, const struct snapshot *snapshot,
			 const struct index *index, const struct sighting *waiter)
{
	const struct seen_thread *seen = &waiter->seen;
	uint64_t owner = seen->target.owner;
	const struct sighting *holder;

	if (target_has_owner(seen->target.kind) && !owner)
		return 0;
	switch (seen->target.kind) {
	case TARGET_LOCK_WORD:
		owner = look_up(index, alias(BY_INNER_TID, seen->pid_namespace, owner));
		return seen->target.is_shared || owner >> 32 == seen->record.task.pid ? owner : 0;
	case TARGET_RUNTIME:
		return find_by_stack(snapshot, seen->record.task.pid, owner)
			       ?: find_by_stack(snapshot, seen->record.task.pid,
						seen->target.other_owner);
	case TARGET_KERNEL_LOCK:
		holder = sightings_find(sightings, (uint32_t)owner);
		return holder ? sighting_key(holder) : 0;
	case TARGET_FILE_LOCK:
	case TARGET_CHILD:
		return target_is_flock(&seen->target) ? 0 : thread_key((uint32_t)owner, 0);
	case TARGET_CPU:
		return look_up(index, alias(BY_CPU, 0, seen->cpu));
	case TARGET_DISK:
		return draw_disk_user(index, waiter, (uint64_t)waiter->last_ns);
	default:
		return 0;
	}
}

void owners_find(const struct sightings *sightings, struct snapshot *snapshot)
{
	__cleanup(index_free) struct index index = { 0 };

	index_threads(&index, snapshot);
	vec_foreach(node, &snapshot->nodes)
		node->owner = owner_of(sightings, snapshot, &index, node->sighting);
}
