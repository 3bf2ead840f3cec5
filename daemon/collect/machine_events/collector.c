#include "daemon/collect/machine_events/collector.h"

#include <fcntl.h>

#include "daemon/collect/machine_events/fatal.h"
#include "daemon/collect/machine_events/kernel_log.h"
#include "daemon/collect/machine_events/services.h"
#include "lib/file.h"
#include "lib/log.h"
#include "lib/text.h"
#include "lib/units.h"

#define USUAL_SERVICES 1024
#define MARK_BYTES 200
/* A user may add a burst of marks, and after that one in each gap. */
#define MARK_BURST 60
#define MARK_GAP_NS (10 * NS_PER_SEC)

struct mark {
	int64_t time_ns;
	uint32_t uid;
	char text[MARK_BYTES + 1];
};

struct machine_events {
	struct collect *collect;
	struct fatal_watch fatal;
	struct error why_no_fatal;
	struct service_history services;
	struct kernel_log log;
	int log_fd;
	struct error why_no_log;
	bool boot_checked;
	VEC(struct mark) marks;
	int64_t marks_paid_until_ns[2]; /* Of members, and of root. */
};

static bool watches_fatal(const struct machine_events *events)
{
	return !events->why_no_fatal.message[0];
}

int machine_events_mark(struct collect *collect, const char *text, uint32_t uid,
			int64_t *ret_time_ns, struct error *error)
{
	struct machine_events *events = collect_state(collect, &machine_events_collector, error);
	int64_t now = clock_ns(CLOCK_MONOTONIC), *paid;
	struct mark mark = { .uid = uid };
	size_t length = strlen(text);

	if (!events)
		return -EOPNOTSUPP;
	if (!text[strspn(text, " ")] || !text_is_clean(text, length))
		return error_set(error, -EINVAL, "a mark needs one line of plain text");
	if (length > MARK_BYTES)
		return error_set(error, -EINVAL,
				 "a mark may have at most %d bytes, and this has %zu", MARK_BYTES,
				 length);
	COLLECT_LOCKED(collect);
	if (collect->control->paused)
		return error_set(
			error, -EBUSY,
			"collection is paused, so a mark would not be stored; see 'profctl status'");
	paid = &events->marks_paid_until_ns[uid == 0];
	if (*paid > now + (MARK_BURST - 1) * MARK_GAP_NS)
		return error_set(error, -E2BIG,
				 "after %d marks in a row, the limit is one every %s", MARK_BURST,
				 format_duration(MARK_GAP_NS).text);
	*paid = MAX(*paid, now) + MARK_GAP_NS;
	memcpy(mark.text, text, length);
	*ret_time_ns = mark.time_ns = clock_ns(CLOCK_REALTIME);
	return vec_push(&events->marks, mark);
}

static int add_marks(struct machine_events *events, struct interval *interval)
{
	int r = 0;

	vec_foreach(mark, &events->marks) {
		struct labels labels = { .value[LABEL_UID] =
						 dict_add_format(interval->dict, "%u", mark->uid) };
		struct event event = { dict_add_labels(interval->dict, &labels),
				       .time_ns = mark->time_ns,
				       EVENT_MARK,
				       dict_add_string(interval->dict, mark->text),
				       1,
				       mark->time_ns };

		r = r ?: vec_push(&interval->events, event);
	}
	vec_free(&events->marks);
	return r;
}

/* The state directory remembers the boot in which profd last ran. */
static int add_reboot(const struct config *config, struct interval *interval)
{
	const char *boot_id = dict_string(interval->dict, interval->machine.boot_id);
	int64_t uptime_ns = clock_ns(CLOCK_BOOTTIME) - (int64_t)interval->duration_ns;
	char path[PATH_MAX + 16], before[64] = "";
	__autoclose int fd = -1;

	snprintf(path, sizeof(path), "%s/boot_id", config->state_dir);
	file_read_line(path, before, sizeof(before));
	if (streq(before, boot_id))
		return 0;
	fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (fd < 0 || dprintf(fd, "%s\n", boot_id) < 0)
		log_warning("cannot write %s, so the next reboot may be missed: %m", path);
	if (!*before)
		return 0;
	return vec_push(&interval->events,
			(struct event){ .time_ns = interval->start_ns,
					EVENT_REBOOT,
					interval->machine.kernel,
					1,
					interval->start_ns,
					.duration_ns = (uint64_t)MAX(uptime_ns, 0) });
}

static int drain(void *state, uint32_t side, struct interval *interval)
{
	struct machine_events *events = state;
	struct collect *collect = events->collect;
	int r = 0;

	if (watches_fatal(events))
		r = fatal_watch_drain(&events->fatal, interval);
	else
		interval_notice(interval, MACHINE_EVENTS, events->why_no_fatal.message);
	if (!events->boot_checked)
		r = add_reboot(collect_config(collect), interval) ?: r;
	events->boot_checked = true;
	if (events->log_fd >= 0)
		r = kernel_log_read(&events->log, events->log_fd, collect->wall_offset_ns, interval)
			    ?: r;
	else if (events->why_no_log.message[0])
		interval_notice(interval, MACHINE_EVENTS, events->why_no_log.message);
	return add_marks(events, interval) ?: r;
}

static void finish(void *state, struct interval *interval)
{
	struct machine_events *events = state;

	if (service_history_update(&events->services, interval) < 0)
		interval_notice(interval, MACHINE_EVENTS,
				"some new builds may be missing, for lack of memory");
}

static int reload(void *state, struct error *error)
{
	struct machine_events *events = state;

	return watches_fatal(events) ? fatal_watch_load(&events->fatal, error) : 0;
}

static void throttle(void *state, const char *part, uint32_t divisor)
{
	fatal_watch_throttle(&((struct machine_events *)state)->fatal, divisor);
}

static void status(void *state, json_t *entry)
{
	const struct machine_events *events = state;
	const char *problem = events->why_no_fatal.message,
		   *remedy = "run profd with PROFD_DEBUG=1 for the kernel's reasons";

	if (watches_fatal(events)) {
		problem = events->why_no_log.message;
		remedy = "let profd read /dev/kmsg, or set kernel_log = no under [machine_events]";
	}
	json_put(entry, "summary",
		 json_sprintf("%sunits, builds%s%s%s",
			      watches_fatal(events) ? "OOM kills, crashes, " : "",
			      events->log_fd >= 0 ? ", the kernel's log" : "", *problem ? "; " : "",
			      problem));
	if (!*problem)
		return;
	json_put(entry, "problem", json_string(problem));
	json_put(entry, "remedy", json_string(remedy));
}

static void stop(void *state)
{
	struct machine_events *events = state;

	fatal_watch_stop(&events->fatal);
	service_history_free(&events->services);
	closep(&events->log_fd);
	vec_free(&events->marks);
	free(events);
}

/* The log tells of every process, so it stays closed while only one cgroup is observed. */
static void open_kernel_log(struct machine_events *events, const struct config *config)
{
	if (!config->machine_events.kernel_log || config->only_cgroup[0])
		return;
	events->log_fd = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
	if (events->log_fd < 0)
		error_format(
			&events->why_no_log,
			"hung tasks and kernel warnings are not seen, since /dev/kmsg cannot be opened: %m");
	else
		lseek(events->log_fd, 0, SEEK_END);
}

/* Only these need BPF, so the other events go on without them. */
static void watch_fatal(struct machine_events *events)
{
	struct error error = { 0 };
	int r = fatal_watch_start(&events->fatal, &error);

	if (r == 0)
		return;
	fatal_watch_stop(&events->fatal);
	error_format(&events->why_no_fatal, "crashes and OOM kills are not seen: %s",
		     error_text(&error, r));
	log_warning("%s", events->why_no_fatal.message);
}

static int start(struct collect *collect, void **ret_state, struct error *error)
{
	const struct config *config = collect_config(collect);
	struct machine_events *events = malloc(sizeof(*events));

	if (!events)
		return -ENOMEM;
	*events = (struct machine_events){ .collect = collect,
					   .fatal.collect = collect,
					   .services.limit = config_scale(config, USUAL_SERVICES),
					   .log_fd = -1 };
	watch_fatal(events);
	open_kernel_log(events, config);
	*ret_state = events;
	return 0;
}

static bool enabled(const struct config *config)
{
	return config->machine_events.enabled;
}

const struct collector machine_events_collector = {
	.name = MACHINE_EVENTS,
	.enabled = enabled,
	.start = start,
	.drain = drain,
	.finish = finish,
	.reload = reload,
	.throttle = throttle,
	.status = status,
	.stop = stop,
};
