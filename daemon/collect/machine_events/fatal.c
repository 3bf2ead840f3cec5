#include "daemon/collect/machine_events/fatal.h"

#include "skel/fatal.skel.h"

#define RING_BYTES (32 * KIB)
#define SAME_DEATH_NS NS_PER_SEC

uint32_t signal_string(struct dict *dict, int signal)
{
	const char *name = sigabbrev_np(signal);

	return name ? dict_add_format(dict, "SIG%s", name)
		    : dict_add_format(dict, "signal %d", signal);
}

static bool are_alike(const struct fatal_record *a, const struct fatal_record *b)
{
	return a->signal == b->signal && a->victim.cgroup == b->victim.cgroup &&
	       a->limit_cgroup == b->limit_cgroup &&
	       memcmp(a->victim.comm, b->victim.comm, COMM_SIZE) == 0;
}

/* Once half the room is used, a record joins one like it, which leaves room for other kinds. */
static int on_record(void *data, void *bytes, size_t size)
{
	const struct fatal_record *record = bytes;
	struct fatal_watch *watch = data;
	const size_t limit = config_scale(collect_config(watch->collect), USUAL_EVENT_ROWS);
	/* Several threads can crash at once, and during a reload two programs are attached. */
	bool repeated = record->victim.pid == watch->previous.victim.pid &&
			llabs((int64_t)(record->time_ns - watch->previous.time_ns)) < SAME_DEATH_NS;

	watch->previous = *record;
	if (repeated)
		return 0;
	for (size_t i = watch->pending.count; watch->pending.count >= limit / 2 && i-- > 0;) {
		if (!are_alike(&watch->pending.items[i].first, record))
			continue;
		watch->pending.items[i].count++;
		watch->pending.items[i].last_ns = record->time_ns;
		return 0;
	}
	if (watch->pending.count >= limit ||
	    vec_push(&watch->pending, (struct fatal_burst){ *record, 1, record->time_ns }) < 0)
		watch->lost++;
	return 0;
}

static void read_records(void *data)
{
	ring_buffer__consume(((struct fatal_watch *)data)->ring);
}

/* The path where it is known. That of a cgroup on v1, or above the observed one, is not. */
static uint32_t name_limit(struct fatal_watch *watch, const struct fatal_record *record,
			   struct interval *interval)
{
	const struct task_labels owner = { .cgroup =
						   record->limit_on_v1 ? 0 : record->limit_cgroup };
	uint32_t path = collect_labels(watch->collect, interval, &owner, NULL).value[LABEL_CGROUP];

	if (*dict_string(interval->dict, path) == '/')
		return path;
	return dict_add_field(interval->dict, record->limit_name, sizeof(record->limit_name));
}

static struct event make_event(struct fatal_watch *watch, const struct fatal_burst *burst,
			       struct interval *interval)
{
	const struct fatal_record *record = &burst->first;
	struct labels labels = collect_labels(watch->collect, interval, &record->victim, NULL);
	struct event event = {
		.stack = stacks_resolve(watch->stacks, interval, record->stack, NULL),
		.time_ns = collect_wall_time(watch->collect, record->time_ns),
		.kind = record->signal ? EVENT_CRASH : EVENT_OOM_KILL,
		.count = burst->count,
		.last_ns = collect_wall_time(watch->collect, burst->last_ns),
		.rss_bytes = record->held_pages * (uint64_t)getpagesize(),
		.limit_bytes = record->limit_pages * (uint64_t)getpagesize(),
	};

	if (record->signal)
		event.detail = signal_string(interval->dict, (int)record->signal);
	else if (record->limit_cgroup)
		event.detail = name_limit(watch, record, interval);
	else
		event.limit_bytes = interval->machine.value[MACHINE_MEMORY_TOTAL_BYTES] +
				    interval->machine.value[MACHINE_SWAP_TOTAL_BYTES];
	labels.value[LABEL_CONTEXT] = 0;
	event.labels = dict_add_labels(interval->dict, &labels);
	return event;
}

static uint64_t take_gain(struct fatal_watch *watch, uint32_t number)
{
	uint64_t before = watch->totals[number];

	bpf_map_lookup_elem(watch->numbers_fd, &number, &watch->totals[number]);
	return watch->totals[number] - before;
}

int fatal_watch_drain(struct fatal_watch *watch, struct interval *interval)
{
	int r = 0;
	size_t later = 0;

	read_records(watch);
	/* The stack of a crash since this drain began has not been read yet. */
	vec_foreach(burst, &watch->pending) {
		if (collect_wall_time(watch->collect, burst->first.time_ns) > interval->end_ns)
			watch->pending.items[later++] = *burst;
		else if (vec_push(&interval->events, make_event(watch, burst, interval)) < 0)
			r = -ENOMEM;
	}
	watch->pending.count = later;
	if (!later)
		vec_free(&watch->pending);
	interval_count(interval, COUNTER_LOSS, MACHINE_EVENTS, "too many crashes and kills",
		       watch->lost + take_gain(watch, FATAL_RING_FULL));
	watch->lost = 0;
	interval_count(interval, COUNTER_COST, MACHINE_EVENTS, "", take_gain(watch, FATAL_COST_NS));
	return r;
}

DEFINE_CLEANUP(struct fatal_bpf *, fatal_bpf__destroy)

static void detach(struct fatal_watch *watch)
{
	for (size_t i = 0; i < ARRAY_SIZE(watch->links); i++)
		bpf_link__destroy(TAKE(watch->links[i]));
}

/* Only the links and two maps are kept, since libbpf holds half a megabyte for the object. */
int fatal_watch_load(struct fatal_watch *watch, struct error *error)
{
	__cleanup(fatal_bpf__destroyp) struct fatal_bpf *bpf =
		fatal_bpf__open_opts(maps_options(watch->collect));
	int r = bpf ? bpf_map__reuse_fd(bpf->maps.fatal_records, watch->records_fd) : -errno;

	if (r == 0)
		r = bpf_map__reuse_fd(bpf->maps.fatal_numbers, watch->numbers_fd);
	if (r == 0)
		r = maps_load(watch->collect, bpf->skeleton, error);
	if (r == 0)
		r = fatal_bpf__attach(bpf);
	if (r < 0)
		return r;
	detach(watch);
	watch->links[0] = TAKE(bpf->links.on_signal);
	watch->links[1] = TAKE(bpf->links.on_kill);
	watch->links[2] = TAKE(bpf->links.on_oom_victim);
	return 0;
}

int fatal_watch_start(struct fatal_watch *watch, struct error *error)
{
	int r;

	watch->records_fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "fatal_records", 0, 0,
					   MAX(RING_BYTES, (uint32_t)getpagesize()), NULL);
	watch->numbers_fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "fatal_numbers", sizeof(uint32_t),
					   sizeof(uint64_t), FATAL_NUMBER_COUNT, NULL);
	if (watch->records_fd < 0 || watch->numbers_fd < 0)
		return MIN(watch->records_fd, watch->numbers_fd);
	watch->stacks = collect_state(watch->collect, &stacks_collector, error);
	if (!watch->stacks)
		return -ENOTSUP;
	fatal_watch_throttle(watch, 1);
	r = fatal_watch_load(watch, error);
	if (r < 0)
		return r;
	watch->ring = ring_buffer__new(watch->records_fd, on_record, watch, NULL);
	if (!watch->ring)
		return -errno;
	return collect_watch(watch->collect, ring_buffer__epoll_fd(watch->ring), read_records,
			     watch);
}

void fatal_watch_throttle(struct fatal_watch *watch, uint32_t divisor)
{
	bpf_map_update_elem(watch->numbers_fd, &(uint32_t){ FATAL_STACK_DIVISOR },
			    &(uint64_t){ divisor }, BPF_ANY);
}

void fatal_watch_stop(struct fatal_watch *watch)
{
	detach(watch);
	ring_buffer__free(TAKE(watch->ring));
	closep(&watch->records_fd);
	closep(&watch->numbers_fd);
	watch->records_fd = watch->numbers_fd = -1;
	vec_free(&watch->pending);
}
