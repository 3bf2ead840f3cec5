/*
 * Runs the detector on each interval that closes, and follows each incident from its start to its
 * end: it has the cause looked for, tells the journal, and puts the symptoms into the record.
 */
#pragma once

#include "daemon/incidents/resume.h"

struct monitor;

/* An incident in words. */
struct incident_report {
	const char *kind; /* A constant. */
	int64_t since_ns, until_ns;
	char harm[384], cause[512];
	char unit[256], cgroup[256]; /* Of the victim. */
	char cause_pid[16], cause_function[256];
	bool cause_unknown; /* The sentence names nobody. */
};

struct monitor_hooks {
	void *data;
	/*
	 * Puts symptoms into words, and with `explain` looks for the cause anew. It may add to
	 * their dictionary. It runs on a thread of the monitor's, and should end soon after
	 * `*cancelled`.
	 */
	void (*report)(void *data, const struct symptom_rows *symptoms, bool explain,
		       const atomic_bool *cancelled, struct incident_report *ret);
	/* Asks for faster sampling, or no longer. */
	void (*boost)(void *data, bool wanted);
	/* Asks for the open interval to be closed when it is this old. */
	void (*close_early)(void *data, int64_t age_ns);
};

int monitor_new(const struct config *config, struct store *store, const struct monitor_hooks *hooks,
		struct monitor **ret);
/* Accepts NULL. */
void monitor_free(struct monitor *monitor);

/* These are for the writing thread. */

void monitor_reconfigure(struct monitor *monitor, const struct config *config);
/* Takes an interval that has closed, whole. Returns the start of the oldest open incident, or 0. */
int64_t monitor_observe(struct monitor *monitor, const struct interval *interval);
/* Adds the symptoms, as they stand, to an interval or a part of one that is about to be kept. */
void monitor_annotate(struct monitor *monitor, struct interval *interval);

/* Any thread. Adds "incidents". */
int monitor_status(struct monitor *monitor, json_t *status);
