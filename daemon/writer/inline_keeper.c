#include "daemon/writer/inline_keeper.h"

#include "daemon/writer/span_inlines.h"
#include "lib/heap.h"
#include "lib/log.h"

#define LOOKUP_NS (10 * NS_PER_SEC)
/*
 * While an incident goes on, each lookup reads its files again. The pause after one is this many
 * times as long as it took.
 */
#define PAUSE_FACTOR 100
#define PAUSE_MAX_NS (5 * NS_PER_MIN)

struct inline_keeper {
	struct symbols *symbols;
	struct store *store;
	struct worker *writer;
	atomic_bool stopping;

	pthread_mutex_t lock;
	struct worker *worker;	    /* NULL until it is first needed. */
	int64_t since_ns, until_ns; /* What is still to be done; zeros if nothing is. */
	int64_t due_ns;		    /* On the monotonic clock. */

	int64_t done_since_ns, done_until_ns; /* The thread's own: the span that it did last. */
};

struct inline_keeper *inline_keeper_new(struct symbols *symbols, struct store *store,
					struct worker *writer)
{
	struct inline_keeper *keeper = malloc(sizeof(*keeper));

	if (keeper)
		*keeper = (struct inline_keeper){ symbols, store, writer,
						  .lock = PTHREAD_MUTEX_INITIALIZER };
	return keeper;
}

void inline_keeper_stop(struct inline_keeper *keeper)
{
	if (!keeper)
		return;
	pthread_mutex_lock(&keeper->lock);
	keeper->stopping = true;
	pthread_mutex_unlock(&keeper->lock);
	worker_free(TAKE(keeper->worker));
}

void inline_keeper_free(struct inline_keeper *keeper)
{
	free(keeper);
}

void inline_keeper_add(struct inline_keeper *keeper, int64_t since_ns, int64_t until_ns)
{
	LOCKED(&keeper->lock);
	keeper->since_ns = keeper->until_ns ? MIN(keeper->since_ns, since_ns) : since_ns;
	keeper->until_ns = MAX(keeper->until_ns, until_ns);
}

struct saving {
	struct store *store;
	const struct kept_inlines *inlines;
	struct error *error;
};

static int save(void *argument)
{
	const struct saving *saving = argument;

	return store_keep_inlines(saving->store, saving->inlines, saving->error);
}

static int keep_span(struct inline_keeper *keeper, int64_t since_ns, int64_t until_ns,
		     struct error *error)
{
	static const struct credentials root;
	__cleanup(inline_lookup_end) struct inline_lookup lookup =
		inline_lookup_start(keeper->symbols, &root, false, LOOKUP_NS);
	__cleanup(history_close) struct history_reader history = { 0 };
	__cleanup(span_inlines_free) struct span_inlines span = { &history, since_ns, until_ns,
								  .cancelled = &keeper->stopping };
	int r = history_open(&history, keeper->store, NULL, error);

	if (r == 0)
		r = span_inlines_find(&span, &lookup);
	if (r < 0 || !span.kept.list.count)
		return r;
	return worker_call(keeper->writer, save,
			   &(struct saving){ keeper->store, &span.kept, error });
}

static void keep_spans(void *argument)
{
	struct inline_keeper *keeper = argument;
	int64_t began_ns = clock_ns(CLOCK_MONOTONIC), since_ns, until_ns, now_ns;
	struct error error = { 0 };
	int r;

	pthread_mutex_lock(&keeper->lock);
	since_ns = keeper->since_ns;
	until_ns = keeper->until_ns;
	keeper->since_ns = keeper->until_ns = 0;
	pthread_mutex_unlock(&keeper->lock);
	/* An incident that goes on is asked for from its start each time. */
	if (since_ns >= keeper->done_since_ns && since_ns < keeper->done_until_ns &&
	    until_ns > keeper->done_until_ns)
		since_ns = keeper->done_until_ns;
	else
		keeper->done_since_ns = since_ns;
	keeper->done_until_ns = until_ns;
	r = keep_span(keeper, since_ns, until_ns, &error);
	if (r < 0)
		log_warning("cannot keep an incident's inlined functions: %s",
			    error_text(&error, r));
	heap_tidy();
	now_ns = clock_ns(CLOCK_MONOTONIC);

	LOCKED(&keeper->lock);
	keeper->due_ns = now_ns + MIN(PAUSE_FACTOR * (now_ns - began_ns), PAUSE_MAX_NS);
}

void inline_keeper_run(struct inline_keeper *keeper)
{
	LOCKED(&keeper->lock);
	if (!keeper->until_ns || keeper->stopping || clock_ns(CLOCK_MONOTONIC) < keeper->due_ns)
		return;
	if ((keeper->worker || worker_new("profd-inlines", &keeper->worker) == 0) &&
	    worker_post(keeper->worker, keep_spans, keeper) == 0)
		keeper->due_ns = INT64_MAX;
}
