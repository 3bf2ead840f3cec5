/* Builds the intervals that planted.h describes. */
#include "tests/unit/support/planted.h"

#include "include/bpf/buckets.h"
#include "lib/hash.h"

static uint32_t add_object(struct dict *dict, const char *text)
{
	const char *mark = strpbrk(text, ":="), *name = mark ? mark + 1 : text;
	struct object object = {
		.key = dict_add_format(dict, "planted:%s", text),
		.name = dict_add_string(dict, name),
		.kind = OBJECT_KERNEL,
		.runtime = mark ? dict_add_field(dict, text, (size_t)(mark - text)) : 0,
	};

	if (mark && *mark == ':') {
		object.kind = OBJECT_SOURCE;
		object.path = object.name;
		object.name =
			*name ? dict_add_string(dict, basename(name))
			      : dict_add_format(dict, "[%s]", dict_string(dict, object.runtime));
	} else if (streq(name, "[vdso]") || streq(name, "[jit]")) {
		object.kind = streq(name, "[vdso]") ? OBJECT_VDSO : OBJECT_ANON;
	} else if (name[0] != '[') {
		object.kind = OBJECT_FILE;
		object.path = dict_add_format(dict, "/planted/%s", name);
	}
	return dict_add_object(dict, &object);
}

static uint32_t add_frame(struct dict *dict, char *text)
{
	char *bang = strchr(text, '!'), *symbol = bang ? bang + 1 : text, *plus;
	const char *object = bang ? text : "app";
	struct frame frame = { 0 };

	for (uint32_t pseudo = 0; pseudo <= FRAME_OTHER; pseudo++)
		if (streq(text, dict_string(dict, dict_frame(dict, pseudo)->symbol)))
			return pseudo;
	if (bang)
		*bang = '\0';
	if (has_suffix(symbol, "_[k]")) {
		symbol[strlen(symbol) - 4] = '\0';
		object = bang ? object : "[kernel]";
	}
	frame.object = add_object(dict, object);
	if (skip_prefix(symbol, "0x")) {
		frame.offset = strtoull(symbol, NULL, 16);
		dict_object(dict, frame.object)->problem = dict_add_string(dict, "stripped");
		return dict_add_frame(dict, &frame);
	}
	plus = dict_object(dict, frame.object)->kind == OBJECT_SOURCE ? strchr(symbol, '@')
								      : strstr(symbol, "+0x");
	if (plus) {
		frame.offset = strtoull(plus + 1, NULL, 0);
		*plus = '\0';
	}
	frame.symbol = dict_add_string(dict, symbol);
	frame.start = (hash_bytes(symbol, strlen(symbol)) >> 32) << 12;
	frame.offset += frame.start;
	return dict_add_frame(dict, &frame);
}

uint32_t planted_stack(struct dict *dict, const char *folded)
{
	__cleanup(vec_free) VEC(uint32_t) frames = { 0 };
	__autofree char *copy = strdup(folded);

	dict->failed |= !copy;
	while (copy && *copy) {
		char *last = strrchr(copy, ';');

		dict->failed |= vec_push(&frames, add_frame(dict, last ? last + 1 : copy)) < 0;
		*(last ?: copy) = '\0';
	}
	return dict_add_stack(dict, frames.items, frames.count);
}

static uint32_t get_labels(struct dict *dict, const json_t *row)
{
	struct labels labels = { 0 };

	for (int label = 0; label < LABEL_COUNT; label++) {
		const char *key = label_name(label);

		if (json_is_integer(json_object_get(row, key)))
			labels.value[label] =
				dict_add_format(dict, "%lld", (long long)json_i64(row, key));
		else
			labels.value[label] = dict_add_string(dict, json_text(row, key));
	}
	return dict_add_labels(dict, &labels);
}

static uint64_t number_or(const json_t *row, const char *key, uint64_t otherwise)
{
	return json_object_get(row, key) ? json_u64(row, key) : otherwise;
}

static int64_t seconds_or(const json_t *row, const char *key, int64_t otherwise_ns)
{
	const json_t *value = json_object_get(row, key);

	if (json_is_integer(value))
		return json_integer_value(value) * NS_PER_SEC;
	return value ? (int64_t)(json_number_value(value) * NS_PER_SEC) : otherwise_ns;
}

static uint32_t text_or(struct dict *dict, const json_t *row, const char *key,
			const char *otherwise)
{
	return dict_add_string(dict, json_object_get(row, key) ? json_text(row, key) : otherwise);
}

static bool is_split(const json_t *row)
{
	return json_object_get(row, "on_cpu_ns") || json_object_get(row, "run_queue_ns");
}

static struct sample get_sample(struct dict *dict, const json_t *row, uint64_t period_ns)
{
	uint64_t count = number_or(row, "count", 1);

	return (struct sample){ get_labels(dict, row), planted_stack(dict, json_text(row, "stack")),
				count,
				number_or(row, "value", number_or(row, "ns", count * period_ns)),
				json_u64(row, "max_ns") };
}

static struct timing get_timing(struct dict *dict, const json_t *row)
{
	uint64_t count = number_or(row, "count", 1), ns = json_u64(row, "ns");

	return (struct timing){
		.labels = get_labels(dict, row),
		.bucket = bucket_of(ns),
		.count = count,
		.sum_ns = count * ns,
		.max_ns = ns,
		.split_ns = is_split(row) ? count * ns : 0,
		.on_cpu_ns = count * json_u64(row, "on_cpu_ns"),
		.run_queue_ns = count * json_u64(row, "run_queue_ns"),
	};
}

static struct call get_call(const struct interval *interval, const json_t *row)
{
	return (struct call){
		.labels = get_labels(interval->dict, row),
		.stack = planted_stack(interval->dict, json_text(row, "stack")),
		.detail = dict_add_string(interval->dict, json_text(row, "detail")),
		.tid = (uint32_t)json_u64(row, "tid"),
		.start_ns = interval->start_ns + seconds_or(row, "at", 0),
		.duration_ns = json_u64(row, "duration_ns"),
		.on_cpu_ns = json_u64(row, "on_cpu_ns"),
		.run_queue_ns = json_u64(row, "run_queue_ns"),
		.result = json_i64(row, "result"),
		.in_flight = json_flag(row, "in_flight"),
		.split = is_split(row),
		.has_result = json_object_get(row, "result"),
	};
}

static struct account get_account(struct dict *dict, const json_t *row)
{
	struct account account = { .labels = get_labels(dict, row) };

	for (size_t i = 0; i < ACCOUNT_FIELD_COUNT; i++) {
		const json_t *value = json_array_get(json_object_get(row, "value"), i);

		account.present |= (uint32_t)json_is_integer(value) << i;
		account.value[i] = (uint64_t)json_integer_value(value);
	}
	return account;
}

static struct process get_process(const struct interval *interval, const json_t *row)
{
	struct process process = {
		.labels = get_labels(interval->dict, row),
		.pid = json_u64(row, "pid"),
		.serial = json_u64(row, "serial"),
		.parent_pid = json_u64(row, "parent_pid"),
		.ancestor_pid = json_u64(row, "ancestor_pid"),
		.executable = json_u64(row, "executable"),
		.status = json_u64(row, "status"),
		.started_ns = interval->start_ns + seconds_or(row, "at", 0),
		.lifetime_ns = json_u64(row, "lifetime_ns"),
		.grown_bytes = json_i64(row, "grown_bytes"),
	};

	for (size_t field = 0; field < PROCESS_FIELD_COUNT; field++)
		process.value[field] = json_u64(row, process_field_names[field]);
	return process;
}

static struct counter get_counter(struct dict *dict, const json_t *row)
{
	static const char *const kinds[] = { "loss", "tally", "notice", "probe", "cost" };
	struct counter counter = {
		.topic = dict_add_string(dict, json_text(row, "topic")),
		.name = dict_add_string(dict, json_text(row, "name")),
		.value = number_or(row, "value", 1),
	};

	for (size_t kind = 0; kind < ARRAY_SIZE(kinds); kind++)
		if (streq(json_text(row, "kind"), kinds[kind]))
			counter.kind = kind;
	return counter;
}

static struct machine get_machine(struct dict *dict, const json_t *json)
{
	struct machine machine = {
		.host = text_or(dict, json, "host", "planted"),
		.kernel = text_or(dict, json, "kernel", "6.1.0"),
		.boot_id = text_or(dict, json, "boot_id", "boot-1"),
		.event = text_or(dict, json, "event", "cpu-clock"),
		.scope = text_or(dict, json, "scope", ""),
		.frequency = (uint32_t)number_or(json, "frequency", 100),
		.cpus = (uint32_t)number_or(json, "cpus", 2),
	};

	for (size_t i = 0; i < MACHINE_FIELD_COUNT; i++) {
		const json_t *named = json_object_get(json, machine_readings.fields[i].name);

		machine.value[i] = json_integer_value(
			named ?: json_array_get(json_object_get(json, "value"), i));
		machine.present |= named ? machine_present(&machine) | FIELD_BIT(i) : 0;
	}
	return machine;
}

static struct device get_device(struct dict *dict, const json_t *row, enum device_kind kind)
{
	struct device device = { .name = text_or(dict, row, "name", ""),
				 .detail = text_or(dict, row, "detail", "") };

	for (size_t i = 0; i < device_readings[kind].count; i++)
		device.value[i] = json_u64(row, device_readings[kind].fields[i].name);
	return device;
}

static struct event get_event(const struct interval *interval, const json_t *row)
{
	struct event event = {
		.labels = get_labels(interval->dict, row),
		.stack = planted_stack(interval->dict, json_text(row, "stack")),
		.time_ns = interval->start_ns + seconds_or(row, "at", 0),
		.detail = text_or(interval->dict, row, "detail", ""),
		.count = number_or(row, "count", 1),
		.rss_bytes = json_u64(row, "rss_bytes"),
		.limit_bytes = json_u64(row, "limit_bytes"),
		.duration_ns = json_u64(row, "duration_ns"),
	};

	event.last_ns = event.time_ns;
	for (size_t kind = 0; kind < EVENT_KIND_COUNT; kind++)
		if (streq(json_text(row, "kind"), event_kind_names[kind]))
			event.kind = kind;
	return event;
}

static struct kernel_log_line get_log_line(const struct interval *interval, const json_t *row)
{
	return (struct kernel_log_line){ interval->start_ns + seconds_or(row, "at", 0),
					 (uint32_t)interval->kernel_log.count,
					 text_or(interval->dict, row, "text", ""), 1 };
}

static struct symptom get_symptom(const struct interval *interval, const json_t *row)
{
	struct symptom symptom = {
		.labels = get_labels(interval->dict, row),
		.detail = text_or(interval->dict, row, "detail", ""),
		.cause = text_or(interval->dict, row, "verdict", ""),
		.state = INCIDENT_RAISED,
		.ended = json_flag(row, "ended"),
		.since_ns = seconds_or(row, "since", interval->start_ns),
		.until_ns = interval->end_ns,
		.level = to_millionths(json_double(row, "level")),
		.usual = to_millionths(json_double(row, "usual")),
		.intervals = 1,
	};

	symptom.incident = (uint32_t)(symptom.since_ns / NS_PER_SEC);
	for (size_t measure = 0; measure < MEASURE_COUNT; measure++)
		if (streq(json_text(row, "measure"), measures[measure].name))
			symptom.measure = measure;
	return symptom;
}

#define FILL(vec, key, ...)                                                                        \
	for (size_t i = 0; i < json_array_size(json_object_get(json, key)); i++) {                 \
		const json_t *row = json_array_get(json_object_get(json, key), i);                 \
		dict->failed |= vec_push(vec, __VA_ARGS__) < 0;                                    \
	}

struct interval *planted_interval(const json_t *json, int64_t now_ns, int64_t next_ns)
{
	__cleanup(interval_freep) struct interval *it = interval_new();
	struct dict *dict = it ? it->dict : NULL;
	int64_t start = seconds_or(json, "start", next_ns);

	if (!it)
		return NULL;
	if (json_object_get(json, "start") && start < NS_PER_SEC * NS_PER_SEC)
		start += now_ns;
	it->start_ns = (int64_t)number_or(json, "start_ns", start);
	it->duration_ns =
		number_or(json, "duration_ns", seconds_or(json, "duration", 10 * NS_PER_SEC));
	it->end_ns = (int64_t)number_or(json, "end_ns", it->start_ns + it->duration_ns);
	if (!json_object_get(json, "duration_ns") && !json_object_get(json, "duration"))
		it->duration_ns = it->end_ns - it->start_ns;
	it->machine = get_machine(dict, json_object_get(json, "machine"));
	FILL(&it->samples[SIGNAL_CPU], "cpu",
	     get_sample(dict, row, NS_PER_SEC / MAX(it->machine.frequency, 1)));
	for (int signal = SIGNAL_CPU + 1; signal < SIGNAL_COUNT; signal++)
		FILL(&it->samples[signal], signal_name(signal), get_sample(dict, row, 0));
	FILL(&it->probe_events, "probe_events", get_sample(dict, row, 0));
	FILL(&it->devices[DEVICE_DISK], "disks", get_device(dict, row, DEVICE_DISK));
	FILL(&it->devices[DEVICE_FILESYSTEM], "filesystems",
	     get_device(dict, row, DEVICE_FILESYSTEM));
	FILL(&it->devices[DEVICE_INTERFACE], "interfaces", get_device(dict, row, DEVICE_INTERFACE));
	FILL(&it->events, "events", get_event(it, row));
	FILL(&it->kernel_log, "kernel_log", get_log_line(it, row));
	FILL(&it->timings, "timings", get_timing(dict, row));
	FILL(&it->lock_timings, "lock_timings", get_timing(dict, row));
	FILL(&it->calls, "calls", get_call(it, row));
	FILL(&it->accounts, "accounts", get_account(dict, row));
	FILL(&it->processes, "processes", get_process(it, row));
	FILL(&it->symptoms, "symptoms", get_symptom(it, row));
	FILL(&it->counters, "counters", get_counter(dict, row));
	return dict->failed ? NULL : TAKE(it);
}
