// SPDX-License-Identifier: MIT
/* A function to probe. Writing N to the parameter `depth` nests it N deep, sleeping at each level.
 */
#include <linux/hrtimer.h>
#include <linux/module.h>
#include <linux/sched.h>

static unsigned int pause_ms = 20;
module_param(pause_ms, uint, 0600);

int probed_nest(unsigned int depth);

noinline __noclone int probed_nest(unsigned int depth)
{
	ktime_t pause = ms_to_ktime(pause_ms);
	int r;

	/* msleep() counts from jiffies, which lag while the CPU that advances them is stalled. */
	set_current_state(TASK_INTERRUPTIBLE);
	r = schedule_hrtimeout(&pause, HRTIMER_MODE_REL);
	if (r == 0 && depth > 1)
		r = probed_nest(depth - 1);
	OPTIMIZER_HIDE_VAR(r); /* Or the recursion would become a loop. */
	return r;
}

static int set_depth(const char *text, const struct kernel_param *parameter)
{
	unsigned int depth;
	int r = kstrtouint(text, 10, &depth);

	return r < 0 ? r : probed_nest(min(depth, 16U));
}

static const struct kernel_param_ops depth_operations = { .set = set_depth };
module_param_cb(depth, &depth_operations, NULL, 0200);

MODULE_DESCRIPTION("A function to probe");
MODULE_LICENSE("Dual MIT/GPL");
