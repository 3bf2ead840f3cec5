#include "daemon/collect/blockers/channels.h"

#define LIFETIME_SECONDS 60 /* A descriptor can be passed on. */
#define MOST_CHANNELS 8192

uint32_t channels_end(const struct channels *channels, uint64_t channel, int64_t now_ns)
{
	const uint64_t *known = u64map_find(&channels->ends, channel);

	return known && now_ns / NS_PER_SEC - (int64_t)(*known >> 32) <= LIFETIME_SECONDS
		       ? (uint32_t)*known
		       : END_UNKNOWN;
}

/* A file's address is soon used again, but seldom by a process with the same id. */
static uint64_t key_of(const struct wait_target *target)
{
	return target->channel ^ (target_is_flock(target) ? target->owner : 0);
}

uint32_t channels_end_of(const struct channels *channels, const struct wait_target *target,
			 int64_t now_ns)
{
	return channels_end(channels, key_of(target), now_ns);
}

void channels_learn(struct channels *channels, uint64_t channel, uint32_t pid, int64_t now_ns)
{
	if (channels->ends.count >= MOST_CHANNELS)
		u64map_free(&channels->ends);
	u64map_set(&channels->ends, channel, (uint64_t)(now_ns / NS_PER_SEC) << 32 | pid);
}

void channels_list_unknown(const struct channels *channels, const struct sightings *sightings,
			   int64_t now_ns, struct u64map *ret)
{
	sightings_foreach(sighting, sightings)
	{
		uint64_t channel = sighting->seen.target.channel;

		if (channel && ret->count < WANTED_CHANNELS && is_held_up(sighting) &&
		    !sighting->ended && now_ns - sighting->first_ns >= CHANNEL_PATIENCE_NS &&
		    channels_end_of(channels, &sighting->seen.target, now_ns) == END_UNKNOWN)
			u64map_set(ret, channel, (uintptr_t)sighting);
	}
}

/* A process often keeps both ends open by oversight, so the waiter's own counts last. */
static uint32_t sole_end(uint64_t channel, uint64_t waiter, const struct channel_end *ends,
			 size_t count)
{
	uint32_t other = END_UNKNOWN;
	bool own = false;

	for (size_t i = 0; i < count; i++) {
		uint32_t pid = (uint32_t)ends[i].pid ?: END_ELSEWHERE;

		if (ends[i].channel != channel)
			continue;
		own |= pid == waiter;
		if (pid != waiter)
			other = other == END_UNKNOWN || other == pid ? pid : END_SEVERAL;
	}
	if (other != END_UNKNOWN)
		return other;
	return own ? (uint32_t)waiter : END_ELSEWHERE;
}

/* Its taker, if that has it open. Otherwise the oldest that has, from whom the others inherited it.
 */
static uint32_t flock_holder(const struct wait_target *target, const struct channel_end *ends,
			     size_t count)
{
	const struct channel_end *oldest = NULL;

	for (const struct channel_end *end = ends; end < ends + count; end++) {
		if (end->channel != target->channel)
			continue;
		if (end->pid && end->pid == target->owner)
			return (uint32_t)end->pid;
		if (!oldest || end->start_ns < oldest->start_ns)
			oldest = end;
	}
	return oldest && oldest->pid ? (uint32_t)oldest->pid : END_ELSEWHERE;
}

void channels_learn_search(struct channels *channels, const struct u64map *wanted,
			   const struct channel_end *ends, size_t count, int64_t now_ns)
{
	u64map_foreach(entry, wanted) {
		const struct seen_thread *waiter =
			&((struct sighting *)(uintptr_t)entry->value)->seen;
		uint32_t pid;

		if (target_is_flock(&waiter->target))
			pid = flock_holder(&waiter->target, ends, count);
		else
			pid = sole_end(entry->key, waiter->record.task.pid, ends, count);
		channels_learn(channels, key_of(&waiter->target), pid, now_ns);
	}
}
