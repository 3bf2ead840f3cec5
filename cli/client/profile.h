/* A whole profile, fetched from the daemon, for the views and exports that need stacks. */
#pragma once

#include "lib/dict.h"
#include "lib/error.h"
#include "lib/json.h"

struct client;

struct profile_request {
	const json_t *query; /* The window, signal and filters, as on the socket. */
	label_mask
		labels;	 /* A bit for each label to keep; rows that differ in others are merged. */
	bool offsets;	 /* Keep frames apart by offset, not only by function. */
	int64_t step_ns; /* Keep rows apart in slices of about this length. 0: one slice. */
};

struct profile_slice {
	int64_t start_ns, end_ns; /* Wall time. Where nothing was recorded there is no slice. */
	uint64_t duration_ns;	  /* Time observed. */
	VEC(struct sample) samples;
};

struct profile {
	struct dict *dict;
	enum signal_kind signal;
	uint32_t frequency; /* As configured: a folded CPU weight is ns * frequency / 1e9. */
	/* What every query says: since, until, lost, notices, host, kernel, event... */
	json_t *header;
	VEC(struct profile_slice) slices;
};

/* Shows progress on a terminal. */
int profile_fetch(struct client *client, const struct profile_request *request, struct profile *ret,
		  struct error *error);
void profile_free(struct profile *profile);
