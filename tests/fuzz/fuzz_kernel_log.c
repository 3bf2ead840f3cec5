/* Any lines, as records of /dev/kmsg, give events that lie in their interval. */
#include <assert.h>

#include "daemon/collect/machine_events/kernel_log.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__cleanup(interval_freep) struct interval *interval = interval_new();
	__autofree char *text = strndup((const char *)data, size);
	struct kernel_log log = { 0 };
	char *rest = text;

	if (!interval)
		return 0;
	interval->start_ns = NS_PER_DAY;
	interval->end_ns = NS_PER_DAY + NS_PER_MIN;
	for (const char *record; (record = strsep(&rest, "\n"));)
		kernel_log_add(&log, record, NS_PER_DAY, interval);
	vec_foreach(event, &interval->events)
		assert(event->time_ns >= interval->start_ns &&
		       event->time_ns < interval->end_ns + NS_PER_MS && event->count);
	return 0;
}
