/*
 * generate_store DIR [KEY=VALUE]...: writes generated intervals to the store in DIR, tidying it as
 * the daemon would, and prints what that cost as JSON. `settings` below has the keys.
 */
#include <malloc.h>
#include <sys/resource.h>

#include "lib/units.h"
#include "tests/unit/support/generator.h"
#include "tests/unit/support/stores.h"

struct job {
	struct config config;
	uint64_t seed, cpus, cgroups, frequency, every_table;
	int64_t interval_ns, span_ns;
	uint64_t start; /* Seconds from the epoch. By default the span ends now. */
};

/* Times are the CPU's. */
struct costs {
	uint64_t intervals, samples;
	int64_t write_ns, longest_write_ns, tidy_ns, longest_step_ns;
	size_t rest_bytes, tidy_bytes; /* Of the heap: after tidying, and between its steps. */
};

static int parse_setting(struct job *job, const char *word)
{
	const struct {
		const char *prefix;
		uint64_t *size;
		int64_t *duration;
	} settings[] = {
		{ "seed=", &job->seed, NULL },
		{ "cpus=", &job->cpus, NULL },
		{ "cgroups=", &job->cgroups, NULL },
		{ "frequency=", &job->frequency, NULL },
		{ "every_table=", &job->every_table, NULL },
		{ "start=", &job->start, NULL },
		{ "store=", &job->config.store, NULL },
		{ "memory=", &job->config.memory, NULL },
		{ "interval=", NULL, &job->interval_ns },
		{ "span=", NULL, &job->span_ns },
		{ "retention=", NULL, &job->config.retention },
	};

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		const char *value = skip_prefix(word, settings[i].prefix);

		if (value)
			return settings[i].size ? parse_size(value, settings[i].size)
						: parse_duration(value, settings[i].duration);
	}
	return -EINVAL;
}

static size_t heap_bytes(void)
{
	struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

static void add_time(int64_t since_ns, int64_t *total, int64_t *longest)
{
	int64_t spent = clock_ns(CLOCK_THREAD_CPUTIME_ID) - since_ns;

	*total += spent;
	*longest = MAX(*longest, spent);
}

static int write_one(struct store *store, struct generator *generator, struct costs *costs,
		     struct error *error)
{
	__cleanup(interval_freep) struct interval *interval = generate_interval(generator);
	int64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	int r = interval ? store_write(store, &interval, 1, error) : -ENOMEM;

	add_time(began, &costs->write_ns, &costs->longest_write_ns);
	costs->intervals++;
	costs->samples += interval ? interval->samples[SIGNAL_CPU].count : 0;
	return r;
}

static int tidy(struct store *store, int64_t now_ns, struct costs *costs, struct error *error)
{
	int r;

	do {
		int64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);

		r = store_maintain(store, now_ns, error);
		add_time(began, &costs->tidy_ns, &costs->longest_step_ns);
		costs->tidy_bytes = MAX(costs->tidy_bytes, heap_bytes());
	} while (r > 0);
	costs->rest_bytes = heap_bytes();
	return r;
}

static int report(struct store *store, const struct costs *costs)
{
	struct rusage usage = { 0 };
	json_auto_t *json = NULL;

	getrusage(RUSAGE_SELF, &usage);
	json = json_pack("{sI sI sI sI sI sI sI sI sI}", "intervals", (json_int_t)costs->intervals,
			 "samples", (json_int_t)costs->samples, "write_ns",
			 (json_int_t)costs->write_ns, "longest_write_ns",
			 (json_int_t)costs->longest_write_ns, "tidy_ns", (json_int_t)costs->tidy_ns,
			 "longest_step_ns", (json_int_t)costs->longest_step_ns, "rest_bytes",
			 (json_int_t)costs->rest_bytes, "tidy_bytes", (json_int_t)costs->tidy_bytes,
			 "peak_rss_bytes", (json_int_t)usage.ru_maxrss * 1024);
	if (!json || store_status(store, json) < 0)
		return -ENOMEM;
	return json_dumpf(json, stdout, JSON_INDENT(1)) < 0 || puts("") < 0 ? -EIO : 0;
}

static int run(struct store *store, const struct job *job, struct error *error)
{
	struct generator generator = {
		.seed = job->seed,
		.cpus = (uint32_t)job->cpus,
		.cgroups = (uint32_t)job->cgroups,
		.frequency = (uint32_t)job->frequency,
		.every_table = job->every_table,
		.interval_ns = job->interval_ns,
		.next_ns = job->start ? (int64_t)job->start * NS_PER_SEC
				      : clock_ns(CLOCK_REALTIME) - job->span_ns,
	};
	int64_t end_ns = generator.next_ns + job->span_ns;
	struct costs costs = { 0 };
	int r = 0;

	while (r == 0 && generator.next_ns < end_ns) {
		r = write_one(store, &generator, &costs, error);
		if (r == 0)
			r = tidy(store, generator.next_ns, &costs, error);
	}
	if (r == 0)
		r = tidy(store, end_ns, &costs, error);
	return r < 0 ? r : report(store, &costs);
}

int main(int argc, char **argv)
{
	struct job job = {
		.config = stores_config(argc > 1 ? argv[1] : ""),
		.seed = 1,
		.cpus = 16,
		.cgroups = 20,
		.frequency = 99,
		.interval_ns = 10 * NS_PER_SEC,
		.span_ns = NS_PER_MIN,
	};
	struct error error = { 0 };
	struct store *store = NULL;
	int r = argc > 1 ? 0 : -EINVAL;

	for (int i = 2; r == 0 && i < argc; i++)
		r = parse_setting(&job, argv[i]);
	if (r < 0 || !job.cpus || !job.cgroups || !job.frequency || job.interval_ns <= 0) {
		fputs("usage: generate_store DIR [cpus=16] [cgroups=20] [span=1m] [interval=10s]...\n",
		      stderr);
		return 2;
	}
	r = store_open(&job.config, &store, &error);
	if (r == 0)
		r = run(store, &job, &error);
	if (r < 0)
		fprintf(stderr, "generate_store: %s\n", error_text(&error, r));
	store_close(store);
	return r < 0;
}
