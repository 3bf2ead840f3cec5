#include "daemon/collect/latency/attach/programs.h"

#include <fcntl.h>

#include "daemon/collect/latency/attach/links.h"
#include "lib/log.h"
#include "skel/latency.skel.h"

#define ITERATOR_BUFFER_SIZE (32 * KIB)

DEFINE_CLEANUP(struct latency_bpf *, latency_bpf__destroy)

static const char *const set_programs[][SET_MAX_PROGRAMS] = {
	[SET_BASE] = { "thread_exits", "thread_execs", "list_thread_calls" },
	[SET_PAIR_WITH_FALLBACK] = { "thread_pair", "pair_fallback" },
	[SET_THREAD_PAIR] = { "thread_pair" },
	[SET_KEYED_PAIR] = { "keyed_pair" },
	[SET_EVENT] = { "single_event" },
	[SET_SYSCALLS] = { "syscall_begin", "syscall_end" },
	[SET_STORAGE] = { "storage_for_new_task", "storage_for_task" },
	[SET_KPROBES] = { "kprobe_begin", "kprobe_end" },
	[SET_UPROBES] = { "user_function" },
	[SET_STACKS] = { "whole_stack", "kernel_stack" },
	[SET_TRAMPOLINE] = { "fentry_begin", "fexit_end" },
	[SET_BLOCK] = { "block_complete", "block_merge", "block_issue", "block_insert" },
	[SET_RUN_QUEUE] = { "queue_switch", "queue_wakeup", "queue_wakeup_new" },
};

enum program_group group_of_set(enum program_set set)
{
	if (set == SET_BASE || set == SET_STORAGE)
		return GROUP_COUNT;
	return set == SET_TRAMPOLINE || set == SET_KPROBES ? GROUP_KERNEL_FUNCTIONS
							   : GROUP_TRACEPOINTS;
}

static void choose_sizes(struct programs *programs, const struct config *config)
{
	uint32_t entries =
		config->latency.entries ?: (uint32_t)MIN(config_scale(config, 6144), MIB);
	/* Each entry may be a series of its own, and a table that is 3/4 full still finds room. */
	uint32_t slots = entries + entries / 3;

	programs->slots = config->memory < 32 * MIB ? PROBE_SLOTS_MAX / 4 : PROBE_SLOTS_MAX;
	programs->slowest = config->latency.slowest;
	programs->cpus = (uint32_t)libbpf_num_possible_cpus();
	programs->cells = (struct table_size){ slots, MAX(entries / 3, 1024) };
	programs->series = (struct table_size){ slots, MAX(entries / 16, 128) };
}

static uint32_t ring_size(const struct config *config)
{
	return maps_round_size(config_scale(config, 128 * KIB), 32 * KIB, 2 * MIB);
}

static int size_maps(const struct programs *programs, struct latency_bpf *skeleton)
{
	const struct config *config = collect_config(programs->collect);
	const struct {
		struct bpf_map *map;
		uint32_t entries;
	} sizes[] = {
		{ skeleton->maps.plans, programs->slots },
		{ skeleton->maps.usage, programs->slots * programs->cpus },
		{ skeleton->maps.routes, ROUTE_COUNT },
		{ skeleton->maps.series_table,
		  2 * (programs->series.fine + programs->series.coarse) },
		{ skeleton->maps.cell_table, 2 * (programs->cells.fine + programs->cells.coarse) },
		{ skeleton->maps.slowest, 2 * programs->slots * (programs->slowest + 1) },
		{ skeleton->maps.pending,
		  (uint32_t)CLAMP(config_scale(config, 4096), 1024, 65536) },
		{ skeleton->maps.reports, ring_size(config) },
	};
	int r = 0;

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(sizes); i++)
		r = bpf_map__set_max_entries(sizes[i].map, sizes[i].entries);
	return r;
}

static int reuse_maps(const struct programs *programs, struct latency_bpf *skeleton)
{
	struct bpf_map *map;
	int r = 0;

	bpf_object__for_each_map(map, skeleton->obj) {
		const char *name = bpf_map__name(map);

		if (r == 0 && !bpf_map__is_internal(map) && !skip_prefix(name, "shared_"))
			r = bpf_map__reuse_fd(
				map, bpf_object__find_map_fd_by_name(programs->base->obj, name));
	}
	return r;
}

static int choose_programs(struct latency_bpf *skeleton, enum program_set set, const char *function)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < SET_MAX_PROGRAMS && set_programs[set][i]; i++) {
		struct bpf_program *program =
			bpf_object__find_program_by_name(skeleton->obj, set_programs[set][i]);

		r = bpf_program__set_autoload(program, true);
		if (r == 0 && function)
			r = bpf_program__set_attach_target(program, 0, function);
	}
	return r;
}

static void loaded_set_close(struct loaded_set *set)
{
	while (set->count)
		close(set->fd[--set->count]);
	free(TAKE(set->function));
}

static int keep_programs(struct latency_bpf *skeleton, enum program_set set, struct loaded_set *ret)
{
	__cleanup(loaded_set_close) struct loaded_set kept = { .kind = set };

	for (size_t i = 0; i < SET_MAX_PROGRAMS && set_programs[set][i]; i++) {
		struct bpf_program *program =
			bpf_object__find_program_by_name(skeleton->obj, set_programs[set][i]);

		kept.fd[i] = fcntl(bpf_program__fd(program), F_DUPFD_CLOEXEC, 3);
		if (kept.fd[i] < 0)
			return -errno;
		kept.count++;
	}
	*ret = kept;
	kept.count = 0;
	return 0;
}

/* Loads the sets that have a bit in `sets`. Most of its time does not depend on which. */
static int load(const struct programs *programs, uint32_t sets, const char *function,
		uint8_t generation, struct latency_bpf **ret, struct error *error)
{
	__cleanup(latency_bpf__destroyp) struct latency_bpf *skeleton =
		latency_bpf__open_opts(maps_options(programs->collect));
	struct bpf_program *program;
	int r;

	if (!skeleton)
		return -ENOMEM;
	r = programs->base ? reuse_maps(programs, skeleton) : size_maps(programs, skeleton);
	skeleton->rodata->probe_slots = programs->slots;
	skeleton->rodata->slowest_kept = programs->slowest;
	skeleton->rodata->ring_bytes = bpf_map__max_entries(skeleton->maps.reports);
	skeleton->rodata->series_size = programs->series;
	skeleton->rodata->cells_size = programs->cells;
	skeleton->rodata->generation = generation;
	bpf_object__for_each_program(program, skeleton->obj)
		bpf_program__set_autoload(program, false);
	for (enum program_set set = 0; r == 0 && set < SET_COUNT; set++)
		if (sets >> set & 1)
			r = choose_programs(skeleton, set, function);
	if (r < 0)
		return error_set(error, -EPROTO, "cannot prepare the latency programs: %s",
				 strerror(-r));
	r = maps_load(programs->collect, skeleton->skeleton, error);
	if (r == 0)
		*ret = TAKE(skeleton);
	return r;
}

static int load_into(struct programs *programs, struct loaded_set *into, enum program_set set,
		     const char *function, struct error *error)
{
	__cleanup(latency_bpf__destroyp) struct latency_bpf *skeleton = NULL;
	int r = load(programs, 1U << set, function, programs->generation[group_of_set(set)],
		     &skeleton, error);
	LOCKED(&programs->lock);

	if (r == 0)
		r = keep_programs(skeleton, set, into);
	if (r == 0 && function && !(into->function = strdup(function))) {
		loaded_set_close(into);
		return -ENOMEM;
	}
	return r;
}

int programs_need(struct programs *programs, enum program_set set, struct error *error)
{
	if (programs->set[set].count ||
	    (!(programs->refused_sets >> set & 1) &&
	     load_into(programs, &programs->set[set], set, NULL, &programs->refusal) == 0))
		return 0;
	programs->refused_sets |= 1U << set;
	return error_set(error, -EPROTO, "%s", error_text(&programs->refusal, -EPROTO));
}

const struct loaded_set *programs_load_own(struct programs *programs, uint32_t id,
					   enum program_set set, const char *function)
{
	struct loaded_set *own = &programs->set[SET_COUNT + id];

	if (!own->count)
		load_into(programs, own, set, function, &(struct error){ 0 });
	return own->count ? own : NULL;
}

int programs_start(struct programs *programs, struct collect *collect, struct error *error)
{
	uint32_t sets = 1U << SET_BASE | 1U << SET_STACKS;
	struct error refusal;
	int r;

	pthread_mutex_init(&programs->lock, NULL);
	programs->collect = collect;
	if (!collect_state(collect, &stacks_collector, error))
		return -ENOTSUP;
	choose_sizes(programs, collect_config(collect));
	if (collect_config(collect)->latency.defaults)
		sets |= 1U << SET_BLOCK |
			1U << (links_raw_take_cookies() ? SET_PAIR_WITH_FALLBACK : SET_THREAD_PAIR);
	r = load(programs, sets, NULL, 0, &programs->base, error);
	if (r < 0) {
		sets = 1U << SET_BASE;
		r = load(programs, sets, NULL, 0, &programs->base, error);
	}
	for (enum program_set set = 0; r == 0 && set < SET_COUNT; set++)
		if (sets >> set & 1)
			r = keep_programs(programs->base, set, &programs->set[set]);
	if (r < 0)
		return r;
	if (programs_need(programs, SET_STACKS, &refusal) < 0)
		log_warning("calls in flight will have no stacks: %s", refusal.message);
	mapping_open(&programs->mappings[0], programs->base->maps.plans);
	mapping_open(&programs->mappings[1], programs->base->maps.usage);
	mapping_open(&programs->mappings[2], programs->base->maps.routes);
	programs->plans = programs->mappings[0].data;
	programs->usage = programs->mappings[1].data;
	programs->routes = programs->mappings[2].data;
	return programs->plans && programs->usage && programs->routes ? 0 : -ENOMEM;
}

void programs_free(struct programs *programs)
{
	for (size_t i = 0; i < ARRAY_SIZE(programs->set); i++)
		loaded_set_close(&programs->set[i]);
	for (size_t i = 0; i < ARRAY_SIZE(programs->mappings); i++)
		mapping_close(&programs->mappings[i]);
	latency_bpf__destroy(programs->base);
}

/* The fallback makes up for a skipped run of the program before it. */
static uint64_t take_skips(struct loaded_set *set)
{
	uint64_t total = 0, before = set->skips;

	if (!set->count || set->kind == SET_BASE)
		return 0;
	for (size_t i = set->kind == SET_PAIR_WITH_FALLBACK; i < set->count; i++) {
		struct bpf_prog_info info = { 0 };
		uint32_t size = sizeof(info);

		if (bpf_obj_get_info_by_fd(set->fd[i], &info, &size) < 0)
			return 0;
		total += info.recursion_misses;
	}
	set->skips = total;
	return total - before;
}

void programs_close_own(struct programs *programs, uint32_t id)
{
	LOCKED(&programs->lock);

	programs->closed_skips += take_skips(&programs->set[SET_COUNT + id]);
	loaded_set_close(&programs->set[SET_COUNT + id]);
}

static bool is_loaded_in(const struct loaded_set *set, enum program_group group)
{
	return set->count && group_of_set(set->kind) == group;
}

static int add_next(const struct loaded_set *set, struct latency_bpf *skeleton, struct u64map *next)
{
	__cleanup(loaded_set_close) struct loaded_set kept = { 0 };
	int r = keep_programs(skeleton, set->kind, &kept);

	for (; r == 0 && kept.count; kept.count -= r == 0)
		r = u64map_set(next, (uint64_t)set->fd[kept.count - 1],
			       (uint64_t)kept.fd[kept.count - 1]);
	return r;
}

int programs_load_next(struct programs *programs, enum program_group group, struct u64map *ret,
		       struct error *error)
{
	uint8_t generation = programs->generation[group] + 1;
	int r = 0;

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(programs->set); i++) {
		__cleanup(latency_bpf__destroyp) struct latency_bpf *skeleton = NULL;
		const struct loaded_set *set = &programs->set[i];

		if (!is_loaded_in(set, group))
			continue;
		r = load(programs, 1U << set->kind, set->function, generation, &skeleton, error);
		if (r == 0)
			r = add_next(set, skeleton, ret);
	}
	return r;
}

void programs_take_next(struct programs *programs, enum program_group group,
			const struct u64map *next)
{
	LOCKED(&programs->lock);

	for (struct loaded_set *set = programs->set;
	     set < programs->set + ARRAY_SIZE(programs->set); set++) {
		if (!is_loaded_in(set, group))
			continue;
		programs->closed_skips += take_skips(set);
		set->skips = 0;
	}
	u64map_foreach(entry, next)
		dup3((int)entry->value, (int)entry->key, O_CLOEXEC);
	programs->generation[group]++;
}

uint64_t programs_take_skips(struct programs *programs, bool *ret_keyed)
{
	LOCKED(&programs->lock);
	uint64_t total = programs->closed_skips;

	programs->closed_skips = 0;
	*ret_keyed = false;
	for (struct loaded_set *set = programs->set;
	     set < programs->set + ARRAY_SIZE(programs->set); set++) {
		uint64_t skips = take_skips(set);

		*ret_keyed |= skips && (set->kind == SET_KEYED_PAIR || set->kind == SET_BLOCK);
		total += skips;
	}
	return total;
}

int iterator_run(int program_fd, uint32_t tid, size_t record_size, record_fn each, void *data)
{
	union bpf_iter_link_info target = { .task.tid = tid };
	LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &target,
		    .iter_info_len = sizeof(target));
	__autoclose int link = bpf_link_create(program_fd, 0, BPF_TRACE_ITER, &options);
	__autoclose int fd = link < 0 ? link : bpf_iter_create(link);
	__autofree char *buffer = malloc(ITERATOR_BUFFER_SIZE);
	size_t held = 0;

	if (fd < 0 || !buffer)
		return fd < 0 ? fd : -ENOMEM;
	for (;;) {
		ssize_t got = read(fd, buffer + held, ITERATOR_BUFFER_SIZE - held);
		size_t used = 0;

		if (got < 0 && (errno == EINTR || errno == EAGAIN))
			continue;
		if (got <= 0)
			return got < 0 ? -errno : 0;
		for (held += (size_t)got; held - used >= record_size; used += record_size) {
			int r = each ? each(data, buffer + used) : 0;

			if (r < 0)
				return r;
		}
		held -= used;
		memmove(buffer, buffer + used, held);
	}
}
