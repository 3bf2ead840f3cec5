#include "daemon/writer/writer.h"

#include "daemon/enrich/enrich.h"
#include "daemon/store/spool.h"
#include "daemon/totals/tally.h"
#include "daemon/writer/idle.h"
#include "daemon/writer/inline_keeper.h"
#include "lib/heap.h"
#include "lib/lock.h"
#include "lib/log.h"
#include "lib/worker.h"

#define FLUSH_PATIENCE_NS (30 * NS_PER_SEC)
#define RETRY_NS (5 * NS_PER_SEC)
/* For the intervals that wait to be named, and again for those that wait to be written. */
#define USUAL_QUEUE_BYTES (12 * MIB)
/* History expires only after a write, so idle intervals wait for at most this part of its age. */
#define RETENTION_FRACTION 16

struct writer {
	struct writer_stages stages;
	struct enrich *enrich;
	struct worker *worker;
	struct inline_keeper *inline_keeper;
	size_t queue_limit;
	_Atomic uint64_t asked_cpu_ns;
	_Atomic int64_t spooled_until_ns;
	atomic_bool stopping;

	pthread_mutex_t lock;
	pthread_cond_t flushed;
	VEC(struct interval *) unnamed;
	size_t unnamed_bytes;
	uint64_t flushes_asked, flushes_done;
	struct interval *sums;	  /* Its counters are those of `status`. */
	struct interval *dropped; /* Counts what was dropped, for the next interval to carry. */
	struct error failure;	  /* Of the last write, if it failed. */

	/* The thread's own. */
	int64_t write_interval_ns, write_due_ns;
	int64_t idle_interval_ns, idle_due_ns;
	struct spool spool;
	size_t spooled;	    /* So many of the first unwritten intervals are in it. */
	int64_t reached_ns; /* The end of the last interval. */
	bool maintaining;   /* A step of it is queued. */
};

static size_t bytes_of(const struct interval *interval)
{
	return dict_bytes(interval->dict) + interval_row_bytes(interval);
}

static struct unwritten unwritten(const struct writer *writer)
{
	return recent_unwritten(writer->stages.recent);
}

static void count_dropped(struct writer *writer, enum counter_kind kind, const char *topic,
			  const char *name, uint64_t count)
{
	interval_count(writer->dropped, kind, topic, name, count);
	interval_count(writer->sums, kind, topic, name, count);
}

/* Counts an interval's rows as lost. Needs the lock. */
static void count_loss(struct writer *writer, const struct interval *interval, const char *cause)
{
	for (enum signal_kind signal = 0; signal < SIGNAL_COUNT; signal++)
		vec_foreach(sample, &interval->samples[signal])
			count_dropped(writer, COUNTER_LOSS, signal_name(signal), cause,
				      sample->count);
	vec_foreach(timing, &interval->timings)
		count_dropped(writer, COUNTER_LOSS, "latency", cause, timing->count);
	count_dropped(writer, COUNTER_TALLY, "daemon", "intervals_dropped", 1);
	/* The losses that it recorded must still reach the store. `sums` has them already. */
	vec_foreach(counter, &interval->counters)
		if (counter->kind == COUNTER_LOSS)
			interval_count(writer->dropped, COUNTER_LOSS,
				       dict_string(interval->dict, counter->topic),
				       dict_string(interval->dict, counter->name), counter->value);
}

/* Needs the lock. */
static void drop_unnamed(struct writer *writer, struct interval *interval, const char *cause)
{
	tally_add(writer->sums, interval);
	count_loss(writer, interval, cause);
	interval_free(interval);
}

/* Needs the lock. */
static struct interval *take_unnamed(struct writer *writer)
{
	struct interval **list = writer->unnamed.items, *first = list[0];

	memmove(list, list + 1, --writer->unnamed.count * sizeof(struct interval *));
	writer->unnamed_bytes -= bytes_of(first);
	return first;
}

static int name(struct writer *writer, struct interval *interval)
{
	struct symbols *symbols = writer->stages.symbols;
	int r = interval->dict->failed ? -ENOMEM : symbols_name_interval(symbols, interval);

	if (r == 0)
		r = enrich_interval(writer->enrich, interval);
	return r;
}

static void name_and_keep(struct writer *writer, struct interval *interval)
{
	struct interval *dropped = writer->dropped;
	int r = name(writer, interval);

	if (r == 0)
		totals_add(writer->stages.totals, interval);
	pthread_mutex_lock(&writer->lock);
	if (r < 0) { /* It may still hold kernel addresses, so it cannot be stored. */
		log_warning("naming an interval failed: %s", strerror(-r));
		drop_unnamed(writer, TAKE(interval), "naming_failed");
	} else {
		tally_add(writer->sums, interval);
		vec_foreach(counter, &dropped->counters)
			interval_count(interval, counter->kind,
				       dict_string(dropped->dict, counter->topic),
				       dict_string(dropped->dict, counter->name), counter->value);
		dropped->counters.count = 0;
	}
	pthread_mutex_unlock(&writer->lock);
	if (interval && writer->stages.monitor)
		monitor_annotate(writer->stages.monitor, interval);
	if (!interval || recent_add(writer->stages.recent, interval) == 0)
		return;
	LOCKED(&writer->lock);
	count_loss(writer, interval, "out_of_memory");
	interval_free(interval);
}

/* Looks for incidents in the intervals that have closed since so many were waiting to be written.
 */
static void detect(struct writer *writer, size_t waiting)
{
	for (size_t i = waiting; writer->stages.monitor && i < unwritten(writer).count; i++) {
		const struct interval *closed;
		int64_t since_ns;

		if (recent_fetch(writer->stages.recent, i, &closed) < 0)
			continue;
		since_ns = monitor_observe(writer->stages.monitor, closed);
		if (since_ns && closed->end_ns - since_ns <= INCIDENT_KEPT_NS)
			inline_keeper_add(writer->inline_keeper, since_ns - INCIDENT_LEAD_NS,
					  closed->end_ns);
	}
}

/* Drops the oldest intervals that cannot be written, until the rest fit. The latest two stay. */
static void bound_unwritten(struct writer *writer)
{
	const struct interval *oldest;

	while (unwritten(writer).bytes > writer->queue_limit && unwritten(writer).count > 2 &&
	       recent_fetch(writer->stages.recent, 0, &oldest) == 0) {
		LOCKED(&writer->lock);
		count_loss(writer, oldest, "not_written");
		recent_release(writer->stages.recent, 1);
		recent_forget_cuts(writer->stages.recent);
	}
}

/* Does one small step, and queues the next behind whatever else has come. */
static void maintain(void *argument)
{
	struct writer *writer = argument;
	struct error error = { 0 };
	int r = writer->stopping
			? 0
			: store_maintain(writer->stages.store, clock_ns(CLOCK_REALTIME), &error);

	if (r < 0 && !writer->failure.message[0])
		log_warning("%s", error_text(&error, r));
	writer->maintaining = r > 0 && worker_post(writer->worker, maintain, writer) == 0;
	if (!writer->maintaining)
		heap_tidy();
}

static void maintain_soon(struct writer *writer)
{
	if (!writer->maintaining)
		writer->maintaining = worker_post(writer->worker, maintain, writer) == 0;
}

static int fetch_unwritten(void *recent, size_t index, const struct interval **ret)
{
	return recent_fetch(recent, index, ret);
}

static void write_unwritten(struct writer *writer)
{
	struct error error = { 0 };
	int64_t now_ns;
	int r = store_write_and_tidy(writer->stages.store, fetch_unwritten, writer->stages.recent,
				     unwritten(writer).count, clock_ns(CLOCK_REALTIME), &error);

	error_format(&error, "%s", r < 0 ? error_text(&error, r) : "");
	if (r < 0 && !streq(error.message, writer->failure.message))
		log_error("%s", error.message);
	else if (r == 0 && writer->failure.message[0])
		log_info("writing to the store works again");
	if (r == 0) {
		spool_clear(&writer->spool);
		writer->spooled = 0;
		writer->spooled_until_ns = 0;
		recent_release(writer->stages.recent, unwritten(writer).count);
		inline_keeper_run(writer->inline_keeper);
	}
	now_ns = clock_ns(CLOCK_MONOTONIC);
	writer->write_due_ns = now_ns + (r < 0 ? RETRY_NS : writer->write_interval_ns);
	writer->idle_due_ns = r < 0 ? 0 : now_ns + writer->idle_interval_ns;
	maintain_soon(writer);

	LOCKED(&writer->lock);
	writer->failure = error;
}

static bool write_is_due(const struct writer *writer)
{
	bool filling =
		unwritten(writer).bytes > writer->queue_limit / 2 && !writer->failure.message[0];

	return filling ||
	       clock_ns(CLOCK_MONOTONIC) >= MAX(writer->write_due_ns, writer->idle_due_ns);
}

/* Packs the unwritten intervals that the spool lacks, and adds them to it. False if it cannot. */
static bool spool_unwritten(struct writer *writer)
{
	for (; writer->spooled < unwritten(writer).count; writer->spooled++) {
		const struct bytes *packed;
		int r = recent_pack(writer->stages.recent, writer->spooled, &packed);

		if (r == 0)
			r = spool_add(&writer->spool, packed);
		if (r < 0) {
			log_debug("cannot write %s: %s", writer->spool.path, strerror(-r));
			return false;
		}
	}
	writer->spooled_until_ns = unwritten(writer).until_ns;
	return true;
}

/* Writes what has closed, or else makes it safe from a kill while it waits. */
static void write_or_spool(struct writer *writer)
{
	const struct interval *closed;

	for (size_t i = writer->spooled; i < unwritten(writer).count; i++)
		if (recent_fetch(writer->stages.recent, i, &closed) < 0 ||
		    !interval_is_idle(closed))
			writer->idle_due_ns = 0;
	/*
	 * A write of many takes a while, so the last of them goes to the spool too. While writes
	 * fail the oldest intervals may be dropped, which the spool cannot follow.
	 */
	if ((writer->spooled || !write_is_due(writer)) && !writer->failure.message[0] &&
	    !spool_unwritten(writer))
		writer->idle_due_ns = 0;
	if (unwritten(writer).count && write_is_due(writer))
		write_unwritten(writer);
}

static void write_soon(struct writer *writer)
{
	writer->write_due_ns = writer->idle_due_ns = 0;
}

static void set_intervals(struct writer *writer, const struct config *config)
{
	writer->write_interval_ns = config->write_interval;
	writer->idle_interval_ns =
		MIN(config->idle_write_interval, config->retention / RETENTION_FRACTION);
}

/* The kill may have come between a write and the removal of the spool. */
static int take_spooled(void *data, struct interval *interval)
{
	struct writer *writer = data;
	const struct bytes *packed;
	int r;

	if (interval->end_ns <= writer->reached_ns) {
		interval_free(interval);
		return 0;
	}
	r = recent_add(writer->stages.recent, interval);
	/* They fit in memory only when packed. One that cannot be is still written. */
	if (r == 0)
		recent_pack(writer->stages.recent, unwritten(writer).count - 1, &packed);
	return r;
}

static int recover_spool(void *argument)
{
	struct writer *writer = argument;
	struct store_reader *reader = NULL;
	int64_t since_ns;
	int r;

	if (access(writer->spool.path, F_OK) < 0)
		return 0;
	if (store_reader_open(writer->stages.store, &reader, &(struct error){ 0 }) == 0)
		store_reach(reader, &since_ns, &writer->reached_ns);
	store_reader_close(reader);
	r = spool_recover(&writer->spool, take_spooled, writer);
	if (r < 0)
		log_warning("the last intervals before this start may be lost: cannot read %s: %s",
			    writer->spool.path, r == -EBADMSG ? "it is damaged" : strerror(-r));
	writer->reached_ns = 0;
	if (unwritten(writer).count)
		write_unwritten(writer);
	write_soon(writer);
	return 0;
}

static int name_stored(void *data, struct dict *dict, uint32_t object)
{
	return symbols_name_stored(data, dict, object);
}

static int rewrite_spool(struct writer *writer)
{
	__autofree const struct bytes **packed =
		calloc(writer->spooled + 1, sizeof(struct bytes *));
	int r = packed ? 0 : -ENOMEM;

	for (size_t i = 0; r == 0 && i < writer->spooled; i++)
		r = recent_pack(writer->stages.recent, i, &packed[i]);
	return r < 0 ? r : spool_replace(&writer->spool, packed, writer->spooled);
}

/* The spool needs the names too: the map of a process that has ended cannot be read again. */
static void rename_recent(struct writer *writer, const char *key)
{
	if (recent_rename(writer->stages.recent, key, name_stored, writer->stages.symbols) &&
	    rewrite_spool(writer) < 0)
		writer->idle_due_ns = 0;
}

static void add_late_names(struct writer *writer)
{
	const struct writer_stages *stages = &writer->stages;

	/* While the store cannot take them, they wait. */
	while (!writer->failure.message[0]) {
		__autofree char *key = symbols_next_late(stages->symbols);
		struct error error = { 0 };
		int r;

		if (!key)
			return;
		rename_recent(writer, key);
		r = store_rename(stages->store, key, name_stored, stages->symbols, &error);
		if (r < 0 && r != -ENOENT)
			log_warning("cannot add names to history: %s", error_text(&error, r));
	}
}

static uint64_t cpu_ns(const struct writer *writer)
{
	uint64_t helper_bytes = 0, helper_ns = 0;

	symbols_usage(writer->stages.symbols, &helper_bytes, &helper_ns);
	return (uint64_t)clock_ns(CLOCK_THREAD_CPUTIME_ID) + helper_ns;
}

static void process_next(void *argument)
{
	struct writer *writer = argument;
	struct interval *interval;
	bool stepped_back, asked;
	uint64_t began_ns;
	size_t waiting;

	pthread_mutex_lock(&writer->lock);
	interval = writer->unnamed.count ? take_unnamed(writer) : NULL;
	pthread_mutex_unlock(&writer->lock);
	if (!interval) /* It was dropped. */
		return;
	asked = interval->partial;
	began_ns = asked ? cpu_ns(writer) : 0;
	stepped_back = interval->start_ns < writer->reached_ns;
	/* A gap may be a step forward of the clock, which moves history too. */
	if (interval->start_ns > writer->reached_ns)
		writer->idle_due_ns = 0;
	writer->reached_ns = interval->end_ns;
	waiting = unwritten(writer).count;
	name_and_keep(writer, interval);
	detect(writer, waiting);
	/* The store moves history back when it gets the first interval after a step of the clock.
	 */
	if (stepped_back) {
		recent_forget_cuts(writer->stages.recent);
		write_soon(writer);
	}
	write_or_spool(writer);
	if (store_is_damaged(writer->stages.store))
		maintain_soon(writer);
	bound_unwritten(writer);
	if (!asked) /* A flush follows a partial drain, and adds them. */
		add_late_names(writer);
	if (!writer->maintaining)
		heap_tidy();
	if (asked)
		writer->asked_cpu_ns += MAX(cpu_ns(writer), began_ns) - began_ns;
}

static void end_flush(void *argument)
{
	struct writer *writer = argument;

	add_late_names(writer);
	LOCKED(&writer->lock);
	writer->flushes_done++;
	pthread_cond_broadcast(&writer->flushed);
}

DEFINE_CLEANUP(struct writer *, writer_free)

int writer_new(const struct config *config, const struct writer_stages *stages, struct writer **ret)
{
	__cleanup(writer_freep) struct writer *writer = malloc(sizeof(*writer));
	int r;

	if (!writer)
		return -ENOMEM;
	*writer = (struct writer){
		.stages = *stages,
		.queue_limit = config_scale(config, USUAL_QUEUE_BYTES),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.flushed = PTHREAD_COND_INITIALIZER,
		.sums = interval_new(),
		.dropped = interval_new(),
	};
	set_intervals(writer, config);
	spool_init(&writer->spool, config);
	r = writer->sums && writer->dropped
		    ? enrich_new(config, stages->symbols, stages->resting, &writer->enrich)
		    : -ENOMEM;
	if (r == 0)
		r = worker_new("profd-write", &writer->worker);
	if (r < 0)
		return r;
	writer->inline_keeper = inline_keeper_new(stages->symbols, stages->store, writer->worker);
	if (!writer->inline_keeper)
		return -ENOMEM;
	r = worker_call(writer->worker, recover_spool, writer);
	if (r < 0)
		return r;
	*ret = TAKE(writer);
	return 0;
}

void writer_free(struct writer *writer)
{
	if (!writer)
		return;
	writer->stopping = true;
	inline_keeper_stop(writer->inline_keeper);
	worker_free(writer->worker);
	writer->maintaining = true; /* No step can be queued any more. */
	if (unwritten(writer).count)
		write_unwritten(writer);
	if (unwritten(writer).count)
		log_error("%zu intervals could not be written and are lost",
			  unwritten(writer).count);
	spool_close(&writer->spool);
	vec_free(&writer->unnamed);
	interval_free(writer->sums);
	interval_free(writer->dropped);
	inline_keeper_free(writer->inline_keeper);
	enrich_free(writer->enrich);
	free(writer);
}

void writer_submit(struct writer *writer, struct interval *interval)
{
	LOCKED(&writer->lock);
	if (worker_post(writer->worker, process_next, writer) < 0 ||
	    vec_push(&writer->unnamed, interval) < 0) {
		drop_unnamed(writer, interval, "out_of_memory");
		return;
	}
	writer->unnamed_bytes += bytes_of(interval);
	while (writer->unnamed_bytes > writer->queue_limit && writer->unnamed.count > 2)
		drop_unnamed(writer, take_unnamed(writer), "writer_too_slow");
}

int writer_flush(struct writer *writer, struct error *error)
{
	int64_t end = clock_ns(CLOCK_MONOTONIC) + FLUSH_PATIENCE_NS;
	uint64_t ticket;

	LOCKED(&writer->lock);
	if (worker_post(writer->worker, end_flush, writer) < 0)
		return error_set(error, -ENOMEM,
				 "the latest samples may be missing: out of memory");
	ticket = ++writer->flushes_asked;
	while (writer->flushes_done < ticket)
		if (!condition_wait(&writer->flushed, &writer->lock, end))
			return error_set(
				error, -ETIME,
				"the latest samples are missing, because naming and storing them is over 30 s behind");
	if (writer->failure.message[0])
		return error_set(error, -EIO, "the latest samples are only in memory: %s",
				 writer->failure.message);
	return 0;
}

struct reconfiguration {
	struct writer *writer;
	const struct config *config;
};

static int reconfigure(void *argument)
{
	const struct reconfiguration *job = argument;

	store_reconfigure(job->writer->stages.store, job->config);
	if (job->writer->stages.monitor)
		monitor_reconfigure(job->writer->stages.monitor, job->config);
	set_intervals(job->writer, job->config);
	write_soon(job->writer);
	maintain_soon(job->writer);
	return 0;
}

void writer_reconfigure(struct writer *writer, const struct config *config)
{
	if (worker_call(writer->worker, reconfigure, &(struct reconfiguration){ writer, config }) <
	    0)
		log_error("out of memory: the store keeps its old limits");
}

int writer_status(struct writer *writer, json_t *status)
{
	LOCKED(&writer->lock);
	if (json_put(status, "write_error", json_clean_string(writer->failure.message)) < 0 ||
	    json_put(status, "spooled_until_ns", json_integer(writer->spooled_until_ns)) < 0)
		return -ENOMEM;
	return tally_status(writer->sums, status);
}

uint64_t writer_asked_cpu_ns(const struct writer *writer)
{
	return writer->asked_cpu_ns;
}
