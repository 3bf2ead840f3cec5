/* Reduces an interval to a few figures for each service, which is all that detection looks at. */
#pragma once

#include "daemon/incidents/classify.h"
#include "daemon/store/store.h"

/* What a scan must load for it. Innermost functions are enough. */
#define MEASURED_PARTS                                                                             \
	(PART_SAMPLES(SIGNAL_CPU) | PART_SAMPLES(SIGNAL_WAITS) | PART_SAMPLES(SIGNAL_LOCKS) |      \
	 PART_SAMPLES(SIGNAL_BLOCKERS) | PART_TIMINGS | PART_PROCESSES | PART_DEVICES |            \
	 PART_EVENTS)

#define MEASURED_LABELS (LABEL_BIT(LABEL_COMM) | LABEL_BIT(LABEL_COMMAND) | LABEL_BIT(LABEL_CGROUP))

struct measurement {
	uint64_t key, service;
	enum measure measure;
	uint32_t detail;
	uint32_t labels;	   /* Of its heaviest row. */
	double value;		   /* In the measure's unit. */
	uint64_t samples;	   /* Or calls. 0 if the value is exact. */
	int64_t first_ns, last_ns; /* For events: the times of the first and the last. */
	/* For waits. */
	uint64_t blocker; /* The key of whoever was behind most of them, or 0. */
	bool doubtful;	  /* Most are of a kind that counts as idle only after some seconds, */
	bool may_be_idle; /* and have no blocker either. */

	/* While it is summed. */
	uint64_t sum, traced_sum, doubtful_sum, blocked_sum, heaviest, heaviest_blocked;
};

struct service_sighting {
	uint64_t key;
	uint32_t labels;
	uint32_t lowest_pid;
	bool accounted;	   /* It has rows among the processes. */
	int64_t oldest_ns; /* The age of its oldest living process. */
	/* It failed: when it had run for this long, or so that its unit stopped. */
	uint64_t failed_after_ns;
	bool unit_stopped;
	int64_t first_failure_ns; /* Or 0. */
};

/* Zero it, and maybe set `wanted` and `data`. It can serve one interval after another. */
struct measurements {
	bool (*wanted)(void *data, uint32_t labels); /* Chooses rows. NULL: all. */
	void *data;

	VEC(struct service_sighting) services; /* The machine is one. */
	VEC(struct measurement) list;
	struct u64map service_index, index, by_labels, by_pid;
	bool failed;
};

/* 0 or -ENOMEM. */
int measure_interval(struct measurements *measurements, const struct interval *interval);
void measurements_free(struct measurements *measurements);
/* Each gives NULL if the interval had none. */
const struct service_sighting *measurements_service(const struct measurements *measurements,
						    uint64_t key);
const struct measurement *measurements_find(const struct measurements *measurements, uint64_t key);
