/*
 * What should be watched is a list of rules, each of which adds or removes probes: the defaults,
 * the configuration, then what `probe add` and `probe remove` asked for. Applying them in order
 * (requests.h) gives the probes, also after a module has come or a rule has expired.
 */
#pragma once

#include "daemon/config/config.h"
#include "lib/vec.h"

enum rule_source {
	SOURCE_DEFAULT,
	SOURCE_CONFIG,
	SOURCE_SAVED,
	SOURCE_ADDED,
};

struct rule {
	char *text; /* [NAME=]SPEC, or for a removal a glob of names or SPECs. */
	bool removes;
	enum rule_source source;
	int64_t until_ns; /* Monotonic. 0: for good. */
	size_t removed;	  /* How many probes it removed when it was last applied. */
};

struct rules {
	VEC(struct rule) list;
};

void rules_free(struct rules *rules);
int rules_append(struct rules *rules, const char *text, bool removes, enum rule_source source,
		 int64_t until_ns);
void rules_delete(struct rules *rules, size_t index);
/* Puts the rules of this configuration in place of those of the last. */
int rules_configure(struct rules *rules, const struct config *config);
/* Deletes the earlier rules that the last one makes pointless, and returns how many. */
size_t rules_simplify(struct rules *rules);
/* Deletes those whose time is up, and returns whether there were any. */
bool rules_expire(struct rules *rules, int64_t now_ns);
/* When the next one runs out, or 0. */
int64_t rules_next_expiry(const struct rules *rules);

/* The saved rules, in the file `probes` of the state directory. A bad line is logged. */
int rules_load(struct rules *rules, const char *state_dir);
int rules_save(const struct rules *rules, const char *state_dir, struct error *error);
