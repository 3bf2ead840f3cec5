/* Any bytes, as each of the kernel's tables and as its list of mounts, are read within bounds. */
#include <assert.h>

#include "daemon/collect/machine/devices.h"
#include "daemon/collect/machine/filesystems.h"

#define MOST_ROWS 4

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The text after the first NUL, if there is one, is the second reading. */
static void read_devices(enum device_kind kind, const char *text, size_t size)
{
	__cleanup(device_table_free) struct device_table table = { kind, "/nonexistent",
								   .most_rows = MOST_ROWS };
	__cleanup(interval_freep) struct interval *interval = interval_new();

	if (!interval || device_table_update(&table, text, NULL) < 0)
		return;
	if (device_table_update(&table, text + MIN(strlen(text) + 1, size), interval) == 0)
		assert(interval->devices[kind].count <= MOST_ROWS);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__autofree char *text = calloc(1, size + 1);
	__cleanup(filesystems_free) struct filesystems filesystems = { 0 };
	__cleanup(mountinfo_close) struct mountinfo mounts = { 0 };
	struct machine_reading reading = { 0 };

	if (!text)
		return 0;
	memcpy(text, data, size);
	parse_stat(text, &reading);
	parse_vmstat(text, &reading);
	parse_meminfo(text, &reading);
	parse_snmp(text, &reading);
	parse_pressure(text, MACHINE_IO_PRESSURE_NS, MACHINE_IO_FULL_PRESSURE_NS, &reading);
	assert(reading.present < FIELD_BIT(MACHINE_FIELD_COUNT));
	read_devices(DEVICE_DISK, text, size);
	read_devices(DEVICE_INTERFACE, text, size);
	mounts.file = fmemopen(text, size + 1, "r");
	filesystems_list(&filesystems, &mounts);
	return 0;
}
