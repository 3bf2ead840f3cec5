#include "daemon/writer/idle.h"

/* Work and stalls must each take less than this part of the interval. */
#define IDLE_FRACTION 10
/* A shorter interval was closed early for a reason, or was asked for by someone who is watching. */
#define SHORTEST_NS (4 * NS_PER_SEC)

static uint64_t most_of_machine(const struct machine *machine)
{
	const uint64_t *value = machine->value;

	return MAX(value[MACHINE_BUSY_NS],
		   value[MACHINE_IO_PRESSURE_NS] + value[MACHINE_MEMORY_PRESSURE_NS]);
}

static uint64_t most_of_cgroup(const struct account *account)
{
	const uint64_t *value = account->value;

	return MAX(value[ACCOUNT_CPU_NS],
		   value[ACCOUNT_IO_PRESSURE_NS] + value[ACCOUNT_MEMORY_PRESSURE_NS]);
}

bool interval_is_idle(const struct interval *interval)
{
	const char *scope = dict_string(interval->dict, interval->machine.scope);
	uint64_t limit_ns = interval->duration_ns / IDLE_FRACTION, sampled_ns = 0;

	if (interval->duration_ns < SHORTEST_NS || interval->events.count ||
	    interval->kernel_log.count || interval->symptoms.count)
		return false;
	/* With --only-cgroup, the rest of the machine does not count. */
	if (!scope[0] && most_of_machine(&interval->machine) >= limit_ns)
		return false;
	vec_foreach(account, &interval->accounts)
		if (most_of_cgroup(account) >= limit_ns)
			return false;
	vec_foreach(sample, &interval->samples[SIGNAL_CPU])
		sampled_ns += sample->value;
	return sampled_ns < limit_ns;
}
