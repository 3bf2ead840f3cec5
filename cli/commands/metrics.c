/* profctl metrics: Prometheus text, printed, saved or served. */
#include "cli/cmdline/cli.h"
#include "cli/client/deadline.h"
#include "cli/fleet/listener.h"
#include "cli/fleet/stop.h"
#include "cli/export/export.h"
#include "cli/export/prometheus.h"
#include "lib/log.h"

#define DEFAULT_STEPS 4
#define PATIENCE_NS (10 * NS_PER_SEC) /* As long as Prometheus waits, by default. */

struct scraper {
	struct cli *cli;
	json_t *totals;
	int stop_fd;
	int64_t deadline_ns;
};

static int write_totals(void *data, FILE *stream)
{
	const struct scraper *scraper = data;
	uint64_t steps = DEFAULT_STEPS;

	parse_u64(cli_value(scraper->cli, "resolution") ?: "", &steps);
	prometheus_write(scraper->totals, (uint32_t)steps, stream);
	return 0;
}

static int fetch(struct scraper *scraper, struct error *error)
{
	return client_call(scraper->cli->client, "io.profd.metrics.Totals", NULL, &scraper->totals,
			   error);
}

static int keep_waiting(void *data)
{
	struct scraper *scraper = data;

	return stop_asked(&scraper->stop_fd) ?: past_deadline(&scraper->deadline_ns);
}

static int scrape(void *data, FILE *stream, struct error *error)
{
	struct scraper *scraper = data;
	int r;

	scraper->deadline_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
	r = fetch(scraper, error) ?: write_totals(scraper, stream);
	json_decref(TAKE(scraper->totals));
	return r == -ETIMEDOUT
		       ? error_set(error, r, "profd does not answer; see 'journalctl -u profd'")
		       : r;
}

static int serve(struct cli *cli, const char *address, struct error *error)
{
	__autoclose int listen_fd = scrape_listen(address, error);
	__autoclose int stop_fd = stop_watch();
	struct scraper scraper = { .cli = cli, .stop_fd = stop_fd };
	char bound[96];
	int r;

	if (listen_fd < 0 || stop_fd < 0)
		return MIN(listen_fd, stop_fd);
	scrape_address(listen_fd, bound, sizeof(bound));
	log_info("serving http://%s/metrics", bound);
	client_on_wait(cli->client, keep_waiting, &scraper);
	r = scrape_serve(listen_fd, stop_fd, scrape, &scraper);
	client_on_wait(cli->client, NULL, NULL);
	return r;
}

static int save(struct cli *cli, const char *path, struct error *error)
{
	struct scraper scraper = { .cli = cli };
	int r = fetch(&scraper, error) ?: export_to(path, write_totals, &scraper, error);

	json_decref(scraper.totals);
	return r;
}

static int run_metrics(struct cli *cli, struct error *error)
{
	const char *address = cli_value(cli, "listen"), *path = cli_value(cli, "output");

	if (address && path)
		return error_set(error, -EINVAL, "give --listen or -o, not both");
	return address ? serve(cli, address, error) : save(cli, path, error);
}

const struct command metrics_command = {
	.name = "metrics",
	.summary = "Print, save or serve metrics for Prometheus",
	.help = "Latency histograms, lock waits, per-cgroup figures and profd's own health. Counters run from the daemon's start. The server has neither TLS nor passwords, and listens on loopback unless the address names a host.",
	.examples = "profctl metrics\nprofctl metrics --listen 9780\n"
		    "# for node_exporter's textfile collector\n"
		    "profctl metrics -o /var/lib/prometheus/node-exporter/profd.prom",
	.options =
		(const struct option_spec[]){
			{ "listen", 0, "[HOST:]PORT",
			  .help = "serve /metrics over HTTP until stopped" },
			{ "output", 'o', "FILE", .help = "replace this file atomically" },
			{ "resolution", 0, "N",
			  .help = "buckets of a call's histogram for each doubling (4)",
			  .choices = "1 2 4 8 16 32" },
			{ 0 },
		},
	.run = run_metrics,
};
