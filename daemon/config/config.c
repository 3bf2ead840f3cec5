#include "daemon/config/config.h"

void config_defaults(struct config *config)
{
	*config = (struct config){
		.socket = "/run/profd/profd.sock",
		.state_dir = "/var/lib/profd",
		.group = "profd",
		.interval = 10 * NS_PER_SEC,
		.memory = 64 * MIB,
		.store = 512 * MIB,
		.retention = 14 * NS_PER_DAY,
		.idle_write_interval = 30 * NS_PER_MIN,
		.budget = 1,
		.cpu = { .enabled = true, .frequency = 99, .unwind = true, .run_frequency = 4999 },
		.waits = { .enabled = true, .frequency = 9 },
		.blockers = { .enabled = true },
		.locks = { .enabled = true, .instances = 256 },
		.event = { .enabled = true },
		.growth = { .enabled = true },
		.runtimes = { .enabled = true },
		.latency = { .enabled = true, .defaults = true, .slowest = 8 },
		.cgroups = { .enabled = true, .resctrl_root = "/sys/fs/resctrl" },
		.incidents = { .enabled = true,
			       .warm_up = NS_PER_MIN,
			       .min_duration = 10 * NS_PER_SEC,
			       .boost = true,
			       .keep = 10 },
		.machine = { .enabled = true },
		.machine_events = { .enabled = true, .kernel_log = true },
		.processes = { .enabled = true },
		.symbols = { .debug_dirs = "/usr/lib/debug", .timeout = 20 * NS_PER_SEC },
		.query = { .timeout = NS_PER_MIN },
	};
}

void config_apply_small_preset(struct config *config)
{
	config->memory = 20 * MIB;
	config->store = 64 * MIB;
	config->interval = 30 * NS_PER_SEC;
	config->write_interval = 10 * NS_PER_MIN;
	config->idle_write_interval = NS_PER_HOUR;
	config->cpu.frequency = 19;
	config->waits.frequency = 2;
	config->blockers.enabled = false;
	config->locks.instances = 32;
	config->latency.slowest = 3;
	config->growth.enabled = false;
	config->runtimes.enabled = false;
}
