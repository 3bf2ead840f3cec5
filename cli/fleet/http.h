/* POST over HTTP and HTTPS. It uses libcurl. */
#pragma once

#include "lib/error.h"

struct http;

struct http_reply {
	long status;
	int64_t retry_after_ns; /* 0 if the server named none. */
	char body[1024];	/* Its start, with a NUL. */
	size_t size;
	bool is_protobuf;
};

/* `ca_file` may be NULL, for the system's authorities. */
int http_new(const char *ca_file, struct http **ret, struct error *error);
void http_free(struct http *http);
DEFINE_CLEANUP(struct http *, http_free)

struct http_request {
	const char *url;
	const char *user, *secret; /* Basic with both, a bearer token with the second alone. */
	const char *headers[3];	   /* Each may be NULL. */
	const void *body;
	size_t size;
};

/*
 * 0 if the server answered, whatever it said. -EAGAIN if it could not be reached, so that another
 * try may work. Redirects are not followed, so the secret goes nowhere else.
 */
int http_post(struct http *http, const struct http_request *request, struct http_reply *ret,
	      struct error *error);
