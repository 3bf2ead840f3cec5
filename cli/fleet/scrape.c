#include "cli/fleet/scrape.h"

#include <microhttpd.h>
#include <netdb.h>

#include "cli/fleet/stop.h"
#include "lib/library.h"
#include "lib/log.h"
#include "lib/units.h"

#define IDLE_SECONDS 30U
#define MAX_CLIENTS 64

struct scraper {
	scrape_fn scrape;
	void *data;
	struct MHD_Connection *clients[MAX_CLIENTS]; /* Oldest first. */
	size_t client_count;
};

DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo)

/* Returns a descriptor. */
static int listen_on(const char *address, struct error *error)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	__cleanup(freeaddrinfop) struct addrinfo *found = NULL;
	const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
	int length = colon ? (int)(colon - address) : 0, bracket = length > 1 && *address == '[', r;
	__autoclose int fd = -1;
	uint64_t number = 0;
	char host[256];

	if (parse_u64(port, &number) < 0 || number > UINT16_MAX)
		return error_set(
			error, -EINVAL,
			"'%.64s' has no port; use one such as 9780, 0.0.0.0:9780 or [::1]:9780",
			address);
	snprintf(host, sizeof(host), "%.*s", length - 2 * bracket, address + bracket);
	r = getaddrinfo(*host && !streq(host, "localhost") ? host : "127.0.0.1", port, &hints,
			&found);
	if (r != 0)
		return error_set(error, -EADDRNOTAVAIL, "cannot resolve '%s': %s", host,
				 gai_strerror(r));
	fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
		return error_set(error, -EIO, "cannot listen on %.64s: %m; choose another address",
				 address);
	return take_fd(&fd);
}

static void log_address(int listen_fd)
{
	struct sockaddr_storage address = { 0 };
	socklen_t length = sizeof(address);
	char host[64] = "?", port[8] = "?";
	bool six;

	getsockname(listen_fd, (struct sockaddr *)&address, &length);
	getnameinfo((struct sockaddr *)&address, length, host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	six = address.ss_family == AF_INET6;
	log_info("serving http://%s%s%s:%s/metrics", six ? "[" : "", host, six ? "]" : "", port);
}

static enum MHD_Result reply(struct MHD_Connection *connection, unsigned int status,
			     const char *body)
{
	struct MHD_Response *response = LIBRARY(MHD_create_response_from_buffer)(
		strlen(body), (void *)body, MHD_RESPMEM_MUST_COPY);
	__auto_type add_header = LIBRARY(MHD_add_response_header);
	enum MHD_Result result;

	if (!response)
		return MHD_NO;
	add_header(response, "Content-Type",
		   status == MHD_HTTP_OK ? "text/plain; version=0.0.4; charset=utf-8"
					 : "text/plain; charset=utf-8");
	add_header(response, "X-Content-Type-Options", "nosniff");
	add_header(response, "Allow", "GET, HEAD");
	result = LIBRARY(MHD_queue_response)(connection, status, response);
	LIBRARY(MHD_destroy_response)(response);
	return result;
}

/* NOLINTBEGIN(readability-non-const-parameter): the library sets the signature. */
static enum MHD_Result answer(void *data, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *upload,
			      size_t *upload_size, void **state)
/* NOLINTEND(readability-non-const-parameter) */
{
	const struct scraper *scraper = data;
	struct error error = { 0 };
	__autofree char *body = NULL;
	FILE *stream;
	size_t size;
	int r;

	if (!streq(method, "GET") && !streq(method, "HEAD"))
		return reply(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET.\n");
	if (!streq(path, "/metrics"))
		return reply(connection, MHD_HTTP_NOT_FOUND, "profd's metrics are at /metrics.\n");
	stream = open_memstream(&body, &size);
	r = stream ? scraper->scrape(scraper->data, stream, &error) : -ENOMEM;
	if (stream && fclose(stream) != 0)
		r = -ENOMEM;
	if (r < 0)
		return reply(connection, MHD_HTTP_SERVICE_UNAVAILABLE, error_text(&error, r));
	return reply(connection, MHD_HTTP_OK, body);
}

static void forget_client(struct scraper *scraper, const struct MHD_Connection *connection)
{
	size_t kept = 0;

	for (size_t i = 0; i < scraper->client_count; i++)
		if (scraper->clients[i] != connection)
			scraper->clients[kept++] = scraper->clients[i];
	scraper->client_count = kept;
}

/* The oldest client makes room for a new one, so that idle connections cannot delay a scrape. */
static void on_connection(void *data, struct MHD_Connection *connection, void **state,
			  enum MHD_ConnectionNotificationCode code)
{
	struct scraper *scraper = data;

	if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
		forget_client(scraper, connection);
		return;
	}
	if (scraper->client_count == MAX_CLIENTS) {
		const union MHD_ConnectionInfo *oldest = LIBRARY(MHD_get_connection_info)(
			scraper->clients[0], MHD_CONNECTION_INFO_CONNECTION_FD);

		shutdown(oldest->connect_fd, SHUT_RDWR);
		forget_client(scraper, scraper->clients[0]);
	}
	scraper->clients[scraper->client_count++] = connection;
}

int scrape_serve(const char *address, int stop_fd, scrape_fn scrape, void *data,
		 struct error *error)
{
	int r = library_open("libmicrohttpd.so.12", "libmicrohttpd12", error);
	int fd = r < 0 ? r : listen_on(address, error);
	struct scraper scraper = { scrape, .data = data };
	struct MHD_Daemon *server;

	if (fd < 0)
		return fd;
	server = LIBRARY(MHD_start_daemon)(
		MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, &scraper,
		MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS,
		MHD_OPTION_NOTIFY_CONNECTION, on_connection, &scraper, MHD_OPTION_END);
	if (!server)
		return error_set(error, -EIO, "cannot start the HTTP server: %m");
	log_address(fd);
	while (stop_sleep(stop_fd, NS_PER_DAY) == 0)
		continue;
	LIBRARY(MHD_stop_daemon)(server); /* It closes the socket. */
	return 0;
}
