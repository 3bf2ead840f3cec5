#include "daemon/collect/latency/marks.h"

#include "daemon/collect/latency/state.h"
#include "include/bpf/buckets.h"

#define OUTCOMES_USUAL 16384

static uint64_t outcome_key(uint32_t probe, uint32_t serial)
{
	return (uint64_t)probe << 32 | serial;
}

void outcomes_age(struct latency *latency)
{
	struct u64map *outcomes = latency->outcomes;

	u64map_free(&outcomes[OUTCOME_GENERATIONS - 1]);
	memmove(outcomes + 1, outcomes, (OUTCOME_GENERATIONS - 1) * sizeof(*outcomes));
	outcomes[0] = (struct u64map){ 0 };
}

/* A call only grows, so its end outranks any age that was seen before. */
void outcomes_note(struct latency *latency, uint32_t probe, uint32_t serial, uint64_t duration_ns)
{
	struct u64map *outcomes = &latency->outcomes[0];
	uint64_t *slot = NULL;

	if (outcomes->count < config_scale(collect_config(latency->collect), OUTCOMES_USUAL))
		slot = u64map_slot(outcomes, outcome_key(probe, serial));
	if (slot)
		*slot = MAX(*slot, duration_ns);
	else
		latency->outcomes_dropped++;
}

static uint32_t bucket_of_call(const struct latency *latency, uint32_t probe, uint32_t serial)
{
	for (size_t i = 0; i < OUTCOME_GENERATIONS; i++) {
		const uint64_t *duration =
			u64map_find(&latency->outcomes[i], outcome_key(probe, serial));

		if (duration)
			return bucket_of(*duration);
	}
	return 0;
}

void latency_label_mark(void *latency_state, struct interval *interval,
			const struct task_labels *task, const struct call_mark *mark,
			struct labels *labels)
{
	struct latency *latency = latency_state;
	char buckets[CALL_MARK_DEPTH * 12] = "";
	size_t length = 0;

	if (!mark->probe[0])
		return;
	pthread_mutex_lock(&latency->lock);
	labels->value[LABEL_DURING] = during_label(latency, interval->dict, mark->probe);
	for (size_t i = 0; i < CALL_MARK_DEPTH; i++)
		if (probe_of_id(latency, mark->probe[i]))
			length += (size_t)snprintf(
				buckets + length, sizeof(buckets) - length, "%s%u",
				length ? ";" : "",
				bucket_of_call(latency, mark->probe[i], mark->serial[i]));
	pthread_mutex_unlock(&latency->lock);
	labels->value[LABEL_DURING_BUCKETS] = dict_add_string(interval->dict, buckets);
}
