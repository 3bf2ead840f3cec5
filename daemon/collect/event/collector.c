#include "daemon/collect/event/collector.h"

#include <sched.h>
#include <sys/epoll.h>

#include "daemon/collect/event/names.h"
#include "daemon/collect/perf_events.h"
#include "daemon/collect/sample_table.h"
#include "include/bpf/event.h"
#include "skel/event.skel.h"

#define FIRING_NS 100 /* About what a firing costs that is not sampled. */

struct attachment {
	struct perf_events events;
	int tracepoint_fd;
};

struct event_sampler {
	struct event_name name;
	struct event_bpf *bpf;
	struct sample_table table;
	struct attachment attached;
	uint32_t runtimes; /* Those that its program has steps for. */
	struct counter_totals totals;
	unsigned int holders;
	uint32_t hz;
	bool for_members; /* One of them has used it since the last drain. */
};

struct event_samplers {
	struct collect *collect;
	pthread_mutex_t load_lock; /* Taken before the collect lock. */
	int epoll_fd;		   /* Watches the samplers' ring buffers. */
	VEC(struct event_sampler *) samplers;
};

static void detach(struct attachment *attachment)
{
	perf_events_close(&attachment->events);
	closep(&attachment->tracepoint_fd);
}

static void sampler_free(void *data)
{
	struct event_sampler *sampler = data;

	detach(&sampler->attached);
	sample_table_done(&sampler->table);
	event_bpf__destroy(sampler->bpf);
	free(sampler);
}

DEFINE_CLEANUP(struct event_sampler *, sampler_free)

static void add_name(void *data, struct interval *interval, const struct sample_key *key,
		     struct sample *sample)
{
	const struct event_sampler *sampler = data;
	struct labels labels = *dict_labels(interval->dict, sample->labels);

	labels.value[LABEL_EVENT] = dict_add_string(interval->dict, sampler->name.text);
	sample->labels = dict_add_labels(interval->dict, &labels);
}

/* The kernel tunes a counter's period to the rate. A software event fires every time. */
static int attach(const struct event_sampler *sampler, struct attachment *ret, struct error *error)
{
	bool counter = sampler->bpf->bss->settings.in_nmi;
	struct perf_event_attr attr = { .type = sampler->name.type,
					.config = sampler->name.config,
					.sample_period = 1,
					.sample_type = PERF_SAMPLE_PERIOD,
					.freq = counter,
					.pinned = counter };
	int r;

	/* A program on a tracepoint runs on every CPU, whichever one its event is for. */
	if (attr.type == PERF_TYPE_TRACEPOINT)
		r = ret->tracepoint_fd = perf_event_open_with(
			attr, sched_getcpu(), bpf_program__fd(sampler->bpf->progs.on_tracepoint));
	else
		r = perf_events_open(&ret->events, &attr,
				     bpf_program__fd(sampler->bpf->progs.on_overflow));
	if (counter && (r == -ENOENT || r == -EOPNOTSUPP || r == -ENODEV || r == -EINVAL))
		return error_set(
			error, -EOPNOTSUPP,
			"this machine cannot sample by %s: its processor has no such counter, or hides it, as is usual in a virtual machine",
			sampler->name.text);
	if (r < 0)
		return error_set(error, -EIO, "the kernel refuses to sample by %s: %s",
				 sampler->name.text, strerror(-r));
	return 0;
}

static int sampler_new(struct collect *collect, const struct event_name *name,
		       struct event_sampler **ret, struct error *error)
{
	__cleanup(sampler_freep) struct event_sampler *sampler = malloc(sizeof(*sampler));
	bool tracepoint = name->type == PERF_TYPE_TRACEPOINT;
	struct event_bpf *bpf;
	int r;

	if (!sampler)
		return -ENOMEM;
	bpf = event_bpf__open_opts(maps_options(collect));
	*sampler = (struct event_sampler){
		.name = *name,
		.bpf = bpf,
		.table = { collect, SIGNAL_EVENT, add_name, .data = sampler },
		.attached.tracepoint_fd = -1,
		.runtimes = loader_fact(collect->loader, HOST_RUNTIMES),
		.holders = 1,
	};
	if (!bpf)
		return -ENOMEM;
	bpf->bss->settings.in_nmi = !tracepoint && name->type != PERF_TYPE_SOFTWARE;
	bpf_program__set_autoload(tracepoint ? bpf->progs.on_overflow : bpf->progs.on_tracepoint,
				  false);
	r = sample_table_load(&sampler->table, bpf->skeleton, &bpf->bss->sample_table, error);
	if (r == 0)
		r = attach(sampler, &sampler->attached, error);
	if (r == 0)
		*ret = TAKE(sampler);
	return r;
}

/* Returns 1 if the event has a sampler, or 0 if there is room for one. */
static int hold_if_loaded(struct event_samplers *all, const char *name, struct event_sampler **ret,
			  struct error *error)
{
	struct event_sampler *found = NULL;
	size_t limit, others = 0;

	COLLECT_LOCKED(all->collect);
	vec_foreach(sampler, &all->samplers) {
		if (streq((*sampler)->name.text, name))
			found = *sampler;
		else
			others += (*sampler)->holders > 0;
	}
	limit = MIN(config_scale(collect_config(all->collect), EVENT_SAMPLERS_MAX),
		    EVENT_SAMPLERS_MAX);
	if (others >= limit)
		return error_set(error, -E2BIG,
				 "the limit is %zu different event%s at once; see 'profctl status'",
				 limit, limit == 1 ? "" : "s");
	if (!found)
		return vec_reserve(&all->samplers, 1);
	found->holders++;
	*ret = found;
	return 1;
}

static void add_sampler(struct event_samplers *all, struct event_sampler *sampler)
{
	COLLECT_LOCKED(all->collect);
	all->samplers.items[all->samplers.count++] = sampler;
	/* If this fails, the samples that spill are read only at a drain. */
	epoll_ctl(all->epoll_fd, EPOLL_CTL_ADD, ring_buffer__epoll_fd(sampler->table.ring),
		  &(struct epoll_event){ .events = EPOLLIN });
}

int event_sampler_get(struct collect *collect, const char *event, bool privileged,
		      struct event_sampler **ret, struct error *error)
{
	struct event_samplers *all = collect_state(collect, &event_collector, error);
	struct event_name name;
	int r = all ? event_name_parse(event, privileged, &name, error) : -EOPNOTSUPP;

	if (r < 0)
		return r;
	LOCKED(&all->load_lock);
	r = hold_if_loaded(all, name.text, ret, error);
	if (r != 0)
		return MIN(r, 0);
	r = sampler_new(collect, &name, ret, error);
	if (r == 0)
		add_sampler(all, *ret);
	return r;
}

void event_sampler_put(struct event_sampler *sampler)
{
	if (sampler)
		sampler->holders--;
}

static void set_sampler(struct event_sampler *sampler, const struct event_use *uses, size_t count)
{
	struct event_settings settings = { .in_nmi = sampler->bpf->bss->settings.in_nmi };
	uint32_t hz = 1, runs = 0;

	for (const struct event_use *use = uses; use < uses + count; use++) {
		if (use->sampler != sampler)
			continue;
		hz = MAX(hz, use->hz);
		sampler->for_members |= !use->privileged;
		if (use->run)
			settings.runs[runs++] = use->run;
		else
			settings.everyone = true;
	}
	settings.gap_ns = NS_PER_SEC / hz;
	sampler->bpf->bss->settings = settings;
	if (settings.in_nmi && hz != sampler->hz)
		perf_events_set_period(&sampler->attached.events, MIN(hz, perf_event_rate_limit()));
	sampler->hz = hz;
}

void event_samplers_set(struct collect *collect, const struct event_use *uses, size_t count)
{
	struct event_samplers *all = collect_state(collect, &event_collector, NULL);

	for (size_t i = 0; all && i < all->samplers.count; i++)
		set_sampler(all->samplers.items[i], uses, count);
}

static int drain_sampler(struct event_sampler *sampler, uint32_t side, struct interval *interval)
{
	static const struct counter_spec specs[] = { SAMPLE_COUNTER_SPECS("event") };
	const uint64_t *added = sampler->totals.added;
	int r = maps_read_counters(sampler->bpf->maps.counters, specs, ARRAY_SIZE(specs),
				   &sampler->totals, interval);

	interval_count(interval, COUNTER_COST, "runs", sampler->for_members ? "members" : "root",
		       added[EVENT_COST_NS] + added[EVENT_FIRINGS] * FIRING_NS);
	sampler->for_members = false;
	if (perf_events_check(&sampler->attached.events))
		interval_notice(
			interval, "event",
			"some events are missing, because a CPU had no free counter for them");
	return sample_table_drain(&sampler->table, side, interval) < 0 ? -ENOMEM : r;
}

static int drain(void *state, uint32_t side, struct interval *interval)
{
	struct event_samplers *all = state;
	int r = 0;

	for (size_t i = all->samplers.count; i-- > 0;) {
		struct event_sampler *sampler = all->samplers.items[i];
		int result = drain_sampler(sampler, side, interval);

		r = MIN(r, result);
		if (sampler->holders)
			continue;
		all->samplers.items[i] = all->samplers.items[--all->samplers.count];
		collect_defer(all->collect, sampler_free, sampler);
	}
	return r;
}

/* The new program is attached before the old one goes, so that no event is missed. */
static int reload_sampler(struct collect *collect, struct event_sampler *sampler,
			  struct error *error)
{
	__cleanup(detach) struct attachment other = { .tracepoint_fd = -1 };
	int32_t *turn = &sampler->bpf->bss->turn;
	uint32_t runtimes = 0;
	int r = 0;

	/* Another runtime may be added meanwhile, and `turn` must name the program exactly. */
	while (r == 0 &&
	       sampler->runtimes != (runtimes = loader_fact(collect->loader, HOST_RUNTIMES))) {
		r = loader_reload(collect->loader, sampler->bpf->skeleton, error);
		sampler->runtimes = runtimes;
	}
	if (r < 0)
		return r;
	*turn = -(int32_t)runtimes;
	r = attach(sampler, &other, error);
	COLLECT_LOCKED(collect);
	if (r == 0 && sampler->bpf->bss->settings.in_nmi && sampler->hz)
		perf_events_set_period(&other.events, sampler->attached.events.attr.sample_period);
	if (r == 0) {
		struct attachment old = sampler->attached;

		sampler->attached = other;
		other = old;
	}
	*turn = r == 0 ? (int32_t)runtimes : 0;
	return r;
}

/* Holds a sampler that lacks a runtime's step, in place of the one that was held. */
static struct event_sampler *hold_next_stale(struct event_samplers *all, struct event_sampler *held)
{
	uint32_t runtimes = loader_fact(all->collect->loader, HOST_RUNTIMES);
	COLLECT_LOCKED(all->collect);

	event_sampler_put(held);
	vec_foreach(sampler, &all->samplers)
		if ((*sampler)->runtimes != runtimes) {
			(*sampler)->holders++;
			return *sampler;
		}
	return NULL;
}

static int reload(void *state, struct error *error)
{
	struct event_samplers *all = state;
	LOCKED(&all->load_lock);
	int r = 0;

	for (struct event_sampler *it = NULL; (it = hold_next_stale(all, it));) {
		int result = reload_sampler(all->collect, it, error);

		r = MIN(r, result);
	}
	return r;
}

static void read_spills(void *data)
{
	struct event_samplers *all = data;

	vec_foreach(sampler, &all->samplers)
		sample_table_read_spills(&(*sampler)->table);
}

static void status(void *state, json_t *entry)
{
	const struct event_samplers *all = state;
	json_t *names = json_array();
	char summary[512] = "";

	vec_foreach(sampler, &all->samplers)
		if ((*sampler)->holders)
			json_push(names, json_string((*sampler)->name.text));
	json_join(summary, sizeof(summary), names);
	json_put(entry, "summary",
		 json_string(*summary ? summary : "idle until 'run -e' or 'boost -e'"));
	json_put(entry, "events", names);
}

static void stop(void *state)
{
	struct event_samplers *all = state;

	vec_foreach(sampler, &all->samplers)
		sampler_free(*sampler);
	vec_free(&all->samplers);
	closep(&all->epoll_fd);
	free(all);
}

static int start(struct collect *collect, void **ret_state, struct error *error)
{
	struct event_samplers *all = malloc(sizeof(*all));
	int r;

	if (!all)
		return -ENOMEM;
	*all = (struct event_samplers){ collect, PTHREAD_MUTEX_INITIALIZER,
					.epoll_fd = epoll_create1(EPOLL_CLOEXEC) };
	r = collect_watch(collect, all->epoll_fd, read_spills, all);
	if (r < 0)
		stop(all);
	else
		*ret_state = all;
	return r;
}

static bool enabled(const struct config *config)
{
	return config->event.enabled;
}

const struct collector event_collector = {
	.name = "event",
	.enabled = enabled,
	.start = start,
	.drain = drain,
	.reload = reload,
	.status = status,
	.stop = stop,
};
