/*
 * Attaches the hook on pages while it is cheap or something grows, and otherwise a much cheaper one
 * on timers, which only looks for growth.
 */
#pragma once

#include "daemon/collect/maps.h"
#include "include/bpf/growth.h"

struct memory_bpf;

struct page_hook {
	struct collect *collect;
	struct memory_bpf *bpf;
	struct ring_buffer *requests;
	uint64_t faults, elapsed_ns; /* Of the open interval, as far as it has been drained. */
	atomic_bool was_detached;    /* At some time since the last drain. */

	pthread_mutex_t lock; /* Over the two links, and this: */
	struct growth_mark shared;
};

/* On failure too, page_hook_stop() must follow. */
int page_hook_start(struct page_hook *hook, struct collect *collect, struct memory_bpf *bpf);
void page_hook_stop(struct page_hook *hook);
/* Says in the interval if pages went unsampled, and decides anew when it closes. */
void page_hook_drain(struct page_hook *hook, struct interval *interval);
/* Changes over to a program that has been loaded again. May block. */
int page_hook_renew(struct page_hook *hook);
/* Brings the table of samples up to date. Any thread. */
int page_hook_check_pages(const struct page_hook *hook);
