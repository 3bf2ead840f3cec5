/* profctl metrics: Prometheus text, printed, saved or served. */
#include "cli/cmdline/cli.h"
#include "cli/client/deadline.h"
#include "cli/fleet/scrape.h"
#include "cli/fleet/stop.h"
#include "cli/export/export.h"
#include "cli/export/prometheus.h"

#define DEFAULT_STEPS 4
#define TIMEOUT_NS (10 * NS_PER_SEC) /* As long as Prometheus waits, by default. */

struct metrics {
	struct client *client;
	uint64_t steps;
	struct error *error;
	int stop_fd;
	int64_t deadline_ns;
};

static int write_metrics(void *data, FILE *stream)
{
	const struct metrics *metrics = data;
	json_auto_t *totals = NULL;
	int r = client_call(metrics->client, "io.profd.metrics.Totals", NULL, &totals,
			    metrics->error);

	if (r == 0)
		prometheus_write(totals, (uint32_t)metrics->steps, stream);
	return r;
}

static int keep_waiting(void *data)
{
	struct metrics *metrics = data;

	if (past_deadline(&metrics->deadline_ns) < 0)
		return error_set(metrics->error, -ETIMEDOUT,
				 "profd does not answer; see 'journalctl -u profd'");
	return stop_asked(&metrics->stop_fd);
}

static int scrape(void *data, FILE *stream, struct error *error)
{
	struct metrics *metrics = data;

	metrics->error = error;
	metrics->deadline_ns = clock_ns(CLOCK_MONOTONIC) + TIMEOUT_NS;
	return write_metrics(metrics, stream);
}

static int run_metrics(struct cli *cli, struct error *error)
{
	const char *address = cli_value(cli, "listen"), *path = cli_value(cli, "output");
	struct metrics metrics = { cli->client, DEFAULT_STEPS, .error = error };
	__autoclose int stop_fd = -1;

	if (address && path)
		return error_set(error, -EINVAL, "give --listen or -o, not both");
	parse_u64(cli_value(cli, "resolution") ?: "", &metrics.steps);
	if (!address)
		return export_to(path, write_metrics, &metrics, error);
	metrics.stop_fd = stop_fd = stop_watch();
	client_on_wait(cli->client, keep_waiting, &metrics);
	return stop_fd < 0 ? stop_fd : scrape_serve(address, stop_fd, scrape, &metrics, error);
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
			  .help = "histogram buckets for each doubling of a call's duration (default: 4)",
			  .choices = "1 2 4 8 16 32" },
			{ 0 },
		},
	.run = run_metrics,
};
