/*
 * A few threads, each with an opener of its own. One thread does all the work while jobs are quick.
 * Another joins in only when each busy one has been at its job for a while, so a huge file or a
 * dead mount holds nothing else up. Any thread may post.
 */
#pragma once

#include "daemon/symbols/helper/client.h"

#define POOL_THREADS_MAX 6

struct helper_pool;
typedef void (*pool_job_fn)(void *argument, struct helper *helper);

/* Succeeds if at least one thread starts. */
int helper_pool_new(struct helpers *helpers, size_t threads, struct helper_pool **ret);
/* Runs the jobs that are left, and ends the threads. Cancel the helpers first, and free() it after.
 */
void helper_pool_stop(struct helper_pool *pool);

/* An `urgent` job goes before all that wait. False if memory is short or the pool has stopped. */
bool helper_pool_post(struct helper_pool *pool, bool urgent, pool_job_fn run, void *argument);
