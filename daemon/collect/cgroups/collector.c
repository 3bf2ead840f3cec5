/* The cgroups collector: follows cgroups as they come and go, names them and keeps accounts. */
#include <inttypes.h>

#include "daemon/collect/cgroups/accounts.h"
#include "daemon/collect/cgroups/monitor.h"
#include "daemon/collect/cgroups/units.h"
#include "daemon/collect/maps.h"
#include "include/bpf/cgroups.h"
#include "lib/log.h"
#include "skel/cgroups.skel.h"

#define TOPIC "cgroups"
#define USUAL_CGROUP_LIMIT 32768
#define USUAL_RING_BYTES (256 * KIB)
#define NO_V2                                                                                      \
	"this host has cgroup v1 only, so cgroups have no names or accounts; boot with systemd.unified_cgroup_hierarchy=1"
#define ACCOUNTS_OFF "the accounts of cgroups were off; set enabled = yes under [cgroups]"

struct cgroups {
	struct collect *collect;
	bool has_v2;
	struct cgroup_tree tree;
	struct accounts accounts;
	struct monitor monitor;
	struct unit_changes units;
	struct cgroups_bpf *bpf;
	struct ring_buffer *events; /* NULL if the program could not start. */
	uint64_t events_dropped;    /* As of the last walk. */
	uint64_t unnamed;	    /* Rows of this interval. */
};

/* Sets LABEL_CGROUP, LABEL_UNIT and LABEL_CONTAINER, also for a cgroup that is gone. */
static void cgroups_label(void *state, struct interval *interval, const struct task_labels *task,
			  const struct call_mark *mark, struct labels *labels)
{
	struct cgroups *cgroups = state;
	struct dict *dict = interval->dict;
	uint64_t cgroup_id = task->cgroup;
	const struct cgroup *cgroup;

	if (!cgroups->has_v2 || !cgroup_id)
		return;
	cgroup = cgroup_tree_find(&cgroups->tree, cgroup_id);
	if (cgroup) {
		cgroup_set_labels(cgroup, dict, labels);
		return;
	}
	labels->value[LABEL_CGROUP] = dict_add_format(dict, "[cgroup %" PRIu64 "]", cgroup_id);
	cgroups->unnamed++;
}

static int on_event(void *data, void *record, size_t size)
{
	struct cgroups *cgroups = data;
	const struct cgroup_event *event = record;
	struct cgroup *cgroup =
		cgroup_tree_add(&cgroups->tree, event->id, event->parent, event->name);

	if (cgroup && collect_config(cgroups->collect)->machine_events.enabled)
		unit_changes_note(&cgroups->units, &cgroups->tree, cgroup, event->removed);
	if (!cgroup || !event->removed)
		return 0;
	cgroup->removed = true;
	/* The runtime is about to delete its files too. */
	container_look_up(cgroup->container, cgroups->tree.hooks);
	return 0;
}

static void read_events(void *data)
{
	struct cgroups *cgroups = data;

	if (cgroups->events)
		ring_buffer__consume(cgroups->events);
}

static int watch_events(struct cgroups *cgroups, struct error *error)
{
	uint64_t wanted = config_scale(collect_config(cgroups->collect), USUAL_RING_BYTES);
	uint32_t bytes = maps_round_size(wanted, (uint32_t)getpagesize(), 4 * MIB);
	int r;

	cgroups->bpf = cgroups_bpf__open_opts(maps_options(cgroups->collect));
	if (!cgroups->bpf)
		return -errno;
	bpf_map__set_max_entries(cgroups->bpf->maps.cgroup_events, bytes);
	r = maps_load(cgroups->collect, cgroups->bpf->skeleton, error);
	if (r == 0)
		r = cgroups_bpf__attach(cgroups->bpf);
	if (r < 0)
		return r;
	cgroups->events = ring_buffer__new(bpf_map__fd(cgroups->bpf->maps.cgroup_events), on_event,
					   cgroups, NULL);
	if (!cgroups->events)
		return -errno;
	return collect_watch(cgroups->collect, ring_buffer__epoll_fd(cgroups->events), read_events,
			     cgroups);
}

static void cgroups_stop(void *state)
{
	struct cgroups *cgroups = state;

	ring_buffer__free(cgroups->events);
	cgroups_bpf__destroy(cgroups->bpf);
	monitor_end(&cgroups->monitor);
	vec_free(&cgroups->units.list);
	accounts_end(&cgroups->accounts);
	cgroup_tree_close(&cgroups->tree);
	free(cgroups);
}

static void cgroups_reconfigure(void *state)
{
	struct cgroups *cgroups = state;
	const struct config *config = collect_config(cgroups->collect);
	int r = 0;

	if (!cgroups->has_v2)
		return;
	if (!config->cgroups.enabled)
		accounts_end(&cgroups->accounts);
	else if (!cgroups->accounts.reader)
		r = accounts_begin(&cgroups->accounts);
	if (r == 0)
		r = monitor_configure(&cgroups->monitor, config);
	if (r < 0)
		log_warning("cannot keep the accounts of cgroups: %s", strerror(-r));
}

static int cgroups_start(struct collect *collect, void **ret_state, struct error *error)
{
	const struct config *config = collect_config(collect);
	struct cgroups *cgroups = calloc(1, sizeof(*cgroups));
	struct error problem = { 0 };
	int r;

	if (!cgroups)
		return -ENOMEM;
	cgroups->collect = collect;
	cgroups->accounts.tree = &cgroups->tree;
	r = cgroup_tree_open(&cgroups->tree, config->only_cgroup,
			     config_scale(config, USUAL_CGROUP_LIMIT), collect_hooks(collect),
			     error);
	if (r < 0 && (r != -ENOENT || config->only_cgroup[0])) {
		cgroups_stop(cgroups);
		return r;
	}
	cgroups->has_v2 = r == 0;
	if (cgroups->has_v2) {
		r = watch_events(cgroups, &problem);
		if (r < 0)
			log_warning("short-lived cgroups will have no names: %s",
				    error_text(&problem, r));
		cgroup_tree_walk(&cgroups->tree);
	}
	cgroups_reconfigure(cgroups);
	*ret_state = cgroups;
	return 0;
}

/* Makes up, by a walk, for events that never came or found no room. */
static void catch_up(struct cgroups *cgroups, struct interval *interval)
{
	struct cgroup_tree *tree = &cgroups->tree;
	uint64_t dropped = cgroups->events ? cgroups->bpf->bss->events_dropped : 0;

	if (tree->overflowed)
		interval_notice(interval, TOPIC,
				"there were more cgroups than could be named; raise `memory`");
	if (!cgroups->events || dropped != cgroups->events_dropped ||
	    (tree->overflowed && tree->by_id.count < tree->limit))
		cgroup_tree_walk(tree);
	interval_count(interval, COUNTER_TALLY, TOPIC, "events_dropped",
		       dropped - cgroups->events_dropped);
	cgroups->events_dropped = dropped;
}

static int cgroups_drain(void *state, uint32_t side, struct interval *interval)
{
	struct cgroups *cgroups = state;

	if (!cgroups->has_v2) {
		interval_notice(interval, TOPIC, NO_V2);
		return 0;
	}
	read_events(cgroups);
	catch_up(cgroups, interval);
	u64map_foreach(entry, &cgroups->tree.by_id)
		container_look_up(cgroup_of_entry(entry)->container, cgroups->tree.hooks);
	return unit_changes_drain(&cgroups->units, &cgroups->tree, interval);
}

static void cgroups_finish(void *state, struct interval *interval)
{
	struct cgroups *cgroups = state;

	if (!cgroups->has_v2)
		return;
	if (!cgroups->accounts.reader)
		interval_notice(interval, TOPIC, ACCOUNTS_OFF);
	else if (accounts_close(&cgroups->accounts, interval) < 0 ||
		 monitor_close(&cgroups->monitor, &cgroups->tree, interval) < 0)
		interval_notice(interval, TOPIC, "some accounts are missing, for lack of memory");
	interval_count(interval, COUNTER_TALLY, TOPIC, "unnamed", cgroups->unnamed);
	cgroups->unnamed = 0;
	if (!interval->partial)
		cgroup_tree_age(&cgroups->tree);
}

static void cgroups_status(void *state, json_t *entry)
{
	struct cgroups *cgroups = state;
	size_t known = cgroups->tree.by_id.count;
	char resctrl[256];

	monitor_describe(&cgroups->monitor, resctrl, sizeof(resctrl));
	json_put(entry, "known", json_integer((json_int_t)known));
	json_put(entry, "summary",
		 cgroups->has_v2
			 ? json_sprintf("%zu named, %s accounts%s", known,
					cgroups->accounts.reader ? "with" : "without", resctrl)
			 : json_string(NO_V2));
}

const struct collector cgroups_collector = {
	.name = TOPIC,
	.start = cgroups_start,
	.drain = cgroups_drain,
	.label = cgroups_label,
	.finish = cgroups_finish,
	.reconfigure = cgroups_reconfigure,
	.status = cgroups_status,
	.stop = cgroups_stop,
};
