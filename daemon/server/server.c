#include "daemon/server/server.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#include "daemon/server/dispatch.h"
#include "lib/varlink.h"

/* The number of connections follows `memory`, between these. */
#define FEWEST_CLIENTS 32
#define MOST_CLIENTS 128
#define MAX_REQUEST_BYTES (64 * KIB)
/* Parsed, a request can take eighty times its length, so long ones wait unparsed for a turn. */
#define LONG_REQUEST_BYTES KIB
#define MOST_LONG_REQUESTS 2

struct client {
	TAILQ_ENTRY(client) link; /* Least recently active first. */
	struct server *server;
	struct connection connection;
	sd_event_source *source;
	struct varlink_input input;
	bool held_back; /* What it has sent is long, and is neither parsed nor added to. */

	/* While a request runs, the loop leaves the socket to its thread. */
	bool busy, is_long;
	pthread_t thread;
	json_t *message;
	int result;
	atomic_bool finished;
};

struct server {
	sd_event *event;
	const struct listener *listener;
	const struct services *services;
	sd_event_source *accept_source, *done_source;
	int done_fd;
	struct query_turns turns;
	TAILQ_HEAD(, client) clients;
	size_t client_count, client_limit, long_requests;

	pthread_mutex_t cpu_lock;
	VEC(clockid_t) clocks; /* Of the main thread, and of the requests that run. */
	uint64_t cpu_ns;       /* Of those that have ended. */
};

static void client_free(struct client *client)
{
	TAILQ_REMOVE(&client->server->clients, client, link);
	client->server->client_count--;
	sd_event_source_disable_unref(client->source);
	close(client->connection.fd);
	varlink_input_free(&client->input);
	json_decref(client->message);
	free(client);
}

uint64_t server_cpu_ns(struct server *server)
{
	uint64_t total;

	pthread_mutex_lock(&server->cpu_lock);
	total = server->cpu_ns;
	vec_foreach(clock, &server->clocks)
		total += (uint64_t)clock_ns(*clock);
	pthread_mutex_unlock(&server->cpu_lock);
	return total;
}

static void *run_request(void *argument)
{
	struct client *client = argument;
	struct server *server = client->server;
	clockid_t own = CLOCK_THREAD_CPUTIME_ID;

	pthread_setname_np(pthread_self(), "profd-request");
	pthread_getcpuclockid(pthread_self(), &own);
	pthread_mutex_lock(&server->cpu_lock);
	server->clocks.items[server->clocks.count++] = own; /* There is room for every client. */
	pthread_mutex_unlock(&server->cpu_lock);

	client->result = dispatch(&client->connection, client->message);

	pthread_mutex_lock(&server->cpu_lock);
	server->cpu_ns += (uint64_t)clock_ns(own);
	vec_foreach(clock, &server->clocks)
		if (*clock == own)
			*clock = server->clocks.items[--server->clocks.count];
	pthread_mutex_unlock(&server->cpu_lock);
	client->finished = true;
	eventfd_write(server->done_fd, 1);
	return NULL;
}

/* Starts the next request, if one has come whole. May free the client. */
static void client_advance(struct client *client)
{
	size_t unparsed = client->input.bytes.count - client->input.start;
	struct server *server = client->server;
	int fd = client->connection.fd, r = 0;

	client->is_long = unparsed > LONG_REQUEST_BYTES;
	client->held_back = client->is_long && server->long_requests == MOST_LONG_REQUESTS;
	if (!client->held_back)
		r = varlink_next(&client->input, &client->message);
	if (r > 0) {
		client->finished = false;
		client->busy = pthread_create(&client->thread, NULL, run_request, client) == 0;
		server->long_requests += client->busy && client->is_long;
		if (!client->busy)
			r = -EAGAIN;
	}
	/* A hang-up is always reported, and that alone is wanted during a request. */
	if (r >= 0) {
		sd_event_source_set_io_events(client->source,
					      client->busy || client->held_back ? 0 : EPOLLIN);
		return;
	}
	if (r == -EMSGSIZE)
		dispatch_refusal(fd, -E2BIG, "the request is longer than the limit of 64 KB");
	else if (r == -EBADMSG)
		dispatch_refusal(fd, -EINVAL,
				 "the request is not one JSON object, or nests more than 32 deep");
	else
		dispatch_refusal(fd, r, "the daemon is out of memory or threads; try again");
	client_free(client);
}

static int on_client(sd_event_source *source, int fd, uint32_t events, void *data)
{
	struct client *client = data;
	ssize_t got;

	if (client->busy) {
		if (!(events & (EPOLLHUP | EPOLLERR)))
			return 0;
		/* One who asked for no reply need not stay. */
		client->connection.cancelled = !json_flag(client->message, "oneway");
		return sd_event_source_set_enabled(source, SD_EVENT_OFF);
	}
	got = client->held_back ? 0 : varlink_read(&client->input, fd);
	if (got > 0)
		client_advance(client);
	else if (got != -EAGAIN && got != -EINTR)
		client_free(client);
	return 0;
}

static int on_done(sd_event_source *source, int fd, uint32_t events, void *data)
{
	struct server *server = data;
	eventfd_t ignored;

	eventfd_read(fd, &ignored);
	for (struct client *client = TAILQ_FIRST(&server->clients), *next; client; client = next) {
		next = TAILQ_NEXT(client, link);
		if (!client->busy || !client->finished)
			continue;
		pthread_join(client->thread, NULL);
		client->busy = false;
		server->long_requests -= client->is_long;
		json_decref(TAKE(client->message));
		if (client->result < 0 || client->connection.cancelled) {
			client_free(client);
			continue;
		}
		TAILQ_REMOVE(&server->clients, client, link);
		TAILQ_INSERT_TAIL(&server->clients, client, link);
		sd_event_source_set_enabled(client->source, SD_EVENT_ON);
		client->held_back = true; /* Behind those that were held back already. */
	}
	for (struct client *client = TAILQ_FIRST(&server->clients), *next; client; client = next) {
		next = TAILQ_NEXT(client, link);
		if (client->held_back)
			client_advance(client);
	}
	return 0;
}

/* Idle connections must not keep others out, so the one that was idle longest gives way. */
static bool make_room(struct server *server)
{
	struct client *client;

	if (server->client_count < server->client_limit)
		return true;
	TAILQ_FOREACH(client, &server->clients, link) {
		if (client->busy || client->held_back)
			continue;
		client_free(client);
		return true;
	}
	return false;
}

static int on_accept(sd_event_source *source, int listen_fd, uint32_t events, void *data)
{
	__autoclose int fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	__autofree struct client *client = NULL;
	socklen_t size = sizeof(struct ucred);
	struct server *server = data;
	struct connection *connection;

	if (fd < 0) {
		if (errno == EMFILE || errno == ENFILE || errno == ENOMEM)
			usleep(50000); /* The connection is still queued: do not spin on it. */
		return 0;
	}
	if (!make_room(server)) {
		struct error error;

		error_format(&error, "the daemon is serving its limit of %zu clients; try again",
			     server->client_limit);
		dispatch_refusal(fd, -E2BIG, error.message);
		return 0;
	}
	client = calloc(1, sizeof(*client));
	if (!client)
		return 0;
	connection = &client->connection;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &connection->peer, &size) < 0 ||
	    sd_event_add_io(server->event, &client->source, fd, EPOLLIN, on_client, client) < 0)
		return 0;
	connection->admitted = listener_admits(server->listener, fd, &connection->peer);
	connection->services = server->services;
	connection->turns = &server->turns;
	connection->fd = take_fd(&fd);
	client->server = server;
	client->input.limit = MAX_REQUEST_BYTES;
	TAILQ_INSERT_TAIL(&server->clients, client, link);
	server->client_count++;
	client = NULL;
	return 0;
}

int server_new(sd_event *event, const struct listener *listener, const struct services *services,
	       struct server **ret)
{
	struct server *server = malloc(sizeof(*server));
	int r;

	if (!server)
		return -ENOMEM;
	*server = (struct server){
		.event = event,
		.listener = listener,
		.services = services,
		.client_limit = CLAMP(config_scale(services->config, MOST_CLIENTS), FEWEST_CLIENTS,
				      MOST_CLIENTS),
		.done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.cpu_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	TAILQ_INIT(&server->clients);
	query_turns_init(&server->turns, services->config);
	r = vec_reserve(&server->clocks, server->client_limit + 1);
	if (r >= 0) /* The main thread does little but accept and read requests. */
		r = -pthread_getcpuclockid(pthread_self(),
					   &server->clocks.items[server->clocks.count++]);
	if (r >= 0)
		r = sd_event_add_io(event, &server->done_source, server->done_fd, EPOLLIN, on_done,
				    server);
	if (r >= 0)
		r = sd_event_add_io(event, &server->accept_source, listener->fd, EPOLLIN, on_accept,
				    server);
	if (r < 0) {
		server_free(server);
		return r;
	}
	*ret = server;
	return 0;
}

void server_stop(struct server *server)
{
	struct client *client;

	server->accept_source = sd_event_source_disable_unref(server->accept_source);
	server->done_source = sd_event_source_disable_unref(server->done_source);
	TAILQ_FOREACH(client, &server->clients, link) {
		client->connection.cancelled = true;
		shutdown(client->connection.fd, SHUT_RDWR);
	}
	for (struct client *next = TAILQ_FIRST(&server->clients); (client = next);) {
		next = TAILQ_NEXT(client, link);
		if (client->busy)
			pthread_join(client->thread, NULL);
		client_free(client);
	}
}

void server_free(struct server *server)
{
	if (!server)
		return;
	server_stop(server);
	closep(&server->done_fd);
	vec_free(&server->clocks);
	free(server);
}
