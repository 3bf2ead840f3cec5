/* profctl web: serves the page, live, over all history. */
#include <inttypes.h>

#include "cli/cmdline/cli.h"
#include "cli/fleet/stop.h"
#include "cli/web/site.h"
#include "lib/log.h"

#define DEFAULT_PORT "9781"

/* Two people on one machine should not have to agree on ports. */
static int listen_for_page(const char *asked, struct http_address *ret, struct error *error)
{
	int fd = http_listen(asked ?: DEFAULT_PORT, ret, error);

	if (fd != -EADDRINUSE || asked)
		return fd;
	*error = (struct error){ 0 };
	return http_listen("0", ret, error);
}

static void print_address(const struct site *site)
{
	const struct http_address *address = &site->guard.address;
	const char *port = strrchr(address->authority, ':') + 1;
	int64_t since = json_i64(site->cli->query, "since_ns");
	int64_t until = json_i64(site->cli->query, "until_ns");
	char host[256] = "HOST";

	if (address->everywhere)
		printf("http://%s:%s/?secret=%s", address->name, port, site->guard.secret);
	else
		printf("http://%s/?secret=%s", address->authority, site->guard.secret);
	if (since || until)
		printf("#since=%" PRId64 "&until=%" PRId64,
		       (since ?: until - NS_PER_DAY) / NS_PER_MS,
		       (until ?: clock_ns(CLOCK_REALTIME)) / NS_PER_MS);
	putchar('\n');
	fflush(stdout);
	gethostname(host, sizeof(host) - 1);
	fputs("Open that address in a browser. Whoever has it can read all that you can. "
	      "Ctrl-C ends this.\n",
	      stderr);
	if (address->loopback)
		fprintf(stderr, "From another machine, first run there: ssh -N -L %s:%s %s\n", port,
			address->authority, host);
	else
		log_warning(
			"the network can reach this address, and nothing is encrypted, not even the secret; ssh -L is safer");
}

static int run_web(struct cli *cli, struct error *error)
{
	struct site site = { .cli = cli };
	struct http_address *address = &site.guard.address;
	const struct http_service service = site_service(&site);
	__cleanup(http_server_stopp) struct http_server *server = NULL;
	__autoclose int stop_fd = -1;
	/* This also starts the daemon behind --file, which ends with the thread that started it. */
	int r = client_call(cli->client, "io.profd.daemon.Status", NULL, NULL, error);

	if (r >= 0)
		r = stop_fd = stop_watch();
	if (r >= 0)
		r = guard_make_secret(&site.guard, error);
	if (r >= 0)
		r = listen_for_page(cli_value(cli, "listen"), address, error);
	/* No browser on another machine can open 0.0.0.0. */
	if (r >= 0 && address->everywhere)
		gethostname(address->name, sizeof(address->name) - 1);
	if (r >= 0)
		r = http_server_start(r, &service, &server, error);
	if (r < 0)
		return r;
	print_address(&site);
	while (stop_sleep(stop_fd, NS_PER_DAY) == 0)
		continue;
	return 0;
}

const struct command web_command = {
	.name = "web",
	.summary = "Serve a page that shows all history in a web browser",
	.help = "Prints an address, and serves the page there until it is stopped. The page opens on the incidents, the timeline and the busiest processes of the last day, or of the window that you give. It only reads.\n\n"
		"The address holds a secret, without which the server tells nothing. It listens on loopback unless --listen names a host. There is no TLS, so reach another machine's page through ssh -L.",
	.examples = "profctl web\n"
		    "profctl web --file incident.profd\n"
		    "# Serve on db1, and open the printed address on this machine\n"
		    "ssh -t -L 9781:127.0.0.1:9781 db1 profctl web --listen 9781",
	.options =
		(const struct option_spec[]){
			{ "listen", 0, "[HOST:]PORT",
			  .help = "where to listen (default: port " DEFAULT_PORT
				  " of loopback, or any other if that is taken)" },
			{ 0 },
		},
	.groups = OPTIONS_WINDOW | OPTIONS_FILE,
	.run = run_web,
};
