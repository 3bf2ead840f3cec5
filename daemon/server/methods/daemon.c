/* io.profd.daemon: the daemon's state, and its rate. */
#include <poll.h>
#include <sys/syscall.h>

#include "daemon/collect/runs.h"
#include "daemon/server/method.h"
#include "lib/file.h"
#include "lib/log.h"
#include "lib/units.h"

#define MAX_BOOST_NS NS_PER_HOUR
#define MAX_PAUSE_NS (7 * NS_PER_DAY)

static int status(struct request *request, json_t **ret, struct error *error)
{
	json_auto_t *reply = json_object();
	int r = reply ? services_status(request->services, reply) : -ENOMEM;

	if (r == 0)
		*ret = TAKE(reply);
	return r;
}

static int read_duration(const struct request *request, int64_t most, int64_t *ret,
			 struct error *error)
{
	const json_t *value = json_object_get(request->parameters, "duration_ns");

	*ret = json_integer_value(value);
	if (!json_is_integer(value) || *ret < 0 || *ret > most)
		return error_set(error, -EINVAL, "the duration must be from 0 to %s",
				 format_duration((uint64_t)most).text);
	return 0;
}

static int read_run_request(const struct request *request, struct run_request *ret,
			    struct error *error)
{
	const json_t *value = json_object_get(request->parameters, "frequency");
	json_int_t hz = json_integer_value(value);

	if (value && !json_is_null(value) && (hz < 1 || hz > CONFIG_MAX_FREQUENCY))
		return error_set(error, -EINVAL, "the frequency must be from 1 to %d Hz",
				 CONFIG_MAX_FREQUENCY);
	*ret = (struct run_request){ .frequency = (uint32_t)hz,
				     .event = json_text(request->parameters, "event"),
				     .privileged = request->privileged };
	return 0;
}

static int boost(struct request *request, json_t **ret, struct error *error)
{
	struct run_request asked = { 0 };
	int64_t duration_ns;
	int r = read_duration(request, MAX_BOOST_NS, &duration_ns, error);

	if (r == 0)
		r = read_run_request(request, &asked, error);
	if (r == 0 && duration_ns && !asked.frequency)
		r = error_set(error, -EINVAL, "a boost needs a frequency");
	if (r == 0)
		r = runs_boost(request->services->collect, &asked, duration_ns, error);
	if (r == 0 && duration_ns)
		log_info("boosted %s to %u Hz for %s", *asked.event ? asked.event : "CPU sampling",
			 asked.frequency, format_duration((uint64_t)duration_ns).text);
	return r;
}

static int pause_collection(struct request *request, json_t **ret, struct error *error)
{
	int64_t duration_ns;
	int r = read_duration(request, MAX_PAUSE_NS, &duration_ns, error);

	if (r == 0)
		collect_pause(request->services->collect, duration_ns);
	if (r == 0 && duration_ns)
		log_info("paused for %s", format_duration((uint64_t)duration_ns).text);
	return r;
}

static char *read_proc(pid_t pid, const char *name)
{
	char path[64], *text = NULL;

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	file_read(path, MIB, &text, NULL);
	return text;
}

static bool is_child_of(pid_t pid, const struct ucred *peer)
{
	__autofree char *text = read_proc(pid, "status");
	char parent[32], owner[32];

	/* The owner too, since the caller may have ended and its pid passed to another. */
	snprintf(parent, sizeof(parent), "\nPPid:\t%d\n", peer->pid);
	snprintf(owner, sizeof(owner), "\nUid:\t%u\t", peer->uid);
	return text && peer->pid > 0 && strstr(text, parent) && (!peer->uid || strstr(text, owner));
}

static bool is_inside(pid_t pid, const char *scope)
{
	__autofree char *text = read_proc(pid, "cgroup");
	const char *line = !text ? NULL : skip_prefix(text, "0::") ? text : strstr(text, "\n0::");
	const char *rest = line ? skip_prefix(strchr(line, '/') ?: "", scope) : NULL;

	return !*scope || streq(scope, "/") || (rest && strchr("/\n", *rest));
}

static int run(struct request *request, json_t **ret, struct error *error)
{
	struct collect *collect = request->services->collect;
	pid_t pid = (pid_t)CLAMP(json_i64(request->parameters, "pid"), 0, INT32_MAX);
	__autoclose int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	struct run_request asked = { 0 };
	uint32_t id = 0;
	int64_t since_ns;
	int r = read_run_request(request, &asked, error);

	if (r < 0)
		return r;
	/* If the descriptor's process still lives, it is the one that /proc described. */
	if (pidfd < 0 || !is_child_of(pid, &request->peer) ||
	    poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, 0) != 0)
		return error_set(
			error, -EPERM,
			"a run is only for the caller's own child, in the daemon's pid namespace");
	if (!is_inside(pid, collect->scope))
		return error_set(
			error, -EOPNOTSUPP,
			"this daemon observes only the cgroup %s; run the command inside it",
			collect->scope);
	/* A cut here lets the run's window hold nothing from before it. */
	services_flush(request->services, NULL);
	recent_keep_cuts(request->services->recent);
	since_ns = clock_ns(CLOCK_REALTIME);
	r = runs_start(collect, &asked, pidfd, &id, error);
	if (r < 0)
		return r;
	*ret = json_pack("{sI sI sI}", "run", (json_int_t)id, "frequency",
			 (json_int_t)asked.frequency, "since_ns", (json_int_t)since_ns);
	return *ret ? 0 : -ENOMEM;
}

EMBED(daemon_description, "include/varlink/io.profd.daemon.varlink");

const struct interface daemon_interface = {
	"io.profd.daemon",
	daemon_description,
	(const struct method[]){
		{ "Status", .call = status },
		{ "Boost", METHOD_ROOT | METHOD_COLLECTS, .call = boost },
		{ "Pause", METHOD_ROOT | METHOD_COLLECTS, .call = pause_collection },
		{ "Run", METHOD_COLLECTS, .call = run },
		{ 0 },
	},
};
