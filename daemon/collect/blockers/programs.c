#include "daemon/collect/blockers/programs.h"

#include "daemon/collect/waits/collector.h"
#include "skel/blockers.skel.h"

#define WAKE_RING_BYTES (64 * KIB)
#define MOST_CHANNEL_ENDS 4096

static int on_wake(void *data, void *bytes, size_t size)
{
	struct blocker_programs *programs = data;

	return vec_push(&programs->wakes, *(const struct wake *)bytes);
}

int blocker_programs_load(struct blocker_programs *programs, struct collect *collect,
			  struct error *error)
{
	struct blockers_bpf *bpf = blockers_bpf__open_opts(maps_options(collect));
	int r;

	if (!bpf)
		return -ENOMEM;
	programs->bpf = bpf;
	bpf->rodata->mark_mask = WAKE_MARKS - 1;
	bpf_map__set_max_entries(bpf->maps.wakes, WAKE_RING_BYTES);
	r = maps_load(collect, bpf->skeleton, error);
	if (r < 0)
		return r;
	bpf->links.find_channel_ends = bpf_program__attach_iter(bpf->progs.find_channel_ends, NULL);
	if (bpf->links.find_channel_ends)
		programs->ring =
			ring_buffer__new(bpf_map__fd(bpf->maps.wakes), on_wake, programs, NULL);
	return programs->ring ? mapping_open(&programs->marks, bpf->maps.shared_wake_marks)
			      : -errno;
}

void blocker_programs_free(struct blocker_programs *programs)
{
	hook_detach(programs);
	mapping_close(&programs->marks);
	ring_buffer__free(TAKE(programs->ring));
	blockers_bpf__destroy(TAKE(programs->bpf));
	vec_free(&programs->wakes);
}

/* Only the program that takes stacks depends on the runtimes, and it is run by its descriptor. */
int blocker_programs_reload(struct blocker_programs *programs, struct collect *collect,
			    struct error *error)
{
	return loader_reload(collect->loader, programs->bpf->skeleton, error);
}

int blocker_programs_count(struct blocker_programs *programs, struct interval *interval)
{
	static const struct counter_spec specs[BLOCKERS_COUNTER_COUNT] = {
		[BLOCKERS_WAKES_LOST] = { COUNTER_LOSS, "blockers", "wakers_lost" },
	};

	return maps_read_counters(programs->bpf->maps.counters, specs, ARRAY_SIZE(specs),
				  &programs->counters, interval);
}

int hook_attach(struct blocker_programs *programs)
{
	programs->hook = bpf_program__attach(programs->bpf->progs.on_waking);
	return programs->hook ? 0 : -errno;
}

void hook_detach(struct blocker_programs *programs)
{
	bpf_link__destroy(TAKE(programs->hook));
}

void hook_mark(struct blocker_programs *programs, const struct seen_thread *seen)
{
	volatile struct wake_mark *mark =
		(struct wake_mark *)programs->marks.data + seen->tid % WAKE_MARKS;

	if (mark->tid == seen->tid || (!mark->tid && mark->switches == seen->switches))
		return;
	mark->tid = 0;
	mark->interrupted = false;
	mark->switches = seen->switches;
	mark->channel = target_has_address(seen->target.kind) ? seen->target.channel : 0;
	atomic_thread_fence(memory_order_release);
	mark->tid = seen->tid;
}

void hook_read_wakes(struct blocker_programs *programs)
{
	ring_buffer__consume(programs->ring);
}

static int read_ends(int link_fd, channel_end_list *ret)
{
	__autoclose int fd = bpf_iter_create(link_fd);
	ssize_t size = 1;

	if (fd < 0 || vec_reserve(ret, MOST_CHANNEL_ENDS) < 0)
		return -ENOMEM;
	while (size && ret->count < MOST_CHANNEL_ENDS) {
		size = read(fd, ret->items + ret->count,
			    (MOST_CHANNEL_ENDS - ret->count) * sizeof(*ret->items));
		if (size < 0 && errno != EAGAIN && errno != EINTR)
			return -errno;
		ret->count += (size_t)MAX(size, 0) / sizeof(*ret->items);
	}
	return size ? -E2BIG : 0;
}

int search_channels(struct blocker_programs *programs, const struct u64map *wanted,
		    channel_end_list *ret)
{
	int map = bpf_map__fd(programs->bpf->maps.wanted_channels), r = 0;

	u64map_foreach(entry, wanted)
		r = r ?: bpf_map_update_elem(map, &entry->key, &(uint8_t){ 0 }, BPF_ANY);
	r = r ?: read_ends(bpf_link__fd(programs->bpf->links.find_channel_ends), ret);
	u64map_foreach(entry, wanted)
		bpf_map_delete_elem(map, &entry->key);
	return r;
}

uint64_t sample_running(struct blocker_programs *programs, const struct seen_thread *seen)
{
	LIBBPF_OPTS(bpf_test_run_opts, options, .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = seen->cpu);

	programs->bpf->bss->running = (struct running_sample){ .tid = seen->tid };
	bpf_prog_test_run_opts(bpf_program__fd(programs->bpf->progs.sample_running), &options);
	return programs->bpf->bss->running.stack;
}
