/* The client's side of the socket. */
#include "cli/client/client.h"

#include <poll.h>

#include "cli/client/private_daemon.h"
#include "cli/client/progress.h"
#include "lib/varlink.h"

#define REPLY_MAX (512 * MIB)
#define SEND_TIMEOUT_MS 10000
#define WAIT_STEP_MS 100

struct client {
	char *socket, *file;
	struct private_daemon *daemon;
	const struct private_daemon *borrowed; /* Another client's, in place of `daemon`. */
	int fd;
	struct varlink_input input;
	int (*waiting)(void *data);
	void *waiting_data;
};

/* One call that is under way. */
struct call {
	struct client *client;
	struct progress progress;
	int64_t asked_ns; /* When `waiting` last was. */
	uint64_t received;
	struct error *error;
};

int client_new(const char *socket, const char *file, struct client **ret)
{
	__cleanup(client_freep) struct client *client = calloc(1, sizeof(*client));

	if (!client)
		return -ENOMEM;
	client->fd = -1;
	client->input.limit = REPLY_MAX;
	if (!socket)
		socket = getenv("PROFD_SOCKET");
	if (file)
		client->file = strdup(file);
	else
		client->socket = strdup(socket && *socket ? socket : DEFAULT_SOCKET);
	if (!client->file && !client->socket)
		return -ENOMEM;
	*ret = TAKE(client);
	return 0;
}

int client_new_beside(const struct client *first, struct client **ret)
{
	int r = client_new(first->socket, first->file, ret);

	if (r == 0)
		(*ret)->borrowed = first->daemon;
	return r;
}

/* This cancels the connection's query. The next call opens another. */
static void client_disconnect(struct client *client)
{
	closep(&client->fd);
	client->fd = -1;
	varlink_input_free(&client->input);
}

void client_free(struct client *client)
{
	if (!client)
		return;
	client_disconnect(client);
	private_daemon_free(client->daemon);
	free(client->socket);
	free(client->file);
	free(client);
}

void client_on_wait(struct client *client, int (*waiting)(void *data), void *data)
{
	client->waiting = waiting;
	client->waiting_data = data;
}

const char *client_socket(const struct client *client)
{
	return client->socket;
}

static int explain_no_connection(const char *path, int code, struct error *error)
{
	if (code == -EACCES || code == -EPERM)
		return error_set(error, -EACCES,
				 "no permission to use %s; run as root, or join the group profd "
				 "('sudo usermod -aG profd $USER', then log in again)",
				 path);
	if (code != -ENOENT && code != -ECONNREFUSED)
		return error_set(error, -ENOTCONN, "cannot connect to profd at %s: %s", path,
				 strerror(-code));
	return error_set(error, -ENOTCONN, "profd is not running: nothing listens on %s; %s", path,
			 streq(path, DEFAULT_SOCKET)
				 ? "start it with 'sudo systemctl enable --now profd'"
				 : "start it, or check --socket and PROFD_SOCKET");
}

static int client_connect(struct client *client, struct error *error)
{
	struct pollfd idle = { .fd = client->fd, .events = POLLIN };
	int fd;

	/* Between calls the daemon says nothing, unless it is closing the connection. */
	if (client->fd >= 0 && poll(&idle, 1, 0) == 0)
		return 0;
	client_disconnect(client);
	if (client->borrowed) {
		fd = private_daemon_connect_again(client->borrowed);
		if (fd < 0)
			fd = private_daemon_explain_end(NULL, client->file, error);
	} else if (client->file) {
		fd = private_daemon_connect(&client->daemon, client->file, error);
	} else {
		fd = varlink_connect(client->socket);
		if (fd < 0)
			fd = explain_no_connection(client->socket, fd, error);
	}
	client->fd = MAX(fd, -1);
	return MIN(fd, 0);
}

static int went_away(const struct call *call)
{
	if (call->client->file)
		return private_daemon_explain_end(TAKE(call->client->daemon), call->client->file,
						  call->error);
	return error_set(
		call->error, -ENOTCONN,
		"profd closed the connection before it answered; see 'journalctl -u profd'");
}

static int pass_time(struct call *call, bool interrupted)
{
	struct client *client = call->client;
	int64_t now = clock_ns(CLOCK_MONOTONIC);

	if (!client->waiting) {
		if (call->received < MIB)
			progress_show(&call->progress, "Waiting for profd");
		else
			progress_show(&call->progress, "Received %.0f MB",
				      (double)call->received / MIB);
		return 0;
	}
	if (!interrupted && now - call->asked_ns < WAIT_STEP_MS * NS_PER_MS)
		return 0;
	call->asked_ns = now;
	return client->waiting(client->waiting_data);
}

static int receive(struct call *call, json_t **ret)
{
	struct client *client = call->client;
	int r;

	while ((r = varlink_next(&client->input, ret)) == 0) {
		struct pollfd readable = { .fd = client->fd, .events = POLLIN };
		int ready = poll(&readable, 1, WAIT_STEP_MS);
		ssize_t got;

		r = pass_time(call, ready < 0);
		if (r < 0)
			return r;
		if (ready <= 0)
			continue;
		got = varlink_read(&client->input, client->fd);
		if (got == -ENOMEM)
			return -ENOMEM;
		if (got <= 0 && got != -EINTR)
			return went_away(call);
		call->received += (uint64_t)MAX(got, 0);
	}
	if (r < 0)
		return error_set(call->error, -EPROTO,
				 "the program on this socket does not answer as profd does: %s",
				 strerror(-r));
	return 0;
}

static int read_failure(const json_t *message, const char *method, struct error *error)
{
	static const struct {
		const char *name;
		int code;
	} kinds[] = {
		{ ".Invalid", -EINVAL },
		{ ".Denied", -EPERM },
		{ ".NotFound", -ENOENT },
		{ ".Limit", -E2BIG },
	};
	const char *name = json_text(message, "error");
	const char *text = json_text(json_object_get(message, "parameters"), "message");
	int code = -EIO;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (has_suffix(name, kinds[i].name))
			code = kinds[i].code;
	if (*text)
		return error_set(error, code, "%s", text);
	if (has_suffix(name, "MethodNotFound") || has_suffix(name, "InterfaceNotFound"))
		return error_set(error, code,
				 "the running profd does not know %s; restart it after an upgrade",
				 method);
	return error_set(error, code, "profd answered %s", name);
}

static int send_call(struct call *call, const char *method, const json_t *parameters, bool more)
{
	json_auto_t *message = json_pack("{ss sO*}", "method", method, "parameters", parameters);
	int r;

	if (!message || (more && json_put(message, "more", json_true()) < 0))
		return -ENOMEM;
	r = client_connect(call->client, call->error);
	if (r < 0)
		return r;
	r = varlink_send(call->client->fd, message, SEND_TIMEOUT_MS);
	/* A daemon that turns a client away says why before it closes, and that is still to be
	 * read. */
	if (r == -EPIPE || r == -ECONNRESET)
		return 0;
	return r == -ETIMEDOUT ? went_away(call) : r;
}

int client_stream(struct client *client, const char *method, const json_t *parameters,
		  client_reply_fn each, void *data, json_t **ret, struct error *error)
{
	struct call call = { client, .asked_ns = clock_ns(CLOCK_MONOTONIC), .error = error };
	int r = send_call(&call, method, parameters, each);
	bool last = false;

	while (r >= 0 && !last) {
		json_auto_t *message = NULL;
		json_t *reply;

		r = receive(&call, &message);
		if (r < 0)
			break;
		reply = json_object_get(message, "parameters");
		last = !json_flag(message, "continues");
		if (json_object_get(message, "error")) {
			r = read_failure(message, method, error);
		} else if (!last && each) {
			r = each(data, reply, error);
		} else if (last && ret) {
			*ret = json_is_object(reply) ? json_incref(reply) : json_object();
			r = *ret ? 0 : -ENOMEM;
		}
	}
	progress_clear(&call.progress);
	if (!last)
		client_disconnect(client);
	return MIN(r, 0);
}

int client_call(struct client *client, const char *method, const json_t *parameters, json_t **ret,
		struct error *error)
{
	return client_stream(client, method, parameters, NULL, NULL, ret, error);
}
