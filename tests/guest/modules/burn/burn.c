// SPDX-License-Identifier: MIT
/* Spins in burn_cycles() for as many milliseconds as are written to its parameter "ms". */
#include <linux/jiffies.h>
#include <linux/module.h>

static noinline void burn_cycles(unsigned long until)
{
	while (time_before(jiffies, until)) /* The hot line. */
		barrier();
}

static int set_ms(const char *text, const struct kernel_param *parameter)
{
	unsigned int ms;
	int r = kstrtouint(text, 10, &ms);

	if (r < 0)
		return r;
	/* A tick at a time, so that a stall of the CPU, which has no samples, counts as one. */
	for (unsigned long ticks = msecs_to_jiffies(ms); ticks; ticks--)
		burn_cycles(jiffies + 1);
	return 0;
}

module_param_call(ms, set_ms, NULL, NULL, 0200);
MODULE_DESCRIPTION("Planted CPU time in a module");
MODULE_LICENSE("Dual MIT/GPL");
