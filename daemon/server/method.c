#include "daemon/server/method.h"

#include <sys/stat.h>

#include "daemon/collect/processes/collector.h"
#include "lib/heap.h"
#include "lib/varlink.h"
#include "version.h"

int services_flush(const struct services *services, struct error *error)
{
	if (!services->collect)
		return 0;
	collect_flush(services->collect);
	return writer_flush(services->writer, error);
}

static int describe_daemon(const struct services *services, json_t *status)
{
	uint64_t helper_bytes = 0, helper_ns = 0;
	json_t *fields;

	symbols_usage(services->symbols, &helper_bytes, &helper_ns);
	/* The last five are for a daemon that does not collect; otherwise they are replaced. */
	fields = json_pack("{ss si sI sb sI sI sI  ss si sf si s{}}", "version", PROFD_VERSION,
			   "pid", (int)getpid(), "uptime_ns",
			   (json_int_t)(clock_ns(CLOCK_MONOTONIC) - services->started_ns),
			   "collecting", services->collect != NULL, "rss_bytes",
			   (json_int_t)(heap_resident_bytes() + helper_bytes), "helper_rss_bytes",
			   (json_int_t)helper_bytes, "memory_limit_bytes",
			   (json_int_t)services->config->memory, "event", "none", "frequency", 0,
			   "cpu_percent", 0.0, "map_bytes", 0, "lost");
	return json_object_update_new(status, fields) < 0 ? -ENOMEM : 0;
}

int services_status(const struct services *services, json_t *status)
{
	int r;

	services_flush(services, NULL); /* A failure shows as "write_error". */
	r = describe_daemon(services, status);
	if (r == 0)
		r = store_status(services->store, status);
	if (r < 0 || !services->collect)
		return r;
	r = collect_status(services->collect, status);
	if (r == 0)
		r = symbols_status(services->symbols, status);
	if (r == 0)
		r = governor_status(services->governor, status);
	if (r == 0 && services->monitor)
		r = monitor_status(services->monitor, status);
	return r < 0 ? r : writer_status(services->writer, status);
}

int request_send(struct request *request, const json_t *reply)
{
	size_t held = request->limits.json;
	int r = reply && !json_failed_allocations()
			? varlink_send(request->connection->fd, reply, SEND_PATIENCE_MS)
			: -ENOMEM;

	request->limits.json = held; /* The text is freed where the meter does not see it. */
	return r;
}

int request_stream(struct request *request, json_t *parameters)
{
	json_auto_t *reply = json_pack("{so sb}", "parameters", parameters, "continues", true);
	int r = request_send(request, reply);

	if (r == 0 || r == -ENOMEM)
		return r;
	request->connection->cancelled = true;
	return -ECANCELED;
}

static bool is_snapshot(const struct config *config)
{
	struct stat status;

	return config->no_collect && stat(config->state_dir, &status) == 0 &&
	       S_ISREG(status.st_mode);
}

static int read_reach(const struct services *services, struct query *query, int64_t *ret_oldest,
		      int64_t *ret_newest, struct error *error)
{
	int r = history_open(query->history, services->store, services->recent, error);

	if (r == 0)
		history_reach(query->history, ret_oldest, ret_newest);
	return r;
}

/* Opens history, and sets the window that stands where the Query names none. */
static int open_window(const struct services *services, struct query *query, const json_t *spec,
		       uint32_t flags, struct error *stale, struct error *error)
{
	const json_t *until = json_object_get(spec, "until_ns");
	int64_t now = clock_ns(CLOCK_REALTIME), oldest = 0, newest = 0, end;
	bool open_ended = !json_is_integer(until);
	int r = read_reach(services, query, &oldest, &newest, error);

	if (r >= 0 && services->collect && (open_ended || json_integer_value(until) > newest)) {
		query->reaches_now = open_ended || json_integer_value(until) > now - NS_PER_SEC;
		history_close(query->history);
		if (flags & METHOD_AWAITS_EXITS)
			processes_await_exits(services->collect);
		services_flush(services, stale);
		r = read_reach(services, query, &oldest, &newest, error);
	}
	if (r < 0)
		return r;
	query->until_ns = services->collect || !newest ? MAX(now, newest) : newest;
	end = open_ended ? query->until_ns : MAX(json_integer_value(until), 0);
	query->since_ns = MAX(end - DEFAULT_WINDOW_NS, 0);
	if (newest && oldest < end && is_snapshot(services->config))
		query->since_ns = oldest;
	return 0;
}

static int answer(struct request *request, struct query *query, const struct method *method,
		  json_t **ret, struct error *error)
{
	const json_t *spec = json_object_get(request->parameters, "query");
	json_auto_t *reply = NULL;
	struct error stale = { 0 };
	int r = open_window(request->services, query, spec, method->flags, &stale, error);

	limits_start(query->limits);
	reply = json_object();
	if (r >= 0)
		r = read_query(spec, query, error);
	if (r >= 0 && !(method->flags & METHOD_COMPARES))
		r = query_fit_to_run(query, error);
	if (r >= 0 && stale.message[0])
		query_notice(query, "%s", stale.message);
	if (r >= 0)
		r = method->query(request, query, reply, error);
	/* A limit may have been passed in a check that wrote no message. */
	if (r < 0 && !error->message[0] && query_check(query, error) < 0)
		return query_check(query, NULL);
	if (r < 0)
		return r;
	put_header(reply, query, spec);
	if (query->dict->failed || json_failed_allocations())
		return -ENOMEM;
	*ret = TAKE(reply);
	return 0;
}

int request_run_query(struct request *request, const struct method *method, json_t **ret,
		      struct error *error)
{
	struct history_reader history = { 0 };
	struct credentials asker;
	struct query query = {
		.name_scripts = json_flag(request->parameters, "name_scripts"),
		.history = &history,
		.dict = dict_new(),
		.symbols = request->services->symbols,
		.asker = &asker,
		.limits = &request->limits,
		.pool = pool_new(&request->limits),
	};
	int r;

	credentials_of_peer(request->connection->fd, &asker);
	r = query.dict && query.pool ? answer(request, &query, method, ret, error) : -ENOMEM;
	query_done(&query);
	history_close(&history);
	dict_free(query.dict);
	request->limits.measured = 0;
	return r;
}
