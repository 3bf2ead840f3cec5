#include "daemon/model/figures.h"

#include <math.h>

#include "lib/units.h"
#include "lib/util.h"

const char *const figure_unit_names[] = {
	[FIGURE_PERCENT] = "percent",
	[FIGURE_BYTES] = "bytes",
	[FIGURE_BYTES_PER_SECOND] = "bytes_per_second",
	[FIGURE_PER_SECOND] = "per_second",
	[FIGURE_NS] = "ns",
	[FIGURE_HERTZ] = "hertz",
};

#define M(field) FIELD_BIT(MACHINE_##field)
#define D(field) FIELD_BIT(DISK_##field)
#define F(field) FIELD_BIT(FILESYSTEM_##field)
#define I(field) FIELD_BIT(INTERFACE_##field)
#define ALL_CPU_TIME (M(BUSY_NS) | M(IDLE_NS) | M(IOWAIT_NS) | M(STEAL_NS))

/* Each of these gives the members from `unit` to `scale`. */
#define SHARE(source, part, whole) FIGURE_PERCENT, source, part, whole, 100
#define CPU_SHARE(field) SHARE(OF_MACHINE, M(field), ALL_CPU_TIME)
#define TIME_SHARE(field) SHARE(OF_MACHINE, M(field), 0)
#define RATE(source, fields) FIGURE_PER_SECOND, source, fields, 0, NS_PER_SEC
#define THROUGHPUT(source, fields) FIGURE_BYTES_PER_SECOND, source, fields, 0, NS_PER_SEC
#define SIZE(source, field) FIGURE_BYTES, source, field, 0, 1
#define FULLNESS(field) FIGURE_PERCENT, DEVICE_FILESYSTEM, F(field), 0, 1e-4
#define LATENCY(time, requests) FIGURE_NS, DEVICE_DISK, D(time), D(requests), 1

/* clang-format off */
const struct machine_figure machine_figures[FIGURE_COUNT] = {
	[FIGURE_CPU_BUSY] = { "cpu", "busy", "busy", CPU_SHARE(BUSY_NS), 0 },
	[FIGURE_CPU_USER] = { "cpu", "user", "user", CPU_SHARE(USER_NS), 0 },
	[FIGURE_CPU_NICE] = { "cpu", "nice", "nice", CPU_SHARE(NICE_NS), 0 },
	[FIGURE_CPU_SYSTEM] = { "cpu", "system", "system", CPU_SHARE(SYSTEM_NS), 0 },
	[FIGURE_CPU_IRQ] = { "cpu", "irq", "irq", CPU_SHARE(IRQ_NS), 5 },
	[FIGURE_CPU_SOFTIRQ] = { "cpu", "softirq", "softirq", CPU_SHARE(SOFTIRQ_NS), 5 },
	[FIGURE_CPU_IOWAIT] = { "cpu", "iowait", "iowait", CPU_SHARE(IOWAIT_NS), 0 },
	[FIGURE_CPU_STEAL] = { "cpu", "steal", "steal", CPU_SHARE(STEAL_NS), 0 },
	[FIGURE_CPU_FREQUENCY] = { "cpu", "frequency", "frequency", FIGURE_HERTZ, OF_MACHINE, M(CLOCK_CYCLES), 0, NS_PER_SEC, 5e8 },
	[FIGURE_THERMAL_THROTTLES] = { "cpu", "thermal_throttles", "thermal throttles", RATE(OF_MACHINE, M(THERMAL_THROTTLES)), 0.1 },
	[FIGURE_CONTEXT_SWITCHES] = { "cpu", "context_switches", "context switches", RATE(OF_MACHINE, M(CONTEXT_SWITCHES)), 50000 },
	[FIGURE_INTERRUPTS] = { "cpu", "interrupts", "interrupts", RATE(OF_MACHINE, M(INTERRUPTS)), 50000 },
	[FIGURE_SOFTIRQS] = { "cpu", "softirqs", "softirqs", RATE(OF_MACHINE, M(SOFTIRQS)), 0 },
	[FIGURE_FORKS] = { "cpu", "forks", "forks", RATE(OF_MACHINE, M(FORKS)), 200 },

	[FIGURE_CPU_PRESSURE] = { "pressure", "cpu", "cpu", TIME_SHARE(CPU_PRESSURE_NS), 0 },
	[FIGURE_IO_PRESSURE] = { "pressure", "io", "io", TIME_SHARE(IO_PRESSURE_NS), 0 },
	[FIGURE_IO_FULL_PRESSURE] = { "pressure", "io_full", "io, all stalled", TIME_SHARE(IO_FULL_PRESSURE_NS), 0 },
	[FIGURE_MEMORY_PRESSURE] = { "pressure", "memory", "memory", TIME_SHARE(MEMORY_PRESSURE_NS), 0 },
	[FIGURE_MEMORY_FULL_PRESSURE] = { "pressure", "memory_full", "memory, all stalled", TIME_SHARE(MEMORY_FULL_PRESSURE_NS), 0 },

	[FIGURE_MEMORY_USED] = { "memory", "used", "used", SHARE(OF_MACHINE, M(MEMORY_PEAK_BYTES), M(MEMORY_TOTAL_BYTES)), 10 },
	[FIGURE_MEMORY_AVAILABLE] = { "memory", "available", "available", SIZE(OF_MACHINE, M(MEMORY_AVAILABLE_BYTES)), 0 },
	[FIGURE_MEMORY_ANON] = { "memory", "anon", "anonymous", SIZE(OF_MACHINE, M(ANON_BYTES)), 0 },
	[FIGURE_MEMORY_CACHE] = { "memory", "cache", "page cache", SIZE(OF_MACHINE, M(CACHE_BYTES)), 0 },
	[FIGURE_MEMORY_SHMEM] = { "memory", "shmem", "tmpfs and shared", SIZE(OF_MACHINE, M(SHMEM_BYTES)), 256 * MIB },
	[FIGURE_MEMORY_SLAB] = { "memory", "slab", "slab", SIZE(OF_MACHINE, M(SLAB_BYTES)), 256 * MIB },
	[FIGURE_MEMORY_KERNEL] = { "memory", "kernel", "other kernel", SIZE(OF_MACHINE, M(KERNEL_BYTES)), 256 * MIB },
	[FIGURE_MEMORY_HUGETLB] = { "memory", "hugetlb", "huge pages", SIZE(OF_MACHINE, M(HUGETLB_BYTES)), 0 },
	[FIGURE_MEMORY_DIRTY] = { "memory", "dirty", "dirty", SIZE(OF_MACHINE, M(DIRTY_BYTES)), 0 },
	[FIGURE_SWAP_USED] = { "memory", "swap_used", "swap used", SIZE(OF_MACHINE, M(SWAP_USED_BYTES)), 256 * MIB },
	[FIGURE_SWAP_IN] = { "memory", "swap_in", "pages swapped in", RATE(OF_MACHINE, M(SWAP_IN_PAGES)), 0 },
	[FIGURE_SWAP_OUT] = { "memory", "swap_out", "pages swapped out", RATE(OF_MACHINE, M(SWAP_OUT_PAGES)), 0 },
	[FIGURE_MAJOR_FAULTS] = { "memory", "major_faults", "major faults", RATE(OF_MACHINE, M(MAJOR_FAULTS)), 100 },
	[FIGURE_RECLAIM_SCANS] = { "memory", "reclaim_scans", "pages scanned by reclaim", RATE(OF_MACHINE, M(SCANNED_PAGES)), 0 },
	[FIGURE_DIRECT_RECLAIMS] = { "memory", "direct_reclaims", "direct reclaims", RATE(OF_MACHINE, M(DIRECT_RECLAIMS)), 10 },
	[FIGURE_REFAULTS] = { "memory", "refaults", "evicted pages read again", RATE(OF_MACHINE, M(REFAULTED_PAGES)), 2000 },

	[FIGURE_DISK_BUSY] = { "disk", "busy", "busy", SHARE(DEVICE_DISK, D(BUSY_NS), 0), 20 },
	[FIGURE_DISK_READ] = { "disk", "read", "read", THROUGHPUT(DEVICE_DISK, D(READ_BYTES)), 10 * MIB },
	[FIGURE_DISK_WRITTEN] = { "disk", "written", "written", THROUGHPUT(DEVICE_DISK, D(WRITTEN_BYTES)), 10 * MIB },
	[FIGURE_DISK_REQUESTS] = { "disk", "requests", "requests", RATE(DEVICE_DISK, D(READS) | D(WRITES)), 0 },
	[FIGURE_DISK_READ_LATENCY] = { "disk", "read_latency", "read latency", LATENCY(READ_NS, READS), 10 * NS_PER_MS },
	[FIGURE_DISK_WRITE_LATENCY] = { "disk", "write_latency", "write latency", LATENCY(WRITE_NS, WRITES), 10 * NS_PER_MS },

	[FIGURE_FILESYSTEM_FULL] = { "filesystem", "full", "full", FULLNESS(FULL_PPM), 5 },
	[FIGURE_FILESYSTEM_USED] = { "filesystem", "used", "used", SIZE(DEVICE_FILESYSTEM, F(USED_BYTES)), 0 },
	[FIGURE_FILESYSTEM_AVAILABLE] = { "filesystem", "available", "available", SIZE(DEVICE_FILESYSTEM, F(AVAILABLE_BYTES)), 0 },
	[FIGURE_FILESYSTEM_INODES_FULL] = { "filesystem", "inodes_full", "inodes used", FULLNESS(INODES_FULL_PPM), 5 },

	[FIGURE_NETWORK_RECEIVED] = { "network", "received", "received", THROUGHPUT(DEVICE_INTERFACE, I(RECEIVED_BYTES)), 5 * MIB },
	[FIGURE_NETWORK_SENT] = { "network", "sent", "sent", THROUGHPUT(DEVICE_INTERFACE, I(SENT_BYTES)), 5 * MIB },
	[FIGURE_NETWORK_PACKETS] = { "network", "packets", "packets", RATE(DEVICE_INTERFACE, I(RECEIVED_PACKETS) | I(SENT_PACKETS)), 0 },
	[FIGURE_NETWORK_DROPS] = { "network", "drops", "drops", RATE(DEVICE_INTERFACE, I(RECEIVE_DROPS) | I(SEND_DROPS)), 5 },
	[FIGURE_NETWORK_ERRORS] = { "network", "errors", "errors", RATE(DEVICE_INTERFACE, I(ERRORS)), 1 },
	[FIGURE_TCP_SENT] = { "network", "tcp_sent", "TCP segments sent", RATE(OF_MACHINE, M(TCP_SENT_SEGMENTS)), 0 },
	[FIGURE_TCP_RETRANSMITS] = { "network", "tcp_retransmits", "TCP retransmits", RATE(OF_MACHINE, M(TCP_RETRANSMITS)), 5 },
	[FIGURE_TCP_RETRANSMIT_SHARE] = { "network", "tcp_retransmit_share", "TCP share retransmitted", SHARE(OF_MACHINE, M(TCP_RETRANSMITS), M(TCP_RETRANSMITS) | M(TCP_SENT_SEGMENTS)), 0 },
	[FIGURE_TCP_TIMEOUTS] = { "network", "tcp_timeouts", "TCP timeouts", RATE(OF_MACHINE, M(TCP_TIMEOUTS)), 2 },
	[FIGURE_TCP_LISTEN_DROPS] = { "network", "tcp_listen_drops", "TCP connections dropped", RATE(OF_MACHINE, M(TCP_LISTEN_DROPS)), 1 },
	[FIGURE_UDP_DROPS] = { "network", "udp_drops", "UDP drops", RATE(OF_MACHINE, M(UDP_DROPS)), 5 },
};
/* clang-format on */

enum reading_merge figure_merge(const struct machine_figure *figure)
{
	const struct reading_list *list =
		figure->source == OF_MACHINE ? &machine_readings : &device_readings[figure->source];

	return list->fields[__builtin_ctzll(figure->dividend)].merge;
}

static double sum_fields(const uint64_t *values, uint64_t fields)
{
	double sum = 0;

	for (; fields; fields &= fields - 1)
		sum += (double)values[__builtin_ctzll(fields)];
	return sum;
}

double figure_divisor(const struct machine_figure *figure, const uint64_t *values,
		      uint64_t observed_ns)
{
	if (figure->divisor)
		return sum_fields(values, figure->divisor);
	return figure_is_level(figure) ? 1 : (double)observed_ns;
}

double figure_value(const struct machine_figure *figure, const uint64_t *values,
		    uint64_t observed_ns)
{
	double divisor = figure_divisor(figure, values, observed_ns), value;

	if (!observed_ns || !(divisor > 0))
		return NAN;
	value = sum_fields(values, figure->dividend) * figure->scale / divisor;
	/* The kernel counts a disk's busy time in ticks, which can come to more than the time. */
	return figure->unit == FIGURE_PERCENT ? MIN(value, 100) : value;
}

double figure_of_machine(const struct machine_figure *figure, const struct machine *machine,
			 uint64_t observed_ns)
{
	if ((figure->dividend | figure->divisor) & ~machine_present(machine))
		return NAN;
	return figure_value(figure, machine->value, observed_ns);
}
