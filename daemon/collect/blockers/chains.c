#include "daemon/collect/blockers/chains.h"

#include <arpa/inet.h>

#include "daemon/collect/blockers/steps.h"

/* How long a victim's time is kept back while it is not known whom its blocker waits for. */
#define ONWARD_PATIENCE_NS (SETTLED_NS / 2)

/* A thread, and the step that leads on from it. */
struct hop {
	struct node *node;
	struct step step;
};

struct walk {
	struct stepper stepper;
	struct chain_table *table;
	size_t limit; /* On the table's chains. */
	VEC(struct hop) path;
};

static void walk_done(struct walk *walk)
{
	stepper_done(&walk->stepper);
	vec_free(&walk->path);
}

void chain_table_free(struct chain_table *table)
{
	intern_free(&table->threads);
	intern_free(&table->chains);
	vec_free(&table->seen_ns);
	vec_free(&table->totals);
}

static enum wait_link link_of(const struct node *node)
{
	switch (node->sighting->seen.target.kind) {
	case TARGET_LOCK_WORD:
		return node->owner ? LINK_LOCK_WORD : LINK_OTHER;
	case TARGET_DISK:
		return LINK_DISK;
	case TARGET_CHILD:
		return LINK_CHILD;
	case TARGET_PIPE:
		return LINK_PIPE;
	case TARGET_UNIX:
		return LINK_UNIX;
	case TARGET_SOCKET_PAIR:
		return LINK_SOCKET_PAIR;
	case TARGET_TCP:
		return LINK_TCP;
	case TARGET_UDP:
		return LINK_UDP;
	default:
		return LINK_OTHER;
	}
}

/* A chain that is too long keeps its start and its root. */
static int add_thread(struct walk *walk, struct chain *chain, const struct node *node)
{
	const struct seen_thread *seen = &node->sighting->seen;
	struct chain_thread thread = { seen->record, .running = seen->running,
				       .link = link_of(node) };
	struct chain_table *table = walk->table;
	int64_t id;

	thread.record.task.tid = seen->tid;
	if (seen->target.kind == TARGET_FILE_LOCK)
		thread.file = seen->target.file;
	if (!chain->length && seen->target.kind == TARGET_CPU) /* It is neither read nor kept. */
		thread.record.stack = 0;
	if (vec_reserve(&table->seen_ns, 1) < 0)
		return -ENOMEM;
	id = table->seen_ns.count < walk->limit
		     ? intern_add(&table->threads, &thread, sizeof(thread))
		     : intern_find(&table->threads, &thread, sizeof(thread));
	if (id < 0)
		return (int)id;
	table->seen_ns.count += (size_t)id == table->seen_ns.count;
	table->seen_ns.items[id] = node->sighting->last_ns;
	chain->length = MIN(chain->length + 1, CHAIN_MAX_THREADS);
	chain->threads[chain->length - 1] = (uint32_t)id;
	return 0;
}

static void name_peer(struct chain *chain, const struct wait_target *target)
{
	char text[INET6_ADDRSTRLEN] = "";
	struct in6_addr address;
	bool is_v4;

	memcpy(&address, target->peer.address, sizeof(address));
	is_v4 = IN6_IS_ADDR_V4MAPPED(&address);
	inet_ntop(is_v4 ? AF_INET : AF_INET6, &target->peer.address[is_v4 ? 3 : 0], text,
		  sizeof(text));
	snprintf(chain->end_name, sizeof(chain->end_name), is_v4 ? "%s:%u" : "[%s]:%u", text,
		 target->peer.port);
}

static void set_end(struct chain *chain, const struct hop *last)
{
	const struct wait_target *target = &last->node->sighting->seen.target;

	chain->end = last->step.end;
	chain->quota_level = target->quota_level;
	if (chain->end == BLOCKER_PEER)
		name_peer(chain, target);
	else
		memcpy(chain->end_name, target->name, sizeof(target->name));
}

/* One that was woken by the one before it, at the same place, was only ahead in the queue. */
static bool is_only_ahead(const struct hop *before, const struct hop *hop)
{
	const struct wait_record *a = &before->node->sighting->seen.record;
	const struct wait_record *b = &hop->node->sighting->seen.record;

	return before->step.by_waker && is_held_up(hop->node->sighting) &&
	       hop->node->sighting->seen.target.kind < TARGET_CPU && !hop->step.last &&
	       !memcmp(a->task.comm, b->task.comm, COMM_SIZE) && a->facts.call == b->facts.call &&
	       a->stack == b->stack;
}

/* Adds the first `length` threads of the path, and then `last` unless that is NULL. */
static int charge(struct walk *walk, struct chain *chain, size_t length, const struct node *last)
{
	struct chain_table *table = walk->table;
	const struct hop *path = walk->path.items;
	int64_t id = 0;

	for (size_t i = 0; id == 0 && i < length; i++)
		if (!i || (i + 1 == length && !last) || !is_only_ahead(&path[i - 1], &path[i]))
			id = add_thread(walk, chain, path[i].node);
	if (id == 0 && last)
		id = add_thread(walk, chain, last);
	if (id == 0)
		id = table->totals.count < walk->limit && vec_reserve(&table->totals, 1) == 0
			     ? intern_add(&table->chains, chain, sizeof(*chain))
			     : intern_find(&table->chains, chain, sizeof(*chain));
	if (id < 0) {
		table->dropped += path->node->pending_count;
		return 0;
	}
	if ((size_t)id == table->totals.count)
		table->totals.items[table->totals.count++] = (struct chain_total){ 0 };
	table->totals.items[id].count += path->node->pending_count;
	table->totals.items[id].ns += path->node->pending_ns;
	return 0;
}

/*
 * A pass takes time, so a circle in it may never have been there at once. It is a deadlock if a
 * later pass finds that none of its threads has run, but for a runtime's waiters, which keep
 * retrying.
 */
static int close_circle(struct walk *walk, size_t start)
{
	const struct hop *path = walk->path.items;
	int64_t time_ns = walk->stepper.snapshot->time_ns;
	struct chain chain = { .end = BLOCKER_DEADLOCK };
	bool possible = true, confirmed = true, any_still = false;
	uint32_t least = UINT32_MAX;

	for (size_t i = start; i < walk->path.count; i++) {
		const struct sighting *member = path[i].node->sighting;
		bool still = member->ran_ns <= time_ns;

		possible &= path[i].step.certain && member->owner_ns <= time_ns &&
			    (still || member->seen.target.kind == TARGET_RUNTIME) &&
			    (member->last_ns > time_ns || !member->ended);
		confirmed &= member->last_ns > time_ns;
		any_still |= still;
		least = MIN(least, member->seen.tid);
	}
	if (possible && !confirmed)
		return -EAGAIN;
	if (!possible || !any_still)
		return walk->path.count > 1 ? charge(walk, &(struct chain){ 0 }, 2, NULL) : 0;
	snprintf(chain.end_name, sizeof(chain.end_name), "%u", least);
	return charge(walk, &chain, MAX(start, 1), start ? path[start].node : path->step.next);
}

/* A holder that waits for a CPU is as good as working. Its own wait is charged apart from this. */
static bool is_root(const struct hop *before, const struct node *node)
{
	return before->step.last || node->sighting->seen.target.kind == TARGET_CPU;
}

/* 0 if the victim's pending time has been dealt with, or else -EAGAIN. */
static int follow(struct walk *walk, struct node *victim)
{
	int64_t age_ns = walk->stepper.now_ns - walk->stepper.snapshot->time_ns;
	struct chain chain = { 0 };
	const struct hop *last = NULL;
	size_t length;

	for (struct node *node = victim; node; node = last->step.next) {
		struct hop hop = { .node = node };

		if (node->visit)
			return close_circle(walk, node->visit - 1);
		if (!last || !is_root(last, node))
			hop.step = step_from(&walk->stepper, node);
		chain.whole_process |= hop.step.whole_process;
		if (vec_push(&walk->path, hop) < 0)
			return -EAGAIN;
		node->visit = (uint32_t)walk->path.count;
		last = &walk->path.items[walk->path.count - 1];
	}
	if (last->step.kind == STEP_SOON ||
	    (last->step.kind == STEP_OPEN &&
	     (walk->path.count == 1 || age_ns < ONWARD_PATIENCE_NS)))
		return -EAGAIN;
	if (last->step.kind == STEP_END) {
		set_end(&chain, last);
		return charge(walk, &chain, walk->path.count, NULL);
	}
	/* If the head of a queue has no known blocker, neither have those behind it. */
	for (length = walk->path.count; length > 1 && is_only_ahead(last - 1, last); last--)
		length--;
	if (length == 1 && victim->sighting->seen.record.facts.state != WAIT_UNINTERRUPTIBLE)
		return 0;
	return charge(walk, &chain, length, NULL);
}

static void follow_snapshot(struct walk *walk, struct snapshot *snapshot)
{
	stepper_start(&walk->stepper);
	vec_foreach(node, &snapshot->nodes) {
		if (node->pending_count && (node->sighting->resting || follow(walk, node) == 0)) {
			node->pending_ns = node->pending_count = 0;
			snapshot->pending--;
		}
		vec_foreach(hop, &walk->path)
			hop->node->visit = 0;
		walk->path.count = 0;
	}
	snapshot->followed_ns = walk->stepper.now_ns;
}

void chains_follow(struct sightings *sightings, const struct channels *channels, int64_t now_ns,
		   struct chain_table *table)
{
	vec_foreach(snapshot, &sightings->snapshots) {
		__cleanup(walk_done) struct walk walk = { { snapshot, channels, .now_ns = now_ns },
							  table,
							  .limit = sightings->limit };

		if (sightings->news || snapshot->followed_ns - snapshot->time_ns <= SETTLED_NS)
			follow_snapshot(&walk, snapshot);
	}
	sightings->news = false;
	sightings_trim(sightings, now_ns);
}

bool needs_waker(const struct node *node, const struct channels *channels, int64_t now_ns)
{
	const struct wait_target *target = &node->sighting->seen.target;

	return is_held_up(node->sighting) && target->kind < TARGET_CPU && !(uint32_t)node->owner &&
	       !(target_has_address(target->kind) &&
		 channels_end(channels, target->channel, now_ns) == END_ELSEWHERE);
}
