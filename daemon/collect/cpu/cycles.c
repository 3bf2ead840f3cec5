#include "daemon/collect/cpu/cycles.h"

#include "daemon/collect/machine/parse.h"

static void update_cpu(struct cpu_totals *totals, const char *columns, uint64_t cycles)
{
	struct machine_reading times = { 0 };
	uint64_t busy_ns;

	parse_cpu_times(columns, &times);
	busy_ns = times.value[MACHINE_BUSY_NS];
	/* Busy time moves in whole ticks. Until it does, the last ratio serves. */
	if (totals->busy_ns && busy_ns > totals->busy_ns && cycles > totals->cycles)
		totals->ns_per_cycle =
			(double)(busy_ns - totals->busy_ns) / (double)(cycles - totals->cycles);
	totals->busy_ns = busy_ns;
	totals->cycles = cycles;
}

int cpu_cycles_update(struct cpu_cycles *scale, const char *stat, const uint64_t *cycles,
		      size_t cpus)
{
	while (scale->cpus.count < cpus)
		if (vec_push(&scale->cpus, (struct cpu_totals){ 0 }) < 0)
			return -ENOMEM;
	for (const char *line = strstr(stat, "\ncpu"); line; line = strstr(line + 1, "\ncpu")) {
		char *columns;
		uint64_t cpu = strtoull(line + strlen("\ncpu"), &columns, 10);

		if (cpu < cpus)
			update_cpu(&scale->cpus.items[cpu], columns, cycles[cpu]);
	}
	return 0;
}

uint64_t cpu_cycles_to_ns(const struct cpu_cycles *scale, uint32_t cpu, uint64_t cycles)
{
	if (cpu >= scale->cpus.count)
		return 0;
	return (uint64_t)((double)cycles * scale->cpus.items[cpu].ns_per_cycle + 0.5);
}
