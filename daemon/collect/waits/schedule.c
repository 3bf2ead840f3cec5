/* The times and weights of the passes. */
#include "daemon/collect/waits/schedule.h"

#include "lib/hash.h"

/* The full rate holds up to this many. From 9 Hz, 2,000 threads on two CPUs then get 2 Hz. */
#define THREADS_PER_CPU 222
#define LONGEST_PERIOD_NS NS_PER_MIN
#define LONGEST_STRETCH_NS NS_PER_SEC
#define RELAX_AFTER_NS (5 * NS_PER_SEC)
#define ALERT_NS (2 * NS_PER_SEC) /* The full rate lasts this long after a thread was held up. */
#define RELAX_FACTOR 3
#define FREE_CPU_FACTOR 4

int64_t schedule_period(uint32_t frequency, uint32_t divisor, uint32_t threads, uint32_t cpus)
{
	double crowding = (double)threads / (THREADS_PER_CPU * (double)MAX(cpus, 1));
	double period = (double)NS_PER_SEC * divisor * MAX(crowding, 1.0) / MAX(frequency, 1);

	return (int64_t)MIN(period, (double)LONGEST_PERIOD_NS);
}

void load_observe(struct machine_load *load, const struct wait_pass *pass, uint32_t cpus,
		  int64_t weight_ns)
{
	/* Even a saturated machine has a CPU free now and then, between two tasks. */
	int64_t change_ns = pass->on_cpu >= cpus ? weight_ns : -FREE_CPU_FACTOR * weight_ns;

	load->idle_ns =
		pass->fresh || pass->on_cpu || pass->held_up ? 0 : load->idle_ns + weight_ns;
	load->saturated_ns = CLAMP(load->saturated_ns + change_ns, 0,
				   pass->held_up ? RELAX_AFTER_NS - ALERT_NS : 2 * RELAX_AFTER_NS);
}

int64_t schedule_relax(int64_t period_ns, const struct machine_load *load)
{
	if (MAX(load->idle_ns, load->saturated_ns) < RELAX_AFTER_NS)
		return period_ns;
	return MAX(period_ns, MIN(RELAX_FACTOR * period_ns, NS_PER_SEC));
}

void schedule_open(struct schedule *schedule, int64_t start_ns, int64_t period_ns)
{
	schedule->start_ns = start_ns;
	schedule->end_ns = start_ns + period_ns;
	schedule->due_ns = start_ns + (int64_t)(hash_u64(++schedule->draws) % period_ns);
}

int64_t schedule_weigh(struct schedule *schedule, int64_t now_ns, int64_t *ret_missed_ns)
{
	*ret_missed_ns = MAX(now_ns - schedule->end_ns - LONGEST_STRETCH_NS, 0);
	schedule->end_ns = MAX(schedule->end_ns, now_ns);
	return schedule->end_ns - schedule->start_ns - *ret_missed_ns;
}
