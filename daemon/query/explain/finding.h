/* What `explain` has found out about one incident. Its texts live as long as the query. */
#pragma once

#include "daemon/query/explain/incidents.h"

enum confidence {
	CONFIDENCE_LOW,
	CONFIDENCE_MEDIUM,
	CONFIDENCE_HIGH,
};

struct cause {
	const char *kind, *summary;
	uint32_t labels;	  /* Of the process, or 0. */
	uint32_t stack, function; /* A function's name, which is in the stack; or 0. */
	enum confidence confidence;
	const char *reason;	 /* For that confidence, as a clause. */
	enum signal_kind signal; /* Whose profile has the function. */
};

struct sentences {
	ARRAY(const char *) list;
};

/* The worst symptom's measure in equal steps. A value is NAN where nothing was recorded. */
struct chart {
	const char *title;
	int64_t since_ns, step_ns;
	ARRAY(double) values;
	double peak;
};

/* Turns a file's LABEL_LOCK into a path that the asker may see, or NULL. The caller frees it. */
struct path_source {
	char *(*find)(const void *data, const struct query *query, const char *lock);
	const void *data;
};

struct finding {
	struct incident incident;
	ARRAY(struct cause) causes; /* The likeliest first. There is always one. */
	struct sentences changes, evidence, ruled_out;
	struct chart chart;
	struct sentences next; /* Command lines. */
};
