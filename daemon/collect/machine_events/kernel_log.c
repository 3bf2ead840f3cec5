#include "daemon/collect/machine_events/kernel_log.h"

#include <fnmatch.h>
#include <syslog.h>

#include "daemon/collect/machine_events/fatal.h"

#define RECORD_BYTES 8192 /* The kernel refuses a read into less than a whole record. */
#define MOST_RECORDS 4096 /* In one drain. */
#define MOST_LINES 256	  /* Kept in one drain. */
#define LINES_OF_REPORT 64
#define LINE_BYTES 256
#define REPORT_US 500000 /* A report is printed within this time. */

/* Members see the second column, so it has none of the kernel's text. */
static const struct {
	const char *pattern, *what;
} warnings[] = {
	{ "watchdog: BUG: soft lockup*", "a soft lockup" },
	{ "*Watchdog detected hard LOCKUP*", "a hard lockup" },
	{ "rcu: INFO: * stall*", "an RCU stall" },
	{ "BUG: *", "a bug" },
	{ "kernel BUG at *", "a bug" },
	{ "*general protection fault*", "a bug" },
	{ "WARNING: *", "a warning" },
	{ "*: page allocation failure: *", "a failed allocation" },
	{ "*error, dev *, sector *", "an I/O error" },
	{ "EXT4-fs error*", "a damaged file system" },
	{ "BTRFS error*", "a damaged file system" },
	{ "XFS (*): *orruption*", "a damaged file system" },
	{ "*[[]Hardware Error]*", "a hardware error" },
	{ "*NETDEV WATCHDOG: *", "a network interface that does not send" },
	{ "nf_conntrack: *table full*", "a full connection-tracking table" },
};

/* "INFO: task NAME:PID blocked for more than 120 seconds." A name can hold anything. */
static bool parse_hung_task(const char *text, struct dict *dict, struct event *event)
{
	const char *name = skip_prefix(text, "INFO: task "), *blocked = NULL, *colon, *seconds;
	struct labels labels = { 0 };

	for (const char *at = name; at && (at = strstr(at, " blocked ")); at++)
		blocked = at;
	colon = blocked ? memrchr(name, ':', (size_t)(blocked - name)) : NULL;
	seconds = colon ? strstr(blocked, "more than ") : NULL;
	if (!seconds)
		return false;
	labels.value[LABEL_COMM] = labels.value[LABEL_THREAD] =
		dict_add_field(dict, name, (size_t)(colon - name));
	labels.value[LABEL_PID] = labels.value[LABEL_TID] =
		dict_add_format(dict, "%u", (uint32_t)strtoul(colon + 1, NULL, 10));
	event->kind = EVENT_HUNG_TASK;
	event->labels = dict_add_labels(dict, &labels);
	event->duration_ns =
		(uint32_t)strtoul(seconds + strlen("more than "), NULL, 10) * (uint64_t)NS_PER_SEC;
	return true;
}

static bool parse_warning(const char *text, struct dict *dict, struct event *event)
{
	for (size_t i = 0; i < ARRAY_SIZE(warnings); i++) {
		if (fnmatch(warnings[i].pattern, text, 0) != 0)
			continue;
		event->kind = EVENT_KERNEL_WARNING;
		event->detail = dict_add_string(dict, warnings[i].what);
		return true;
	}
	return false;
}

/* A report like an earlier one of this drain only adds to its count. */
static int begin_report(struct kernel_log *log, struct event event, struct interval *interval)
{
	log->in_report = true;
	log->report_kept = false;
	vec_foreach(it, &interval->events) {
		if (it->kind != event.kind || it->labels != event.labels ||
		    it->detail != event.detail)
			continue;
		it->count++;
		it->last_ns = MAX(it->last_ns, event.time_ns);
		it->duration_ns = MAX(it->duration_ns, event.duration_ns);
		return 0;
	}
	/* Its lines are found by its time, so no two reports may share one. */
	if (event.time_ns <= log->report_ns && log->report_ns - event.time_ns < NS_PER_MS)
		event.time_ns = log->report_ns + 1;
	log->report_ns = event.last_ns = event.time_ns;
	log->report_kept = true;
	log->report_lines = 0;
	return vec_push(&interval->events, event);
}

/* A record is "PRIORITY,NUMBER,MICROSECONDS,FLAGS;TEXT\n", and maybe more lines of properties. */
int kernel_log_add(struct kernel_log *log, const char *record, int64_t wall_offset_ns,
		   struct interval *interval)
{
	const char *start = strchr(record, ';'), *comma = strchr(record, ',');
	unsigned long priority = strtoul(record, NULL, 10);
	struct event event = { .count = 1 };
	char text[LINE_BYTES];
	uint64_t us;

	comma = comma ? strchr(comma + 1, ',') : NULL;
	/* What a program writes there never has the kernel's facility. */
	if (!start || !comma || LOG_FAC(priority) != 0)
		return 0;
	us = MIN(strtoull(comma + 1, NULL, 10), (uint64_t)(INT64_MAX / 2 / NS_PER_US));
	snprintf(text, sizeof(text), "%.*s", (int)strcspn(start + 1, "\n"), start + 1);
	log->in_report &= us - log->report_us < REPORT_US;
	/* A program chooses its name. All but one of the lines that it begins have a lower level.
	 */
	if (LOG_PRI(priority) <= LOG_WARNING && !strstr(text, " invoked oom-killer") &&
	    (parse_hung_task(text, interval->dict, &event) ||
	     parse_warning(text, interval->dict, &event))) {
		/* The kernel's clock drifts from the monotonic one. */
		event.time_ns = CLAMP((int64_t)us * NS_PER_US + wall_offset_ns, interval->start_ns,
				      interval->end_ns);
		log->report_us = us;
		if (begin_report(log, event, interval) < 0)
			return -ENOMEM;
	}
	if (!log->in_report || !log->report_kept || log->report_lines == LINES_OF_REPORT ||
	    interval->kernel_log.count == MOST_LINES)
		return 0;
	return vec_push(&interval->kernel_log,
			(struct kernel_log_line){ log->report_ns, log->report_lines++,
						  dict_add_string(interval->dict, text), 1 });
}

int kernel_log_read(struct kernel_log *log, int fd, int64_t wall_offset_ns,
		    struct interval *interval)
{
	char record[RECORD_BYTES + 1];
	int r = 0;

	for (size_t i = 0; r == 0 && i < MOST_RECORDS; i++) {
		ssize_t size = read(fd, record, RECORD_BYTES);

		if (size < 0 && errno == EPIPE) {
			interval_notice(
				interval, MACHINE_EVENTS,
				"the kernel's log overflowed, so some of its warnings may be missing");
			continue;
		}
		if (size <= 0)
			break;
		record[size] = '\0';
		r = kernel_log_add(log, record, wall_offset_ns, interval);
	}
	return r;
}
