/* Holding a mutex for the rest of a block. */
#pragma once

#include <pthread.h>

#include "lib/util.h"

DEFINE_CLEANUP(pthread_mutex_t *, pthread_mutex_unlock)

/* Locks the mutex, and unlocks it when the enclosing block is left. */
#define LOCKED(mutex)                                                                              \
	__cleanup(pthread_mutex_unlockp) __attribute__((unused)) pthread_mutex_t *locked_ =        \
		(pthread_mutex_lock(mutex), mutex)
