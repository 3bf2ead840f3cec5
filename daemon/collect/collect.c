#include "daemon/collect/collect.h"

#include "daemon/collect/cgroups/mount.h"
#include "daemon/collect/collectors.h"
#include "daemon/collect/maps.h"
#include "lib/host.h"
#include "lib/worker.h"

/* Gives the reasons for which nothing at all can be collected, each with its remedy. */
static int check_host(struct collect *collect, struct error *error)
{
	struct kernel_features kernel = loader_kernel_features(collect->loader);

	collect->kernel = kernel;
	if (!host_may_load_bpf())
		return error_set(
			error, -EPERM,
			"no privilege to load BPF programs; run as root, or use --no-collect to serve a store");
	if (!kernel.has_btf)
		return error_set(
			error, -EOPNOTSUPP,
			"this kernel has no BTF at " HOST_BTF
			"; mount /sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y");
	if (kernel.missing_helper)
		return error_set(
			error, -EOPNOTSUPP,
			"this kernel lacks the BPF helper %s; boot Linux " HOST_ADVISED_KERNEL
			" or later",
			kernel.missing_helper);
	/* BPF reports the host's pids, which would name the wrong processes in here. */
	if (host_in_pid_namespace())
		return error_set(
			error, -EOPNOTSUPP,
			"running inside a pid namespace, where pids and /proc do not match the kernel's; run profd in the host's (docker run --pid=host)");
	return 0;
}

static int set_scope(struct collect *collect, struct error *error)
{
	uint64_t id = 0;
	int r = 0;

	if (collect->config.only_cgroup[0])
		r = cgroup2_identify(collect->config.only_cgroup, &id, collect->scope,
				     sizeof(collect->scope), error);
	collect->control->only_cgroup = id;
	collect->control->daemon_pid = (uint32_t)getpid();
	return r;
}

int collect_new(const struct config *config, const struct collect_hooks *hooks,
		struct collect **ret, struct error *error)
{
	struct collect *collect = calloc(1, sizeof(*collect));
	int r;

	if (!collect)
		return -ENOMEM;
	collect->config = *config;
	collect->hooks = *hooks;
	collect->close_timer_fd = timer_new();
	r = loop_init(&collect->loop);
	if (r == 0)
		r = loader_new(&collect->loader);
	if (r == 0)
		r = check_host(collect, error);
	if (r == 0)
		r = maps_create_common(collect, error);
	if (r == 0)
		r = set_scope(collect, error);
	if (r < 0) {
		collect_free(collect);
		return r;
	}
	*ret = collect;
	return 0;
}

int collect_start(struct collect *collect, struct error *error)
{
	int r;

	/* Nothing is counted before the first interval opens. */
	collect->control->paused = true;
	loader_keep_types(collect->loader, collect->config.memory >= MEMORY_FOR_BTF);
	r = collectors_start(collect);
	loader_keep_types(collect->loader, false);

	COLLECT_LOCKED(collect);
	if (r == 0)
		r = drain_start(collect);
	collect->control->paused = false;
	collect->hooks.started(collect->hooks.data);
	if (r == 0)
		r = loop_start(&collect->loop);
	return r < 0 ? error_set(error, r, "cannot start collecting: %s", strerror(-r)) : 0;
}

void collect_stop(struct collect *collect)
{
	loop_stop(&collect->loop);
	drain_stop(collect);
	collect->control->paused = true;
}

void collect_free(struct collect *collect)
{
	if (!collect)
		return;
	worker_free(TAKE(collect->detacher));
	collectors_stop(collect);
	drain_free(collect->drain);
	loop_done(&collect->loop);
	maps_free_common(collect);
	loader_free(collect->loader);
	closep(&collect->close_timer_fd);
	free(collect);
}

struct collect_progress collect_progress(const struct collect *collect)
{
	clockid_t clock;
	bool known = pthread_getcpuclockid(collect->loop.thread, &clock) == 0;

	return (struct collect_progress){ collect->loop.busy_since_ns,
					  known ? clock_ns(clock) : 0 };
}

int collect_status(struct collect *collect, json_t *status)
{
	uint64_t map_bytes = maps_bytes(), map_rss_bytes = maps_resident_bytes();
	json_t *fields;

	COLLECT_LOCKED(collect);
	fields =
		json_pack("{ss sI sI so sI sI}", "event", cpu_event_name(collect->config.cpu.event),
			  "frequency", (json_int_t)collect->config.cpu.frequency, "interval_ns",
			  (json_int_t)collect->config.interval, "only_cgroup",
			  json_clean_string(collect->scope), "paused_for_ns",
			  (json_int_t)drain_paused_for_ns(collect), "map_rss_bytes",
			  (json_int_t)map_rss_bytes);
	if (json_object_update_new(status, fields) < 0)
		return -ENOMEM;
	return collectors_status(collect, map_bytes, status);
}
