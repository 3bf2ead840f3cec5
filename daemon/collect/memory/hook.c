#include "daemon/collect/memory/hook.h"

#include <sys/sysinfo.h>

#include "include/bpf/memory.h"
#include "skel/memory.skel.h"

/*
 * The pages that each CPU may allocate while nothing grows: so many in a burst, and so many a
 * second after that, which costs about 0.015% of its time.
 */
#define BURST_PAGES (128 * 1024)
#define PAGES_PER_SECOND 1000

static int64_t on_cpus(int64_t pages, int64_t cpus)
{
	return pages * MAX(cpus, 2);
}

/* What is written to a file in tmpfs adds to no process's size. */
static uint64_t shared_bytes(void)
{
	struct sysinfo info = { 0 };

	sysinfo(&info);
	return (uint64_t)info.sharedram * info.mem_unit;
}

int page_hook_check_pages(const struct page_hook *hook)
{
	LIBBPF_OPTS(bpf_test_run_opts, options);

	return bpf_prog_test_run_opts(bpf_program__fd(hook->bpf->progs.check_pages), &options);
}

/* Replaces a link, which may be NULL. While both run, the newer sample of a page stays. */
static int attach(struct bpf_link **link, const struct bpf_program *program)
{
	struct bpf_link *fresh = bpf_program__attach(program);

	if (!fresh)
		return -errno;
	bpf_link__destroy(*link);
	*link = fresh;
	return 0;
}

static int start_sampling(struct memory_bpf *bpf)
{
	int r = attach(&bpf->links.on_page_alloc, bpf->progs.on_page_alloc);

	if (r < 0)
		return r;
	bpf->bss->watch.sampling = true;
	bpf_link__destroy(TAKE(bpf->links.on_timer));
	return 0;
}

static void stop_sampling(struct page_hook *hook)
{
	struct memory_bpf *bpf = hook->bpf;

	/* If it cannot be attached, `asked` stays set, so it is tried again only at a drain. */
	bpf->bss->watch.asked = true;
	if (attach(&bpf->links.on_timer, bpf->progs.on_timer) < 0)
		return;
	bpf->bss->watch.asked = false;
	bpf->bss->watch.sampling = false;
	hook->was_detached = true;
	/* Without the hook, a page that no check has seen could not be told from its next use. */
	page_hook_check_pages(hook);
	bpf_link__destroy(TAKE(bpf->links.on_page_alloc));
}

/* Attaching can wait for RCU, so this is not for the collect thread. */
static void decide(void *argument)
{
	struct page_hook *hook = argument;
	volatile struct growth_watch *watch = &hook->bpf->bss->watch;
	uint64_t now_ns;
	bool wanted;

	LOCKED(&hook->lock);
	watch->asked = false;
	atomic_thread_fence(memory_order_seq_cst);
	now_ns = (uint64_t)clock_ns(CLOCK_MONOTONIC);
	growth_watch_note(watch, &hook->shared, shared_bytes(), now_ns);
	wanted = watch->credit > 0 || now_ns < watch->growing_until_ns;
	if (wanted && !watch->sampling)
		start_sampling(hook->bpf);
	else if (!wanted && watch->sampling)
		stop_sampling(hook);
}

static int on_request(void *data, void *record, size_t size)
{
	struct page_hook *hook = data;

	collect_defer(hook->collect, decide, hook);
	return 0;
}

static void read_requests(void *data)
{
	ring_buffer__consume(((struct page_hook *)data)->requests);
}

/* Once the credit is used up, faults tell whether more would be used up at once. */
static void add_credit(struct page_hook *hook, int64_t cpus)
{
	volatile __s64 *credit = &hook->bpf->bss->watch.credit;
	int64_t pages = on_cpus((int64_t)hook->elapsed_ns / (NS_PER_SEC / PAGES_PER_SECOND), cpus);

	if (*credit > 0 || hook->faults <= (uint64_t)pages)
		*credit = MIN(*credit + (pages >> PAGE_BLOCK_ORDER),
			      on_cpus(BURST_PAGES, cpus) >> PAGE_BLOCK_ORDER);
	hook->faults = hook->elapsed_ns = 0;
}

void page_hook_drain(struct page_hook *hook, struct interval *interval)
{
	bool detached = !hook->bpf->bss->watch.sampling;

	if (atomic_exchange(&hook->was_detached, detached) || detached)
		interval_notice(
			interval, "memory",
			"the machine allocated pages fast, so they were sampled only while a process was seen to grow; stacks may lack the start of a rise, and a new process's first 64 MB");
	vec_foreach(process, &interval->processes)
		hook->faults += process->value[PROCESS_MINOR_FAULTS];
	hook->elapsed_ns += interval->duration_ns;
	if (interval->partial)
		return;
	add_credit(hook, interval->machine.cpus);
	if (detached || hook->bpf->bss->watch.asked)
		collect_defer(hook->collect, decide, hook);
}

int page_hook_renew(struct page_hook *hook)
{
	struct memory_bpf *bpf = hook->bpf;

	LOCKED(&hook->lock);
	return bpf->links.on_page_alloc ? start_sampling(bpf) : 0;
}

int page_hook_start(struct page_hook *hook, struct collect *collect, struct memory_bpf *bpf)
{
	uint64_t now_ns = (uint64_t)clock_ns(CLOCK_MONOTONIC);
	int r;

	*hook = (struct page_hook){ collect, bpf, .lock = PTHREAD_MUTEX_INITIALIZER,
				    .shared = { shared_bytes(), now_ns, .epoch_ns = now_ns } };
	bpf->bss->watch.credit = on_cpus(BURST_PAGES, get_nprocs()) >> PAGE_BLOCK_ORDER;
	hook->requests =
		ring_buffer__new(bpf_map__fd(bpf->maps.hook_requests), on_request, hook, NULL);
	r = hook->requests ? start_sampling(bpf) : -errno;
	return r < 0 ? r
		     : collect_watch(collect, ring_buffer__epoll_fd(hook->requests), read_requests,
				     hook);
}

void page_hook_stop(struct page_hook *hook)
{
	ring_buffer__free(hook->requests);
}
