/* Adds up what a process has used, as wait4() and /proc do. It takes no lock. */
#pragma once

#include "bpf/common/common.bpf.h"
#include "bpf/common/peek.bpf.h"
#include "include/bpf/processes.h"

#define SECTOR_BYTES 512

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head___totals {
	struct list_head___totals *next;
};

struct task_io_accounting___totals {
	__u64 read_bytes, write_bytes;
};

/* Its figures are those of the threads that have ended. */
struct signal_struct___totals {
	struct {
		int counter;
	} live;
	int nr_threads, group_exit_code;
	unsigned int flags;
	struct list_head___totals thread_head;
	struct {
		__u32 sequence;
	} stats_lock;
	__u64 utime, stime, sum_sched_runtime;
	unsigned long min_flt, maj_flt, inblock, oublock, maxrss;
};

struct mm_rss_stat___totals {
	long count;
};

struct percpu_counter___totals {
	__s64 count;
};

struct mm_struct___plain_counters {
	struct mm_rss_stat___totals rss_stat;
};

struct mm_struct___totals {
	struct percpu_counter___totals rss_stat[PAGES_KINDS];
	unsigned long hiwater_rss, arg_start, arg_end;
	void *exe_file;
};

struct task_struct___totals {
	struct signal_struct___totals *signal;
	struct mm_struct___totals *mm;
	struct list_head___totals thread_node;
	struct sched_entity se;
	struct task_io_accounting___totals ioac;
	__u64 utime, stime;
	unsigned long min_flt, maj_flt;
	int exit_state, exit_code;
};

#pragma clang attribute pop

static __always_inline struct signal_struct___totals *signal_of(struct task_struct *task)
{
	return ((struct task_struct___totals *)task)->signal;
}

struct thread_walk {
	struct list_head___totals *head, *node;
	struct mm_struct___totals *mm; /* That of any thread: the first may have ended. */
	struct process_totals totals;
};

static long add_thread(__u32 index, struct thread_walk *walk)
{
	struct process_totals *totals = &walk->totals;
	struct task_struct___totals *thread = NULL;
	struct list_head___totals *node = walk->node;

	walk->node = PEEK(node, next);
	if (!walk->node || walk->node == walk->head)
		return 1;
	thread = (void *)walk->node - bpf_core_field_offset(thread->thread_node);
	totals->cpu_ns += PEEK(thread, se.sum_exec_runtime);
	totals->user_ticks_ns += PEEK(thread, utime);
	totals->kernel_ticks_ns += PEEK(thread, stime);
	totals->minor_faults += PEEK(thread, min_flt);
	totals->major_faults += PEEK(thread, maj_flt);
	if (bpf_core_field_exists(thread->ioac.read_bytes)) {
		totals->read_bytes += PEEK(thread, ioac.read_bytes);
		totals->written_bytes += PEEK(thread, ioac.write_bytes);
	}
	if (!walk->mm)
		walk->mm = PEEK(thread, mm);
	return 0;
}

/*
 * The threads that have ended are read first, so one that ends during the walk is missed this time,
 * and never counted twice. The kernel's own sum of I/O is of no use: it takes in the children.
 */
static __always_inline void read_totals(struct thread_walk *walk, struct task_struct *task,
					__u32 most_threads)
{
	struct signal_struct___totals *signal =
		(void *)PEEK((struct task_struct___totals *)task, signal);
	__u32 *sequence = (void *)signal + bpf_core_field_offset(signal->stats_lock);
	__u32 before = PEEK_AT(sequence);

	*walk = (struct thread_walk){
		.head = __builtin_preserve_access_index(&signal->thread_head),
		.totals = { .cpu_ns = PEEK(signal, sum_sched_runtime),
			    .user_ticks_ns = PEEK(signal, utime),
			    .kernel_ticks_ns = PEEK(signal, stime),
			    .read_bytes = PEEK(signal, inblock) * SECTOR_BYTES,
			    .written_bytes = PEEK(signal, oublock) * SECTOR_BYTES,
			    .minor_faults = PEEK(signal, min_flt),
			    .major_faults = PEEK(signal, maj_flt),
			    .peak_pages = PEEK(signal, maxrss) },
	};
	walk->node = walk->head;
	/* Otherwise a thread may be in those figures and still in the list. */
	if (!(before & 1) && before == PEEK_AT(sequence))
		bpf_loop(most_threads, add_thread, walk, 0);
}

static __always_inline __u64 pages_of(struct mm_struct___totals *mm, enum process_pages kind)
{
	struct mm_struct___plain_counters *plain = (void *)mm;
	struct percpu_counter___totals *counter;
	__s64 pages;

	if (bpf_core_type_exists(struct mm_rss_stat___totals)) { /* Until Linux 6.1. */
		pages = PEEK_AT((long *)((void *)mm + bpf_core_field_offset(plain->rss_stat)) +
				kind);
	} else {
		counter = (void *)mm + bpf_core_field_offset(mm->rss_stat) +
			  (__u64)kind * bpf_core_type_size(struct percpu_counter___totals);
		pages = PEEK(counter, count);
	}
	return pages > 0 ? pages : 0;
}
