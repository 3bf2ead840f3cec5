#include "daemon/collect/cpu/clock.h"

#include <sys/socket.h>

#include "daemon/collect/cpu/period.h"
#include "lib/hash.h"
#include "lib/log.h"
#include "lib/uevent.h"

#define BEST_PRECISION 3
/* A change of period loses part of one, so it is rare: every 5 to 15 s. */
#define LEAST_HOLD_NS (5 * NS_PER_SEC)
#define HOLD_RANGE_NS (10 * NS_PER_SEC)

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

static void hold_period(struct cpu_clock *clock)
{
	int64_t ns = LEAST_HOLD_NS + (int64_t)(some_number() % HOLD_RANGE_NS);

	timer_set(clock->timer_fd, clock->hz ? ns : -1);
}

static void change_period(void *data)
{
	struct cpu_clock *clock = data;

	if (clock->hz)
		perf_events_set_period(&clock->events, pick_period(clock, clock->event, clock->hz));
	hold_period(clock);
}

int cpu_clock_set(struct cpu_clock *clock, enum cpu_event event, uint32_t hz, struct error *error)
{
	bool reopen = !clock->hz || event != clock->event;
	int r = 0;

	if (!reopen && hz == clock->hz)
		return 0;
	if (hz > perf_event_rate_limit())
		return error_set(
			error, -ERANGE,
			"%u Hz is more than the kernel allows; ask for at most %ju, or raise "
			"kernel.perf_event_max_sample_rate",
			hz, (uintmax_t)perf_event_rate_limit());
	if (!hz)
		perf_events_close(&clock->events);
	else if (reopen)
		r = open_events(clock, event, hz, error);
	else
		perf_events_set_period(&clock->events, pick_period(clock, event, hz));
	if (r < 0)
		return r;
	clock->event = event;
	clock->hz = hz;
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

int cpu_clock_start(struct cpu_clock *clock, struct collect *collect, int program_fd)
{
	/* This lets through the kernel's messages that start with "online@". */
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, UEVENT_WORD('o', 'n', 'l', 'i'), 0, 1),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};

	*clock = (struct cpu_clock){ .program_fd = program_fd,
				     .timer_fd = timer_new(),
				     .uevent_fd = uevent_open(filter, ARRAY_SIZE(filter)) };
	if (collect_watch(collect, clock->uevent_fd, on_cpu_online, clock) < 0)
		log_debug("a CPU that comes online will be sampled only from the next interval");
	return collect_watch(collect, clock->timer_fd, change_period, clock);
}

void cpu_clock_stop(struct cpu_clock *clock)
{
	if (!clock->program_fd)
		return;
	perf_events_close(&clock->events);
	closep(&clock->timer_fd);
	closep(&clock->uevent_fd);
}
