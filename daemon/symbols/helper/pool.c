#include "daemon/symbols/helper/pool.h"

#include <pthread.h>
#include <sys/queue.h>

#include "lib/worker.h"

#define SLOW_JOB_NS (30 * NS_PER_MS)
#define IDLE_HELPER_NS (2 * NS_PER_SEC)

struct pool_job {
	STAILQ_ENTRY(pool_job) link;
	pool_job_fn run;
	void *argument;
};

struct pool_thread {
	struct helper_pool *pool;
	pthread_t id;
	pthread_cond_t wake;
	struct helper helper;
	bool busy;
	int64_t since_ns; /* When the thread became busy or idle. */
};

struct helper_pool {
	pthread_mutex_t lock;
	bool stopping;
	STAILQ_HEAD(, pool_job) jobs;
	struct pool_thread threads[POOL_THREADS_MAX];
	size_t count;
};

/* The only thread that can be next to take a job. NULL if none waits, or all threads are busy. */
static struct pool_thread *next_thread(struct helper_pool *pool)
{
	for (size_t i = 0; i < pool->count && !STAILQ_EMPTY(&pool->jobs); i++)
		if (!pool->threads[i].busy)
			return &pool->threads[i];
	return NULL;
}

/* In this order, the thread does not wake up only to wait for the lock. */
static void unlock_and_wake(struct helper_pool *pool)
{
	struct pool_thread *next = next_thread(pool);

	pthread_mutex_unlock(&pool->lock);
	if (next)
		pthread_cond_signal(&next->wake);
}

bool helper_pool_post(struct helper_pool *pool, bool urgent, pool_job_fn run, void *argument)
{
	struct pool_job *job;

	pthread_mutex_lock(&pool->lock);
	job = pool->stopping ? NULL : malloc(sizeof(*job));
	if (job) {
		*job = (struct pool_job){ .run = run, .argument = argument };
		if (urgent)
			STAILQ_INSERT_HEAD(&pool->jobs, job, link);
		else
			STAILQ_INSERT_TAIL(&pool->jobs, job, link);
	}
	unlock_and_wake(pool);
	return job != NULL;
}

/* When this thread may take the next job. An idle thread before it goes first. */
static int64_t next_turn_ns(const struct pool_thread *thread, int64_t now_ns)
{
	const struct helper_pool *pool = thread->pool;
	int64_t turn_ns = 0;

	if (STAILQ_EMPTY(&pool->jobs))
		return INT64_MAX;
	for (const struct pool_thread *other = pool->threads; other < thread; other++)
		turn_ns = MAX(turn_ns, (other->busy ? other->since_ns : now_ns) + SLOW_JOB_NS);
	return pool->stopping ? 0 : turn_ns;
}

static void run_job(struct pool_thread *thread)
{
	struct helper_pool *pool = thread->pool;
	__autofree struct pool_job *job = STAILQ_FIRST(&pool->jobs);

	STAILQ_REMOVE_HEAD(&pool->jobs, link);
	thread->busy = true;
	thread->since_ns = clock_ns(CLOCK_MONOTONIC);
	unlock_and_wake(pool);
	job->run(job->argument, &thread->helper);
	pthread_mutex_lock(&pool->lock);
	thread->busy = false;
	thread->since_ns = clock_ns(CLOCK_MONOTONIC);
}

static void *run_thread(void *argument)
{
	struct pool_thread *thread = argument;
	struct helper_pool *pool = thread->pool;

	pthread_mutex_lock(&pool->lock);
	while (!pool->stopping || !STAILQ_EMPTY(&pool->jobs)) {
		int64_t now_ns = clock_ns(CLOCK_MONOTONIC), turn_ns = next_turn_ns(thread, now_ns);
		int64_t stop_ns =
			thread->helper.pid ? thread->since_ns + IDLE_HELPER_NS : INT64_MAX;

		if (turn_ns <= now_ns) {
			run_job(thread);
		} else if (stop_ns <= now_ns) {
			pthread_mutex_unlock(&pool->lock);
			helper_stop(&thread->helper);
			pthread_mutex_lock(&pool->lock);
		} else {
			condition_wait(&thread->wake, &pool->lock, MIN(turn_ns, stop_ns));
		}
	}
	pthread_mutex_unlock(&pool->lock);
	helper_stop(&thread->helper);
	return NULL;
}

int helper_pool_new(struct helpers *helpers, size_t threads, struct helper_pool **ret)
{
	struct helper_pool *pool = *ret = calloc(1, sizeof(*pool));

	if (!pool)
		return -ENOMEM;
	pthread_mutex_init(&pool->lock, NULL);
	STAILQ_INIT(&pool->jobs);
	for (; pool->count < threads; pool->count++) {
		struct pool_thread *thread = &pool->threads[pool->count];

		*thread = (struct pool_thread){ .pool = pool,
						.wake = PTHREAD_COND_INITIALIZER,
						.helper.helpers = helpers };
		if (pthread_create(&thread->id, NULL, run_thread, thread) != 0)
			break;
		pthread_setname_np(thread->id, "profd-symbols");
	}
	return pool->count ? 0 : -EAGAIN;
}

void helper_pool_stop(struct helper_pool *pool)
{
	size_t count;

	if (!pool)
		return;
	pthread_mutex_lock(&pool->lock);
	pool->stopping = true;
	count = pool->count;
	pool->count = 0;
	pthread_mutex_unlock(&pool->lock);
	for (size_t i = 0; i < count; i++)
		pthread_cond_signal(&pool->threads[i].wake);
	while (count)
		pthread_join(pool->threads[--count].id, NULL);
}
