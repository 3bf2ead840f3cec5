/* Decides whether two symptoms are of one event, from what they have in common. */
#pragma once

#include "daemon/model/symptom.h"

struct linked_symptom {
	struct symptom symptom;
	uint64_t service; /* As service_key() gives it. */
	uint64_t blocker; /* The same, of whoever held it up; 0 if that is not known. */
};

/* Symptoms that begin within `near_ns` of each other count as simultaneous. */
bool symptoms_related(const struct dict *dict, const struct linked_symptom *a,
		      const struct linked_symptom *b, int64_t near_ns);
/* The kind of wait that a watched call amounts to; MEASURE_CALL_TIME if its name does not tell. */
enum measure measure_behind_call(const char *probe);
/* The same for slow calls and for a slowdown; for any other symptom, its own measure. */
enum measure resource_of(const struct dict *dict, const struct symptom *symptom);
