#include "daemon/watchdog.h"

#include <systemd/sd-daemon.h>

#include "lib/log.h"

#define CHECKS_PER_TIMEOUT 4

const char *watchdog_judge(struct watchdog *watchdog, struct collect_progress now)
{
	bool same_job = now.job_since_ns && now.job_since_ns == watchdog->last.job_since_ns;
	int64_t gain_ns = now.cpu_ns - watchdog->last.cpu_ns;

	watchdog->last = now;
	watchdog->job_cpu_ns = same_job ? watchdog->job_cpu_ns + gain_ns : 0;
	if (same_job && !gain_ns)
		return "blocked";
	return watchdog->job_cpu_ns > watchdog->timeout_ns / 2 ? "spinning" : NULL;
}

static int check(sd_event_source *source, uint64_t now_us, void *data)
{
	struct watchdog *watchdog = data;
	const char *stuck = watchdog->collect
				    ? watchdog_judge(watchdog, collect_progress(watchdog->collect))
				    : NULL;

	if (stuck)
		log_error("the collect thread is %s; if that lasts, systemd will restart profd",
			  stuck);
	else
		sd_notify(false, "WATCHDOG=1");
	sd_event_source_set_time_relative(
		source, (uint64_t)(watchdog->timeout_ns / NS_PER_US / CHECKS_PER_TIMEOUT));
	return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

int watchdog_start(struct watchdog *watchdog, sd_event *event)
{
	uint64_t timeout_us;

	if (sd_watchdog_enabled(true, &timeout_us) <= 0)
		return 0;
	watchdog->timeout_ns = (int64_t)timeout_us * NS_PER_US;
	return sd_event_add_time(event, NULL, CLOCK_MONOTONIC, 0, 0, check, watchdog);
}
