#include "daemon/collect/blockers/sleepers.h"

#include "lib/hash.h"

void sleepers_begin_pass(struct sleepers *sleepers, bool forget)
{
	sleeper_list spare = sleepers->last;

	sleepers->last = sleepers->current;
	sleepers->current = spare;
	sleepers->current.count = 0;
	sleepers->position = forget ? sleepers->last.count : 0;
}

static struct sleeper sleeper_of(const struct seen_thread *seen, bool skipped)
{
	return (struct sleeper){ seen->tid, skipped,
				 hash_bytes(&seen->record, sizeof(seen->record)) };
}

bool sleepers_skip(struct sleepers *sleepers, const struct seen_thread *seen)
{
	const sleeper_list *last = &sleepers->last;
	struct sleeper sleeper;

	while (sleepers->position < last->count && last->items[sleepers->position].tid < seen->tid)
		sleepers->position++;
	if (seen->target.kind != TARGET_UNCHANGED || sleepers->position == last->count ||
	    last->items[sleepers->position].tid != seen->tid)
		return false;
	sleeper = sleeper_of(seen, true);
	return sleeper.hash == last->items[sleepers->position].hash &&
	       vec_push(&sleepers->current, sleeper) == 0;
}

void sleepers_add(struct sleepers *sleepers, const struct seen_thread *seen)
{
	/* If there is no room, the thread is only not skipped. */
	(void)vec_push(&sleepers->current, sleeper_of(seen, false));
}

void sleepers_free(struct sleepers *sleepers)
{
	vec_free(&sleepers->last);
	vec_free(&sleepers->current);
}
