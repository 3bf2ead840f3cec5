/* A snapshot's labels may hold any text and its rows any figure; the latency queries must cope. */
#include <assert.h>

#include "daemon/query/latency/latency.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const enum label fuzzed[] = { LABEL_PROBE, LABEL_DURING, LABEL_FIELDS,
				     LABEL_ERROR, LABEL_CAUSE,	LABEL_LOCK };

/* A line for each label, and the bytes that are left for the figures. */
static void fill(struct interval *interval, const char *text, const char *end)
{
	struct labels labels = { 0 };
	struct timing timing = { .count = 1 };
	struct call call = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(fuzzed) && text < end; i++) {
		const char *stop = memchr(text, '\n', end - text) ?: end;

		labels.value[fuzzed[i]] = dict_add_field(interval->dict, text, stop - text);
		text = stop + (stop < end);
	}
	if (text < end)
		memcpy(&timing, text, MIN((size_t)(end - text), sizeof(timing)));
	call.labels = timing.labels = dict_add_labels(interval->dict, &labels);
	call.duration_ns = timing.max_ns;
	call.on_cpu_ns = timing.on_cpu_ns;
	call.split = call.in_flight = timing.split_ns & 1;
	if (vec_push(&interval->timings, timing) < 0 || vec_push(&interval->calls, call) < 0 ||
	    vec_push(&interval->samples[SIGNAL_WAITS], (struct sample){ .labels = call.labels }) <
		    0)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__cleanup(interval_freep) struct interval *interval = interval_new();
	const struct latency_request request = { .name = "f",
						 .outermost = true,
						 .keys = { "device", "error" },
						 .key_count = 2,
						 .slowest = 1 };
	struct query_turns turns = { .memory = GIB };
	atomic_bool cancelled = false;
	struct query_limits limits = { &turns, &cancelled, INT64_MAX, .large = true };
	__cleanup(query_done) struct query query = { .dict = interval->dict,
						     .limits = &limits,
						     .pool = pool_new(&limits) };
	uint64_t parts_ns[TIME_PART_COUNT] = { 0 };
	const struct call_stats *stats;
	struct latency latency;
	struct error error;

	fill(interval, (const char *)data, (const char *)data + size);
	if (latency_begin(&query, &request, &latency, &error) < 0 ||
	    latency_add_interval(&latency, interval) < 0)
		abort();
	latency_end(&latency);
	stats = &latency_probe(&latency)->stats;
	split_stats(stats, parts_ns);
	for (int part = 0; part < TIME_PART_COUNT; part++)
		assert(parts_ns[part] <= stats->histogram.sum_ns);
	return 0;
}
