#include "daemon/collect/machine/processors.h"

#include <limits.h>

#include "lib/file.h"

/* On a larger machine the CPUs take turns. */
#define MOST_FREQUENCIES 16

static bool read_number(const struct processors *processors, unsigned int cpu, const char *file,
			uint64_t *ret)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/cpu%u/%s", processors->dir, cpu, file);
	return file_read_u64(path, ret) == 0;
}

static void read_frequency(struct processors *processors, unsigned int cpus)
{
	unsigned int stride = howmany(cpus, MOST_FREQUENCIES), found = 0;
	uint64_t sum = 0, khz;

	for (unsigned int cpu = processors->round++ % stride; cpu < cpus; cpu += stride) {
		if (!read_number(processors, cpu, "cpufreq/scaling_cur_freq", &khz))
			continue;
		sum += khz * 1000;
		found++;
	}
	processors->hertz = found ? sum / found : 0;
}

static void read_throttles(struct processors *processors, unsigned int cpus)
{
	uint64_t sum = 0, count;
	unsigned int found = 0;

	/* The first CPU is always online, and has these files if any has. */
	for (unsigned int cpu = 0; cpu < cpus && (found || !cpu); cpu++) {
		if (!read_number(processors, cpu, "thermal_throttle/core_throttle_count", &count))
			continue;
		sum += count;
		found++;
		if (read_number(processors, cpu, "thermal_throttle/package_throttle_count", &count))
			sum += count;
	}
	/* A CPU that comes online brings its old count along. */
	if (found == processors->with_counts && sum > processors->kernel_throttles)
		processors->throttles += sum - processors->kernel_throttles;
	processors->kernel_throttles = sum;
	processors->with_counts = found;
}

void processors_read(struct processors *processors, unsigned int cpus)
{
	read_frequency(processors, cpus);
	read_throttles(processors, cpus);
}
