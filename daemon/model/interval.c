#include "daemon/model/interval.h"

#include "daemon/model/blockers.h"
#include "daemon/model/locks.h"
#include "daemon/model/waits.h"

const char *const account_field_names[ACCOUNT_FIELD_COUNT] = {
	[ACCOUNT_CPU_NS] = "cpu_ns",
	[ACCOUNT_USER_NS] = "user_ns",
	[ACCOUNT_KERNEL_NS] = "kernel_ns",
	[ACCOUNT_THROTTLED_NS] = "throttled_ns",
	[ACCOUNT_CPU_PRESSURE_NS] = "cpu_pressure_ns",
	[ACCOUNT_IO_PRESSURE_NS] = "io_pressure_ns",
	[ACCOUNT_MEMORY_PRESSURE_NS] = "memory_pressure_ns",
	[ACCOUNT_MEMORY_BYTES] = "memory_bytes",
	[ACCOUNT_CACHE_BYTES] = "cache_bytes",
	[ACCOUNT_TRAFFIC_BYTES] = "traffic_bytes",
	[ACCOUNT_LOCAL_TRAFFIC_BYTES] = "local_traffic_bytes",
};

struct interval *interval_new(void)
{
	__autofree struct interval *interval = calloc(1, sizeof(*interval));

	if (!interval)
		return NULL;
	interval->dict = dict_new();
	return interval->dict ? TAKE(interval) : NULL;
}

void interval_free_rows(struct interval *interval)
{
	for (size_t signal = 0; signal < SIGNAL_COUNT; signal++)
		vec_free(&interval->samples[signal]);
	vec_free(&interval->timings);
	vec_free(&interval->lock_timings);
	vec_free(&interval->calls);
	vec_free(&interval->probe_events);
	vec_free(&interval->accounts);
	vec_free(&interval->processes);
	for (size_t kind = 0; kind < DEVICE_KIND_COUNT; kind++)
		vec_free(&interval->devices[kind]);
	vec_free(&interval->events);
	vec_free(&interval->kernel_log);
	vec_free(&interval->symptoms);
	vec_free(&interval->counters);
	vec_free(&interval->raw_waits);
	vec_free(&interval->raw_locks);
	vec_free(&interval->raw_threads);
	vec_free(&interval->raw_chains);
	u64map_free(&interval->call_buckets);
}

#define VEC_BYTES(vec) ((vec).capacity * sizeof(*(vec).items))

size_t interval_row_bytes(const struct interval *interval)
{
	size_t bytes = sizeof(*interval) + VEC_BYTES(interval->timings) +
		       VEC_BYTES(interval->lock_timings) + VEC_BYTES(interval->calls) +
		       VEC_BYTES(interval->probe_events) + VEC_BYTES(interval->accounts) +
		       VEC_BYTES(interval->counters) + VEC_BYTES(interval->raw_waits) +
		       VEC_BYTES(interval->raw_locks) + VEC_BYTES(interval->raw_threads) +
		       VEC_BYTES(interval->raw_chains);

	bytes += VEC_BYTES(interval->processes) + VEC_BYTES(interval->symptoms);
	for (size_t signal = 0; signal < SIGNAL_COUNT; signal++)
		bytes += VEC_BYTES(interval->samples[signal]);
	for (size_t kind = 0; kind < DEVICE_KIND_COUNT; kind++)
		bytes += VEC_BYTES(interval->devices[kind]);
	return bytes + VEC_BYTES(interval->events) + VEC_BYTES(interval->kernel_log);
}

void interval_free(struct interval *interval)
{
	if (!interval)
		return;
	interval_free_rows(interval);
	dict_free(interval->dict);
	free(interval);
}

void interval_count(struct interval *interval, enum counter_kind kind, const char *topic,
		    const char *name, uint64_t value)
{
	struct counter added = { .kind = kind, .value = value };

	if (!value)
		return;
	added.topic = dict_add_string(interval->dict, topic);
	added.name = dict_add_string(interval->dict, name);
	vec_foreach(counter, &interval->counters) {
		if (counter->kind == kind && counter->topic == added.topic &&
		    counter->name == added.name) {
			counter->value += value;
			return;
		}
	}
	if (vec_push(&interval->counters, added) < 0)
		interval->dict->failed = true;
}

void interval_notice(struct interval *interval, const char *topic, const char *sentence)
{
	interval_count(interval, COUNTER_NOTICE, topic, sentence, interval->duration_ns);
}

void interval_replace_stacks(struct interval *interval,
			     uint32_t (*replace)(void *data, uint32_t stack), void *data)
{
	for (size_t signal = 0; signal < SIGNAL_COUNT; signal++)
		vec_foreach(sample, &interval->samples[signal])
			sample->stack = replace(data, sample->stack);
	vec_foreach(call, &interval->calls)
		call->stack = replace(data, call->stack);
	vec_foreach(event, &interval->probe_events)
		event->stack = replace(data, event->stack);
	vec_foreach(event, &interval->events)
		event->stack = replace(data, event->stack);
}
