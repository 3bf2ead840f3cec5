#include "daemon/collect/perf_events.h"

#include <bpf/libbpf.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "lib/file.h"

int perf_event_open_with(struct perf_event_attr attr, int cpu, int program_fd)
{
	__autoclose int fd = -1;

	attr.size = sizeof(attr);
	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
	attr.disabled = true;
	fd = (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) < 0)
		return -errno;
	return take_fd(&fd);
}

uint64_t perf_event_rate_limit(void)
{
	uint64_t limit;

	if (file_read_u64("/proc/sys/kernel/perf_event_max_sample_rate", &limit) < 0)
		return UINT64_MAX;
	return limit;
}

int perf_events_open(struct perf_events *events, const struct perf_event_attr *attr, int program_fd)
{
	__cleanup(perf_events_close) struct perf_events fresh = { *attr, .program_fd = program_fd };
	int cpus = libbpf_num_possible_cpus();

	if (cpus < 0 || vec_reserve(&fresh.fds, (size_t)cpus) < 0)
		return -ENOMEM;
	for (int cpu = 0; cpu < cpus; cpu++) {
		int fd = perf_event_open_with(*attr, cpu, program_fd);

		if (fd < 0 && fd != -ENODEV) /* That is a CPU which is offline. */
			return fd;
		fresh.fds.items[fresh.fds.count++] = fd;
	}
	if (!perf_events_count(&fresh))
		return -ENODEV;
	perf_events_close(events);
	vec_foreach(fd, &fresh.fds)
		if (*fd >= 0)
			ioctl(*fd, PERF_EVENT_IOC_ENABLE, 0);
	*events = fresh;
	fresh = (struct perf_events){ 0 };
	return 0;
}

int perf_events_reopen(struct perf_events *events)
{
	return events->fds.count ? perf_events_open(events, &events->attr, events->program_fd) : 0;
}

void perf_events_close(struct perf_events *events)
{
	vec_foreach(fd, &events->fds)
		closep(fd);
	vec_free(&events->fds);
}

void perf_events_set_period(struct perf_events *events, uint64_t period)
{
	events->attr.sample_period = period;
	vec_foreach(fd, &events->fds)
		if (*fd >= 0)
			ioctl(*fd, PERF_EVENT_IOC_PERIOD, &period);
}

/* An event whose CPU went offline stays stopped, and says so only by its clock standing still. */
static bool is_running(int fd)
{
	uint64_t first[2], second[2]; /* The count and the time enabled. */

	return read(fd, first, sizeof(first)) == sizeof(first) &&
	       read(fd, second, sizeof(second)) == sizeof(second) && second[1] != first[1];
}

uint32_t perf_events_check(struct perf_events *events)
{
	uint32_t missing = 0;

	vec_foreach(fd, &events->fds) {
		if (*fd >= 0 && is_running(*fd))
			continue;
		closep(fd);
		*fd = perf_event_open_with(events->attr, (int)(fd - events->fds.items),
					   events->program_fd);
		if (*fd >= 0)
			ioctl(*fd, PERF_EVENT_IOC_ENABLE, 0);
		missing += *fd >= 0 ? !is_running(*fd) : *fd != -ENODEV;
	}
	return missing;
}

uint32_t perf_events_count(const struct perf_events *events)
{
	uint32_t count = 0;

	vec_foreach(fd, &events->fds)
		count += *fd >= 0;
	return count;
}
