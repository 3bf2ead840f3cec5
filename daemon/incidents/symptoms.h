/* The symptoms that have been raised, and the incidents that they make up. */
#pragma once

#include "daemon/incidents/baseline.h"
#include "daemon/incidents/grouping.h"
#include "daemon/incidents/measurements.h"

struct tracked_symptom {
	struct linked_symptom linked;
	uint64_t key;
	struct mean level;
	/* How long it has not been seen, and how long that may last before it has ended. */
	int64_t quiet_ns, patience_ns;
};

struct symptoms {
	struct dict *dict;
	VEC(struct tracked_symptom) list; /* In the order in which they were raised. */
	int64_t near_ns;		  /* See symptoms_related(). */
	uint32_t last_incident;
};

/* The one with this measurement's key that has not ended, or NULL. It moves when one is raised. */
struct tracked_symptom *symptoms_find(const struct symptoms *symptoms, uint64_t key);
/*
 * Adds a symptom, muted until a policy has judged it, to the open incident that it is related to,
 * or else to a new one. NULL if there is no room for it.
 */
struct tracked_symptom *symptoms_raise(struct symptoms *symptoms, const struct interval *interval,
				       const struct measurement *measurement, int64_t since_ns,
				       double usual);
/* Lets time pass, and ends those that have not been seen for too long. */
void symptoms_age(struct symptoms *symptoms, const struct interval *interval);
/* Whether any symptom of an incident goes on. */
bool symptoms_incident_is_open(const struct symptoms *symptoms, uint32_t incident);
/* Drops those of all incidents that have ended. */
void symptoms_forget_ended(struct symptoms *symptoms);

static inline void symptom_seen(struct tracked_symptom *tracked, int64_t until_ns, double level)
{
	tracked->linked.symptom.until_ns = until_ns;
	tracked->linked.symptom.level = to_millionths(level);
	tracked->quiet_ns = 0;
}
