#include "daemon/model/machine.h"

#include "lib/util.h"

#define READING(constant, name, merge) { name, READING_##merge },
#define LIST(FIELDS, count)                                                                        \
	{                                                                                          \
		(const struct reading[]){ FIELDS(READING) }, count                                 \
	}

const struct reading_list machine_readings = LIST(MACHINE_FIELDS, MACHINE_FIELD_COUNT);

const struct reading_list device_readings[DEVICE_KIND_COUNT] = {
	[DEVICE_DISK] = LIST(DISK_FIELDS, DISK_FIELD_COUNT),
	[DEVICE_FILESYSTEM] = LIST(FILESYSTEM_FIELDS, FILESYSTEM_FIELD_COUNT),
	[DEVICE_INTERFACE] = LIST(INTERFACE_FIELDS, INTERFACE_FIELD_COUNT),
};

void readings_add(const struct reading_list *list, uint64_t *into, const uint64_t *later)
{
	for (unsigned int i = 0; i < list->count; i++) {
		if (list->fields[i].merge == READING_SUM)
			into[i] += later[i];
		else if (list->fields[i].merge == READING_LAST || later[i] > into[i])
			into[i] = later[i];
	}
}
