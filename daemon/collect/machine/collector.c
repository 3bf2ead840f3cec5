/*
 * The machine collector: disks, file systems, the network and the processors' clocks. Counters
 * under /proc are read at each drain. What can block is read by a thread, once in each interval.
 */
#include <poll.h>

#include "daemon/collect/collector.h"
#include "daemon/collect/machine/devices.h"
#include "daemon/collect/machine/filesystems.h"
#include "daemon/collect/machine/processors.h"
#include "daemon/collect/machine/reader.h"
#include "lib/file.h"
#include "lib/host.h"
#include "lib/units.h"
#include "lib/worker.h"

#define TOPIC "machine"
#define USUAL_DEVICE_ROWS 64 /* Of each kind, in an interval. */
#define FEWEST_DEVICE_ROWS 16
#define PATIENCE_NS (5 * NS_PER_MS)
#define STUCK_NS (5 * NS_PER_SEC)
#define STUCK "a file system does not answer, so fullness and CPU frequency are not known"

/* What the thread owns while it reads. */
struct slow_readings {
	FILE *mounts;
	bool listed;
	struct filesystems filesystems;
	struct processors processors;
};

struct filesystem_row {
	char point[256], source[64];
	uint64_t value[DEVICE_FIELD_COUNT];
};

struct machine_collector {
	struct device_table disks, interfaces;
	struct machine_reading last;
	size_t most_rows;

	struct worker *reader;
	struct slow_readings *slow;
	int64_t reading_since_ns; /* 0 once its results have been taken. */
	/* The latest results. */
	VEC(struct filesystem_row) filesystems;
	struct processors processors;
};

static FILE *open_mounts(void)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%s/mountinfo", host_process());
	return fopen(path, "re");
}

static void read_slowly(void *data)
{
	struct slow_readings *slow = data;

	if (slow->mounts &&
	    (poll(&(struct pollfd){ fileno(slow->mounts), .events = POLLPRI }, 1, 0) > 0 ||
	     !slow->listed)) {
		__cleanup(mountinfo_close) struct mountinfo mounts = { .file = open_mounts() };

		slow->listed = mounts.file && filesystems_list(&slow->filesystems, &mounts) == 0;
	}
	filesystems_measure(&slow->filesystems);
	processors_read(&slow->processors, (unsigned int)MAX(sysconf(_SC_NPROCESSORS_CONF), 1));
}

static void start_reading(struct machine_collector *machine)
{
	if (!machine->reading_since_ns &&
	    worker_post(machine->reader, read_slowly, machine->slow) == 0)
		machine->reading_since_ns = clock_ns(CLOCK_MONOTONIC);
}

static void take_results(struct machine_collector *machine, int64_t patience_ns)
{
	if (!machine->reading_since_ns || !worker_wait(machine->reader, patience_ns))
		return;
	machine->reading_since_ns = 0;
	machine->processors = machine->slow->processors;
	machine->filesystems.count = 0;
	vec_foreach(filesystem, &machine->slow->filesystems.list) {
		struct filesystem_row row;

		if (!filesystem->measured || machine->filesystems.count == machine->most_rows)
			continue;
		snprintf(row.point, sizeof(row.point), "%s", filesystem->point);
		snprintf(row.source, sizeof(row.source), "%s", filesystem->source);
		memcpy(row.value, filesystem->value, sizeof(row.value));
		vec_push(&machine->filesystems, row);
	}
}

static bool is_stuck(const struct machine_collector *machine)
{
	return machine->reading_since_ns &&
	       clock_ns(CLOCK_MONOTONIC) - machine->reading_since_ns > STUCK_NS;
}

static int add_slow_readings(struct machine_collector *machine, struct interval *interval)
{
	take_results(machine, 0);
	if (!interval->partial) {
		start_reading(machine);
		take_results(machine, is_stuck(machine) ? 0 : PATIENCE_NS);
	}
	if (is_stuck(machine)) {
		interval_notice(interval, TOPIC, STUCK);
		return 0;
	}
	if (machine->processors.hertz) {
		interval->machine.present |= FIELD_BIT(MACHINE_CLOCK_CYCLES);
		interval->machine.value[MACHINE_CLOCK_CYCLES] =
			(uint64_t)((double)machine->processors.hertz *
				   (double)interval->duration_ns / NS_PER_SEC);
	}
	vec_foreach(filesystem, &machine->filesystems) {
		struct device row = { .name = dict_add_string(interval->dict, filesystem->point),
				      .detail =
					      dict_add_string(interval->dict, filesystem->source) };

		memcpy(row.value, filesystem->value, sizeof(row.value));
		if (vec_push(&interval->devices[DEVICE_FILESYSTEM], row) < 0)
			return -ENOMEM;
	}
	return 0;
}

static struct machine_reading read_counters(const struct machine_collector *machine)
{
	struct machine_reading reading = { .value[MACHINE_THERMAL_THROTTLES] =
						   machine->processors.throttles };

	reading.present =
		machine->processors.with_counts ? FIELD_BIT(MACHINE_THERMAL_THROTTLES) : 0;
	machine_read_file("/proc/net/snmp", parse_snmp, &reading);
	machine_read_file("/proc/net/netstat", parse_snmp, &reading);
	return reading;
}

/* A kernel without block devices or a network lacks the file. */
static int read_devices(struct device_table *table, struct interval *interval)
{
	__autofree char *text = NULL;
	int r = file_read(table->kind == DEVICE_DISK ? "/proc/diskstats" : "/proc/net/dev", 4 * MIB,
			  &text, NULL);

	if (r < 0)
		return r == -ENOENT ? 0 : r;
	return device_table_update(table, text, interval);
}

static int drain(void *state, uint32_t side, struct interval *interval)
{
	struct machine_collector *machine = state;
	int r = add_slow_readings(machine, interval);
	const struct machine_reading now = read_counters(machine);

	machine_record(&interval->machine, &now, &machine->last);
	if (r == 0)
		r = read_devices(&machine->disks, interval);
	return r < 0 ? r : read_devices(&machine->interfaces, interval);
}

static void status(void *state, json_t *entry)
{
	struct machine_collector *machine = state;

	take_results(machine, 0);
	json_put(
		entry, "summary",
		is_stuck(machine)
			? json_string(STUCK)
			: json_sprintf(
				  "disks, %zu file system%s and the network; %s CPU frequency, %s thermal throttling",
				  machine->filesystems.count, plural(machine->filesystems.count),
				  machine->processors.hertz ? "with" : "no",
				  machine->processors.with_counts ? "with" : "no"));
	if (!is_stuck(machine))
		return;
	json_put(entry, "problem", json_string(STUCK));
	json_put(entry, "remedy", json_string("find it with 'df --local', and look at its disk"));
}

static void stop(void *state)
{
	struct machine_collector *machine = state;

	if (worker_free_unless_stuck(machine->reader) && machine->slow) {
		fclosep(&machine->slow->mounts);
		filesystems_free(&machine->slow->filesystems);
		free(machine->slow);
	}
	device_table_free(&machine->disks);
	device_table_free(&machine->interfaces);
	vec_free(&machine->filesystems);
	free(machine);
}

static int start(struct collect *collect, void **ret_state, struct error *error)
{
	size_t rows =
		MAX(config_scale(collect_config(collect), USUAL_DEVICE_ROWS), FEWEST_DEVICE_ROWS);
	struct machine_collector *machine = malloc(sizeof(*machine));

	if (!machine)
		return -ENOMEM;
	*machine = (struct machine_collector){
		.disks = { DEVICE_DISK, "/sys/block", .most_rows = rows },
		.interfaces = { DEVICE_INTERFACE, .most_rows = rows },
		.most_rows = rows,
		.slow = calloc(1, sizeof(*machine->slow)),
	};
	if (!machine->slow || worker_new("profd-machine", &machine->reader) < 0) {
		stop(machine);
		return -ENOMEM;
	}
	machine->slow->mounts = open_mounts();
	machine->slow->processors.dir = "/sys/devices/system/cpu";
	machine->last = read_counters(machine);
	read_devices(&machine->disks, NULL);
	read_devices(&machine->interfaces, NULL);
	start_reading(machine);
	*ret_state = machine;
	return 0;
}

static bool enabled(const struct config *config)
{
	return config->machine.enabled;
}

const struct collector machine_collector = {
	.name = TOPIC,
	.enabled = enabled,
	.start = start,
	.drain = drain,
	.status = status,
	.stop = stop,
};
