#include "cli/web/site.h"

#include <fcntl.h>

#include "cli/client/snapshot.h"
#include "cli/export/report_signal.h"
#include "cli/export/stacks.h"
#include "cli/web/answer.h"
#include "cli/web/saved.h"

#define HTML "text/html; charset=utf-8"
#define JSON "application/json"
/* More than a screen has pixels across, so a preview looks like the whole. */
#define PREVIEW_STACKS 5000

/* One request, with a connection of its own to the daemon. */
struct call {
	struct cli cli;
	const struct http_request *request;
	const char *words[ANSWER_MAX_WORDS + 1];      /* The parameter "arg". */
	const char *view_words[ANSWER_MAX_WORDS + 1]; /* The parameter "view". */
	struct error error;
};

/* Takes over `json`. */
static int write_json(json_t *json, FILE *body)
{
	json_auto_t *owned = json;

	return owned && json_dumpf(owned, body, JSON_COMPACT) == 0 ? 0 : -ENOMEM;
}

static int write_page(struct call *call, FILE *body)
{
	html_write_live(body);
	return 0;
}

static int write_style(struct call *call, FILE *body)
{
	html_write_style(body);
	return 0;
}

static int write_script(struct call *call, FILE *body)
{
	html_write_script(body);
	return 0;
}

/* Nothing but a query tells the machine's name, so this asks for the last moment recorded. */
static int fetch_header(struct call *call, int64_t end_ns, json_t **ret)
{
	json_auto_t *parameters = json_pack("{s{sI sI} s[s] si}", "query", "since_ns",
					    (json_int_t)MAX(end_ns - NS_PER_SEC, 1), "until_ns",
					    (json_int_t)end_ns, "sort", "dso", "limit", 1);

	if (!parameters)
		return -ENOMEM;
	return client_call(call->cli.client, "io.profd.profile.Top", parameters, ret, &call->error);
}

static int write_about(struct call *call, FILE *body)
{
	const char *file = cli_value(&call->cli, "file"), *socket = cli_value(&call->cli, "socket");
	json_auto_t *status = NULL, *header = NULL, *about = NULL;
	int r = client_call(call->cli.client, "io.profd.daemon.Status", NULL, &status,
			    &call->error);
	const json_t *store = json_object_get(status, "store");
	/* A whole millisecond that has not passed yet would be a window in the future. */
	int64_t end = clock_ns(CLOCK_REALTIME) / NS_PER_MS * NS_PER_MS;
	int64_t start = json_i64(store, "since_ns") ?: end - json_i64(status, "uptime_ns");

	if (!json_flag(status, "collecting"))
		end = json_i64(store, "until_ns") ?: end;
	if (r == 0)
		r = fetch_header(call, end, &header);
	if (r < 0)
		return r;
	about = report_about(header, start, end);
	if (json_object_update_new(about, json_pack("{sO so so so}", "status", status, "file",
						    json_clean_string(file ?: ""), "socket",
						    json_clean_string(socket ?: ""), "options",
						    answer_options(call->cli.commands))) < 0)
		return -ENOMEM;
	return write_json(TAKE(about), body);
}

static int write_answer(struct call *call, FILE *body)
{
	json_t *answer = NULL;
	int r = answer_command(&call->cli, NULL, call->words, &answer, &call->error);

	return r < 0 ? r : write_json(answer, body);
}

static int write_stacks(struct call *call, FILE *body)
{
	__cleanup(profile_free) struct profile profile = { 0 };
	json_auto_t *query = NULL;
	int r = answer_query(call->words, &query, &call->error);
	const struct profile_request request = {
		query,
		http_parameter(call->request, "merged") ? 0 : STACKS_LABELS,
		.inlined = true,
		.name_scripts = true,
		.preview = http_parameter(call->request, "preview") ? PREVIEW_STACKS : 0,
	};

	if (r == 0)
		r = profile_fetch(call->cli.client, &request, &profile, &call->error);
	return r < 0 ? r : write_json(report_signal(&profile), body);
}

static int write_saved_page(struct call *call, FILE *body)
{
	__cleanup(report_free) struct report report = { 0 };
	json_auto_t *query = NULL;
	int r = answer_query(call->words, &query, &call->error);

	if (r == 0)
		r = saved_page_fetch(&call->cli, query, call->view_words,
				     http_parameter(call->request, "opening"), &report,
				     &call->error);
	return r < 0 ? r : html_write(&report, body);
}

static int write_snapshot(struct call *call, FILE *body)
{
	json_auto_t *query = NULL, *reply = NULL;
	int r = answer_query(call->words, &query, &call->error);

	return r < 0 ? r : snapshot_fetch(call->cli.client, query, body, &reply, &call->error);
}

static const struct route {
	const char *path, *type;
	int (*write)(struct call *call, FILE *body);
	bool public; /* It needs no secret, since it is the same on every machine. */
	bool large;  /* It is put together on disk, not in memory. */
} routes[] = {
	{ "/", HTML, write_page, .public = true },
	{ "/page.css", "text/css; charset=utf-8", write_style, .public = true },
	{ "/page.js", "text/javascript; charset=utf-8", write_script, .public = true },
	{ "/api/about", JSON, .write = write_about },
	{ "/api/answer", JSON, .write = write_answer },
	{ "/api/stacks", JSON, .write = write_stacks },
	{ "/api/page", HTML, write_saved_page, .large = true },
	{ "/api/snapshot", "application/octet-stream", write_snapshot, .large = true },
};

static int run_route(const struct route *route, struct call *call, FILE *body)
{
	uint64_t failures = json_failed_allocations();
	int r = route->write(call, body);

	return json_failed_allocations() == failures ? r : -ENOMEM;
}

static int respond_from_disk(const struct route *route, struct call *call,
			     struct http_response *response)
{
	const char *directory = getenv("TMPDIR") ?: "/var/tmp";
	__autoclose int fd = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	__cleanup(fclosep) FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
	int r = 0;

	if (file) {
		take_fd(&fd);
		r = run_route(route, call, file);
	}
	if (!file || ferror(file) || fflush(file) != 0)
		return error_set(&call->error, -EIO,
				 "cannot write a temporary file in %s: %m; set TMPDIR", directory);
	if (r == 0)
		response->file = TAKE(file);
	return r;
}

static int respond_from_memory(const struct route *route, struct call *call,
			       struct http_response *response)
{
	__autofree char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);
	int r = stream ? run_route(route, call, stream) : -ENOMEM;

	if (stream && fclose(stream) != 0)
		return -ENOMEM;
	if (r == 0)
		response->text = TAKE(text);
	return r;
}

/* The page drops a request that it no longer needs, and the daemon then drops its query. */
static int still_wanted(void *data)
{
	const struct call *call = data;

	return http_abandoned(call->request) ? -ECANCELED : 0;
}

static unsigned int status_of(int code)
{
	switch (code) {
	case -ENOTCONN:
		return 503;
	case -EPERM:
	case -EACCES:
		return 403;
	case -ENOENT:
		return 404;
	case -EINVAL:
	case -E2BIG:
		return 400;
	default:
		return 500;
	}
}

static struct http_response respond(const struct site *site, const struct route *route,
				    const struct http_request *request)
{
	struct http_response response = { 200, .type = route->type };
	__cleanup(client_freep) struct client *client = NULL;
	struct call call = { *site->cli, .request = request };
	int r;

	if (http_parameters(request, "arg", call.words, ARRAY_SIZE(call.words)) < 0 ||
	    http_parameters(request, "view", call.view_words, ARRAY_SIZE(call.view_words)) < 0)
		return http_text(400, "the command line has too many words");
	r = client_new_beside(site->cli->client, &client);
	if (r == 0) {
		client_on_wait(client, still_wanted, &call);
		call.cli.client = client;
		r = (route->large ? respond_from_disk : respond_from_memory)(route, &call,
									     &response);
	}
	return r < 0 ? http_text(status_of(r), error_text(&call.error, r)) : response;
}

/*
 * The secret comes in the printed address, and from then on in a header. A cookie would also go to
 * other users' servers on this machine, since cookies ignore the port.
 */
static struct http_response answer(void *data, const struct http_request *request)
{
	const struct site *site = data;
	const struct route *route = routes;
	const char *secret;

	if (!guard_allows_site(&site->guard, http_header(request, "Host"),
			       http_header(request, "Origin")))
		return http_text(403, "This request is for another site, or from one. "
				      "Open the address that 'profctl web' printed.\n");
	while (route < routes + ARRAY_SIZE(routes) && !streq(route->path, request->path))
		route++;
	if (route == routes + ARRAY_SIZE(routes))
		return http_text(404, "There is no such page.\n");
	secret = route->public
			 ? http_parameter(request, "secret")
			 : skip_prefix(http_header(request, "Authorization") ?: "", "Bearer ");
	if ((secret || !route->public) && !guard_is_secret(&site->guard, secret))
		return http_text(401, "The secret is missing or out of date. "
				      "Open the address that 'profctl web' printed.\n");
	return respond(site, route, request);
}

struct http_service site_service(struct site *site)
{
	/* clang-format off */
	static const char *const headers[] = {
		"Content-Security-Policy",
		("default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
		 "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
		 "require-trusted-types-for 'script'"),
		"Cross-Origin-Opener-Policy", "same-origin",
		"Cross-Origin-Resource-Policy", "same-origin",
		"Referrer-Policy", "no-referrer",
		"Cache-Control", "no-store",
		NULL,
	};
	/* clang-format on */

	return (struct http_service){ answer, site, .concurrent = true, .headers = headers };
}
