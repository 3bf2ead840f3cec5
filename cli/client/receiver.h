/* Rebuilds a profile from the pieces that io.profd.profile.Profile sends. */
#pragma once

#include "cli/client/profile.h"

/* The ids here of what the daemon sent, by its number. */
struct arrivals {
	VEC(uint32_t) ids;
};

struct receiver {
	struct profile *profile;
	label_mask labels;
	struct arrivals strings, objects, frames, stacks, label_sets;
	VEC(uint32_t) stack; /* Room to put one together. */
	const char *at;	     /* In the list of numbers that is being read. */
	bool malformed;
};

/* `profile` has a new dictionary and nothing else. `labels` are those that were asked for. */
struct receiver receiver_for(struct profile *profile, label_mask labels);
/* Takes one reply into the receiver `data`. Serves as the `each` of client_stream(). */
int receiver_take(void *data, const json_t *reply, struct error *error);
void receiver_free(struct receiver *receiver);
