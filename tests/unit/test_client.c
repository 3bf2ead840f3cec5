/* The client against a scripted daemon: connections that are kept, closed and abandoned. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "cli/client/client.h"

/* It works in the client's own thread, each time that the client has waited a while. */
struct script {
	struct client *client;
	int listener, connection, connections;
	const char *const *replies; /* To the next call. NULL: that call is abandoned. */
};

static int serve(void *data)
{
	struct script *script = data;
	int fresh = accept4(script->listener, NULL, NULL, 0);
	char request[256];

	if (fresh >= 0) {
		closep(&script->connection);
		script->connection = fresh;
		script->connections++;
	}
	if (!script->replies)
		return -ECANCELED;
	if (recv(script->connection, request, sizeof(request), MSG_DONTWAIT) > 0)
		for (const char *const *reply = script->replies; *reply; reply++)
			send(script->connection, *reply, strlen(*reply) + 1, MSG_NOSIGNAL);
	return 0;
}

static int open_script(void **state)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct script *script = calloc(1, sizeof(*script));

	snprintf(address.sun_path, sizeof(address.sun_path), "%s/%d", getenv("TMPDIR") ?: "/tmp",
		 getpid());
	*script = (struct script){ .listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0),
				   .connection = -1 };
	*state = script;
	if (bind(script->listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(script->listener, 4) < 0 ||
	    client_new(address.sun_path, NULL, &script->client) < 0)
		return -1;
	client_on_wait(script->client, serve, script);
	return 0;
}

static int close_script(void **state)
{
	struct script *script = *state;

	unlink(client_socket(script->client));
	client_free(script->client);
	closep(&script->listener);
	closep(&script->connection);
	free(script);
	return 0;
}

static void expect_answer(struct script *script)
{
	static const char *const replies[] = { "{\"parameters\":{\"n\":7}}", NULL };
	json_auto_t *reply = NULL;
	struct error error = { 0 };

	script->replies = replies;
	assert_int_equal(client_call(script->client, "a.B", NULL, &reply, &error), 0);
	assert_int_equal(json_i64(reply, "n"), 7);
}

static void a_connection_is_kept_until_the_daemon_closes_it(void **state)
{
	struct script *script = *state;

	expect_answer(script);
	expect_answer(script);
	assert_int_equal(script->connections, 1);
	close(take_fd(&script->connection));
	expect_answer(script);
	assert_int_equal(script->connections, 2);
}

static void an_abandoned_call_leaves_nothing_for_the_next(void **state)
{
	struct script *script = *state;
	struct error error = { 0 };

	assert_int_equal(client_call(script->client, "a.B", NULL, NULL, &error), -ECANCELED);
	expect_answer(script);
	assert_int_equal(script->connections, 2);
}

static int add_up(void *data, const json_t *reply, struct error *error)
{
	*(int64_t *)data += json_i64(reply, "n");
	return 0;
}

static void a_stream_may_end_in_an_error(void **state)
{
	static const char *const replies[] = {
		"{\"parameters\":{\"n\":1},\"continues\":true}",
		"{\"parameters\":{\"n\":2},\"continues\":true}",
		"{\"error\":\"a.Limit\",\"parameters\":{\"message\":\"too much\"}}",
		NULL,
	};
	struct script *script = *state;
	struct error error = { 0 };
	int64_t sum = 0;

	script->replies = replies;
	assert_int_equal(client_stream(script->client, "a.B", NULL, add_up, &sum, NULL, &error),
			 -E2BIG);
	assert_int_equal(sum, 3);
	assert_string_equal(error.message, "too much");
	expect_answer(script);
	assert_int_equal(script->connections, 1);
}

#define SCRIPTED(test) cmocka_unit_test_setup_teardown(test, open_script, close_script)

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRIPTED(a_connection_is_kept_until_the_daemon_closes_it),
		SCRIPTED(an_abandoned_call_leaves_nothing_for_the_next),
		SCRIPTED(a_stream_may_end_in_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
