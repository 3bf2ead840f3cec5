#include "daemon/collect/latency/collector.h"

#include "daemon/collect/latency/read/reader.h"
#include "daemon/collect/latency/registry.h"

struct latency {
	struct programs programs;
	struct registry registry;
	struct reader *reader;
};

struct registry *latency_registry(struct collect *collect, struct error *error)
{
	struct latency *latency = collect_state(collect, &latency_collector, error);

	return latency ? &latency->registry : NULL;
}

static bool enabled(const struct config *config)
{
	return config->latency.enabled;
}

static void stop(void *state)
{
	struct latency *latency = state;

	registry_stop(&latency->registry);
	reader_free(latency->reader);
	programs_free(&latency->programs);
	free(latency);
}

static int start(struct collect *collect, void **ret_state, struct error *error)
{
	struct latency *latency = calloc(1, sizeof(*latency));
	int r = latency ? programs_start(&latency->programs, collect, error) : -ENOMEM;

	if (r == 0)
		r = registry_start(&latency->registry, &latency->programs);
	if (r == 0)
		r = reader_new(&latency->programs, &latency->registry.table, &latency->reader);
	if (r == 0)
		*ret_state = latency;
	else if (latency)
		stop(latency);
	return r;
}

static int drain(void *state, uint32_t side, struct interval *interval)
{
	return reader_drain(((struct latency *)state)->reader, side, interval);
}

static void label(void *state, struct interval *interval, const struct task_labels *task,
		  const struct call_mark *mark, struct labels *labels)
{
	if (mark->probe[0])
		reader_label_sample(((struct latency *)state)->reader, interval, mark, labels);
}

static void reconfigure(void *state)
{
	struct latency *latency = state;

	registry_reconfigure(&latency->registry, collect_config(latency->programs.collect));
}

static int reload(void *state, struct error *error)
{
	registry_reload(&((struct latency *)state)->registry);
	return 0;
}

static void throttle(void *state, const char *part, uint32_t divisor)
{
	registry_throttle(&((struct latency *)state)->registry, part, divisor);
}

static void status(void *state, json_t *entry)
{
	struct probe_table *table = &((struct latency *)state)->registry.table;
	int count[PROBE_REMOVED + 1] = { 0 };
	LOCKED(&table->lock);

	vec_foreach(probe, &table->list)
		count[(*probe)->state]++;
	json_object_update_new(
		entry, json_pack("{so si si si}", "summary",
				 json_sprintf("%d watched, %d waiting%s; see `profctl probe list`",
					      count[PROBE_WATCHED], count[PROBE_WAITING],
					      count[PROBE_PAUSED] ? ", some paused" : ""),
				 "watched", count[PROBE_WATCHED], "waiting", count[PROBE_WAITING],
				 "paused", count[PROBE_PAUSED]));
}

const struct collector latency_collector = {
	.name = "latency",
	.enabled = enabled,
	.start = start,
	.label = label,
	.drain = drain,
	.reconfigure = reconfigure,
	.reload = reload,
	.throttle = throttle,
	.status = status,
	.stop = stop,
};
