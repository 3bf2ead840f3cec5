/* What differs between the protocols in which a profile is pushed. */
#pragma once

#include "cli/export/origin.h"
#include "cli/fleet/http.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define KEY_CHARACTERS ALPHANUMERIC "_."
#define SERVICE_CHARACTERS KEY_CHARACTERS "-/"

/* What the user says of every profile. */
struct tags {
	const char *service;  /* NULL: each container or unit is a service. */
	const json_t *labels; /* More labels, each "key=value". */
};

/* A profile has samples, and all have one origin. */
struct protocol {
	const char *name;
	const char *path;	/* Is added to the server's URL, unless it is there. */
	const char *headers[2]; /* They describe the body. The second may be NULL. */
	const char *advice;	/* For an answer that no such server gives. */
	/* What follows the path. May be NULL. */
	int (*write_query)(const struct tags *tags, const struct profile *profile, FILE *stream);
	/* It is compressed with gzip. */
	int (*write_body)(const struct tags *tags, struct profile *profile, FILE *stream);
	/* Leaves only the server's message in the body. True if a success is a refusal even so. */
	bool (*read_reply)(struct http_reply *reply);
};

extern const struct protocol pyroscope_protocol, otlp_protocol;
