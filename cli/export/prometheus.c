#include "cli/export/prometheus.h"

#include <inttypes.h>

#include "include/bpf/buckets.h"
#include "lib/measures.h"

/* Buckets run from 256 ns to 137 s. Their edges are the daemon's own, so every count is exact. */
#define FIRST_EDGE_NS (UINT64_C(1) << 8)
#define LAST_EDGE_NS (UINT64_C(1) << 37)

struct metric {
	const char *name, *type, *family, *field, *help;
};

/* A field that ends in _ns, or is "ns", is written in seconds. */
static const struct metric metrics[] = {
	{ "call_duration_seconds", "histogram", "calls", "ns", "Duration of watched calls." },
	{ "call_errors_total", "counter", "call_errors", "count", "Watched calls that failed." },
	{ "calls_unmatched_total", "counter", "calls_unmatched", "count",
	  "Calls of which only the start or the end was seen." },
	{ "calls_in_flight", "gauge", "calls_in_flight", "count",
	  "Watched calls that have not returned." },
	{ "call_in_flight_age_seconds", "gauge", "calls_in_flight", "max_ns",
	  "Age of the oldest call that has not returned." },
	{ "lock_wait_duration_seconds", "histogram", "lock_waits", "ns",
	  "Duration of waits for contended kernel locks." },
	{ "lock_contentions_total", "counter", "lock_classes", "count",
	  "Waits for contended kernel locks." },
	{ "lock_wait_seconds_total", "counter", "lock_classes", "ns",
	  "Time spent waiting for kernel locks." },
	{ "sampled_cpu_seconds_total", "counter", "cpu", "ns", "CPU time, from samples." },
	{ "sampled_wait_seconds_total", "counter", "waits", "ns",
	  "Time that threads waited, from samples, idle threads left out." },
	{ "sampled_kept_memory_bytes", "gauge", "memory", "bytes",
	  "Memory that running processes gained since profd started and still hold, from samples." },
	{ "events_total", "counter", "events", "count",
	  "OOM kills, crashes and the other events of profctl events." },
	{ "unit_events_total", "counter", "unit_events", "count",
	  "Those events that happened to a service or a container." },
	{ "process_forks_total", "counter", "processes", "forks", "Processes that were started." },
	{ "process_exits_total", "counter", "processes", "exits", "Processes that ended." },
	{ "process_failures_total", "counter", "processes", "failures",
	  "Processes that ended by a signal, or with a status other than 0." },
	{ "process_read_bytes_total", "counter", "processes", "read_bytes",
	  "Bytes that processes read from storage." },
	{ "process_written_bytes_total", "counter", "processes", "written_bytes",
	  "Bytes that processes wrote to storage." },
	{ "process_major_faults_total", "counter", "processes", "major_faults",
	  "Page faults that waited for a disk." },
	{ "cgroup_cpu_seconds_total", "counter", "cgroups", "cpu_ns",
	  "CPU time of a cgroup and those below it." },
	{ "cgroup_user_seconds_total", "counter", "cgroups", "user_ns", "CPU time in user code." },
	{ "cgroup_kernel_seconds_total", "counter", "cgroups", "kernel_ns",
	  "CPU time in the kernel." },
	{ "cgroup_throttled_seconds_total", "counter", "cgroups", "throttled_ns",
	  "Time held back by the CPU quota." },
	{ "cgroup_cpu_pressure_seconds_total", "counter", "cgroups", "cpu_pressure_ns",
	  "Time in which some task waited for a CPU." },
	{ "cgroup_io_pressure_seconds_total", "counter", "cgroups", "io_pressure_ns",
	  "Time in which some task waited for I/O." },
	{ "cgroup_memory_pressure_seconds_total", "counter", "cgroups", "memory_pressure_ns",
	  "Time in which some task waited for memory." },
	{ "cgroup_memory_bytes", "gauge", "cgroups", "memory_bytes", "Memory in use." },
	{ "cgroup_cache_occupancy_bytes", "gauge", "cgroups", "cache_bytes", "L3 cache in use." },
	{ "cgroup_memory_traffic_bytes_total", "counter", "cgroups", "traffic_bytes",
	  "Bytes moved to and from memory." },
	{ "cgroup_local_memory_traffic_bytes_total", "counter", "cgroups", "local_traffic_bytes",
	  "Bytes moved to and from local memory." },
};

static void begin(FILE *stream, const char *name, const char *type, const char *help)
{
	fprintf(stream, "# HELP profd_%s %s\n# TYPE profd_%s %s\n", name, help, name, type);
}

static void write_label(FILE *stream, char separator, const char *name, const char *value)
{
	fprintf(stream, "%c%s=\"", separator, name);
	for (; value && *value; value++) {
		if (strchr("\\\"\n", *value))
			fputc('\\', stream);
		fputc(*value == '\n' ? 'n' : *value, stream);
	}
	fputc('"', stream);
}

/* All of a sample's line but its value. */
static void write_name(FILE *stream, const char *name, const char *suffix, json_t *labels,
		       const char *le)
{
	char separator = '{';
	const char *key;
	json_t *value;

	fprintf(stream, "profd_%s%s", name, suffix);
	json_object_foreach(labels, key, value) {
		write_label(stream, separator, key, json_string_value(value));
		separator = ',';
	}
	if (le)
		write_label(stream, separator, "le", le);
	fputs(le || separator == ',' ? "} " : " ", stream);
}

static void write_value(FILE *stream, const char *field, uint64_t value)
{
	if (streq(field, "ns") || has_suffix(field, "_ns"))
		fprintf(stream, "%" PRIu64 ".%09" PRIu64 "\n", value / NS_PER_SEC,
			value % NS_PER_SEC);
	else
		fprintf(stream, "%" PRIu64 "\n", value);
}

static void write_histogram(FILE *stream, const char *name, const json_t *series, uint32_t stride)
{
	const json_t *buckets = json_object_get(series, "buckets");
	const json_t *values = json_object_get(series, "values");
	json_t *labels = json_object_get(series, "labels");
	uint64_t below = 0;
	size_t next = 0;

	for (uint32_t at = bucket_of(FIRST_EDGE_NS); at <= bucket_of(LAST_EDGE_NS); at += stride) {
		const json_t *bucket;
		char le[32];

		while ((bucket = json_array_get(buckets, next)) &&
		       (uint64_t)json_integer_value(json_array_get(bucket, 0)) < bucket_low(at)) {
			below += (uint64_t)json_integer_value(json_array_get(bucket, 1));
			next++;
		}
		snprintf(le, sizeof(le), "%.12g", (double)bucket_low(at) / NS_PER_SEC);
		write_name(stream, name, "_bucket", labels, le);
		write_value(stream, "count", below);
	}
	write_name(stream, name, "_bucket", labels, "+Inf");
	write_value(stream, "count", json_u64(values, "count"));
	write_name(stream, name, "_sum", labels, NULL);
	write_value(stream, "ns", json_u64(values, "ns"));
	write_name(stream, name, "_count", labels, NULL);
	write_value(stream, "count", json_u64(values, "count"));
}

static void write_metric(FILE *stream, const struct metric *metric, const json_t *list,
			 uint32_t steps)
{
	bool begun = false;
	json_t *series;
	size_t i;

	json_array_foreach(list, i, series) {
		const json_t *values = json_object_get(series, "values");

		if (!streq(json_text(series, "family"), metric->family) ||
		    !json_object_get(values, metric->field))
			continue;
		if (!begun)
			begin(stream, metric->name, metric->type, metric->help);
		begun = true;
		if (streq(metric->type, "histogram")) {
			write_histogram(stream, metric->name, series,
					BUCKET_SUBS / (streq(metric->family, "calls") ? steps : 1));
			continue;
		}
		write_name(stream, metric->name, "", json_object_get(series, "labels"), NULL);
		write_value(stream, metric->field, json_u64(values, metric->field));
	}
}

static void write_single(FILE *stream, const char *name, const char *help, double value)
{
	begin(stream, name, has_suffix(name, "_total") ? "counter" : "gauge", help);
	fprintf(stream, "profd_%s %.15g\n", name, value);
}

static void write_labelled(FILE *stream, const char *name, const char *label, const char *text,
			   uint64_t value)
{
	fprintf(stream, "profd_%s", name);
	write_label(stream, '{', label, text);
	fprintf(stream, "} %" PRIu64 "\n", value);
}

/* Returns their sum. */
static double write_counts(FILE *stream, const char *name, const char *label, const char *help,
			   json_t *counts)
{
	const char *key;
	json_t *count;
	double sum = 0;

	if (json_object_size(counts))
		begin(stream, name, "counter", help);
	json_object_foreach(counts, key, count) {
		write_labelled(stream, name, label, key, (uint64_t)json_integer_value(count));
		sum += json_number_value(count);
	}
	return sum;
}

static void write_health(FILE *stream, const json_t *status)
{
	const json_t *governor = json_object_get(status, "governor");
	json_t *collector;
	double lost;
	size_t i;

	begin(stream, "build_info", "gauge", "The daemon's version.");
	write_labelled(stream, "build_info", "version", json_text(status, "version"), 1);
	begin(stream, "collector_failed", "gauge", "Whether a collector could not start.");
	json_array_foreach(json_object_get(status, "collectors"), i, collector)
		write_labelled(stream, "collector_failed", "collector",
			       json_text(collector, "name"),
			       streq(json_text(collector, "state"), "failed"));
	write_single(stream, "uptime_seconds", "Time since the daemon, and every counter, started.",
		     json_double(status, "uptime_ns") / NS_PER_SEC);
	write_single(stream, "cpu_usage_ratio", "profd's share of all CPUs over about a minute.",
		     json_double(status, "cpu_percent") / 100);
	write_single(stream, "resident_memory_bytes", "Memory of the daemon and its helpers.",
		     json_double(status, "rss_bytes"));
	write_single(stream, "map_memory_bytes", "Memory of the BPF maps.",
		     json_double(status, "map_bytes"));
	write_single(stream, "store_bytes", "Size of the store.",
		     json_double(status, "store_bytes"));
	write_single(stream, "store_write_failing", "Whether the last write to the store failed.",
		     *json_text(status, "write_error") != '\0');
	write_single(stream, "paused", "Whether root has paused collection.",
		     json_i64(status, "paused_for_ns") > 0);
	write_single(stream, "governed_parts", "Samplers and probes that the governor has slowed.",
		     (double)json_array_size(json_object_get(governor, "slowed")));
	lost = write_counts(stream, "lost_events_by_cause_total", "cause",
			    "Events that were dropped.", json_object_get(status, "lost"));
	write_single(stream, "lost_events_total", "Events that were dropped, for any cause.", lost);
	write_counts(stream, "stacks_total", "outcome", "CPU samples, by how their stack ended.",
		     json_object_get(json_object_get(status, "tallies"), "stacks"));
}

/* Every kind has a series from the start, or increase() would miss the first incident of each. */
static void write_incidents(FILE *stream, const char *name, const char *help, const json_t *by_kind)
{
	char kinds[] = INCIDENT_KINDS, *rest = kinds;

	if (!by_kind)
		return;
	begin(stream, name, has_suffix(name, "_total") ? "counter" : "gauge", help);
	for (const char *kind; (kind = strsep(&rest, " "));)
		write_labelled(stream, name, "kind", kind, json_u64(by_kind, kind));
}

void prometheus_write(const json_t *totals, uint32_t steps, FILE *stream)
{
	const json_t *incidents = json_object_get(json_object_get(totals, "status"), "incidents");

	write_incidents(stream, "incidents_open", "Incidents that go on.",
			json_object_get(incidents, "open"));
	write_incidents(stream, "incidents_total", "Incidents raised.",
			json_object_get(incidents, "raised"));
	for (size_t i = 0; i < ARRAY_SIZE(metrics); i++)
		write_metric(stream, &metrics[i], json_object_get(totals, "series"), steps);
	write_health(stream, json_object_get(totals, "status"));
	write_single(stream, "metric_rows_dropped_total",
		     "Rows left out of these metrics by the bound on series.",
		     json_double(totals, "series_dropped"));
}
