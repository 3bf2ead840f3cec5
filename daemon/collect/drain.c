#include "daemon/collect/drain.h"

#include <sys/timerfd.h>

#include "daemon/collect/collectors.h"
#include "daemon/collect/machine/reader.h"
#include "lib/log.h"

/* A wall clock that moved further than this against the monotonic one was stepped or suspended. */
#define MAX_SLEW_NS (50 * NS_PER_MS)
/* An interval that closes no later than this after a round time is said to end on it. */
#define MAX_LATENESS_NS (20 * NS_PER_MS)
/* Queries take an overlap of a millisecond for rounding, so a drain must cover more. */
#define SHORTEST_DRAIN_NS (2 * NS_PER_MS)
#define GATE_PATIENCE_NS NS_PER_SEC

/* Queries may cause a burst of drains, and after that one in each FLUSH_GAP_NS. */
#define FLUSH_GAP_NS (200 * NS_PER_MS)
#define FLUSH_BURST 30

struct drain {
	_Atomic int64_t drained_ns; /* The monotonic time of the last drain. */
	int64_t drained_wall_ns;    /* Where the next one begins. */
	struct machine_reader machine;
	bool stopped;

	int resume_fd;
	int64_t paused_ns, paused_until_ns; /* How long the pause has lasted, and when it ends. */

	pthread_mutex_t flush_lock;
	int64_t next_flush_ns;
};

/* Returns the side that was being filled, once no program holds it. See gate_enter(). */
static uint32_t flip(struct collect *collect, struct interval *interval)
{
	uint32_t side = collect->control->side;
	int64_t deadline = clock_ns(CLOCK_MONOTONIC) + GATE_PATIENCE_NS;

	collect->control->side = !side;
	atomic_thread_fence(memory_order_seq_cst);
	for (size_t cpu = 0; cpu < collect->gate_count; cpu++) {
		for (unsigned int tries = 0; collect->gates[cpu].inside; tries++) {
			if (tries < 1000)
				continue;
			/* What that program writes is found when this side is next drained. */
			if (clock_ns(CLOCK_MONOTONIC) > deadline) {
				interval_count(interval, COUNTER_TALLY, "daemon", "late_flips", 1);
				break;
			}
			usleep(50); /* It was preempted, perhaps by this thread. */
		}
	}
	atomic_thread_fence(memory_order_seq_cst);
	return side;
}

static int64_t round_time_after(const struct collect *collect, int64_t wall_ns)
{
	return roundup(wall_ns + SHORTEST_DRAIN_NS, collect->config.interval);
}

static void schedule_close(struct collect *collect)
{
	int64_t due = round_time_after(collect, collect->drain->drained_wall_ns);

	collect->opened_ns = collect->drain->drained_ns;
	timer_set(collect->close_timer_fd, MAX(due - clock_ns(CLOCK_REALTIME), 0));
}

/* A drain that reaches the interval's round time closes it, whoever asked for it. */
static void set_times(struct collect *collect, struct interval *interval, int64_t now)
{
	int64_t offset = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC), end, due;
	struct drain *drain = collect->drain;

	if (llabs(offset - collect->wall_offset_ns) > MAX_SLEW_NS) {
		drain->drained_wall_ns = (drain->drained_ns + offset) / NS_PER_MS * NS_PER_MS;
		interval->partial = false;
	}
	collect->wall_offset_ns = offset;
	due = round_time_after(collect, drain->drained_wall_ns);
	end = MAX(roundup(now + offset, NS_PER_MS), drain->drained_wall_ns + SHORTEST_DRAIN_NS);
	if (end > due - SHORTEST_DRAIN_NS && end <= due + MAX_LATENESS_NS)
		end = due;
	interval->partial &= end < due;
	interval->start_ns = drain->drained_wall_ns;
	interval->end_ns = drain->drained_wall_ns = end;
	interval->duration_ns = (uint64_t)MAX(now - drain->drained_ns, 1);
	drain->drained_ns = now;
}

static void drain_now(struct collect *collect, bool partial)
{
	int64_t now = clock_ns(CLOCK_MONOTONIC), cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct drain *drain = collect->drain;
	struct interval *interval = drain->stopped ? NULL : interval_new();
	uint32_t side;

	if (!interval) { /* The maps keep counting meanwhile. */
		timer_set(collect->close_timer_fd, NS_PER_SEC);
		return;
	}
	interval->partial = partial;
	side = flip(collect, interval);
	set_times(collect, interval, now);
	if (!interval->partial)
		schedule_close(collect);
	machine_read(&drain->machine, interval);
	interval->machine.event =
		dict_add_string(interval->dict, cpu_event_name(collect->config.cpu.event));
	interval->machine.scope = dict_add_string(interval->dict, collect->scope);
	interval->machine.frequency = collect->config.cpu.frequency;
	collectors_drain(collect, side, interval);
	log_debug("a drain took %.1f ms, %.1f of them on a CPU",
		  (double)(clock_ns(CLOCK_MONOTONIC) - now) / NS_PER_MS,
		  (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) / NS_PER_MS);

	/* A pause is a gap in history, which the next interval explains. */
	if (collect->control->paused) {
		drain->paused_ns += (int64_t)interval->duration_ns;
		interval_free(interval);
		return;
	}
	interval_count(interval, COUNTER_NOTICE, "daemon", "collection was paused by root",
		       (uint64_t)drain->paused_ns);
	drain->paused_ns = 0;
	collect->hooks.drained(collect->hooks.data, interval);
}

static void on_close_timer(void *data)
{
	struct collect *collect = data;

	if (timer_fired(collect->close_timer_fd))
		drain_now(collect, false);
}

static void set_pause(struct collect *collect, int64_t duration_ns)
{
	if (collect->control->paused != (duration_ns > 0))
		drain_now(collect, false);
	collect->control->paused = duration_ns > 0;
	collect->drain->paused_until_ns = clock_ns(CLOCK_MONOTONIC) + duration_ns;
	timer_set(collect->drain->resume_fd, duration_ns > 0 ? duration_ns : -1);
}

static void on_resume_timer(void *data)
{
	struct collect *collect = data;

	if (timer_fired(collect->drain->resume_fd))
		set_pause(collect, 0);
}

int drain_start(struct collect *collect)
{
	int64_t now = clock_ns(CLOCK_MONOTONIC), wall = clock_ns(CLOCK_REALTIME);
	struct drain *drain = collect->drain = malloc(sizeof(*drain));
	int r;

	if (!drain)
		return -ENOMEM;
	*drain = (struct drain){ .drained_ns = now,
				 .drained_wall_ns = wall / NS_PER_MS * NS_PER_MS,
				 .resume_fd = timer_new(),
				 .flush_lock = PTHREAD_MUTEX_INITIALIZER };
	collect->wall_offset_ns = wall - now;
	machine_reader_start(&drain->machine);
	schedule_close(collect);
	r = collect_watch(collect, collect->close_timer_fd, on_close_timer, collect);
	return r < 0 ? r : collect_watch(collect, drain->resume_fd, on_resume_timer, collect);
}

void drain_stop(struct collect *collect)
{
	COLLECT_LOCKED(collect);
	if (!collect->drain)
		return;
	drain_now(collect, false);
	collect->drain->stopped = true;
}

void drain_free(struct drain *drain)
{
	if (drain)
		closep(&drain->resume_fd);
	free(drain);
}

/* Waits until a query may have a drain. Call it with `flush_lock` held. */
static void wait_for_turn(struct drain *drain)
{
	int64_t now = clock_ns(CLOCK_MONOTONIC);

	drain->next_flush_ns =
		MAX(drain->next_flush_ns, now - FLUSH_BURST * FLUSH_GAP_NS) + FLUSH_GAP_NS;
	if (drain->next_flush_ns > now)
		usleep((useconds_t)((drain->next_flush_ns - now) / NS_PER_US));
}

void collect_flush(struct collect *collect)
{
	int64_t asked_ns = clock_ns(CLOCK_MONOTONIC);
	struct drain *drain;

	pthread_mutex_lock(&collect->loop.lock);
	drain = collect->drain;
	pthread_mutex_unlock(&collect->loop.lock);
	if (!drain)
		return;
	/* Those who queue here while one waits for its turn are all served by its drain. */
	pthread_mutex_lock(&drain->flush_lock);
	if (drain->drained_ns <= asked_ns)
		wait_for_turn(drain);
	COLLECT_LOCKED(collect);
	if (drain->drained_ns <= asked_ns)
		drain_now(collect, true);
	pthread_mutex_unlock(&drain->flush_lock);
}

void collect_close_at_age(struct collect *collect, int64_t age_ns)
{
	struct itimerspec due;
	int64_t wait_ns;

	COLLECT_LOCKED(collect);
	wait_ns = MAX(collect->opened_ns + age_ns - clock_ns(CLOCK_MONOTONIC), 0);
	if (timerfd_gettime(collect->close_timer_fd, &due) == 0 &&
	    wait_ns < due.it_value.tv_sec * NS_PER_SEC + due.it_value.tv_nsec)
		timer_set(collect->close_timer_fd, wait_ns);
}

void collect_reconfigure(struct collect *collect, const struct config *config)
{
	COLLECT_LOCKED(collect);
	drain_now(collect, false);
	collect->config = *config;
	collectors_reconfigure(collect);
	schedule_close(collect);
}

void collect_pause(struct collect *collect, int64_t duration_ns)
{
	COLLECT_LOCKED(collect);
	set_pause(collect, duration_ns);
}

int64_t drain_paused_for_ns(const struct collect *collect)
{
	int64_t left = collect->drain->paused_until_ns - clock_ns(CLOCK_MONOTONIC);

	return collect->control->paused ? MAX(left, 1) : 0;
}
