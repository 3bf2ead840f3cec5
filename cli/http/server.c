#include "cli/http/server.h"

#include <fcntl.h>
#include <microhttpd.h>
#include <netdb.h>
#include <poll.h>

#include "lib/library.h"
#include "lib/units.h"

#define IDLE_SECONDS 30U
#define MAX_CLIENTS 64

struct http_server {
	struct http_service service;
	struct MHD_Daemon *daemon;
	struct MHD_Connection *clients[MAX_CLIENTS]; /* Oldest first. */
	size_t client_count;
};

DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo)

static void describe_address(int listen_fd, struct http_address *address)
{
	struct sockaddr_storage bound = { 0 };
	socklen_t length = sizeof(bound);
	char host[64] = "?", port[8] = "?";

	getsockname(listen_fd, (struct sockaddr *)&bound, &length);
	getnameinfo((struct sockaddr *)&bound, length, host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	snprintf(address->authority, sizeof(address->authority),
		 bound.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
	address->loopback = skip_prefix(host, "127.") || streq(host, "::1");
	address->everywhere = streq(host, "0.0.0.0") || streq(host, "::");
}

int http_listen(const char *address, struct http_address *ret, struct error *error)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	__cleanup(freeaddrinfop) struct addrinfo *found = NULL;
	const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
	int length = colon ? (int)(colon - address) : 0, bracket = length > 1 && *address == '[', r;
	__autoclose int fd = -1;
	uint64_t number = 0;
	char *host = ret->name;

	if (parse_u64(port, &number) < 0 || number > UINT16_MAX)
		return error_set(
			error, -EINVAL,
			"'%.64s' has no port; use one such as 9780, 0.0.0.0:9780 or [::1]:9780",
			address);
	snprintf(host, sizeof(ret->name), "%.*s", length - 2 * bracket, address + bracket);
	r = getaddrinfo(*host && !streq(host, "localhost") ? host : "127.0.0.1", port, &hints,
			&found);
	if (r != 0)
		return error_set(error, -EADDRNOTAVAIL, "cannot resolve '%s': %s", host,
				 gai_strerror(r));
	fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
		return error_set(error, errno == EADDRINUSE ? -EADDRINUSE : -EIO,
				 "cannot listen on %.64s: %m; choose another address", address);
	describe_address(fd, ret);
	return take_fd(&fd);
}

static int socket_of(struct MHD_Connection *connection)
{
	return LIBRARY(MHD_get_connection_info)(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
		->connect_fd;
}

const char *http_header(const struct http_request *request, const char *name)
{
	return LIBRARY(MHD_lookup_connection_value)(request->connection, MHD_HEADER_KIND, name);
}

const char *http_parameter(const struct http_request *request, const char *name)
{
	return LIBRARY(MHD_lookup_connection_value)(request->connection, MHD_GET_ARGUMENT_KIND,
						    name);
}

struct values {
	const char *name, **items;
	size_t count, size;
};

static enum MHD_Result add_value(void *data, enum MHD_ValueKind kind, const char *name,
				 const char *value)
{
	struct values *values = data;

	if (streq(name, values->name))
		values->items[values->count++] = value ?: "";
	return values->count < values->size ? MHD_YES : MHD_NO;
}

int http_parameters(const struct http_request *request, const char *name, const char **values,
		    size_t size)
{
	struct values found = { name, values, .size = size };

	LIBRARY(MHD_get_connection_values)
	(request->connection, MHD_GET_ARGUMENT_KIND, add_value, &found);
	if (found.count == size)
		return -E2BIG;
	values[found.count] = NULL;
	return 0;
}

bool http_abandoned(const struct http_request *request)
{
	struct pollfd peer = { .fd = socket_of(request->connection), .events = POLLRDHUP };

	return poll(&peer, 1, 0) > 0;
}

struct http_response http_text(unsigned int status, const char *text)
{
	return (struct http_response){ status, "text/plain; charset=utf-8", .text = strdup(text) };
}

static struct MHD_Response *body_of(const struct http_response *response)
{
	__cleanup(fclosep) FILE *file = response->file;
	struct MHD_Response *body = NULL;
	__autoclose int fd = file ? fcntl(fileno(file), F_DUPFD_CLOEXEC, 0) : -1;

	if (response->text)
		body = LIBRARY(MHD_create_response_from_buffer)(
			strlen(response->text), response->text, MHD_RESPMEM_MUST_FREE);
	else if (fd >= 0)
		body = LIBRARY(MHD_create_response_from_fd64)((uint64_t)lseek(fd, 0, SEEK_END), fd);
	if (body)
		take_fd(&fd);
	else
		free(response->text);
	return body;
}

static enum MHD_Result send_response(const struct http_server *server,
				     struct MHD_Connection *connection,
				     struct http_response response)
{
	struct MHD_Response *body = body_of(&response);
	__auto_type add_header = LIBRARY(MHD_add_response_header);
	enum MHD_Result result;

	if (!body)
		return MHD_NO;
	result = add_header(body, "Content-Type", response.type) &&
		 add_header(body, "X-Content-Type-Options", "nosniff") &&
		 add_header(body, "Allow", "GET, HEAD");
	for (const char *const *header = server->service.headers; header && *header; header += 2)
		result = result && add_header(body, header[0], header[1]);
	result = result && LIBRARY(MHD_queue_response)(connection, response.status, body);
	LIBRARY(MHD_destroy_response)(body);
	return result;
}

/* NOLINTBEGIN(readability-non-const-parameter): the library sets the signature. */
static enum MHD_Result on_request(void *data, struct MHD_Connection *connection, const char *path,
				  const char *method, const char *version, const char *upload,
				  size_t *upload_size, void **state)
/* NOLINTEND(readability-non-const-parameter) */
{
	const struct http_server *server = data;
	const struct http_request request = { method, path, connection };

	if (!streq(method, "GET") && !streq(method, "HEAD"))
		return send_response(server, connection,
				     http_text(MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET.\n"));
	return send_response(server, connection,
			     server->service.answer(server->service.data, &request));
}

static void forget_client(struct http_server *server, const struct MHD_Connection *connection)
{
	size_t kept = 0;

	for (size_t i = 0; i < server->client_count; i++)
		if (server->clients[i] != connection)
			server->clients[kept++] = server->clients[i];
	server->client_count = kept;
}

/*
 * The oldest client makes room for a new one, so that idle connections cannot keep others out.
 * Only the thread that accepts connections calls this.
 */
static void on_connection(void *data, struct MHD_Connection *connection, void **state,
			  enum MHD_ConnectionNotificationCode code)
{
	struct http_server *server = data;

	if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
		forget_client(server, connection);
		return;
	}
	if (server->client_count == MAX_CLIENTS) {
		shutdown(socket_of(server->clients[0]), SHUT_RDWR);
		forget_client(server, server->clients[0]);
	}
	server->clients[server->client_count++] = connection;
}

int http_server_start(int listen_fd, const struct http_service *service, struct http_server **ret,
		      struct error *error)
{
	__autofree struct http_server *server = calloc(1, sizeof(*server));
	int r = library_open("libmicrohttpd.so.12", "libmicrohttpd12", error);
	__autoclose int fd = listen_fd;

	if (r < 0 || !server)
		return r < 0 ? r : -ENOMEM;
	server->service = *service;
	server->daemon = LIBRARY(MHD_start_daemon)(
		MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC |
			(service->concurrent ? MHD_USE_THREAD_PER_CONNECTION : 0),
		0, NULL, NULL, on_request, server, MHD_OPTION_LISTEN_SOCKET, take_fd(&fd),
		MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_NOTIFY_CONNECTION,
		on_connection, server, MHD_OPTION_END);
	if (!server->daemon)
		return error_set(error, -EIO, "cannot start the HTTP server: %m");
	*ret = TAKE(server);
	return 0;
}

void http_server_stop(struct http_server *server)
{
	LIBRARY(MHD_stop_daemon)(server->daemon); /* It closes the socket. */
	free(server);
}
