#include "lib/worker.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/queue.h>

struct job {
	STAILQ_ENTRY(job) link;
	void (*run)(void *argument);
	void *argument;
};

struct worker {
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t wake, idle;
	STAILQ_HEAD(, job) jobs;
	size_t pending; /* Jobs that are queued or running. */
	bool stopping;
};

static void *work(void *argument)
{
	struct worker *worker = argument;

	for (;;) {
		struct job *job;

		pthread_mutex_lock(&worker->lock);
		while (STAILQ_EMPTY(&worker->jobs) && !worker->stopping)
			pthread_cond_wait(&worker->wake, &worker->lock);
		job = STAILQ_FIRST(&worker->jobs);
		if (job)
			STAILQ_REMOVE_HEAD(&worker->jobs, link);
		pthread_mutex_unlock(&worker->lock);
		if (!job)
			return NULL;
		job->run(job->argument);
		free(job);
		pthread_mutex_lock(&worker->lock);
		if (--worker->pending == 0)
			pthread_cond_broadcast(&worker->idle);
		pthread_mutex_unlock(&worker->lock);
	}
}

int worker_new(const char *name, struct worker **ret)
{
	__autofree struct worker *worker = calloc(1, sizeof(*worker));
	int r;

	if (!worker)
		return -ENOMEM;
	pthread_mutex_init(&worker->lock, NULL);
	pthread_cond_init(&worker->wake, NULL);
	pthread_cond_init(&worker->idle, NULL);
	STAILQ_INIT(&worker->jobs);
	r = pthread_create(&worker->thread, NULL, work, worker);
	if (r)
		return -r;
	pthread_setname_np(worker->thread, name);
	*ret = TAKE(worker);
	return 0;
}

void worker_free(struct worker *worker)
{
	if (!worker)
		return;
	pthread_mutex_lock(&worker->lock);
	worker->stopping = true;
	pthread_cond_signal(&worker->wake);
	pthread_mutex_unlock(&worker->lock);
	pthread_join(worker->thread, NULL);
	free(worker);
}

int worker_post(struct worker *worker, void (*job)(void *argument), void *argument)
{
	struct job *queued = malloc(sizeof(*queued));

	if (!queued)
		return -ENOMEM;
	*queued = (struct job){ .run = job, .argument = argument };
	pthread_mutex_lock(&worker->lock);
	STAILQ_INSERT_TAIL(&worker->jobs, queued, link);
	worker->pending++;
	pthread_cond_signal(&worker->wake);
	pthread_mutex_unlock(&worker->lock);
	return 0;
}

struct awaited {
	int (*job)(void *argument);
	void *argument;
	int result;
	sem_t done;
};

static void run_awaited(void *argument)
{
	struct awaited *call = argument;

	call->result = call->job(call->argument);
	sem_post(&call->done);
}

int worker_call(struct worker *worker, int (*job)(void *argument), void *argument)
{
	struct awaited call = { .job = job, .argument = argument, .result = -ENOMEM };

	sem_init(&call.done, 0, 0);
	if (worker_post(worker, run_awaited, &call) == 0)
		TEMP_FAILURE_RETRY(sem_wait(&call.done));
	sem_destroy(&call.done);
	return call.result;
}

bool condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ns)
{
	struct timespec deadline = { deadline_ns / NS_PER_SEC, deadline_ns % NS_PER_SEC };

	return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &deadline) == 0;
}

bool worker_wait(struct worker *worker, int64_t timeout_ns)
{
	int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + timeout_ns;
	LOCKED(&worker->lock);

	while (worker->pending && timeout_ns &&
	       condition_wait(&worker->idle, &worker->lock, deadline_ns))
		;
	return !worker->pending;
}

bool worker_free_unless_stuck(struct worker *worker)
{
	if (worker && !worker_wait(worker, NS_PER_SEC))
		return false;
	worker_free(worker);
	return true;
}
