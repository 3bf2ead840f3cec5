#include "daemon/model/process.h"

#include "lib/util.h"

const char *const process_field_names[PROCESS_FIELD_COUNT] = {
	[PROCESS_CPU_NS] = "cpu_ns",
	[PROCESS_KERNEL_NS] = "kernel_ns",
	[PROCESS_READ_BYTES] = "read_bytes",
	[PROCESS_WRITTEN_BYTES] = "written_bytes",
	[PROCESS_MINOR_FAULTS] = "minor_faults",
	[PROCESS_MAJOR_FAULTS] = "major_faults",
	[PROCESS_FORKS] = "forks",
	[PROCESS_EXITS] = "exits",
	[PROCESS_FAILURES] = "failures",
	[PROCESS_PEAK_RSS_BYTES] = "peak_rss_bytes",
	[PROCESS_ANON_BYTES] = "anon_bytes",
	[PROCESS_FILE_BYTES] = "file_bytes",
	[PROCESS_SHMEM_BYTES] = "shmem_bytes",
	[PROCESS_SWAP_BYTES] = "swap_bytes",
	[PROCESS_THREADS] = "threads",
};

/* A megabyte to or from storage weighs as much as 8 ms, and one of memory as a quarter of one. */
uint64_t process_weight(const struct process *process)
{
	const uint64_t *value = process->value;

	return value[PROCESS_CPU_NS] +
	       8 * (value[PROCESS_READ_BYTES] + value[PROCESS_WRITTEN_BYTES]) +
	       value[PROCESS_PEAK_RSS_BYTES] / 4;
}

static void add_sums(struct process *sum, const struct process *other)
{
	const uint64_t *from = other->value;
	uint64_t *to = sum->value;

	sum->grown_bytes = (int64_t)((uint64_t)sum->grown_bytes + (uint64_t)other->grown_bytes);
	for (size_t field = 0; field < PROCESS_SUM_COUNT; field++)
		to[field] += from[field];
	to[PROCESS_PEAK_RSS_BYTES] = MAX(to[PROCESS_PEAK_RSS_BYTES], from[PROCESS_PEAK_RSS_BYTES]);
}

void process_add(struct process *sum, const struct process *other)
{
	add_sums(sum, other);
	for (size_t field = PROCESS_FIRST_LEVEL; field < PROCESS_FIELD_COUNT; field++)
		sum->value[field] += other->value[field];
}

void process_continue(struct process *process, const struct process *later)
{
	add_sums(process, later);
	for (size_t field = PROCESS_FIRST_LEVEL; field < PROCESS_FIELD_COUNT; field++)
		process->value[field] = later->value[field];
	process->labels = later->labels;
	process->ancestor_pid = later->ancestor_pid;
	process->executable = later->executable;
	process->status = later->status;
	process->lifetime_ns = later->lifetime_ns;
}
