/*
 * What an interval records of the machine itself, its disks, file systems and network interfaces.
 * These are the kernel's own counters and levels; figures.h turns them into rates and shares.
 *
 * Each list gives a field's constant, its name in the store, and how two intervals combine: SUM for
 * what a counter gained, LAST for a level at the interval's end, and MAX for a peak.
 */
#pragma once

#include <stdint.h>

/* Times of CPUs are summed over them. Pressure is the time that some thread, or all, stalled. */
#define MACHINE_FIELDS(X)                                                                          \
	X(MACHINE_BUSY_NS, "busy_ns", SUM) /* User, nice, system, irq and softirq together. */     \
	X(MACHINE_IDLE_NS, "idle_ns", SUM)                                                         \
	X(MACHINE_IOWAIT_NS, "iowait_ns", SUM)                                                     \
	X(MACHINE_STEAL_NS, "steal_ns", SUM)                                                       \
	X(MACHINE_SWAP_IN_PAGES, "swap_in_pages", SUM)                                             \
	X(MACHINE_SWAP_OUT_PAGES, "swap_out_pages", SUM)                                           \
	X(MACHINE_CPU_PRESSURE_NS, "cpu_pressure_ns", SUM)                                         \
	X(MACHINE_IO_PRESSURE_NS, "io_pressure_ns", SUM)                                           \
	X(MACHINE_MEMORY_PRESSURE_NS, "memory_pressure_ns", SUM)                                   \
	X(MACHINE_IO_FULL_PRESSURE_NS, "io_full_pressure_ns", SUM)                                 \
	X(MACHINE_MEMORY_FULL_PRESSURE_NS, "memory_full_pressure_ns", SUM)                         \
	X(MACHINE_USER_NS, "user_ns", SUM)                                                         \
	X(MACHINE_NICE_NS, "nice_ns", SUM)                                                         \
	X(MACHINE_SYSTEM_NS, "system_ns", SUM)                                                     \
	X(MACHINE_IRQ_NS, "irq_ns", SUM)                                                           \
	X(MACHINE_SOFTIRQ_NS, "softirq_ns", SUM)                                                   \
	X(MACHINE_CLOCK_CYCLES, "clock_cycles", SUM) /* The mean frequency times the duration. */  \
	X(MACHINE_THERMAL_THROTTLES, "thermal_throttles", SUM)                                     \
	X(MACHINE_CONTEXT_SWITCHES, "context_switches", SUM)                                       \
	X(MACHINE_INTERRUPTS, "interrupts", SUM)                                                   \
	X(MACHINE_SOFTIRQS, "softirqs", SUM)                                                       \
	X(MACHINE_FORKS, "forks", SUM) /* Of threads too. */                                       \
	X(MACHINE_MAJOR_FAULTS, "major_faults", SUM)                                               \
	X(MACHINE_SCANNED_PAGES, "scanned_pages", SUM) /* By reclaim. */                           \
	X(MACHINE_DIRECT_RECLAIMS, "direct_reclaims", SUM)                                         \
	X(MACHINE_REFAULTED_PAGES, "refaulted_pages", SUM) /* Evicted, and needed again. */        \
	X(MACHINE_OOM_KILLS, "oom_kills", SUM)                                                     \
	X(MACHINE_TCP_SENT_SEGMENTS, "tcp_sent_segments", SUM) /* Without retransmits. */          \
	X(MACHINE_TCP_RETRANSMITS, "tcp_retransmits", SUM)                                         \
	X(MACHINE_TCP_TIMEOUTS, "tcp_timeouts", SUM)                                               \
	X(MACHINE_TCP_LISTEN_DROPS, "tcp_listen_drops", SUM)                                       \
	X(MACHINE_UDP_DROPS, "udp_drops", SUM)                                                     \
	X(MACHINE_MEMORY_TOTAL_BYTES, "memory_total_bytes", LAST)                                  \
	X(MACHINE_MEMORY_AVAILABLE_BYTES, "memory_available_bytes", LAST)                          \
	X(MACHINE_MEMORY_PEAK_BYTES, "memory_peak_bytes", MAX) /* Total less available. */         \
	/* These seven do not overlap. What they leave of the total is held by drivers. */         \
	X(MACHINE_FREE_BYTES, "free_bytes", LAST)                                                  \
	X(MACHINE_ANON_BYTES, "anon_bytes", LAST)                                                  \
	X(MACHINE_CACHE_BYTES, "cache_bytes", LAST) /* Of files and block devices. */              \
	X(MACHINE_SHMEM_BYTES, "shmem_bytes", LAST) /* tmpfs and shared memory. */                 \
	X(MACHINE_SLAB_BYTES, "slab_bytes", LAST)                                                  \
	X(MACHINE_KERNEL_BYTES, "kernel_bytes", LAST) /* Page tables, vmalloc, per-CPU, zswap. */  \
	X(MACHINE_HUGETLB_BYTES, "hugetlb_bytes", LAST)                                            \
	X(MACHINE_UNRECLAIMABLE_SLAB_BYTES, "unreclaimable_slab_bytes", LAST)                      \
	X(MACHINE_MAPPED_BYTES, "mapped_bytes", LAST) /* Of the cache and shmem. */                \
	X(MACHINE_DIRTY_BYTES, "dirty_bytes", LAST)   /* With what is being written back. */       \
	X(MACHINE_SWAP_TOTAL_BYTES, "swap_total_bytes", LAST)                                      \
	X(MACHINE_SWAP_USED_BYTES, "swap_used_bytes", LAST)

/* Whole block devices. A request's time runs from when it was queued until it was done. */
#define DISK_FIELDS(X)                                                                             \
	X(DISK_BUSY_NS, "busy_ns", SUM)                                                            \
	X(DISK_READS, "reads", SUM)                                                                \
	X(DISK_READ_BYTES, "read_bytes", SUM)                                                      \
	X(DISK_READ_NS, "read_ns", SUM)                                                            \
	X(DISK_WRITES, "writes", SUM)                                                              \
	X(DISK_WRITTEN_BYTES, "written_bytes", SUM)                                                \
	X(DISK_WRITE_NS, "write_ns", SUM)

/* Local file systems. As in df, available space leaves out what is reserved for root. */
#define FILESYSTEM_FIELDS(X)                                                                       \
	X(FILESYSTEM_USED_BYTES, "used_bytes", LAST)                                               \
	X(FILESYSTEM_AVAILABLE_BYTES, "available_bytes", LAST)                                     \
	X(FILESYSTEM_FULL_PPM, "full_ppm", MAX) /* Parts in a million. */                          \
	X(FILESYSTEM_INODES_FULL_PPM, "inodes_full_ppm", MAX)

#define INTERFACE_FIELDS(X)                                                                        \
	X(INTERFACE_RECEIVED_BYTES, "received_bytes", SUM)                                         \
	X(INTERFACE_SENT_BYTES, "sent_bytes", SUM)                                                 \
	X(INTERFACE_RECEIVED_PACKETS, "received_packets", SUM)                                     \
	X(INTERFACE_SENT_PACKETS, "sent_packets", SUM)                                             \
	X(INTERFACE_RECEIVE_DROPS, "receive_drops", SUM)                                           \
	X(INTERFACE_SEND_DROPS, "send_drops", SUM)                                                 \
	X(INTERFACE_ERRORS, "errors", SUM)

#define FIELD_CONSTANT(constant, name, merge) constant,

enum machine_field {
	MACHINE_FIELDS(FIELD_CONSTANT) MACHINE_FIELD_COUNT
};
enum disk_field {
	DISK_FIELDS(FIELD_CONSTANT) DISK_FIELD_COUNT
};
enum filesystem_field {
	FILESYSTEM_FIELDS(FIELD_CONSTANT) FILESYSTEM_FIELD_COUNT
};
enum interface_field {
	INTERFACE_FIELDS(FIELD_CONSTANT) INTERFACE_FIELD_COUNT
};

#define FIELD_BIT(field) (UINT64_C(1) << (field))
_Static_assert(MACHINE_FIELD_COUNT < 64, "`present` has a bit for each field");

struct machine {
	uint32_t host, kernel, boot_id, event; /* Strings. */
	uint32_t scope;			       /* The path of the only cgroup observed, or 0. */
	uint32_t frequency;		       /* As configured: the unit of folded CPU weights. */
	uint32_t cpus;			       /* Online. */
	uint64_t present;		       /* Read it through machine_present(). */
	uint64_t value[MACHINE_FIELD_COUNT];
};

/* A FIELD_BIT() for each field that could be read. Version 1 of the store has the first nine. */
static inline uint64_t machine_present(const struct machine *machine)
{
	return machine->present ?: FIELD_BIT(MACHINE_MEMORY_PRESSURE_NS + 1) - 1;
}

enum device_kind {
	DEVICE_DISK,
	DEVICE_FILESYSTEM,
	DEVICE_INTERFACE,
	DEVICE_KIND_COUNT
};

#define DEVICE_FIELD_COUNT 7
_Static_assert(DISK_FIELD_COUNT <= DEVICE_FIELD_COUNT &&
		       FILESYSTEM_FIELD_COUNT <= DEVICE_FIELD_COUNT &&
		       INTERFACE_FIELD_COUNT <= DEVICE_FIELD_COUNT,
	       "raise DEVICE_FIELD_COUNT");

/* A disk or an interface has no row in an interval in which it did nothing. */
struct device {
	uint32_t name;	 /* "vda", a mount point, "eth0". */
	uint32_t detail; /* A file system's source, or the name of a mapped disk; or 0. */
	uint64_t value[DEVICE_FIELD_COUNT];
};

enum reading_merge {
	READING_SUM,
	READING_LAST,
	READING_MAX,
};

/* One of the lists above. */
struct reading_list {
	const struct reading {
		const char *name;
		enum reading_merge merge;
	} * fields;
	unsigned int count;
};

extern const struct reading_list machine_readings, device_readings[DEVICE_KIND_COUNT];

/* Combines the values of a later stretch of time with those in `into`. */
void readings_add(const struct reading_list *list, uint64_t *into, const uint64_t *later);
