#include "daemon/collect/machine.h"

#include <sys/utsname.h>

#include "lib/file.h"
#include "lib/text.h"

void machine_parse_cpu_times(const char *columns, uint64_t totals[static MACHINE_FIELD_COUNT])
{
	/* The columns are user, nice, system, idle, iowait, irq, softirq and steal. */
	static const enum machine_field fields[] = {
		MACHINE_BUSY_NS,   MACHINE_BUSY_NS, MACHINE_BUSY_NS, MACHINE_IDLE_NS,
		MACHINE_IOWAIT_NS, MACHINE_BUSY_NS, MACHINE_BUSY_NS, MACHINE_STEAL_NS,
	};
	uint64_t tick_ns = (uint64_t)(NS_PER_SEC / sysconf(_SC_CLK_TCK));

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		totals[fields[i]] += strtoull(columns, (char **)&columns, 10) * tick_ns;
}

static uint64_t read_pressure(const char *path)
{
	char line[128];

	return file_read_line(path, line, sizeof(line)) < 0
		       ? 0
		       : number_after(line, "total=") * NS_PER_US;
}

static void read_totals(uint64_t *totals)
{
	__autofree char *vmstat = NULL;
	char line[256];

	if (file_read_line("/proc/stat", line, sizeof(line)) == 0 && skip_prefix(line, "cpu"))
		machine_parse_cpu_times(line + strlen("cpu"), totals);
	if (file_read("/proc/vmstat", MIB, &vmstat, NULL) == 0) {
		totals[MACHINE_SWAP_IN_PAGES] = number_after(vmstat, "\npswpin ");
		totals[MACHINE_SWAP_OUT_PAGES] = number_after(vmstat, "\npswpout ");
	}
	totals[MACHINE_CPU_PRESSURE_NS] = read_pressure("/proc/pressure/cpu");
	totals[MACHINE_IO_PRESSURE_NS] = read_pressure("/proc/pressure/io");
	totals[MACHINE_MEMORY_PRESSURE_NS] = read_pressure("/proc/pressure/memory");
}

void machine_reader_start(struct machine_reader *reader)
{
	file_read_line("/proc/sys/kernel/random/boot_id", reader->boot_id, sizeof(reader->boot_id));
	read_totals(reader->last);
}

void machine_read(struct machine_reader *reader, struct interval *interval)
{
	struct machine *machine = &interval->machine;
	uint64_t totals[MACHINE_FIELD_COUNT] = { 0 };
	struct utsname names = { 0 };

	uname(&names);
	machine->host = dict_add_string(interval->dict, names.nodename);
	machine->kernel = dict_add_string(interval->dict, names.release);
	machine->boot_id = dict_add_string(interval->dict, reader->boot_id);
	machine->cpus = (uint32_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);

	read_totals(totals);
	for (size_t i = 0; i < MACHINE_FIELD_COUNT; i++) {
		if (!totals[i]) /* It could not be read; the next interval gets the gain. */
			continue;
		/* Idle and iowait times can fall, as when a CPU goes offline. */
		machine->value[i] = totals[i] > reader->last[i] ? totals[i] - reader->last[i] : 0;
		reader->last[i] = totals[i];
	}
}
