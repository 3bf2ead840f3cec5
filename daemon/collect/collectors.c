#include "daemon/collect/collectors.h"

#include "daemon/collect/blockers/collector.h"
#include "lib/heap.h"
#include "lib/log.h"

/* In order of start and drain: the first four give stacks, names and calls to the rest. */
static const struct collector *const collectors[] = {
	&stacks_collector,	   &cgroups_collector, &processes_collector,
	&latency_collector,	   &cpu_collector,     &waits_collector,
	&blockers_collector,	   &locks_collector,   &memory_collector,
	&event_collector,	   &runs_collector,    &machine_collector,
	&machine_events_collector,
};

static bool is_enabled(const struct collect *collect, const struct collector *collector)
{
	return !collector->enabled || collector->enabled(&collect->config);
}

static void start_one(struct collect *collect, struct collector_slot *slot)
{
	const struct collector *collector = slot->collector;
	int64_t began = clock_ns(CLOCK_MONOTONIC);
	int r;

	if (!is_enabled(collect, collector)) {
		error_format(&slot->why_not, "turned off in the configuration");
		return;
	}
	r = collector->start(collect, &slot->state, &slot->why_not);
	slot->running = r >= 0;
	if (r < 0) {
		error_format(&slot->why_not, "%s", error_text(&slot->why_not, r));
		log_warning("%s cannot start: %s", collector->name, slot->why_not.message);
	}
	log_debug("starting %s took %.1f ms", collector->name,
		  (double)(clock_ns(CLOCK_MONOTONIC) - began) / NS_PER_MS);
}

int collectors_start(struct collect *collect)
{
	for (size_t i = 0; i < ARRAY_SIZE(collectors); i++)
		if (vec_push(&collect->slots,
			     (struct collector_slot){ .collector = collectors[i] }) < 0)
			return -ENOMEM;
	vec_foreach(slot, &collect->slots) {
		/* libbpf holds the kernel's BTF twice while it loads, which is the daemon's peak.
		 */
		if (collect->config.memory < MEMORY_FOR_BTF)
			heap_tidy();
		start_one(collect, slot);
	}
	return 0;
}

void collectors_drain(struct collect *collect, uint32_t side, struct interval *interval)
{
	vec_foreach(slot, &collect->slots) {
		const char *name = slot->collector->name;
		char sentence[sizeof(slot->why_not) + 64];
		int r = slot->running ? slot->collector->drain(slot->state, side, interval) : 0;

		if (r < 0) {
			log_warning("draining %s failed: %s", name, strerror(-r));
			interval_count(interval, COUNTER_LOSS, name, "drain_failed", 1);
		} else if (!slot->running) { /* An empty result must say why. */
			snprintf(sentence, sizeof(sentence), "%s was not collected: %s", name,
				 slot->why_not.message);
			interval_notice(interval, name, sentence);
		}
	}
	vec_foreach(slot, &collect->slots)
		if (slot->running && slot->collector->finish)
			slot->collector->finish(slot->state, interval);
	u64map_free(&collect->label_sets);
}

void collectors_reconfigure(struct collect *collect)
{
	vec_foreach(slot, &collect->slots)
		if (slot->running && slot->collector->reconfigure)
			slot->collector->reconfigure(slot->state);
}

bool collectors_throttle(struct collect *collect, const char *name, const char *part,
			 uint32_t divisor)
{
	vec_foreach(slot, &collect->slots) {
		if (!slot->running || !streq(slot->collector->name, name) ||
		    !slot->collector->throttle)
			continue;
		slot->collector->throttle(slot->state, part, divisor);
		return true;
	}
	return false;
}

void collectors_boost(struct collect *collect, uint32_t factor)
{
	vec_foreach(slot, &collect->slots)
		if (slot->running && slot->collector->boost)
			slot->collector->boost(slot->state, factor);
}

int collectors_status(struct collect *collect, uint64_t map_bytes, json_t *status)
{
	json_auto_t *list = json_array();

	vec_foreach(slot, &collect->slots) {
		const struct collector *collector = slot->collector;
		const char *stopped = is_enabled(collect, collector) ? "failed" : "off";
		json_t *entry =
			json_pack("{ss ss so}", "name", collector->name, "state",
				  slot->running ? "running" : stopped, "summary",
				  json_clean_string(slot->running ? "" : slot->why_not.message));

		if (json_push(list, entry) < 0)
			return -ENOMEM;
		if (slot->running && collector->status)
			collector->status(slot->state, entry);
		map_bytes += json_u64(entry, "other_map_bytes");
	}
	if (json_put(status, "map_bytes", json_integer((json_int_t)map_bytes)) < 0)
		return -ENOMEM;
	return json_put(status, "collectors", TAKE(list));
}

void collectors_stop(struct collect *collect)
{
	for (size_t i = collect->slots.count; i-- > 0;) {
		struct collector_slot *slot = &collect->slots.items[i];

		if (atomic_exchange(&slot->running, false))
			slot->collector->stop(slot->state);
	}
	vec_free(&collect->slots);
}
