/* A snapshot's labels may hold any text and its rows any figure; the latency queries must cope. */
#include <assert.h>

#include "daemon/query/latency_census.h"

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
	json_auto_t *parameters = json_pack("{ss s[ss]}", "name", "f", "by", "device", "error");
	struct query_turns turns = { .memory = GIB };
	atomic_bool cancelled = false;
	struct query_limits limits = { &turns, &cancelled, INT64_MAX, .large = true };
	__cleanup(query_done) struct query query = { .parameters = parameters,
						     .dict = interval->dict,
						     .limits = &limits };
	__cleanup(census_free) struct census census = { .outermost = true, .slowest_wanted = 1 };
	json_auto_t *reply = json_object();
	struct error error;

	fill(interval, (const char *)data, (const char *)data + size);
	if (query_init(&query, NULL, &error) < 0 || census_init(&census, &query, &error) < 0 ||
	    census_add(&census, interval) < 0)
		abort();
	census_finish(&census);
	if (put_named_call(reply, &census) < 0)
		abort();
	assert(json_i64(reply, "blocked_ns") >= 0 &&
	       json_u64(reply, "blocked_ns") <= json_u64(reply, "sum_ns"));
	return 0;
}
