/*
 * The layouts. A new field or table is a row here, in any place: a store knows them by name, and
 * older intervals read 0 for it.
 */
#include "daemon/store/table.h"

#include "include/bpf/buckets.h"
#include "lib/row_index.h"

/* Readers pass over the kinds of counter that they do not know. */
#define COUNTER_KIND_BOUND 64

#define AT(row, member)                                                                            \
	.offset = offsetof(struct row, member), .size = sizeof((struct row){ 0 }.member)

static const struct field sample_fields[] = {
	{ "labels", FIELD_LABELS, MERGE_KEY, AT(sample, labels) },
	{ "stack", FIELD_STACK, MERGE_KEY, AT(sample, stack) },
	{ "count", FIELD_NUMBER, MERGE_SUM, AT(sample, count) },
	{ "value_", FIELD_WEIGHT, MERGE_SUM, AT(sample, value) },
	{ "max_", FIELD_NUMBER, MERGE_MAX, AT(sample, max) },
};

static const struct field timing_fields[] = {
	{ "labels", FIELD_LABELS, MERGE_KEY, AT(timing, labels) },
	{ "bucket", FIELD_NUMBER, MERGE_KEY, AT(timing, bucket), .bound = BUCKET_COUNT },
	{ "count", FIELD_NUMBER, MERGE_SUM, AT(timing, count) },
	{ "sum_ns", FIELD_NUMBER, MERGE_SUM, AT(timing, sum_ns) },
	{ "max_ns", FIELD_NUMBER, MERGE_MAX, AT(timing, max_ns) },
	{ "split_ns", FIELD_NUMBER, MERGE_SUM, AT(timing, split_ns) },
	{ "on_cpu_ns", FIELD_NUMBER, MERGE_SUM, AT(timing, on_cpu_ns) },
	{ "run_queue_ns", FIELD_NUMBER, MERGE_SUM, AT(timing, run_queue_ns) },
};

static const struct field call_fields[] = {
	{ "labels", FIELD_LABELS, MERGE_KEEP, AT(call, labels) },
	{ "stack", FIELD_STACK, MERGE_KEEP, AT(call, stack) },
	{ "detail", FIELD_STRING, MERGE_KEEP, AT(call, detail) },
	{ "tid", FIELD_NUMBER, MERGE_KEEP, AT(call, tid) },
	{ "start_ns", FIELD_TIME, MERGE_KEEP, AT(call, start_ns) },
	{ "duration_ns", FIELD_NUMBER, MERGE_KEEP, AT(call, duration_ns) },
	{ "on_cpu_ns", FIELD_NUMBER, MERGE_KEEP, AT(call, on_cpu_ns) },
	{ "run_queue_ns", FIELD_NUMBER, MERGE_KEEP, AT(call, run_queue_ns) },
	{ "result", FIELD_SIGNED, MERGE_KEEP, AT(call, result) },
	{ "in_flight", FIELD_NUMBER, MERGE_KEEP, AT(call, in_flight) },
	{ "split", FIELD_NUMBER, MERGE_KEEP, AT(call, split) },
	{ "has_result", FIELD_NUMBER, MERGE_KEEP, AT(call, has_result) },
};

static const struct field account_fields[] = {
	{ "labels", FIELD_LABELS, MERGE_KEY, AT(account, labels) },
	{ "present", FIELD_PRESENT, MERGE_OR, AT(account, present) },
	{ "cpu_ns", FIELD_NUMBER, MERGE_SUM, AT(account, value[ACCOUNT_CPU_NS]) },
	{ "user_ns", FIELD_NUMBER, MERGE_SUM, AT(account, value[ACCOUNT_USER_NS]) },
	{ "kernel_ns", FIELD_NUMBER, MERGE_SUM, AT(account, value[ACCOUNT_KERNEL_NS]) },
	{ "throttled_ns", FIELD_NUMBER, MERGE_SUM, AT(account, value[ACCOUNT_THROTTLED_NS]) },
	{ "cpu_pressure_ns", FIELD_NUMBER, MERGE_SUM, AT(account, value[ACCOUNT_CPU_PRESSURE_NS]) },
	{ "io_pressure_ns", FIELD_NUMBER, MERGE_SUM, AT(account, value[ACCOUNT_IO_PRESSURE_NS]) },
	{ "memory_pressure_ns", FIELD_NUMBER, MERGE_SUM,
	  AT(account, value[ACCOUNT_MEMORY_PRESSURE_NS]) },
	{ "memory_bytes", FIELD_NUMBER, MERGE_MAX, AT(account, value[ACCOUNT_MEMORY_BYTES]) },
	{ "cache_bytes", FIELD_NUMBER, MERGE_MAX, AT(account, value[ACCOUNT_CACHE_BYTES]) },
	{ "traffic_bytes", FIELD_NUMBER, MERGE_SUM, AT(account, value[ACCOUNT_TRAFFIC_BYTES]) },
	{ "local_traffic_bytes", FIELD_NUMBER, MERGE_SUM,
	  AT(account, value[ACCOUNT_LOCAL_TRAFFIC_BYTES]) },
};

static const struct field process_fields[] = {
	{ "labels", FIELD_LABELS, MERGE_LAST, AT(process, labels) },
	{ "pid", FIELD_NUMBER, MERGE_KEY, AT(process, pid) },
	{ "serial", FIELD_NUMBER, MERGE_KEY, AT(process, serial) },
	{ "parent_pid", FIELD_NUMBER, MERGE_KEY, AT(process, parent_pid) },
	{ "ancestor_pid", FIELD_NUMBER, MERGE_LAST, AT(process, ancestor_pid) },
	{ "executable", FIELD_NUMBER, MERGE_LAST, AT(process, executable) },
	{ "status", FIELD_NUMBER, MERGE_LAST, AT(process, status) },
	{ "started_ns", FIELD_TIME, MERGE_KEEP, AT(process, started_ns) },
	{ "lifetime_ns", FIELD_NUMBER, MERGE_LAST, AT(process, lifetime_ns) },
	{ "cpu_ns", FIELD_NUMBER, MERGE_SUM, AT(process, value[PROCESS_CPU_NS]) },
	{ "kernel_ns", FIELD_NUMBER, MERGE_SUM, AT(process, value[PROCESS_KERNEL_NS]) },
	{ "read_bytes", FIELD_NUMBER, MERGE_SUM, AT(process, value[PROCESS_READ_BYTES]) },
	{ "written_bytes", FIELD_NUMBER, MERGE_SUM, AT(process, value[PROCESS_WRITTEN_BYTES]) },
	{ "minor_faults", FIELD_NUMBER, MERGE_SUM, AT(process, value[PROCESS_MINOR_FAULTS]) },
	{ "major_faults", FIELD_NUMBER, MERGE_SUM, AT(process, value[PROCESS_MAJOR_FAULTS]) },
	{ "forks", FIELD_NUMBER, MERGE_SUM, AT(process, value[PROCESS_FORKS]) },
	{ "exits", FIELD_NUMBER, MERGE_SUM, AT(process, value[PROCESS_EXITS]) },
	{ "failures", FIELD_NUMBER, MERGE_SUM, AT(process, value[PROCESS_FAILURES]) },
	{ "grown_bytes", FIELD_SIGNED, MERGE_SUM, AT(process, grown_bytes) },
	{ "peak_rss_bytes", FIELD_NUMBER, MERGE_MAX, AT(process, value[PROCESS_PEAK_RSS_BYTES]) },
	{ "anon_bytes", FIELD_NUMBER, MERGE_LAST, AT(process, value[PROCESS_ANON_BYTES]) },
	{ "file_bytes", FIELD_NUMBER, MERGE_LAST, AT(process, value[PROCESS_FILE_BYTES]) },
	{ "shmem_bytes", FIELD_NUMBER, MERGE_LAST, AT(process, value[PROCESS_SHMEM_BYTES]) },
	{ "swap_bytes", FIELD_NUMBER, MERGE_LAST, AT(process, value[PROCESS_SWAP_BYTES]) },
	{ "threads", FIELD_NUMBER, MERGE_LAST, AT(process, value[PROCESS_THREADS]) },
};

#define MACHINE_FIELD(constant, name, merge)                                                       \
	{ name, FIELD_NUMBER, MERGE_##merge, AT(machine, value[constant]) },
#define DEVICE_FIELD(constant, name, merge)                                                        \
	{ name, FIELD_NUMBER, MERGE_##merge, AT(device, value[constant]) },
#define DEVICE_NAMES                                                                               \
	{ "name", FIELD_STRING, MERGE_KEY, AT(device, name) },                                     \
	{                                                                                          \
		"detail", FIELD_STRING, MERGE_LAST, AT(device, detail)                             \
	}

static const struct field machine_fields[] = {
	{ "host", FIELD_STRING, MERGE_KEY, AT(machine, host) },
	{ "kernel", FIELD_STRING, MERGE_KEY, AT(machine, kernel) },
	{ "boot_id", FIELD_STRING, MERGE_KEY, AT(machine, boot_id) },
	{ "event", FIELD_STRING, MERGE_KEY, AT(machine, event) },
	{ "scope", FIELD_STRING, MERGE_KEY, AT(machine, scope) },
	{ "frequency", FIELD_NUMBER, MERGE_KEY, AT(machine, frequency) },
	{ "cpus", FIELD_NUMBER, MERGE_MAX, AT(machine, cpus) },
	{ "present", FIELD_PRESENT, MERGE_OR, AT(machine, present) },
	MACHINE_FIELDS(MACHINE_FIELD)
};

static const struct field disk_fields[] = { DEVICE_NAMES, DISK_FIELDS(DEVICE_FIELD) };
static const struct field filesystem_fields[] = { DEVICE_NAMES, FILESYSTEM_FIELDS(DEVICE_FIELD) };
static const struct field interface_fields[] = { DEVICE_NAMES, INTERFACE_FIELDS(DEVICE_FIELD) };

static const struct field event_fields[] = {
	{ "labels", FIELD_LABELS, MERGE_KEY, AT(event, labels) },
	{ "stack", FIELD_STACK, MERGE_KEY, AT(event, stack) },
	{ "time_ns", FIELD_TIME, MERGE_KEY, AT(event, time_ns) },
	{ "kind", FIELD_NUMBER, MERGE_KEY, AT(event, kind), .bound = EVENT_KIND_BOUND },
	{ "detail", FIELD_STRING, MERGE_KEY, AT(event, detail) },
	{ "count", FIELD_NUMBER, MERGE_SUM, AT(event, count) },
	{ "last_ns", FIELD_TIME, MERGE_MAX, AT(event, last_ns) },
	{ "rss_bytes", FIELD_NUMBER, MERGE_MAX, AT(event, rss_bytes) },
	{ "limit_bytes", FIELD_NUMBER, MERGE_MAX, AT(event, limit_bytes) },
	{ "duration_ns", FIELD_NUMBER, MERGE_MAX, AT(event, duration_ns) },
};

static const struct field kernel_log_line_fields[] = {
	{ "time_ns", FIELD_TIME, MERGE_KEY, AT(kernel_log_line, time_ns) },
	{ "number", FIELD_NUMBER, MERGE_KEY, AT(kernel_log_line, number) },
	{ "text", FIELD_STRING, MERGE_KEY, AT(kernel_log_line, text) },
	{ "count", FIELD_NUMBER, MERGE_SUM, AT(kernel_log_line, count) },
};

static const struct field symptom_fields[] = {
	{ "labels", FIELD_LABELS, MERGE_KEY, AT(symptom, labels) },
	{ "incident", FIELD_NUMBER, MERGE_KEY, AT(symptom, incident) },
	{ "measure", FIELD_NUMBER, MERGE_KEY, AT(symptom, measure), .bound = MEASURE_BOUND },
	{ "detail", FIELD_STRING, MERGE_KEY, AT(symptom, detail) },
	{ "cause", FIELD_STRING, MERGE_LAST, AT(symptom, cause) },
	{ "state", FIELD_NUMBER, MERGE_LAST, AT(symptom, state), .bound = INCIDENT_STATE_COUNT },
	{ "ended", FIELD_NUMBER, MERGE_LAST, AT(symptom, ended) },
	{ "since_ns", FIELD_TIME, MERGE_LAST, AT(symptom, since_ns) },
	{ "until_ns", FIELD_TIME, MERGE_LAST, AT(symptom, until_ns) },
	{ "level_millionths", FIELD_NUMBER, MERGE_LAST, AT(symptom, level) },
	{ "usual_millionths", FIELD_NUMBER, MERGE_LAST, AT(symptom, usual) },
	{ "intervals", FIELD_NUMBER, MERGE_SUM, AT(symptom, intervals) },
};

static const struct field counter_fields[] = {
	{ "kind", FIELD_NUMBER, MERGE_KEY, AT(counter, kind), .bound = COUNTER_KIND_BOUND },
	{ "topic", FIELD_STRING, MERGE_KEY, AT(counter, topic) },
	{ "name", FIELD_STRING, MERGE_KEY, AT(counter, name) },
	{ "value", FIELD_NUMBER, MERGE_SUM, AT(counter, value) },
};

_Static_assert(ARRAY_SIZE(account_fields) == 2 + ACCOUNT_FIELD_COUNT &&
		       ARRAY_SIZE(process_fields) == 10 + PROCESS_FIELD_COUNT,
	       "each field needs a row above");

#define LAYOUT(name, member, row)                                                                  \
	{                                                                                          \
		name, offsetof(struct interval, member), sizeof(struct row), row##_fields,         \
			ARRAY_SIZE(row##_fields)                                                   \
	}

#define DEVICE_LAYOUT(name, kind, fields)                                                          \
	{                                                                                          \
		name, offsetof(struct interval, devices[kind]), sizeof(struct device), fields,     \
			ARRAY_SIZE(fields)                                                         \
	}

static const struct layout layouts[TABLE_COUNT] = {
	[TABLE_TIMINGS] = LAYOUT("timings", timings, timing),
	[TABLE_LOCK_TIMINGS] = LAYOUT("lock_timings", lock_timings, timing),
	[TABLE_CALLS] = LAYOUT("calls", calls, call),
	[TABLE_PROBE_EVENTS] = LAYOUT("probe_events", probe_events, sample),
	[TABLE_ACCOUNTS] = LAYOUT("accounts", accounts, account),
	[TABLE_PROCESSES] = LAYOUT("processes", processes, process),
	[TABLE_MACHINE] = LAYOUT("machine", machine, machine),
	[TABLE_DISKS] = DEVICE_LAYOUT("disks", DEVICE_DISK, disk_fields),
	[TABLE_FILESYSTEMS] = DEVICE_LAYOUT("filesystems", DEVICE_FILESYSTEM, filesystem_fields),
	[TABLE_INTERFACES] = DEVICE_LAYOUT("interfaces", DEVICE_INTERFACE, interface_fields),
	[TABLE_EVENTS] = LAYOUT("events", events, event),
	[TABLE_KERNEL_LOG] = LAYOUT("kernel_log", kernel_log, kernel_log_line),
	[TABLE_SYMPTOMS] = LAYOUT("symptoms", symptoms, symptom),
	[TABLE_COUNTERS] = LAYOUT("counters", counters, counter),
};

struct layout layout_of(enum table_kind kind)
{
	if ((int)kind < SIGNAL_COUNT)
		return (struct layout)LAYOUT(signals[kind].name, samples[kind], sample);
	return layouts[kind];
}

struct table table_empty(enum table_kind kind, struct dict *dict)
{
	return (struct table){ .kind = kind, .layout = layout_of(kind), .dict = dict };
}

void table_release(struct table *table)
{
	vec_free(&table->rows);
}

void table_borrow(struct table *table, const struct interval *interval)
{
	if (table->kind == TABLE_MACHINE) {
		table->rows.items = (char *)&interval->machine;
		table->rows.count = 1;
	} else {
		memcpy(&table->rows, (const char *)interval + table->layout.member,
		       sizeof(table->rows));
	}
}

void table_lend(const struct table *table, struct interval *interval)
{
	if (table->kind != TABLE_MACHINE)
		memcpy((char *)interval + table->layout.member, &table->rows, sizeof(table->rows));
	else if (table->rows.count)
		interval->machine = *(const struct machine *)table_row(table, 0);
}

int table_grow(struct table *table, size_t extra)
{
	size_t wanted = table->rows.count + extra;

	if (wanted > table->rows.capacity &&
	    vec_grow(&table->rows.items, &table->rows.capacity, wanted, table->layout.row_size) < 0)
		return -ENOMEM;
	memset(table_row(table, table->rows.count), 0, extra * table->layout.row_size);
	table->rows.count = wanted;
	return 0;
}

static void merge_row(const struct layout *layout, void *into, const void *from)
{
	for (size_t i = 0; i < layout->field_count; i++) {
		const struct field *field = &layout->fields[i];
		uint64_t a = field_get(field, into), b = field_get(field, from);

		if (field->merge == MERGE_SUM)
			field_set(field, into, a + b);
		else if (field->merge == MERGE_MAX)
			field_set(field, into, MAX(a, b));
		else if (field->merge == MERGE_OR)
			field_set(field, into, a | b);
		else if (field->merge == MERGE_LAST)
			field_set(field, into, b);
	}
}

int table_merge_rows(struct table *table)
{
	const struct layout *layout = &table->layout;
	struct row_array rows = { .items = table->rows.items, .row_size = layout->row_size };
	__cleanup(row_index_free) struct row_index index = { 0 };
	size_t key_offset = 0;
	uint32_t kept = 0;

	for (size_t i = 0; i < layout->field_count; i++) {
		const struct field *field = &layout->fields[i];

		if (field->merge != MERGE_KEY)
			continue;
		key_offset = rows.key_size ? key_offset : field->offset;
		rows.key_size = field->offset + field->size - key_offset;
	}
	if (!rows.key_size || !table->rows.count)
		return 0;
	rows.items = table->rows.items + key_offset;
	if (row_index_reserve(&index, rows, 0, table->rows.count) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < table->rows.count; i++) {
		const char *row = table_row(table, i);
		uint32_t *slot = row_index_slot(&index, rows, row + key_offset);

		if (*slot) {
			merge_row(layout, table_row(table, *slot - 1), row);
		} else {
			memmove(table_row(table, kept), row, layout->row_size);
			*slot = ++kept;
		}
	}
	table->rows.count = kept;
	return 0;
}
