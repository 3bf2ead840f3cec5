/*
 * A symptom is one measure of one service that has left its usual range, and an incident is the
 * symptoms that have one number. Each interval repeats those of the incidents that are open, and
 * the latest row is the one that counts.
 */
#pragma once

#include "lib/dict.h"
#include "lib/measures.h"

/* The store keeps these numbers. An incident has the highest state of its symptoms. */
enum incident_state {
	INCIDENT_MUTED,
	INCIDENT_ROUTINE, /* It happened at this hour on an earlier day, and was no worse. */
	INCIDENT_RAISED,
	INCIDENT_STATE_COUNT
};

/* This much before an incident is what it is compared with, and is kept and saved with it. */
#define INCIDENT_LEAD_NS (5 * NS_PER_MIN)
/* The intervals that record its end come within this long of that. */
#define INCIDENT_TAIL_NS (2 * NS_PER_MIN)
/* So much of its start is kept in full detail. */
#define INCIDENT_KEPT_NS (10 * NS_PER_MIN)

/* The labels that a symptom has. The pid is that of the process that suffered most. */
#define SYMPTOM_LABELS                                                                             \
	(LABEL_BIT(LABEL_PID) | LABEL_BIT(LABEL_COMM) | LABEL_BIT(LABEL_COMMAND) |                 \
	 LABEL_BIT(LABEL_UID) | LABEL_BIT(LABEL_CGROUP) | LABEL_BIT(LABEL_UNIT) |                  \
	 LABEL_BIT(LABEL_CONTAINER))

struct symptom {
	uint32_t labels;   /* 0 for the machine itself. */
	uint32_t incident; /* The second in which it was raised, from the epoch; or soon after. */
	enum measure measure;
	uint32_t detail; /* A probe, a mount point, a signal, or the cgroup of a memory limit. */
	uint32_t cause;	 /* The incident's, as a sentence. 0 until it has been looked for. */
	enum incident_state state;
	bool ended;
	int64_t since_ns, until_ns;
	/*
	 * In millionths of the measure's unit: the mean while it lasted, and the median before.
	 * For memory they are the peak and where the growth began.
	 */
	uint64_t level, usual;
	uint64_t intervals; /* That had this row. */
};

static inline uint64_t to_millionths(double value)
{
	return (uint64_t)CLAMP(value * 1e6, 0, 9e18);
}

static inline double from_millionths(uint64_t value)
{
	return (double)value / 1e6;
}

/* A service is the processes of one command in one cgroup. This label holds its name. */
static inline enum label service_label(const struct dict *dict, uint32_t labels)
{
	return dict_labels(dict, labels)->value[LABEL_COMMAND] ? LABEL_COMMAND : LABEL_COMM;
}

static inline const char *service_name(const struct dict *dict, uint32_t labels)
{
	return dict_label(dict, labels, service_label(dict, labels));
}

/* What users see of an incident's number: its last six hexadecimal digits. */
#define INCIDENT_ID_MASK 0xffffff

struct figure incident_id(uint32_t incident);
extern const char *const incident_state_names[INCIDENT_STATE_COUNT];

/* SYMPTOM_LABELS of a label set, in another dictionary or the same. */
uint32_t symptom_labels(struct dict *to, const struct dict *from, uint32_t labels);
struct symptom symptom_copy(struct dict *to, const struct dict *from, struct symptom symptom);
