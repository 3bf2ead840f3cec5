#include "daemon/collect/latency/programs.h"

#include <fcntl.h>

#include "skel/latency.skel.h"

#define ITERATOR_BUFFER_SIZE (32 * KIB)

DEFINE_CLEANUP(struct latency_bpf *, latency_bpf__destroy)

static const char *const set_programs[][SET_MAX_PROGRAMS] = {
	[SET_BASE] = { "thread_exits", "thread_execs", "list_thread_calls" },
	[SET_BACKSTOP] = { "thread_pair", "pair_backstop" },
	[SET_THREAD_PAIR] = { "thread_pair" },
	[SET_KEYED_PAIR] = { "keyed_pair" },
	[SET_EVENT] = { "single_event" },
	[SET_SYSCALLS] = { "syscall_begin", "syscall_end" },
	[SET_ADOPTION] = { "adopt_new_task", "adopt_tasks" },
	[SET_KPROBES] = { "kprobe_begin", "kprobe_end" },
	[SET_UPROBES] = { "user_function" },
	[SET_STACKS] = { "whole_stack", "kernel_stack" },
	[SET_TRAMPOLINE] = { "fentry_begin", "fexit_end" },
	[SET_BLOCK] = { "block_complete", "block_merge", "block_issue", "block_insert" },
	[SET_RUN_QUEUE] = { "queue_switch", "queue_wakeup", "queue_wakeup_new" },
};

static void choose_sizes(struct programs *programs, const struct config *config)
{
	uint32_t cells = config->latency.entries ?: (uint32_t)MIN(config_scale(config, 6144), MIB);

	programs->slots = config->memory < 32 * MIB ? 256 : 1024;
	programs->slowest = config->latency.slowest;
	programs->cpus = (uint32_t)libbpf_num_possible_cpus();
	programs->cells = (struct table_size){ cells, MAX(cells / 3, 1024) };
	programs->series = (struct table_size){ MAX(cells / 8, 1), MAX(cells / 16, 128) };
}

static uint32_t ring_size(const struct config *config)
{
	uint64_t bytes = CLAMP(config_scale(config, 128 * KIB), 32 * KIB, 2 * MIB);

	return 1U << (63 - __builtin_clzll(bytes));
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

static int keep_programs(struct latency_bpf *skeleton, enum program_set set, struct loaded_set *ret)
{
	__cleanup(loaded_set_close) struct loaded_set kept = { .backstopped = set == SET_BACKSTOP };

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

/* Loads the sets that have a bit in `sets`. */
static int load(const struct programs *programs, uint32_t sets, const char *function,
		struct latency_bpf **ret, struct error *error)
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

int programs_load(const struct programs *programs, enum program_set set, const char *function,
		  struct loaded_set *ret, struct error *error)
{
	__cleanup(latency_bpf__destroyp) struct latency_bpf *skeleton = NULL;

	return load(programs, 1U << set, function, &skeleton, error)
		       ?: keep_programs(skeleton, set, ret);
}

static void *map_for_good(const struct bpf_map *map)
{
	struct mapping mapping = { 0 };

	mapping_open(&mapping, map);
	return mapping.data;
}

int programs_start(struct programs *programs, struct collect *collect, uint32_t likely,
		   struct error *error)
{
	uint32_t sets = likely | 1U << SET_BASE;
	int r;

	programs->collect = collect;
	programs->stacks = collect_state(collect, &stacks_collector, error);
	if (!programs->stacks)
		return -ENOTSUP;
	choose_sizes(programs, collect_config(collect));
	r = load(programs, sets, NULL, &programs->base, error);
	if (r < 0) {
		sets = 1U << SET_BASE;
		r = load(programs, sets, NULL, &programs->base, error);
	}
	for (enum program_set set = 0; r == 0 && set < SET_COUNT; set++)
		if (sets >> set & 1)
			r = keep_programs(programs->base, set, &programs->set[set]);
	if (r < 0)
		return r;
	programs->plans = map_for_good(programs->base->maps.plans);
	programs->usage = map_for_good(programs->base->maps.usage);
	programs->routes = map_for_good(programs->base->maps.routes);
	return programs->plans && programs->usage && programs->routes ? 0 : -ENOMEM;
}

static void unmap(volatile void *data, const struct bpf_map *map)
{
	mapping_close(&(struct mapping){ (void *)data, mapping_size(map) });
}

void programs_free(struct programs *programs)
{
	for (size_t i = 0; i < SET_COUNT; i++)
		loaded_set_close(&programs->set[i]);
	if (!programs->base)
		return;
	unmap(programs->plans, programs->base->maps.plans);
	unmap(programs->usage, programs->base->maps.usage);
	unmap(programs->routes, programs->base->maps.routes);
	latency_bpf__destroy(programs->base);
}

void loaded_set_close(struct loaded_set *set)
{
	for (size_t i = 0; i < set->count; i++)
		close(set->fd[i]);
	*set = (struct loaded_set){ 0 };
}

uint64_t loaded_set_misses(struct loaded_set *set)
{
	uint64_t total = 0, before = set->misses;

	for (size_t i = set->backstopped; i < set->count; i++) {
		struct bpf_prog_info info = { 0 };
		uint32_t size = sizeof(info);

		if (bpf_obj_get_info_by_fd(set->fd[i], &info, &size) < 0)
			return 0;
		total += info.recursion_misses;
	}
	set->misses = total;
	return total - before;
}

int iterator_run(int program_fd, union bpf_iter_link_info *target, size_t record_size,
		 record_fn each, void *data)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = target,
		    .iter_info_len = target ? sizeof(*target) : 0);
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
