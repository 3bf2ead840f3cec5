/* An HTTP server for the metrics and for the page. This is the only user of libmicrohttpd. */
#pragma once

#include "lib/error.h"

struct http_server;
struct MHD_Connection;

/* Its strings last until the handler returns. */
struct http_request {
	const char *method, *path;
	struct MHD_Connection *connection;
};

/* The body is `text`, or else the whole of the open `file`. The server frees or closes it. */
struct http_response {
	unsigned int status;
	const char *type;
	char *text;
	FILE *file;
};

struct http_service {
	/* A response with no body, as when memory has run out, closes the connection. */
	struct http_response (*answer)(void *data, const struct http_request *request);
	void *data;
	bool concurrent; /* Each connection has a thread. Otherwise one thread serves all. */
	const char *const *headers; /* For every response: a name, a value, and so on until NULL. */
};

/* Where a server listens. */
struct http_address {
	char name[256];	    /* The host as it was given, or "". */
	char authority[80]; /* In numbers, for a URL: "127.0.0.1:9780" or "[::1]:9780". */
	bool loopback;
	bool everywhere; /* On all of the machine's addresses, so `authority` leads nowhere. */
};

/*
 * `address` is "PORT", ":PORT", "HOST:PORT" or "[IPV6]:PORT"; with no host it means loopback.
 * Returns a descriptor, or -EADDRINUSE if the port is taken.
 */
int http_listen(const char *address, struct http_address *ret, struct error *error);
/* Takes over the descriptor. */
int http_server_start(int listen_fd, const struct http_service *service, struct http_server **ret,
		      struct error *error);
/* Waits for the handlers that are running. */
void http_server_stop(struct http_server *server);
DEFINE_CLEANUP(struct http_server *, http_server_stop)

/* NULL if the request has none. */
const char *http_header(const struct http_request *request, const char *name);
/* The values of one parameter of the URL, in order, and then NULL. -E2BIG if they do not fit. */
int http_parameters(const struct http_request *request, const char *name, const char **values,
		    size_t size);
/* The first of them, or NULL. */
const char *http_parameter(const struct http_request *request, const char *name);
/* Whether the client has hung up, or the server is stopping. */
bool http_abandoned(const struct http_request *request);

/* A response with a copy of some plain text. */
struct http_response http_text(unsigned int status, const char *text);
