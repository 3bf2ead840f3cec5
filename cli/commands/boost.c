/* profctl boost and pause: more samples, or none, for a while. */
#include "cli/cmdline/cli.h"

#define DEFAULT_BOOST_HZ 999

static int read_duration(const struct cli *cli, int64_t *ret_ns, struct error *error)
{
	if (!cli_value(cli, "for"))
		return error_set(error, -EINVAL,
				 "say for how long, as in --for 30s; --for 0 ends it");
	return cli_duration(cli, "for", ret_ns, error);
}

static int run_boost(struct cli *cli, struct error *error)
{
	const char *event = cli_value(cli, "event");
	uint64_t frequency = DEFAULT_BOOST_HZ;
	json_auto_t *parameters = NULL;
	int64_t duration_ns = 0;
	int r = cli_number(cli, "frequency", 1, INT32_MAX, &frequency, error);

	if (r == 0)
		r = read_duration(cli, &duration_ns, error);
	if (r < 0)
		return r;
	parameters = json_pack("{si so? sI}", "frequency", (int)frequency, "event",
			       event ? json_clean_string(event) : NULL, "duration_ns",
			       (json_int_t)duration_ns);
	r = client_call(cli->client, "io.profd.daemon.Boost", parameters, NULL, error);
	if (r == 0 && duration_ns && event)
		printf("Sampling by %s for %s. To see it: profctl top --signal event\n", event,
		       format_duration((uint64_t)duration_ns).text);
	else if (r == 0 && duration_ns)
		printf("Sampling at %d Hz for %s.\n", (int)frequency,
		       format_duration((uint64_t)duration_ns).text);
	else if (r == 0)
		puts("Sampling at the usual rate.");
	return r;
}

static int run_pause(struct cli *cli, struct error *error)
{
	json_auto_t *parameters = NULL;
	int64_t duration_ns = 0;
	int r = read_duration(cli, &duration_ns, error);

	if (r < 0)
		return r;
	parameters = json_pack("{sI}", "duration_ns", (json_int_t)duration_ns);
	r = client_call(cli->client, "io.profd.daemon.Pause", parameters, NULL, error);
	if (r == 0 && duration_ns)
		printf("Collecting nothing for %s.\n", format_duration((uint64_t)duration_ns).text);
	else if (r == 0)
		puts("Collecting.");
	return r;
}

const struct command boost_command = {
	.name = "boost",
	.summary = "Sample the whole machine faster, or by an event, for a while (root)",
	.help = "Every sample carries its own weight, so a window that spans a boost is not skewed. A boost lasts at most an hour, and the governor leaves it alone.",
	.examples =
		"profctl boost -F 999 --for 30s\nprofctl boost -e tcp:tcp_retransmit_skb --for 10m\n# end it early\nprofctl boost --for 0",
	.options =
		(const struct option_spec[]){
			{ "frequency", 'F', "HZ", .help = "samples a second on each CPU (999)" },
			{ "event", 'e', "EVENT",
			  .help = "sample by this perf event or tracepoint" },
			{ "for", 0, "DURATION", .help = "for how long; 0 ends every boost" },
			{ 0 },
		},
	.run = run_boost,
};

const struct command pause_command = {
	.name = "pause",
	.summary = "Collect nothing for a while (root)",
	.help = "History shows the pause as a gap. The hooks stay attached and return at once; to remove them too, stop the service.",
	.examples = "profctl pause --for 10m\n# end it early\nprofctl pause --for 0",
	.options =
		(const struct option_spec[]){
			{ "for", 0, "DURATION", .help = "for how long; 0 ends it" },
			{ 0 },
		},
	.run = run_pause,
};
