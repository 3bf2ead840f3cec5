#include "lib/measures.h"

#define WAIT(name, phrase)                                                                         \
	{                                                                                          \
		name, "stall", MEASURED_IN_THREADS, phrase                                         \
	}

const struct measure_names measures[MEASURE_COUNT] = {
	[MEASURE_OOM_KILLS] = { "oom_kills", "oom-kill", MEASURED_IN_EVENTS, "OOM kills" },
	[MEASURE_CRASHES] = { "crashes", "crash", MEASURED_IN_EVENTS, "crashes" },
	[MEASURE_RESTARTS] = { "restarts", "crash-loop", MEASURED_IN_EVENTS, "restarts" },
	[MEASURE_DISK_FULL] = { "disk_full", "disk-full", MEASURED_IN_SHARE, "space in use" },
	[MEASURE_STOPPED] = WAIT("stopped", "to be resumed"),
	[MEASURE_MEMORY_WAITS] = WAIT("memory_waits", "for memory"),
	[MEASURE_REMOTE_FILE_WAITS] = WAIT("remote_file_waits", "for a file server"),
	[MEASURE_DISK_WAITS] = WAIT("disk_waits", "for the disk"),
	[MEASURE_QUOTA_WAITS] = WAIT("quota_waits", "for CPU quota"),
	[MEASURE_LOCK_WAITS] = WAIT("lock_waits", "for a lock"),
	[MEASURE_KERNEL_LOCK_WAITS] = WAIT("kernel_lock_waits", "for a kernel lock"),
	[MEASURE_PEER_WAITS] = WAIT("peer_waits", "for a peer"),
	[MEASURE_RUN_QUEUE_WAITS] = WAIT("run_queue_waits", "for a CPU"),
	[MEASURE_CALL_TIME] = { "call_time", "slow-calls", MEASURED_IN_NANOSECONDS,
				"mean time of a call" },
	[MEASURE_MEMORY_GROWTH] = { "memory", "leak", MEASURED_IN_BYTES, "memory" },
	[MEASURE_FORKS] = { "forks", "fork-storm", MEASURED_IN_EVENTS_PER_SECOND, "forks" },
	[MEASURE_INTERRUPTS] = { "interrupts", "interrupts", MEASURED_IN_CORES,
				 "CPU in interrupts" },
	[MEASURE_PACKET_LOSS] = { "packet_loss", "packet-loss", MEASURED_IN_SHARE,
				  "TCP segments sent again" },
	[MEASURE_STEAL] = { "steal", "steal", MEASURED_IN_SHARE, "CPU taken by the hypervisor" },
	[MEASURE_COLLECTOR] = { "collector", "collector", MEASURED_IN_CORES,
				"CPU in the garbage collector" },
	[MEASURE_CPU] = { "cpu", "cpu", MEASURED_IN_CORES, "CPU" },
	[MEASURE_IO] = { "io", "", MEASURED_IN_BYTES_PER_SECOND, "disk I/O" },
	[MEASURE_SLOWDOWN] = { "slowdown", "stall", MEASURED_IN_RATIO,
			       "waiting time over CPU time" },
};
