#include "daemon/collect/cpu/clock.h"

#include <sys/socket.h>

#include "daemon/collect/cpu/period.h"
#include "lib/hash.h"
#include "lib/log.h"
#include "lib/uevent.h"
#include "skel/cpu.skel.h"

#define BEST_PRECISION 3
/* A change of period loses part of one, so it is rare, and rarer still when periods are long. */
#define LEAST_HOLD_NS (4 * NS_PER_SEC)
#define HOLD_RANGE_NS (6 * NS_PER_SEC)
#define IDLE_HOLD_FACTOR 5

static uint64_t some_number(void)
{
	return hash_u64((uint64_t)clock_ns(CLOCK_REALTIME));
}

/*
 * Longer and shorter periods take turns, so that the rate is right on average. A timer takes the
 * period itself. A counter takes a frequency, to which the kernel tunes its period.
 */
static uint64_t pick_period(struct cpu_clock *clock, enum cpu_event event, uint32_t hz)
{
	uint64_t ns = cpu_pick_period(hz, ++clock->periods % 2, some_number());

	return event == EVENT_CYCLES ? CLAMP(NS_PER_SEC / ns, 1, perf_event_rate_limit()) : ns;
}

static int open_events(struct cpu_clock *clock, enum cpu_event event, uint32_t hz,
		       struct error *error)
{
	bool cycles = event == EVENT_CYCLES;
	struct perf_event_attr attr = {
		.type = cycles ? PERF_TYPE_HARDWARE : PERF_TYPE_SOFTWARE,
		.config = cycles ? PERF_COUNT_HW_CPU_CYCLES : PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = pick_period(clock, event, hz),
		.freq = cycles,
	};
	int r = -ENODEV;

	for (int precision = cycles ? BEST_PRECISION : 0; precision >= 0 && r < 0; precision--) {
		attr.precise_ip = (uint32_t)precision;
		/* A program may read the stack of a precise event only if the event has one. */
		attr.sample_type =
			(cycles ? PERF_SAMPLE_PERIOD : 0) | (precision ? PERF_SAMPLE_CALLCHAIN : 0);
		r = perf_events_open(&clock->events, &attr, clock->program_fd);
	}
	if (r == 0)
		return 0;
	if (r == -EACCES || r == -EPERM)
		return error_set(error, r,
				 "the kernel refuses perf events; profd needs CAP_PERFMON, and "
				 "CAP_SYS_ADMIN too where kernel.perf_event_paranoid is 3");
	if (cycles && (r == -ENOENT || r == -EOPNOTSUPP || r == -ENODEV))
		return error_set(
			error, -EOPNOTSUPP,
			"this machine has no cycle counter that can sample, as is usual in "
			"a virtual one; use the event cpu-clock");
	return error_set(error, -EIO, "cannot open a perf event: %s", strerror(-r));
}

uint32_t cpu_clock_hz(const struct cpu_clock *clock)
{
	return clock->activity->idle ? clock->pace.idle_hz : clock->pace.hz;
}

static void hold_period(struct cpu_clock *clock)
{
	clock->hold_ns = LEAST_HOLD_NS + (int64_t)(some_number() % HOLD_RANGE_NS);
	clock->hold_ns *= clock->activity->idle ? IDLE_HOLD_FACTOR : 1;
	clock->activity->samples = 0;
	timer_set(clock->timer_fd, clock->pace.hz ? clock->hold_ns : -1);
}

/* The machine is idle if it gave less than a sample a second. */
static void change_period(void *data)
{
	struct cpu_clock *clock = data;
	const struct cpu_pace *pace = &clock->pace;

	clock->activity->idle =
		pace->idle_hz && clock->activity->samples < clock->hold_ns / NS_PER_SEC;
	if (pace->hz)
		perf_events_set_period(&clock->events,
				       pick_period(clock, pace->event, cpu_clock_hz(clock)));
	hold_period(clock);
}

static int on_idle_end(void *data, void *record, size_t size)
{
	struct cpu_clock *clock = data;
	const int64_t *sampled_ns = record;
	int64_t due_ns;

	if (!clock->activity->idle)
		return 0;
	due_ns = *sampled_ns + cpu_speed_up_delay(clock->events.attr.sample_period, clock->pace.hz);
	clock->activity->samples = CPU_MANY_SAMPLES;
	timer_set(clock->timer_fd, MAX(due_ns - clock_ns(CLOCK_MONOTONIC), 0));
	return 0;
}

static void read_idle_ends(void *data)
{
	ring_buffer__consume(((struct cpu_clock *)data)->idle_ends);
}

int cpu_clock_set(struct cpu_clock *clock, struct cpu_pace pace, struct error *error)
{
	bool reopen = !clock->pace.hz || pace.event != clock->pace.event;
	int r = 0;

	if (!reopen && pace.hz == clock->pace.hz && pace.idle_hz == clock->pace.idle_hz)
		return 0;
	if (pace.hz > perf_event_rate_limit())
		return error_set(
			error, -ERANGE,
			"%u Hz is more than the kernel allows; ask for at most %ju, or raise "
			"kernel.perf_event_max_sample_rate",
			pace.hz, (uintmax_t)perf_event_rate_limit());
	if (!pace.hz)
		perf_events_close(&clock->events);
	else if (reopen)
		r = open_events(clock, pace.event, pace.hz, error);
	else
		perf_events_set_period(&clock->events, pick_period(clock, pace.event, pace.hz));
	if (r < 0)
		return r;
	clock->pace = pace;
	clock->activity->idle = false;
	hold_period(clock);
	return 0;
}

static void on_cpu_online(void *data)
{
	struct cpu_clock *clock = data;
	char byte;

	while (recv(clock->uevent_fd, &byte, 1, 0) >= 0 || errno == ENOBUFS)
		;
	perf_events_check(&clock->events);
}

int cpu_clock_start(struct cpu_clock *clock, struct collect *collect, struct cpu_bpf *bpf)
{
	/* This lets through the kernel's messages that start with "online@". */
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, UEVENT_WORD('o', 'n', 'l', 'i'), 0, 1),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	int r;

	*clock = (struct cpu_clock){ .activity = &bpf->bss->activity,
				     .program_fd = bpf_program__fd(bpf->progs.on_sample),
				     .timer_fd = timer_new(),
				     .uevent_fd = uevent_open(filter, ARRAY_SIZE(filter)) };
	if (collect_watch(collect, clock->uevent_fd, on_cpu_online, clock) < 0)
		log_debug("a CPU that comes online will be sampled only from the next interval");
	clock->idle_ends =
		ring_buffer__new(bpf_map__fd(bpf->maps.idle_ends), on_idle_end, clock, NULL);
	if (!clock->idle_ends)
		return -errno;
	r = collect_watch(collect, ring_buffer__epoll_fd(clock->idle_ends), read_idle_ends, clock);
	return r < 0 ? r : collect_watch(collect, clock->timer_fd, change_period, clock);
}

void cpu_clock_stop(struct cpu_clock *clock)
{
	if (!clock->program_fd)
		return;
	perf_events_close(&clock->events);
	ring_buffer__free(clock->idle_ends);
	closep(&clock->timer_fd);
	closep(&clock->uevent_fd);
}
