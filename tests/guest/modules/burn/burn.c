// SPDX-License-Identifier: MIT
/* Spins in burn_cycles() for as many milliseconds as are written to its parameter "ms". */
#include <linux/ktime.h>
#include <linux/module.h>

#define SAMPLE_PERIOD_NS (10 * NSEC_PER_MSEC)

static noinline void burn_cycles(void)
{
	for (int i = 0; i < 200000; i++) /* The hot line. */
		barrier();
}

static int set_ms(const char *text, const struct kernel_param *parameter)
{
	unsigned int ms;
	int r = kstrtouint(text, 10, &ms);

	if (r < 0)
		return r;
	/* However long the CPU stalls, that gives one sample, so it counts as one period. */
	for (s64 left = (s64)ms * NSEC_PER_MSEC; left > 0;) {
		u64 began = ktime_get_ns();

		burn_cycles();
		left -= min_t(s64, ktime_get_ns() - began, SAMPLE_PERIOD_NS);
	}
	return 0;
}

module_param_call(ms, set_ms, NULL, NULL, 0200);
MODULE_DESCRIPTION("Planted CPU time in a module");
MODULE_LICENSE("Dual MIT/GPL");
