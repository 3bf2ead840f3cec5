/* Ranks waits by their cause, and within each cause by process name and stack. */
#pragma once

#include "daemon/query/sums.h"

#define WAITS_KEYS                                                                                 \
	(WHO_LABELS | LABEL_BIT(LABEL_DURING) | LABEL_BIT(LABEL_LOCK) | LABEL_BIT(LABEL_RUNTIME))

struct waits_cause {
	uint32_t name;
	uint64_t count, ns, idle_ns;
	ARRAY(struct sample) stacks; /* The longest first. */
};

struct waits {
	struct sample_totals total;
	label_mask labels;		  /* Those that tell its stacks apart. */
	TABLE(struct waits_cause) causes; /* The longest first. */
};

/* `keys` are some of WAITS_KEYS, or 0 for the process name. */
int query_waits(struct query *query, label_mask keys, struct waits *waits, struct error *error);
