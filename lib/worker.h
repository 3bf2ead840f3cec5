/* A thread that runs jobs in order, for work that may block. */
#pragma once

#include "lib/lock.h"

struct worker;

/* `name` shows in ps and in profiles; at most 15 characters. */
int worker_new(const char *name, struct worker **ret);
/* Runs the jobs that are left, then ends the thread. Accepts NULL. */
void worker_free(struct worker *worker);
/* Queues a job. 0 or -ENOMEM. */
int worker_post(struct worker *worker, void (*job)(void *argument), void *argument);
/* Queues a job and waits for its result. */
int worker_call(struct worker *worker, int (*job)(void *argument), void *argument);
/* Whether all the jobs were done in time. */
bool worker_wait(struct worker *worker, int64_t timeout_ns);
/* worker_free(), unless a job is still running after a second: then the thread is left behind. */
bool worker_free_unless_stuck(struct worker *worker);

/* pthread_cond_wait() with a deadline on the monotonic clock. False once that has passed. */
bool condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ns);
