/* Compares a service's stacks during a symptom with those before it, to find the code behind it. */
#pragma once

#include "daemon/query/explain/inquiry.h"

struct stack_choice {
	enum signal_kind signal;
	uint32_t service; /* Its labels, or 0 for all. */
	/* Chooses among the samples, given `measure`. NULL: all. */
	bool (*wanted)(const struct dict *dict, const struct sample *sample, enum measure measure);
	enum measure measure;
	const char *during; /* Only inside this watched call. NULL: anywhere. */
	bool busiest;	    /* Nothing need have grown: the time before counts as nothing. */
};

struct grown_stacks {
	double rate[SIDES]; /* Of all that were chosen, as signal_rate() gives it. */
	uint64_t samples[SIDES];
	/* The own_function() that grew most, and its heaviest sample, with all of its labels. */
	uint32_t function;
	struct sample heaviest;
	/*
	 * A function that grew, with all that it calls, while the rest of the service did not; or 0
	 * if all grew alike. Its shares are of `rate`.
	 */
	uint32_t outlier, outlier_stack;
	double outlier_share[SIDES];
};

int compare_stacks(const struct inquiry *inquiry, const struct symptom *symptom,
		   const struct stack_choice *choice, struct grown_stacks *ret);
/* Sets a cause's stack, function and signal to where its service used most of a signal. */
int locate_cause(const struct inquiry *inquiry, const struct symptom *symptom,
		 const struct stack_choice *choice, struct cause *cause);

/* For `wanted`: the waits that count towards the measure. */
bool is_wait_of(const struct dict *dict, const struct sample *sample, enum measure measure);
