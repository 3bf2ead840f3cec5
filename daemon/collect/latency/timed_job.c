#include "daemon/collect/latency/timed_job.h"

#include <pthread.h>

struct timed_job {
	pthread_t thread;
	void (*run)(void *data);
	max_align_t data[];
};

static void *run_job(void *argument)
{
	struct timed_job *job = argument;

	job->run(job->data);
	return NULL;
}

int timed_job_run(struct timed_job **stuck, void (*run)(void *data), void *data, size_t size,
		  int64_t timeout_ns)
{
	int64_t deadline = clock_ns(CLOCK_MONOTONIC) + timeout_ns;
	struct timespec until = { deadline / NS_PER_SEC, deadline % NS_PER_SEC };
	__autofree struct timed_job *job = NULL;
	int r;

	if (*stuck && pthread_tryjoin_np((*stuck)->thread, NULL) != 0)
		return -ETIME;
	free(TAKE(*stuck));
	job = malloc(sizeof(*job) + size);
	if (!job)
		return -ENOMEM;
	job->run = run;
	memcpy(job->data, data, size);
	r = pthread_create(&job->thread, NULL, run_job, job);
	if (r != 0)
		return -r;
	if (pthread_clockjoin_np(job->thread, NULL, CLOCK_MONOTONIC, &until) != 0) {
		*stuck = TAKE(job);
		return -ETIME;
	}
	memcpy(data, job->data, size);
	return 0;
}

void timed_job_free(struct timed_job *job)
{
	if (job && pthread_tryjoin_np(job->thread, NULL) == 0)
		free(job);
}
