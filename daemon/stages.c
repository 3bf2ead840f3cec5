#include "daemon/stages.h"

#include "daemon/collect/stacks/code.h"
#include "daemon/writer/heap.h"
#include "version.h"

/* The daemon's and its helpers' CPU time, less what answering questions took. */
static uint64_t collecting_cpu_ns(struct stages *stages)
{
	uint64_t requests_ns = server_cpu_ns(stages->server), helper_bytes = 0, helper_ns = 0;

	symbols_usage(stages->services.symbols, &helper_bytes, &helper_ns);
	return (uint64_t)clock_ns(CLOCK_PROCESS_CPUTIME_ID) + helper_ns - requests_ns;
}

static void on_interval(void *data, struct interval *interval)
{
	struct stages *stages = data;
	uint64_t cpu_ns = MAX(collecting_cpu_ns(stages), stages->charged_cpu_ns);

	governor_observe(stages->governor, interval, cpu_ns - stages->charged_cpu_ns);
	stages->charged_cpu_ns = cpu_ns;
	writer_submit(stages->writer, interval);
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

static int find_function(void *data, const char *path, const char *name, uint64_t *ret_offset,
			 struct error *error)
{
	const struct stages *stages = data;

	return symbols_find_function(stages->services.symbols, path, name, ret_offset, error);
}

static bool throttle(void *data, const char *collector, const char *part, uint32_t divisor)
{
	return collect_throttle(data, collector, part, divisor);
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

static int flush(void *data, struct error *error)
{
	const struct stages *stages = data;

	if (!stages->services.collect)
		return 0;
	collect_flush(stages->services.collect);
	return writer_flush(stages->writer, error);
}

static int describe_daemon(struct stages *stages, json_t *status)
{
	uint64_t helper_bytes = 0, helper_ns = 0;
	json_t *fields;

	symbols_usage(stages->services.symbols, &helper_bytes, &helper_ns);
	/* The last five are for a daemon that does not collect; otherwise they are replaced. */
	fields = json_pack("{ss si sI sb sI sI sI  ss si sf si s{}}", "version", PROFD_VERSION,
			   "pid", (int)getpid(), "uptime_ns",
			   (json_int_t)(clock_ns(CLOCK_MONOTONIC) - stages->started_ns),
			   "collecting", stages->services.collect != NULL, "rss_bytes",
			   (json_int_t)(heap_resident_bytes() + helper_bytes), "helper_rss_bytes",
			   (json_int_t)helper_bytes, "memory_limit_bytes",
			   (json_int_t)stages->config.memory, "event", "none", "frequency", 0,
			   "cpu_percent", 0.0, "map_bytes", 0, "lost");
	return json_object_update_new(status, fields) < 0 ? -ENOMEM : 0;
}

static int describe(void *data, json_t *status)
{
	struct stages *stages = data;
	const struct services *services = &stages->services;
	int r = describe_daemon(stages, status);

	if (r == 0)
		r = store_status(services->store, status);
	if (r < 0 || !services->collect)
		return r;
	r = collect_status(services->collect, status);
	if (r == 0)
		r = symbols_status(services->symbols, status);
	if (r == 0)
		r = governor_status(stages->governor, status);
	return r < 0 ? r : writer_status(stages->writer, status);
}

static int totals(void *data, json_t *reply)
{
	const struct stages *stages = data;

	return writer_totals(stages->writer, reply);
}

static int start_symbols(struct stages *stages, struct error *error)
{
	struct symbols_hooks hooks = { 0 };

	if (stages->services.collect)
		hooks = (struct symbols_hooks){
			.data = stages->services.collect,
			.offer_table = offer_table,
			.identify_program = identify_program,
			.read_kernel = read_kernel,
			.close_interval = close_interval,
		};
	return symbols_new(&stages->config, &hooks, &stages->services.symbols, error);
}

static int start_collecting(struct stages *stages, struct error *error)
{
	struct services *services = &stages->services;
	int r = writer_new(&stages->config, services->symbols, services->store, &stages->writer);

	if (r == 0)
		r = governor_new(throttle, services->collect, &stages->governor);
	if (r < 0)
		return r;
	governor_set_budget(stages->governor, stages->config.budget);
	return collect_start(services->collect, error);
}

int stages_start(struct stages *stages, const struct config *config, sd_event *event,
		 struct error *error)
{
	const struct collect_hooks hooks = {
		.data = stages,
		.started = on_started,
		.interval_closed = on_interval,
		.code_seen = on_code,
		.find_function = find_function,
	};
	struct services *services = &stages->services;
	int r = 0;

	*stages = (struct stages){
		.config = *config,
		.listener.fd = -1,
		.services = { .config = &stages->config,
			      .data = stages,
			      .flush = flush,
			      .status = describe,
			      .totals = totals },
		.started_ns = clock_ns(CLOCK_MONOTONIC),
	};
	/* Whatever can refuse comes before whatever leaves a trace. */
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
	governor_set_budget(stages->governor, config->budget);
	writer_reconfigure(stages->writer, config);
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
	writer_free(stages->writer);
	if (services->store)
		store_close(services->store);
	/* These two call each other until they have stopped. */
	if (services->symbols)
		symbols_stop(services->symbols);
	collect_free(services->collect);
	if (services->symbols)
		symbols_free(services->symbols);
	governor_free(stages->governor);
	server_free(stages->server);
}
