/* profctl push: profiles to Pyroscope or an OpenTelemetry receiver, once or continuously. */
#include <sys/stat.h>

#include "cli/cmdline/cli.h"
#include "cli/fleet/push.h"
#include "cli/fleet/stop.h"
#include "lib/log.h"

#define DEFAULT_WINDOW_NS (5 * NS_PER_MIN)
#define DEFAULT_STEP_NS (15 * NS_PER_SEC)

/* The token that systemd handed to the unit, unless it is blank. */
static const char *credential(char *path, size_t size)
{
	const char *directory = getenv("CREDENTIALS_DIRECTORY");
	struct stat status;

	if (!directory)
		return NULL;
	snprintf(path, size, "%s/token", directory);
	return stat(path, &status) == 0 && status.st_size > 1 ? path : NULL;
}

static int read_options(struct cli *cli, struct push *push, struct error *error)
{
	bool follow = cli_flag(cli, "follow");
	int r = cli_duration(cli, "step", &push->step_ns, error);

	if (r == 0)
		r = cli_duration(cli, "max-age", &push->max_age_ns, error);
	if (r < 0)
		return r;
	if (push->step_ns < NS_PER_SEC || push->step_ns > NS_PER_HOUR)
		return error_set(error, -EINVAL, "--step must be from 1s to 1h");
	if (follow && (cli_value(cli, "until") || cli_value(cli, "file")))
		return error_set(error, -EINVAL,
				 "--follow has no end, so it takes neither --until nor --file");
	return receiver_check(&push->server, error);
}

/* A cursor that has been used wins over --since, so that a unit may name both. */
static int find_start(struct cli *cli, struct push *push, struct error *error)
{
	int64_t now = clock_ns(CLOCK_REALTIME), until = json_i64(cli->query, "until_ns");
	bool follow = cli_flag(cli, "follow");
	char key[1024];
	int r = 0;

	/* A cursor must not stop inside the interval that is still open. */
	if (cli_value(cli, "file") || (cli_value(cli, "cursor") && !follow))
		r = push_stored_until(cli->client, &now, error);
	until = until ? MIN(until, now) : now;
	push->until_ns = follow ? 0 : until;
	snprintf(key, sizeof(key), "%s %s %s%s", push->server.url, json_text(cli->query, "signal"),
		 push->server.tenant ?: "", push->server.protocol == &otlp_protocol ? " otlp" : "");
	if (r == 0 && (follow || cli_value(cli, "cursor")))
		r = cursor_open(&push->cursor, cli_value(cli, "cursor"), key, error);
	if (r < 0 || push->cursor.since_ns)
		return r;
	push->cursor.since_ns =
		MAX(json_i64(cli->query, "since_ns") ?: until - DEFAULT_WINDOW_NS, 1);
	return cursor_save(&push->cursor, error);
}

static int conclude(const struct push *push, int r, struct error *error)
{
	if (r == -EINTR && !push->until_ns)
		r = 0;
	if (r < 0)
		return r == -EINTR ? error_set(error, r, "stopped before the end") : r;
	printf("Pushed %s profile%s", format_count(push->sent).text, plural(push->sent));
	if (push->too_old_ns)
		printf("; skipped %s as too old", format_duration((uint64_t)push->too_old_ns).text);
	puts(push->sent || push->too_old_ns || push->refused ? "."
							     : ": there were no samples to send.");
	if (push->refused && push->until_ns)
		return error_set(error, -EIO, "the server refused %s profiles",
				 format_count(push->refused).text);
	return 0;
}

static int run_push(struct cli *cli, struct error *error)
{
	json_auto_t *labels = cli_list(cli, "label", "");
	__autoclose int stop_fd = -1;
	bool otlp = streq(cli_value(cli, "protocol") ?: "", otlp_protocol.name);
	char token_path[PATH_MAX];
	struct push push = {
		.client = cli->client,
		.query = cli->query,
		.server = { .url = cli->operands[0],
			    .protocol = otlp ? &otlp_protocol : &pyroscope_protocol,
			    .tags = { cli_value(cli, "service"), labels },
			    .user = cli_value(cli, "basic-user"),
			    .token_file = cli_value(cli, "token-file")
						  ?: credential(token_path, sizeof(token_path)),
			    .tenant = cli_value(cli, "tenant") },
		.step_ns = DEFAULT_STEP_NS,
		.max_age_ns = NS_PER_HOUR,
	};
	int r = labels ? read_options(cli, &push, error) : -ENOMEM;

	if (r == 0 && push.server.token_file && skip_prefix(push.server.url, "http://"))
		log_warning(
			"the token goes unencrypted; use https:// unless the server is on this machine");
	if (r == 0)
		r = find_start(cli, &push, error);
	if (r == 0)
		r = http_new(cli_value(cli, "ca-file"), &push.server.http, error);
	if (r == 0)
		r = push.stop_fd = stop_fd = stop_watch();
	if (r >= 0)
		r = conclude(&push, push_run(&push, error), error);
	http_free(push.server.http);
	cursor_close(&push.cursor);
	return r;
}

const struct command push_command = {
	.name = "push",
	.summary = "Send profiles to Pyroscope or an OpenTelemetry receiver",
	.usage = "URL",
	.help = "Sends the window as pprof or as OTLP, one profile for each container or systemd unit and each step of time, labelled with host, unit, container and comm.\n\n"
		"--follow keeps running and saves its position in a cursor file, so that after an outage or a restart it catches up from the store and sends nothing twice. It backs off on 429 and 5xx, skips and reports what the server refuses as too old, and stops on 401 and 403.",
	.examples =
		"profctl push --since 30m http://localhost:4040\n"
		"profctl push --since 30m --protocol otlp http://localhost:4318\n"
		"profctl push --follow --token-file /etc/profd/push.token https://pyroscope.example.org",
	.options =
		(const struct option_spec[]){
			{ "protocol", 0, "NAME",
			  .help = "pyroscope (the default), or otlp for OpenTelemetry over HTTP",
			  .choices = "pyroscope otlp" },
			{ "follow", 'f', .help = "keep sending as history grows" },
			{ "cursor", 0, "FILE",
			  .help = "save the position in this file (with --follow: under ~/.local/state/profd)" },
			{ "step", 0, "DURATION",
			  .help = "the time that each profile covers (default: 15s)" },
			{ "max-age", 0, "DURATION",
			  .help = "the age of the oldest profile that the server accepts (default: 1h)" },
			{ "service", 0, "NAME",
			  .help = "use this service name instead of each container's or unit's" },
			{ "label", 0, "KEY=VALUE", .help = "add a label to every profile",
			  .list = true },
			{ "token-file", 0, "FILE",
			  .help = "send the token in this file, as a bearer token" },
			{ "basic-user", 0, "NAME",
			  .help = "send the token as this user's password instead" },
			{ "tenant", 0, "ID", .help = "send this as X-Scope-OrgID" },
			{ "ca-file", 0, "FILE",
			  .help = "verify the server with this CA certificate" },
			{ 0 },
		},
	.groups = OPTIONS_WINDOW | OPTIONS_FILTER | OPTIONS_SIGNAL | OPTIONS_FILE,
	.min_operands = 1,
	.max_operands = 1,
	.run = run_push,
};
