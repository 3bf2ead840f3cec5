#include "daemon/writer/writer.h"

#include "daemon/writer/heap.h"
#include "daemon/totals/tally.h"
#include "daemon/totals/totals.h"
#include "lib/log.h"

#define FLUSH_PATIENCE_NS (30 * NS_PER_SEC)
#define RETRY_NS (5 * NS_PER_SEC)
#define USUAL_QUEUE_BYTES (12 * MIB)

struct queue {
	VEC(struct interval *) list;
	size_t bytes;
};

struct writer {
	struct symbols *symbols;
	struct store *store;
	struct tally tally;
	struct totals *totals;
	pthread_t thread;
	size_t queue_limit;

	pthread_mutex_t lock;
	pthread_cond_t wake, flushed;
	struct queue unnamed;
	uint64_t flushes_asked, flushes_done;
	struct config *new_config;
	struct interval *dropped; /* Counts what was dropped, for the next interval to carry. */
	struct error failure;	  /* Of the last write, if it failed. */
	bool stopping;

	/* The thread's own. */
	struct queue unwritten;
	int64_t write_interval_ns, write_due_ns;
	bool maintenance_due;
};

static size_t bytes_of(const struct interval *interval)
{
	size_t bytes =
		dict_bytes(interval->dict) +
		(interval->timings.count + interval->lock_timings.count) * sizeof(struct timing);

	for (size_t signal = 0; signal < SIGNAL_COUNT; signal++)
		bytes += interval->samples[signal].count * sizeof(struct sample);
	return bytes + interval->accounts.count * sizeof(struct account) +
	       interval->counters.count * sizeof(struct counter);
}

/* With the lock held. */
static void drop(struct writer *writer, struct interval *interval, const char *cause)
{
	for (enum signal_kind signal = 0; signal < SIGNAL_COUNT; signal++)
		vec_foreach(sample, &interval->samples[signal])
			interval_count(writer->dropped, COUNTER_LOSS, signal_name(signal), cause,
				       sample->count);
	vec_foreach(timing, &interval->timings)
		interval_count(writer->dropped, COUNTER_LOSS, "latency", cause, timing->count);
	interval_count(writer->dropped, COUNTER_TALLY, "daemon", "intervals_dropped", 1);
	/* Its own losses are still losses. */
	vec_foreach(counter, &interval->counters)
		if (counter->kind == COUNTER_LOSS)
			interval_count(writer->dropped, COUNTER_LOSS,
				       dict_string(interval->dict, counter->topic),
				       dict_string(interval->dict, counter->name), counter->value);
	interval_free(interval);
}

static struct interval *queue_shift(struct queue *queue)
{
	struct interval *first = queue->list.items[0];

	memmove(queue->list.items, queue->list.items + 1,
		--queue->list.count * sizeof(struct interval *));
	queue->bytes -= bytes_of(first);
	return first;
}

/* With the lock held. Keeps at least two intervals, however large. */
static void queue_add(struct writer *writer, struct queue *queue, struct interval *interval,
		      const char *cause)
{
	if (interval->dict->failed || vec_push(&queue->list, interval) < 0) {
		drop(writer, interval, "out_of_memory");
		return;
	}
	queue->bytes += bytes_of(interval);
	while (queue->bytes > writer->queue_limit && queue->list.count > 2)
		drop(writer, queue_shift(queue), cause);
}

static void queue_clear(struct queue *queue)
{
	vec_foreach(interval, &queue->list)
		interval_free(*interval);
	vec_free(&queue->list);
	queue->bytes = 0;
}

static void name_and_queue(struct writer *writer, struct interval *interval)
{
	int r = symbols_name_interval(writer->symbols, interval);

	if (r == 0)
		r = symbols_explain_waits(writer->symbols, interval);
	if (r == 0)
		r = symbols_explain_locks(writer->symbols, interval);
	if (r == 0)
		totals_add(writer->totals, interval);

	pthread_mutex_lock(&writer->lock);
	if (r < 0) { /* It may still hold kernel addresses, so it cannot be stored. */
		log_warning("naming an interval failed: %s", strerror(-r));
		drop(writer, interval, "naming_failed");
	} else {
		vec_foreach(counter, &writer->dropped->counters)
			interval_count(interval, counter->kind,
				       dict_string(writer->dropped->dict, counter->topic),
				       dict_string(writer->dropped->dict, counter->name),
				       counter->value);
		writer->dropped->counters.count = 0;
		tally_add(&writer->tally, interval);
		queue_add(writer, &writer->unwritten, interval, "not_written");
	}
	pthread_mutex_unlock(&writer->lock);
}

static void write_queued(struct writer *writer)
{
	struct error error = { 0 };
	int r = store_write(writer->store, writer->unwritten.list.items,
			    writer->unwritten.list.count, &error);

	if (r < 0)
		error_format(&error, "%s", error_text(&error, r));
	else
		error.message[0] = '\0';
	if (r < 0 && !streq(error.message, writer->failure.message))
		log_error("%s", error.message);
	else if (r == 0 && writer->failure.message[0])
		log_info("writing to the store works again");
	pthread_mutex_lock(&writer->lock);
	writer->failure = error;
	pthread_mutex_unlock(&writer->lock);

	if (r == 0)
		queue_clear(&writer->unwritten);
	writer->write_due_ns =
		clock_ns(CLOCK_MONOTONIC) + (r < 0 ? RETRY_NS : writer->write_interval_ns);
	writer->maintenance_due = true;
}

static int name_stored(void *data, struct dict *dict, uint32_t object)
{
	return symbols_name_stored(data, dict, object);
}

static void add_late_names(struct writer *writer)
{
	for (;;) {
		__autofree char *key = symbols_next_late(writer->symbols);
		struct error error = { 0 };
		int r;

		if (!key)
			return;
		r = store_rename(writer->store, key, name_stored, writer->symbols, &error);
		if (r < 0 && r != -ENOENT)
			log_warning("cannot add names to history: %s", error_text(&error, r));
	}
}

static void maintain(struct writer *writer)
{
	struct error error = { 0 };
	int r = store_maintain(writer->store, clock_ns(CLOCK_REALTIME), &error);

	if (r < 0 && !writer->failure.message[0])
		log_warning("%s", error_text(&error, r));
	writer->maintenance_due = r > 0;
}

static bool write_is_due(const struct writer *writer)
{
	bool filling =
		writer->unwritten.bytes > writer->queue_limit / 2 && !writer->failure.message[0];

	return filling || clock_ns(CLOCK_MONOTONIC) >= writer->write_due_ns;
}

/* Does the most urgent job. Called, and returns, with the lock held. False once it is time to end.
 */
static bool step(struct writer *writer)
{
	struct interval *interval =
		writer->unnamed.list.count ? queue_shift(&writer->unnamed) : NULL;
	__autofree struct config *config = TAKE(writer->new_config);
	bool stopping = writer->stopping && !writer->unnamed.list.count;
	uint64_t flush = writer->unnamed.list.count ? writer->flushes_done : writer->flushes_asked;
	bool urgent = stopping || flush != writer->flushes_done;

	if (!interval && !config && !urgent && !writer->maintenance_due) {
		pthread_cond_wait(&writer->wake, &writer->lock);
		return true;
	}
	pthread_mutex_unlock(&writer->lock);
	if (config) {
		store_reconfigure(writer->store, config);
		writer->write_interval_ns = config->write_interval;
		writer->write_due_ns = 0;
		writer->maintenance_due = true;
	}
	if (interval)
		name_and_queue(writer, interval);
	if (writer->unwritten.list.count && (urgent || (interval && write_is_due(writer))))
		write_queued(writer);
	/* Late names go only to what is stored, so they wait while intervals do. */
	if ((interval || urgent) && !writer->unwritten.list.count)
		add_late_names(writer);
	if (!interval && !urgent)
		maintain(writer);
	if (!writer->maintenance_due)
		heap_tidy();
	pthread_mutex_lock(&writer->lock);
	writer->flushes_done = flush;
	pthread_cond_broadcast(&writer->flushed);
	return !stopping;
}

static void *run(void *argument)
{
	struct writer *writer = argument;

	pthread_mutex_lock(&writer->lock);
	while (step(writer))
		continue;
	pthread_mutex_unlock(&writer->lock);
	return NULL;
}

static void release(struct writer *writer)
{
	queue_clear(&writer->unnamed);
	queue_clear(&writer->unwritten);
	interval_free(writer->dropped);
	tally_done(&writer->tally);
	totals_free(writer->totals);
	free(writer->new_config);
	free(writer);
}

int writer_new(const struct config *config, struct symbols *symbols, struct store *store,
	       struct writer **ret)
{
	struct writer *writer = malloc(sizeof(*writer));
	int r;

	if (!writer)
		return -ENOMEM;
	*writer = (struct writer){
		.symbols = symbols,
		.store = store,
		.queue_limit = config_scale(config, USUAL_QUEUE_BYTES),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.wake = PTHREAD_COND_INITIALIZER,
		.flushed = PTHREAD_COND_INITIALIZER,
		.dropped = interval_new(),
		.write_interval_ns = config->write_interval,
	};
	r = writer->dropped ? tally_init(&writer->tally) : -ENOMEM;
	if (r == 0)
		r = totals_new(config, &writer->totals);
	if (r == 0)
		r = -pthread_create(&writer->thread, NULL, run, writer);
	if (r < 0) {
		release(writer);
		return r;
	}
	pthread_setname_np(writer->thread, "profd-write");
	*ret = writer;
	return 0;
}

void writer_free(struct writer *writer)
{
	if (!writer)
		return;
	pthread_mutex_lock(&writer->lock);
	writer->stopping = true;
	pthread_cond_signal(&writer->wake);
	pthread_mutex_unlock(&writer->lock);
	pthread_join(writer->thread, NULL);
	if (writer->unwritten.list.count)
		log_error("%zu intervals could not be written and are lost",
			  writer->unwritten.list.count);
	release(writer);
}

void writer_submit(struct writer *writer, struct interval *interval)
{
	pthread_mutex_lock(&writer->lock);
	queue_add(writer, &writer->unnamed, interval, "writer_too_slow");
	pthread_cond_signal(&writer->wake);
	pthread_mutex_unlock(&writer->lock);
}

int writer_flush(struct writer *writer, struct error *error)
{
	int64_t end = clock_ns(CLOCK_MONOTONIC) + FLUSH_PATIENCE_NS;
	struct timespec deadline = { end / NS_PER_SEC, end % NS_PER_SEC };
	uint64_t ticket;
	int r = 0;

	pthread_mutex_lock(&writer->lock);
	ticket = ++writer->flushes_asked;
	pthread_cond_signal(&writer->wake);
	while (writer->flushes_done < ticket && r == 0)
		r = pthread_cond_clockwait(&writer->flushed, &writer->lock, CLOCK_MONOTONIC,
					   &deadline);
	if (writer->flushes_done < ticket)
		r = error_set(error, -ETIME, "naming and writing them is over 30 s behind");
	else if (writer->failure.message[0])
		r = error_set(error, -EIO, "%s", writer->failure.message);
	pthread_mutex_unlock(&writer->lock);
	return MIN(r, 0);
}

void writer_reconfigure(struct writer *writer, const struct config *config)
{
	struct config *copy = malloc(sizeof(*copy));

	if (!copy) {
		log_error("out of memory: the store keeps its old limits");
		return;
	}
	*copy = *config;
	pthread_mutex_lock(&writer->lock);
	free(writer->new_config);
	writer->new_config = copy;
	pthread_cond_signal(&writer->wake);
	pthread_mutex_unlock(&writer->lock);
}

int writer_status(struct writer *writer, json_t *status)
{
	int r;

	pthread_mutex_lock(&writer->lock);
	r = json_put(status, "write_error", json_clean_string(writer->failure.message));
	pthread_mutex_unlock(&writer->lock);
	return r < 0 ? r : tally_status(&writer->tally, status);
}

int writer_totals(struct writer *writer, json_t *reply)
{
	return totals_describe(writer->totals, reply);
}
