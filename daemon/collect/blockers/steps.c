#include "daemon/collect/blockers/steps.h"

#include "lib/hash.h"

/* A wait in the kernel that lasts is left to the enrich stage, which can read its stack. */
#define UNINTERRUPTIBLE_PATIENCE_NS (SETTLED_NS / 2)

/* The waiters of a condition variable or a rwlock use two neighbouring words. */
static uint64_t futex_key(const struct sighting *sighting)
{
	const struct wait_record *record = &sighting->seen.record;

	return record->futex_address ? hash_u64(record->task.pid) ^ record->futex_address / 8 : 0;
}

void stepper_start(struct stepper *stepper)
{
	vec_foreach(node, &stepper->snapshot->nodes) {
		const struct sighting *sighting = node->sighting;
		uint64_t *first = sighting->wake.waker_tid && futex_key(sighting)
					  ? u64map_slot(&stepper->first_woken, futex_key(sighting))
					  : NULL;

		if (first && (!*first ||
			      sighting->wake.time_ns < ((struct wake *)(uintptr_t)*first)->time_ns))
			*first = (uintptr_t)&sighting->wake;
	}
}

void stepper_done(struct stepper *stepper)
{
	u64map_free(&stepper->first_woken);
}

/* Whoever first wakes any of a futex's waiters is who held it. Later wakers took it after. */
static const struct wake *wake_of(const struct stepper *stepper, const struct sighting *sighting)
{
	const uint64_t *first = u64map_find(&stepper->first_woken, futex_key(sighting));

	return first ? (void *)(uintptr_t)*first : &sighting->wake;
}

/* How likely a thread is to be the one in its process that others wait for. */
enum involvement {
	INVOLVED_NOT, /* It waits for a thread's end, a connection or a signal. */
	INVOLVED_AT_REST,
	INVOLVED_AT_WORK,
};

static enum involvement involvement_of(const struct sighting *sighting)
{
	const struct wait_facts *facts = &sighting->seen.record.facts;

	if (sighting->seen.running || facts->state != WAIT_SLEEPING)
		return INVOLVED_AT_WORK;
	if (facts->futex == WAIT_FUTEX_JOIN || facts->call == WAIT_CALL_ACCEPT ||
	    facts->call == WAIT_CALL_SIGNAL)
		return INVOLVED_NOT;
	return sighting->resting ? INVOLVED_AT_REST : INVOLVED_AT_WORK;
}

/* A file lock, a child or a channel names a process. If that has several threads, a waker is best.
 */
static struct step step_to_process(const struct stepper *stepper, const struct node *waiter,
				   uint32_t pid)
{
	const struct snapshot *snapshot = stepper->snapshot;
	struct node *first = snapshot_seek(snapshot, thread_key(pid, 0)), *chosen = first;
	struct node *end = snapshot_seek(snapshot, thread_key(pid, UINT32_MAX));
	enum involvement most = INVOLVED_NOT;
	uint64_t equals = 0;

	if (first == end || (end - first == 1 && first == waiter))
		return (struct step){ .kind = waiter->sighting->ended ? STEP_NONE : STEP_OPEN };
	if (end - first == 1)
		return (struct step){ STEP_THREAD, first, .certain = true };
	if (!waiter->sighting->ended && stepper->now_ns - waiter->sighting->first_ns < SETTLED_NS)
		return (struct step){ .kind = STEP_SOON };
	for (struct node *node = first; node < end; node++) {
		enum involvement involvement = involvement_of(node->sighting);

		if (node == waiter || involvement < most)
			continue;
		equals = involvement > most ? 1 : equals + 1;
		most = involvement;
		if (hash_u64((uint64_t)snapshot->time_ns + equals) % equals == 0)
			chosen = node;
	}
	return (struct step){ STEP_THREAD, chosen, .last = equals != 1,
			      .whole_process = equals != 1 };
}

static struct step step_over_channel(const struct stepper *stepper, const struct node *node)
{
	const struct sighting *sighting = node->sighting;
	const struct wait_target *target = &sighting->seen.target;
	uint32_t pid = channels_end(stepper->channels, target->channel, stepper->now_ns);
	struct step step;

	if (target_has_address(target->kind) &&
	    (pid == END_ELSEWHERE || (pid == END_UNKNOWN && sighting->wake.by_network)))
		return (struct step){ STEP_END, .end = BLOCKER_PEER };
	if (pid == END_UNKNOWN || pid == END_ELSEWHERE || pid == END_SEVERAL)
		return (struct step){ .kind = sighting->ended ? STEP_NONE : STEP_OPEN };
	if (!sighting->ended && stepper->now_ns - sighting->first_ns < CHANNEL_PATIENCE_NS)
		return (struct step){ .kind = STEP_SOON };
	step = step_to_process(stepper, node, pid);
	/* Two processes that each read what the other may write can both be at rest. */
	step.certain &= sighting->seen.record.facts.call == WAIT_CALL_WRITE ||
			(target->kind != TARGET_PIPE && target->kind != TARGET_SOCKET_PAIR);
	return step;
}

/* 0 if the lock names a thread, or nobody. */
static uint32_t owning_process(const struct stepper *stepper, const struct node *node)
{
	const struct sighting *sighting = node->sighting;
	uint32_t pid;

	if (!target_is_flock(&sighting->seen.target))
		return (uint32_t)node->owner ? 0 : (uint32_t)(node->owner >> 32);
	pid = channels_end_of(stepper->channels, &sighting->seen.target, stepper->now_ns);
	/* Nothing else is known of a wait that was too short for the search and for the hook. */
	if (pid == END_UNKNOWN && sighting->ended && !sighting->wake.waker_tid &&
	    sighting->last_ns - sighting->first_ns < CHANNEL_PATIENCE_NS)
		pid = (uint32_t)sighting->seen.target.owner;
	return pid != END_ELSEWHERE && sighting->owner_ns <= stepper->snapshot->time_ns ? pid : 0;
}

static struct step step_to_holder(const struct stepper *stepper, const struct node *node)
{
	const struct sighting *sighting = node->sighting;
	const struct wake *wake = wake_of(stepper, sighting);
	uint32_t owner_pid = owning_process(stepper, node);
	struct node *next = snapshot_find(stepper->snapshot, node->owner);
	struct step step = { .kind = STEP_NONE };

	if (next)
		return (struct step){ STEP_THREAD, next, .certain = true };
	if (owner_pid && owner_pid != wake->waker_pid)
		step = step_to_process(stepper, node, owner_pid);
	if (step.kind == STEP_THREAD || step.kind == STEP_SOON)
		return step;
	next = snapshot_find(stepper->snapshot, thread_key(wake->waker_pid, wake->waker_tid));
	if (next)
		return (struct step){ STEP_THREAD, next, .by_waker = true };
	if (sighting->seen.target.channel && !target_is_flock(&sighting->seen.target))
		return step_over_channel(stepper, node);
	if (sighting->seen.target.kind == TARGET_UNKNOWN &&
	    sighting->seen.record.facts.state == WAIT_UNINTERRUPTIBLE &&
	    stepper->now_ns - sighting->first_ns > UNINTERRUPTIBLE_PATIENCE_NS)
		return (struct step){ .kind = STEP_NONE };
	return (struct step){ .kind = sighting->ended ? STEP_NONE : STEP_OPEN };
}

struct step step_from(const struct stepper *stepper, const struct node *node)
{
	enum target_kind kind = node->sighting->seen.target.kind;
	struct node *user;

	/* A script that holds a lock and waits for its command is at rest, but is not the root. */
	if (kind == TARGET_NONE || (node->sighting->resting && kind != TARGET_CHILD))
		return (struct step){ .kind = STEP_NONE };
	if (kind == TARGET_QUOTA || kind == TARGET_NFS)
		return (struct step){ STEP_END,
				      .end = kind == TARGET_NFS ? BLOCKER_NFS : BLOCKER_QUOTA };
	if (kind != TARGET_CPU && kind != TARGET_DISK)
		return step_to_holder(stepper, node);
	user = snapshot_find(stepper->snapshot, node->owner);
	if (user)
		return (struct step){ STEP_THREAD, user, .last = true };
	return (struct step){ kind == TARGET_DISK ? STEP_END : STEP_NONE, .end = BLOCKER_DISK };
}
