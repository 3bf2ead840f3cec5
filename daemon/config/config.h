/* The daemon's settings: defaults, then the preset, then the file, then flags. Plain data. */
#pragma once

#include <limits.h>

#include "lib/error.h"

#define CONFIG_LIST_SIZE 4096
#define CONFIG_MAX_FREQUENCY 10000

enum cpu_event {
	EVENT_CPU_CLOCK,
	EVENT_CYCLES
};

static inline const char *cpu_event_name(enum cpu_event event)
{
	return event == EVENT_CYCLES ? "cycles" : "cpu-clock";
}

enum preset {
	PRESET_DEFAULT,
	PRESET_SMALL
};

/* Each field is the key of the same name. A list is words with one space between them. */
struct config {
	/* [profd], or before any section */
	uint32_t preset; /* enum preset */
	char socket[PATH_MAX], state_dir[PATH_MAX], only_cgroup[PATH_MAX];
	char group[64]; /* Its members may read. */
	int64_t interval;
	uint64_t memory; /* Bytes: daemon, helper and maps together. */
	uint64_t store;	 /* Bytes on disk. */
	int64_t retention;
	int64_t write_interval;	     /* Intervals may wait this long in memory, to spare flash. */
	int64_t idle_write_interval; /* And this long while they are all idle. */
	double budget;		     /* Percent of the machine's CPU time. 0: no governor. */
	bool no_collect;

	struct {
		bool enabled;
		uint32_t frequency, idle_frequency;
		uint32_t event;		/* enum cpu_event */
		bool unwind;		/* From tables. Off: frame pointers alone. */
		uint32_t run_frequency; /* The most that `profctl run` may ask for. */
		uint32_t entries;	/* Of each count map. 0: from `memory`. */
	} cpu;
	struct {
		bool enabled;
		uint32_t frequency;
	} waits;
	struct {
		bool enabled;
	} blockers;
	struct {
		bool enabled;
		uint32_t instances; /* Locks told apart in one interval. */
		uint32_t entries;
	} locks;
	struct {
		bool enabled;
	} event;
	struct {
		bool enabled;
	} growth; /* [memory] */
	struct {
		bool enabled;
	} runtimes;
	struct {
		bool enabled;
		bool defaults;		       /* The probes that are on by default. */
		char probes[CONFIG_LIST_SIZE]; /* More SPECs to watch. */
		char skip[CONFIG_LIST_SIZE];   /* Globs of default probes to leave out. */
		uint32_t slowest;	       /* Calls kept whole, for each probe and interval. */
		uint32_t entries;
	} latency;
	struct {
		bool enabled;			/* The accounts. Labels are always there. */
		char resctrl[CONFIG_LIST_SIZE]; /* Cgroup paths to monitor. */
		char resctrl_root[PATH_MAX];
	} cgroups;
	struct {
		bool enabled;
	} processes;
	struct {
		bool enabled;
		int64_t warm_up;      /* A service is judged once it has been seen for this long. */
		int64_t min_duration; /* Of harm that counts. */
		char mute[CONFIG_LIST_SIZE]; /* Globs of units, containers, cgroups and names. */
		char mute_kinds[256];
		bool boost;  /* Sample faster while one lasts. */
		double keep; /* Percent of `store` that their detail may take. */
	} incidents;
	struct {
		bool enabled; /* Disks, file systems and the network. CPU and memory are always
				 read. */
	} machine;
	struct {
		bool enabled;
		bool kernel_log;
	} machine_events;
	struct {
		char debug_dirs[CONFIG_LIST_SIZE];
		int64_t timeout; /* For one file. */
	} symbols;
	struct {
		uint64_t memory; /* For one query. 0: from `memory`. */
		int64_t timeout;
	} query;
};

void config_defaults(struct config *config);
void config_apply_small_preset(struct config *config);

/* Sizes a map or a cache: `usual` at the default 64 MB, and in proportion otherwise. */
static inline uint64_t config_scale(const struct config *config, uint64_t usual)
{
	/* Code, libraries and stacks take this much whatever the limit. */
	const uint64_t fixed = 12 * MIB, base = 64 * MIB;

	return MAX(usual * ((config->memory - fixed) / KIB) / ((base - fixed) / KIB), 1);
}

/* The part of `store` that is the symbol cache's. The database has the rest. */
static inline uint64_t config_cache_bytes(const struct config *config)
{
	return config->store / 8;
}
