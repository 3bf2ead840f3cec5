/* Runs the task iterator on a schedule, and adds its records up. */
#include "daemon/collect/waits/sampler.h"

#include <bpf/bpf.h>
#include <sys/syscall.h>

#include "daemon/collect/waits/schedule.h"
#include "lib/lock.h"
#include "lib/worker.h"

/* Less than the iterator's own buffer holds, so that the kernel never runs the program twice. */
#define RECORDS_PER_READ (24 * KIB / sizeof(struct seen_thread))
#define STUCK_NS (2 * NS_PER_SEC)
#define SHORTEST_SLICE_NS (100 * NS_PER_US)

struct sampler {
	struct collect *collect;
	int link_fd;
	struct wait_pass *pass;
	pthread_t thread;
	clockid_t thread_clock;
	uint32_t cpus;

	pthread_mutex_t observer_lock; /* Held while it is called, and never with `lock`. */
	struct pass_observer observer;
	atomic_bool observed;

	/* Held for all that follows, and by the thread except while it waits or reads. */
	pthread_mutex_t lock;
	pthread_cond_t wake;
	struct sampler_settings settings;
	struct schedule schedule;
	struct machine_load load;
	struct wait_table table;
	uint32_t threads, stored, generation;
	int64_t pass_began_ns; /* 0 between passes. */
	int64_t cost_reported_ns;
	bool drained; /* Since the last pass began. */
	bool stopping;
};

void wait_table_free(struct wait_table *table)
{
	intern_free(&table->records);
	vec_free(&table->totals);
}

static struct timespec timespec_of(int64_t ns)
{
	return (struct timespec){ ns / NS_PER_SEC, ns % NS_PER_SEC };
}

static bool is_switched_on(const struct sampler *sampler)
{
	return sampler->settings.frequency && sampler->settings.divisor;
}

static int64_t period_of(const struct sampler *sampler)
{
	int64_t period_ns =
		schedule_period(sampler->settings.frequency, MAX(sampler->settings.divisor, 1),
				sampler->threads, sampler->cpus);

	return schedule_relax(period_ns, &sampler->load);
}

static void add_record(struct sampler *sampler, const struct wait_record *record)
{
	struct wait_table *table = &sampler->table;
	size_t known = table->totals.count;
	bool has_room =
		known < sampler->settings.max_records && vec_reserve(&table->totals, 1) == 0;
	int64_t id = (has_room ? intern_add(&table->records, record, sizeof(*record))
			       : intern_find(&table->records, record, sizeof(*record)));

	if (id < 0) {
		table->dropped++;
		return;
	}
	if ((size_t)id == known) {
		table->totals.items[table->totals.count++] =
			(struct wait_total){ .first_ns = sampler->pass_began_ns };
		if (known == sampler->settings.max_records / 4 * 3)
			collect_drain_soon(sampler->collect);
	}
	table->totals.items[id].count++;
	table->totals.items[id].ns += sampler->pass->weight_ns;
	table->totals.items[id].last_ns = sampler->pass_began_ns;
}

/* Shows the observer some threads, or with NULL the end of the pass. */
static void observe(struct sampler *sampler, const struct seen_thread *threads, size_t count)
{
	const struct pass_observer *observer = &sampler->observer;
	const struct wait_pass *pass = sampler->pass;
	LOCKED(&sampler->observer_lock);

	if (!observer->data || !pass->observed)
		return;
	if (threads)
		observer->threads(observer->data, threads, count, (int64_t)pass->now_ns);
	else
		observer->pass_done(observer->data, (int64_t)pass->now_ns, pass->weight_ns);
}

/* The iterator writes whole records, and each read asks for a whole number of them. */
static int read_records(struct sampler *sampler, int fd)
{
	struct seen_thread records[RECORDS_PER_READ];

	for (;;) {
		ssize_t size;

		pthread_mutex_unlock(&sampler->lock);
		size = read(fd, records, sizeof(records));
		size = size < 0 ? -errno : size;
		if (size >= 0)
			observe(sampler, size ? records : NULL, (size_t)size / sizeof(*records));
		pthread_mutex_lock(&sampler->lock);
		if (size == 0 || sampler->stopping)
			return 0;
		if (size < 0 && size != -EAGAIN && size != -EINTR)
			return (int)size;
		for (ssize_t i = 0; i < size / (ssize_t)sizeof(*records); i++)
			if (!records[i].running)
				add_record(sampler, &records[i].record);
	}
}

static void run_pass(struct sampler *sampler, int64_t now_ns, int64_t weight_ns)
{
	struct wait_pass *pass = sampler->pass;
	__autoclose int fd = bpf_iter_create(sampler->link_fd);

	*pass = (struct wait_pass){
		.now_ns = now_ns,
		.weight_ns = weight_ns,
		.number = pass->number + 1,
		.generation = sampler->generation,
		.relabel = sampler->drained,
		.observed = sampler->observed,
		.room = sampler->settings.max_stored -
			MIN(sampler->stored, sampler->settings.max_stored),
	};
	sampler->drained = false;
	sampler->pass_began_ns = now_ns;
	if (fd < 0 || read_records(sampler, fd) < 0) {
		sampler->table.failed++;
	} else {
		sampler->table.passes += !sampler->drained;
		sampler->threads = pass->threads;
		sampler->stored = pass->stored;
		load_observe(&sampler->load, pass, sampler->cpus, weight_ns);
	}
	sampler->pass_began_ns = 0;
}

static void fill_slot(struct sampler *sampler, int64_t now_ns)
{
	int64_t missed_ns, weight_ns = schedule_weigh(&sampler->schedule, now_ns, &missed_ns);

	if (!collect_control(sampler->collect)->paused) {
		sampler->table.missed += missed_ns / period_of(sampler);
		run_pass(sampler, now_ns, weight_ns);
	}
	schedule_open(&sampler->schedule, sampler->schedule.end_ns, period_of(sampler));
}

/*
 * With every CPU busy, a pass that had to wait would start just as some thread went to sleep, and
 * find too many asleep. Since Linux 6.12 a short slice lets it in on time, for no greater share.
 */
static void ask_for_short_slice(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attributes = { 0 };

	if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) < 0 ||
	    attributes.policy != SCHED_OTHER)
		return;
	attributes.runtime = SHORTEST_SLICE_NS;
	syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void *run_sampler(void *argument)
{
	struct sampler *sampler = argument;

	ask_for_short_slice();
	pthread_mutex_lock(&sampler->lock);
	while (!sampler->stopping) {
		int64_t now_ns = clock_ns(CLOCK_MONOTONIC);

		if (!is_switched_on(sampler))
			pthread_cond_wait(&sampler->wake, &sampler->lock);
		else if (now_ns < sampler->schedule.due_ns)
			condition_wait(&sampler->wake, &sampler->lock, sampler->schedule.due_ns);
		else
			fill_slot(sampler, now_ns);
	}
	pthread_mutex_unlock(&sampler->lock);
	return NULL;
}

int sampler_start(struct collect *collect, int link_fd, struct wait_pass *pass,
		  const struct sampler_settings *settings, struct sampler **ret)
{
	__autofree struct sampler *sampler = malloc(sizeof(*sampler));
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	int result;

	if (!sampler)
		return -ENOMEM;
	*sampler = (struct sampler){
		.collect = collect,
		.link_fd = link_fd,
		.pass = pass,
		.cpus = sysconf(_SC_NPROCESSORS_ONLN),
		.observer_lock = PTHREAD_MUTEX_INITIALIZER,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.wake = PTHREAD_COND_INITIALIZER,
		.settings = *settings,
		.schedule.draws = now_ns,
		.generation = 1,
	};
	schedule_open(&sampler->schedule, now_ns, period_of(sampler));
	result = pthread_create(&sampler->thread, NULL, run_sampler, sampler);
	if (result)
		return -result;
	pthread_setname_np(sampler->thread, "profd-waits");
	pthread_getcpuclockid(sampler->thread, &sampler->thread_clock);
	*ret = TAKE(sampler);
	return 0;
}

bool sampler_stop(struct sampler *sampler)
{
	struct timespec deadline = timespec_of(clock_ns(CLOCK_REALTIME) + STUCK_NS);

	pthread_mutex_lock(&sampler->lock);
	sampler->stopping = true;
	pthread_cond_signal(&sampler->wake);
	pthread_mutex_unlock(&sampler->lock);
	if (pthread_timedjoin_np(sampler->thread, NULL, &deadline) != 0) {
		pthread_detach(sampler->thread);
		return false;
	}
	wait_table_free(&sampler->table);
	free(sampler);
	return true;
}

void sampler_adjust(struct sampler *sampler, const struct sampler_settings *settings)
{
	LOCKED(&sampler->lock);
	bool same_rate = settings->frequency == sampler->settings.frequency &&
			 settings->divisor == sampler->settings.divisor;

	sampler->settings = *settings;
	/* A running pass opens the next slot itself. Time before `start_ns` has had its pass. */
	if (same_rate || sampler->pass_began_ns)
		return;
	schedule_open(&sampler->schedule,
		      MAX(sampler->schedule.start_ns, clock_ns(CLOCK_MONOTONIC)),
		      period_of(sampler));
	pthread_cond_signal(&sampler->wake);
}

void sampler_observe(struct sampler *sampler, const struct pass_observer *observer)
{
	LOCKED(&sampler->observer_lock);

	sampler->observer = *observer;
	sampler->observed = observer->data;
}

void sampler_drain(struct sampler *sampler, struct wait_table *ret)
{
	int64_t cost_ns = clock_ns(sampler->thread_clock);
	LOCKED(&sampler->lock);

	*ret = sampler->table;
	ret->cost_ns = MAX(cost_ns - sampler->cost_reported_ns, 0);
	ret->stuck = sampler->pass_began_ns &&
		     clock_ns(CLOCK_MONOTONIC) - sampler->pass_began_ns > STUCK_NS;
	sampler->table = (struct wait_table){ 0 };
	sampler->cost_reported_ns = cost_ns;
	sampler->drained = true;
}

void sampler_forget_stacks(struct sampler *sampler)
{
	LOCKED(&sampler->lock);

	sampler->generation = sampler->generation % UINT32_MAX + 1; /* Never 0. */
}

struct sampler_figures sampler_figures(struct sampler *sampler)
{
	LOCKED(&sampler->lock);
	double rate = is_switched_on(sampler) ? (double)NS_PER_SEC / (double)period_of(sampler) : 0;

	return (struct sampler_figures){ sampler->threads, sampler->stored, rate };
}
