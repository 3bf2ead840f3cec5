#include "daemon/stages.h"

#include "daemon/collect/collectors.h"
#include "daemon/collect/stacks/code.h"
#include "daemon/query/explain/report.h"

/* The CPU time of the daemon and its helpers, less what answering queries took. */
static uint64_t collecting_cpu_ns(struct stages *stages)
{
	uint64_t asked_ns = server_cpu_ns(stages->server), helper_bytes = 0, helper_ns = 0;

	asked_ns += writer_asked_cpu_ns(stages->services.writer);
	symbols_usage(stages->services.symbols, &helper_bytes, &helper_ns);
	return (uint64_t)clock_ns(CLOCK_PROCESS_CPUTIME_ID) + helper_ns - asked_ns;
}

static void on_drained(void *data, struct interval *interval)
{
	struct stages *stages = data;
	uint64_t cpu_ns = collecting_cpu_ns(stages);

	/* It can fall a little, since a query's time is taken off only once it has been counted. */
	cpu_ns = MAX(cpu_ns, stages->charged_cpu_ns);
	governor_observe(stages->services.governor, interval, cpu_ns - stages->charged_cpu_ns);
	collectors_boost(stages->services.collect, governor_boost(stages->services.governor));
	stages->charged_cpu_ns = cpu_ns;
	writer_submit(stages->services.writer, interval);
}

static void on_started(void *data)
{
	struct stages *stages = data;

	stages->charged_cpu_ns = collecting_cpu_ns(stages); /* Loading is not a running cost. */
}

static void on_code(void *data, const struct code_notice *notice)
{
	const struct stages *stages = data;

	symbols_code_seen(stages->services.symbols, notice);
}

static bool name_container(void *data, struct container_lookup *lookup)
{
	const struct stages *stages = data;

	return symbols_name_container(stages->services.symbols, lookup);
}

static bool find_command(void *data, struct command_lookup *lookup)
{
	const struct stages *stages = data;

	return symbols_find_command(stages->services.symbols, lookup);
}

static int find_function(void *data, int fd, const char *path, const char *name,
			 struct probe_sites *ret, struct error *error)
{
	const struct stages *stages = data;

	return symbols_find_function(stages->services.symbols, fd, path, name, ret, error);
}

static bool throttle(void *data, const char *collector, const char *part, uint32_t divisor)
{
	return collectors_throttle(data, collector, part, divisor);
}

static void on_frames(void *data, const struct managed_notice *notice)
{
	const struct stages *stages = data;

	symbols_frames_seen(stages->services.symbols, notice);
}

static int offer_runtime(void *data, uint64_t code_id, const struct runtime_layout *layout,
			 struct error *error)
{
	return stacks_offer_runtime(data, code_id, layout, error);
}

static void offer_table(void *data, uint64_t code_id, int table_fd)
{
	unwind_tables_offer(data, code_id, table_fd);
}

static int identify_program(void *data)
{
	return code_identify_program(data);
}

static int read_kernel(void *data, uint64_t address, void *buffer, size_t size)
{
	return code_read_kernel(data, address, buffer, size);
}

static void close_interval(void *data)
{
	collect_flush(data);
}

static int start_symbols(struct stages *stages, struct error *error)
{
	struct symbols_hooks hooks = { 0 };

	if (stages->services.collect)
		hooks = (struct symbols_hooks){
			.data = stages->services.collect,
			.offer_table = offer_table,
			.offer_runtime = offer_runtime,
			.identify_program = identify_program,
			.read_kernel = read_kernel,
			.close_interval = close_interval,
		};
	return symbols_new(&stages->config, &hooks, &stages->services.symbols, error);
}

static void report(void *data, const struct symptom_rows *symptoms, bool explain,
		   const atomic_bool *cancelled, struct incident_report *ret)
{
	const struct services *services = data;

	report_incident(services->config, services->store, services->recent, symptoms, explain,
			cancelled, ret);
}

static void ask_boost(void *data, bool wanted)
{
	const struct services *services = data;

	governor_ask_boost(services->governor, wanted);
}

static void close_early(void *data, int64_t age_ns)
{
	const struct services *services = data;

	collect_close_at_age(services->collect, age_ns);
}

static int start_collecting(struct stages *stages, struct error *error)
{
	struct services *services = &stages->services;
	int r = totals_new(&stages->config, &services->totals);

	services->recent = recent_new(&stages->config);
	pthread_mutex_init(&stages->resting.lock, NULL);
	if (!services->recent)
		return -ENOMEM;
	if (r == 0 && stages->config.incidents.enabled)
		r = monitor_new(&stages->config, services->store,
				&(struct monitor_hooks){ services, report, ask_boost, close_early },
				&services->monitor);
	if (r == 0)
		r = writer_new(&stages->config,
			       &(struct writer_stages){
				       services->symbols, services->totals, services->recent,
				       services->store, services->monitor,
				       stages->config.blockers.enabled ? &stages->resting : NULL },
			       &services->writer);
	if (r == 0)
		r = governor_new(throttle, services->collect, &services->governor);
	if (r < 0)
		return r;
	governor_set_budget(services->governor, stages->config.budget);
	return collect_start(services->collect, error);
}

int stages_start(struct stages *stages, const struct config *config, sd_event *event,
		 struct error *error)
{
	const struct collect_hooks hooks = {
		.data = stages,
		.started = on_started,
		.drained = on_drained,
		.code_seen = on_code,
		.frames_seen = on_frames,
		.name_container = name_container,
		.find_command = find_command,
		.resting = &stages->resting,
		.find_function = find_function,
	};
	struct services *services = &stages->services;
	int r = 0;

	*stages = (struct stages){
		.config = *config,
		.listener.fd = -1,
		.services = { &stages->config, .started_ns = clock_ns(CLOCK_MONOTONIC) },
	};
	/* The checks that can refuse to start come before anything is created. */
	if (!config->no_collect)
		r = collect_new(config, &hooks, &services->collect, error);
	if (r == 0)
		r = listener_check(config, error);
	if (r == 0)
		r = store_open(config, &services->store, error);
	/* Clients may connect from here on, and are answered once the event loop runs. */
	if (r == 0)
		r = listener_open(config, &stages->listener, error);
	if (r == 0)
		r = server_new(event, &stages->listener, services, &stages->server);
	if (r == 0)
		r = start_symbols(stages, error);
	if (r == 0 && services->collect)
		r = start_collecting(stages, error);
	return r;
}

void stages_reconfigure(struct stages *stages, const struct config *config)
{
	if (!stages->services.collect)
		return;
	governor_set_budget(stages->services.governor, config->budget);
	writer_reconfigure(stages->services.writer, config);
	collect_reconfigure(stages->services.collect, config);
}

void stages_stop(struct stages *stages)
{
	struct services *services = &stages->services;

	if (stages->server)
		server_stop(stages->server);
	listener_close(&stages->listener);
	if (services->collect)
		collect_stop(services->collect);
	writer_free(services->writer);
	monitor_free(services->monitor);
	recent_free(services->recent);
	totals_free(services->totals);
	if (services->store)
		store_close(services->store);
	/* These two call each other until they have stopped. */
	if (services->symbols)
		symbols_stop(services->symbols);
	collect_free(services->collect);
	resting_sites_free(&stages->resting);
	if (services->symbols)
		symbols_free(services->symbols);
	governor_free(services->governor);
	server_free(stages->server);
}
