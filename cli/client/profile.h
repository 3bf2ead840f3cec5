/* A whole profile, fetched from the daemon, for the views and exports that need stacks. */
#pragma once

#include "cli/client/client.h"
#include "lib/dict.h"

struct profile_request {
	const json_t *query;  /* The window, signal and filters, as on the socket. */
	label_mask labels;    /* Rows that differ only in other labels are merged. */
	bool offsets;	      /* Keep frames apart by offset, not only by function. */
	int64_t step_ns;      /* Keep rows apart in slices of about this length. 0: one slice. */
	bool whole_intervals; /* Do not begin or end where an earlier answer has cut an interval. */
	bool inlined;	      /* Stacks have inlined frames (lib/inlined.h). */
	bool name_scripts;    /* A process of a runtime or a shell is named after its script. */
	uint32_t preview;     /* About this many stacks stand for all. 0: every one is sent. */
};

struct profile_slice {
	int64_t start_ns, end_ns; /* Wall time. Where nothing was recorded there is no slice. */
	uint64_t duration_ns;	  /* Time observed. */
	size_t first, count;	  /* Its part of the profile's samples. */
};

struct profile {
	struct dict *dict;
	const struct signal *signal;
	/* What every query says: since, until, lost, notices, host, kernel, event... */
	json_t *header;
	VEC(struct sample) samples;
	VEC(struct profile_slice) slices;
};

/* Shows progress on a terminal. */
int profile_fetch(struct client *client, const struct profile_request *request, struct profile *ret,
		  struct error *error);
void profile_free(struct profile *profile);
/* The time that the profile observed, which is less than its span if that has gaps. */
uint64_t profile_observed_ns(const struct profile *profile);
/* Largest first. Only for a profile of one slice. */
void profile_sort_by_value(struct profile *profile);
