#include "daemon/collect/machine/reader.h"

#include <sys/utsname.h>

#include "lib/file.h"

void machine_read_file(const char *path,
		       void (*parse)(const char *text, struct machine_reading *reading),
		       struct machine_reading *reading)
{
	__autofree char *text = NULL;

	if (file_read(path, 4 * MIB, &text, NULL) == 0)
		parse(text, reading);
}

static void read_pressure(const char *path, enum machine_field some, enum machine_field full,
			  struct machine_reading *reading)
{
	__autofree char *text = NULL;

	if (file_read(path, KIB, &text, NULL) == 0)
		parse_pressure(text, some, full, reading);
}

static struct machine_reading read_all(void)
{
	struct machine_reading reading = { 0 };

	machine_read_file("/proc/stat", parse_stat, &reading);
	machine_read_file("/proc/vmstat", parse_vmstat, &reading);
	machine_read_file("/proc/meminfo", parse_meminfo, &reading);
	read_pressure("/proc/pressure/cpu", MACHINE_CPU_PRESSURE_NS, MACHINE_FIELD_COUNT, &reading);
	read_pressure("/proc/pressure/io", MACHINE_IO_PRESSURE_NS, MACHINE_IO_FULL_PRESSURE_NS,
		      &reading);
	read_pressure("/proc/pressure/memory", MACHINE_MEMORY_PRESSURE_NS,
		      MACHINE_MEMORY_FULL_PRESSURE_NS, &reading);
	return reading;
}

void machine_record(struct machine *machine, const struct machine_reading *now,
		    struct machine_reading *last)
{
	for (size_t i = 0; i < MACHINE_FIELD_COUNT; i++) {
		bool counter = machine_readings.fields[i].merge == READING_SUM;

		/* The next interval gets the gain of a counter that could not be read. */
		if (!(now->present & FIELD_BIT(i)))
			continue;
		/* Idle and iowait times can fall, as when a CPU goes offline. */
		if (!counter || last->present & FIELD_BIT(i)) {
			machine->value[i] =
				now->value[i] - (counter ? MIN(last->value[i], now->value[i]) : 0);
			machine->present |= FIELD_BIT(i);
		}
		last->value[i] = now->value[i];
	}
	last->present |= now->present;
}

void machine_reader_start(struct machine_reader *reader)
{
	file_read_line("/proc/sys/kernel/random/boot_id", reader->boot_id, sizeof(reader->boot_id));
	reader->last = read_all();
}

void machine_read(struct machine_reader *reader, struct interval *interval)
{
	const struct machine_reading now = read_all();
	struct machine *machine = &interval->machine;
	struct utsname names = { 0 };

	uname(&names);
	machine->host = dict_add_string(interval->dict, names.nodename);
	machine->kernel = dict_add_string(interval->dict, names.release);
	machine->boot_id = dict_add_string(interval->dict, reader->boot_id);
	machine->cpus = (uint32_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
	machine_record(machine, &now, &reader->last);
}
