/* After a restart, picks up from the store where the last daemon left off. */
#pragma once

#include "daemon/incidents/detector.h"
#include "daemon/incidents/policy.h"

/* The last rows of some symptoms, with a dictionary of their own. */
struct symptom_rows {
	struct dict *dict;
	VEC(struct symptom) list;
};

int symptom_rows_add(struct symptom_rows *rows, const struct dict *from, const struct symptom *row);
void symptom_rows_free(struct symptom_rows *rows);

/*
 * Gives a new detector the last minutes before `now_ns`, and the policy the symptoms of the last
 * days. A symptom that goes on keeps its incident and its state. `ret_latest` gets the latest
 * incident that was raised, if any.
 */
int incidents_resume(struct store *store, int64_t now_ns, struct detector *detector,
		     struct policy *policy, struct symptom_rows *ret_latest, struct error *error);
