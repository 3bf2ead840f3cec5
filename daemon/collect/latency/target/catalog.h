/* The tracepoints that the kernel has at one moment, and the pairs that their names suggest. */
#pragma once

#include "daemon/collect/latency/target/target.h"
#include "daemon/collect/tracefs.h"
#include "lib/error.h"
#include "lib/intern.h"

/* Two tracepoints of one subsystem, ready-made or found by their suffixes. */
struct pair {
	char system[EVENT_NAME_SIZE / 4], name[EVENT_NAME_SIZE / 4];
	const char *enter, *exit; /* NULL if it has programs of its own. */
	const char *keys; /* FIELD[=EXIT_FIELD],... NULL: the identifying fields that both have. */
	const char *fields; /* Those to keep as labels, beside the well-known. May be NULL. */
	enum hook hook;
	const char *about; /* Only a ready-made one has it. Its tracepoints may not exist yet. */
};

struct catalog {
	int tracefs; /* Borrowed. Negative if there is none, and then there are no events. */
	struct intern events; /* "SUB:EVENT" */
	VEC(struct pair) pairs;
};

int catalog_load(int tracefs, struct catalog *catalog);
void catalog_free(struct catalog *catalog);

/* `system` may be "". NULL if there is none. */
const struct pair *catalog_pair(const struct catalog *catalog, const char *system,
				const char *name);
/* Fails with -ENODEV if the tracepoint may come with a module, or else with -ENOENT. */
int catalog_format(const struct catalog *catalog, const char *system, const char *event,
		   struct event_format *ret, struct error *error);
/* Says why no pair has this name, with the same codes. */
int catalog_no_pair(const struct catalog *catalog, const char *system, const char *name,
		    struct error *error);
/* -ENODEV if a subsystem's module is not loaded. For a `system` of "", `name` begins with it. */
int catalog_check_module(const struct catalog *catalog, const char *system, const char *name,
			 struct error *error);

/* Changes when a module is loaded or unloaded. 0 on a kernel that has no modules. */
uint64_t modules_fingerprint(void);
