/* The locks collector: sizes, loads and drains bpf/locks/locks.bpf.c. */
#include <sys/sysinfo.h>

#include "daemon/collect/locks/rows.h"
#include "daemon/collect/maps.h"
#include "lib/log.h"
#include "skel/locks.skel.h"

#define TOPIC "locks"
#define USUAL_ROWS 1280
#define LEAST_ROWS 128
#define USUAL_TALLIES 4096 /* On one side, for all CPUs together. */
#define LEAST_TALLIES 32   /* For one CPU. */
#define PAGE_STRUCT_BYTES 64
/* What timing and tallying a wait costs. To measure each would take as long again. */
#define TALLY_COST_NS 250

struct locks {
	struct locks_bpf *bpf;
	struct collect *collect;
	struct lock_fields fields;
	struct counter_totals counters;
	uint64_t missed;	   /* Runs that the kernel has skipped so far. */
	uint64_t forgotten;	   /* Waits cut off by detach() since the last drain. */
	uint64_t waits, estimated; /* Since the start. */
};

static const struct counter_spec counter_specs[LOCK_COUNTER_COUNT] = {
	[LOCK_LOST_NESTED] = { COUNTER_LOSS, TOPIC, "lock_wait_nested" },
	[LOCK_LOST_NO_ROOM] = { COUNTER_LOSS, TOPIC, "too_many_lock_waiters" },
	[LOCK_ROWS_FULL] = { COUNTER_TALLY, TOPIC, "rows_full" },
	[LOCK_COST_NS] = { COUNTER_COST, TOPIC, "" },
};

static int size_maps(struct locks_bpf *bpf, const struct config *config)
{
	int cpus = libbpf_num_possible_cpus();
	struct sysinfo machine;
	uint64_t tallies;

	if (cpus <= 0 || sysinfo(&machine) < 0)
		return cpus < 0 ? cpus : -EIO;
	tallies = MIN(config_scale(config, USUAL_TALLIES) / (uint32_t)cpus,
		      UINT64_C(4) * config->locks.instances);
	bpf->rodata->cpu_count = (uint32_t)cpus;
	bpf->rodata->tally_slots = maps_round_size(tallies, LEAST_TALLIES, 1U << 20);
	bpf->rodata->row_count =
		config->locks.entries
			?: (uint32_t)CLAMP(config_scale(config, USUAL_ROWS), LEAST_ROWS, 1U << 16);
	bpf->rodata->page_shift = (uint32_t)__builtin_ctz((unsigned int)getpagesize());
	/* Physical addresses have holes, so allow for much more than there is. */
	bpf->rodata->page_array_reach =
		((uint64_t)machine.totalram * machine.mem_unit * 2 + 2048 * GIB) /
		(uint64_t)getpagesize() * PAGE_STRUCT_BYTES;
	bpf_map__set_max_entries(bpf->maps.lock_tallies,
				 2 * (uint32_t)cpus * (bpf->rodata->tally_slots + LOCK_TYPE_COUNT));
	bpf_map__set_max_entries(bpf->maps.lock_rows, 2 * bpf->rodata->row_count);
	return 0;
}

/* Waits under way when the programs go would seem to last for ever. Returns their number. */
static int forget_sleepers(struct locks_bpf *bpf)
{
	__cleanup(mapping_close) struct mapping sleepers = { 0 };
	int r = mapping_open(&sleepers, bpf->maps.shared_lock_sleepers), count = 0;
	const struct lock_sleeper *table = sleepers.data;

	if (!table)
		return r;
	for (size_t i = 0; i < sleepers.size / sizeof(*table); i++)
		count += table[i].tid != 0;
	memset(sleepers.data, 0, sleepers.size);
	return count;
}

static void detach(struct locks *locks)
{
	int forgotten;

	bpf_link__destroy(TAKE(locks->bpf->links.lock_wait_begin));
	bpf_link__destroy(TAKE(locks->bpf->links.lock_wait_end));
	forgotten = forget_sleepers(locks->bpf);
	locks->forgotten += (uint64_t)MAX(forgotten, 0);
}

/* The end goes first, so that no begin is left without one. */
static int attach(struct locks *locks)
{
	struct locks_bpf *bpf = locks->bpf;
	int r = forget_sleepers(bpf); /* A program may have run on past detach(). */

	if (r < 0)
		return r;
	bpf->links.lock_wait_end = bpf_program__attach(bpf->progs.lock_wait_end);
	if (bpf->links.lock_wait_end)
		bpf->links.lock_wait_begin = bpf_program__attach(bpf->progs.lock_wait_begin);
	if (bpf->links.lock_wait_begin)
		return 0;
	r = -errno;
	detach(locks);
	return r;
}

static void locks_reconfigure(void *state)
{
	struct locks *locks = state;

	locks->bpf->bss->interval_ms =
		(uint64_t)MAX(collect_config(locks->collect)->interval / NS_PER_MS, 1);
}

static void locks_stop(void *state)
{
	struct locks *locks = state;

	locks_bpf__destroy(locks->bpf);
	lock_fields_free(&locks->fields);
	free(locks);
}

DEFINE_CLEANUP(struct locks *, locks_stop)

static int locks_start(struct collect *collect, void **ret_state, struct error *error)
{
	__cleanup(locks_stopp) struct locks *locks = calloc(1, sizeof(*locks));
	LIBBPF_OPTS(bpf_test_run_opts, options);
	int r;

	if (!locks)
		return -ENOMEM;
	if (!collect_state(collect, &stacks_collector, error))
		return -ENODEV;
	if (!collect->kernel.has_lock_tracepoints)
		return error_set(
			error, -EOPNOTSUPP,
			"this kernel lacks the tracepoint lock:contention_begin; boot Linux " HOST_ADVISED_KERNEL
			" or later");
	locks->collect = collect;
	locks->fields.without_btf = collect_config(collect)->memory < MEMORY_FOR_BTF;
	locks->bpf = locks_bpf__open_opts(maps_options(collect));
	if (!locks->bpf)
		return -errno;
	r = size_maps(locks->bpf, collect_config(collect));
	if (r == 0)
		r = maps_load(collect, locks->bpf->skeleton, error);
	if (r < 0)
		return r;
	/* If this finds nothing, locks in slab objects go by their callers; `status` says so. */
	bpf_prog_test_run_opts(bpf_program__fd(locks->bpf->progs.find_page_array), &options);
	locks_reconfigure(locks);
	r = attach(locks);
	if (r < 0)
		return error_set(error, r, "cannot attach to lock:contention_begin and _end: %s",
				 strerror(-r));
	*ret_state = TAKE(locks);
	return 0;
}

static int take_rows(struct locks_bpf *bpf, uint32_t side, lock_row_list *rows)
{
	__cleanup(mapping_close) struct mapping mapping = { 0 };
	size_t count = bpf->rodata->row_count;
	struct lock_row *table;
	int r;

	if (!bpf->bss->usage[side].rows)
		return 0;
	r = mapping_open(&mapping, bpf->maps.lock_rows);
	if (!mapping.data)
		return r;
	table = (struct lock_row *)mapping.data + side * count;
	r = vec_reserve(rows, bpf->bss->usage[side].rows + LOCK_TYPE_COUNT);
	for (struct lock_row *row = table; row < table + count; row++) {
		if (!row->hash)
			continue;
		if (r == 0)
			r = vec_push(rows, *row);
		*row = (struct lock_row){ 0 };
	}
	bpf->bss->usage[side] = (struct lock_usage){ 0 };
	return r;
}

/* Empties one side into rows that hold all its waits. Returns how many were estimated. */
static int64_t take_side(struct locks_bpf *bpf, uint32_t side, lock_row_list *rows)
{
	__cleanup(mapping_close) struct mapping mapping = { 0 };
	size_t count = bpf_map__max_entries(bpf->maps.lock_tallies) / 2;
	struct lock_tally *tallies;
	int64_t r = mapping_open(&mapping, bpf->maps.lock_tallies);

	if (!mapping.data)
		return r;
	tallies = (struct lock_tally *)mapping.data + side * count;
	r = take_rows(bpf, side, rows);
	if (r == 0)
		r = locks_estimate(rows, tallies, count);
	memset(tallies, 0, count * sizeof(*tallies));
	return r;
}

/* The kernel skips a program when an interrupt would start it inside itself. */
static void count_missed(struct locks *locks, struct interval *interval)
{
	const struct counter_spec *spec = &counter_specs[LOCK_LOST_NESTED];
	struct bpf_prog_info info = { 0 };
	uint32_t size = sizeof(info);

	if (bpf_obj_get_info_by_fd(bpf_program__fd(locks->bpf->progs.lock_wait_begin), &info,
				   &size) < 0)
		return;
	if (info.recursion_misses < locks->missed) /* The program has been loaded again. */
		locks->missed = 0;
	interval_count(interval, spec->kind, spec->topic, spec->name,
		       info.recursion_misses - locks->missed);
	locks->missed = info.recursion_misses;
}

static int locks_drain(void *state, uint32_t side, struct interval *interval)
{
	struct locks *locks = state;
	__cleanup(vec_free) lock_row_list rows = { 0 };
	int64_t estimated = take_side(locks->bpf, side, &rows);
	uint64_t waits = 0;
	int r;

	if (estimated < 0)
		return (int)estimated;
	vec_foreach(row, &rows)
		waits += row->count;
	locks->waits += waits;
	locks->estimated += (uint64_t)estimated;
	interval_count(interval, COUNTER_TALLY, TOPIC, "waits", waits);
	interval_count(interval, COUNTER_TALLY, TOPIC, "estimated", (uint64_t)estimated);
	interval_count(interval, COUNTER_COST, TOPIC, "",
		       waits * TALLY_COST_NS / locks->bpf->data->divisor);
	if (estimated)
		interval_notice(
			interval, TOPIC,
			"there were too many lock waits to take a stack for each, so their split by caller and process is an estimate");
	count_missed(locks, interval);
	interval_count(interval, COUNTER_LOSS, TOPIC, "lock_wait_cut_off", locks->forgotten);
	locks->forgotten = 0;
	r = locks_add_rows(locks->collect, &locks->fields, &rows, interval);
	if (r < 0)
		return r;
	return maps_read_counters(locks->bpf->maps.counters, counter_specs, LOCK_COUNTER_COUNT,
				  &locks->counters, interval);
}

static void locks_throttle(void *state, const char *part, uint32_t divisor)
{
	struct locks *locks = state;
	struct locks_bpf *bpf = locks->bpf;
	int r;

	if (!divisor) {
		detach(locks);
		return;
	}
	bpf->data->divisor = divisor;
	r = bpf->links.lock_wait_begin ? 0 : attach(locks);
	if (r < 0)
		log_warning("cannot watch locks again: %s", strerror(-r));
}

static void locks_status(void *state, json_t *entry)
{
	const struct locks *locks = state;
	bool slabs = locks->bpf->bss->page_array;

	json_put(entry, "waits", json_integer((json_int_t)locks->waits));
	json_put(entry, "estimated", json_integer((json_int_t)locks->estimated));
	json_put(entry, "slab_names", json_boolean(slabs));
	json_put(
		entry, "summary",
		json_sprintf(
			"%s%s",
			locks->bpf->links.lock_wait_begin ? "contended kernel locks"
							  : "paused by the governor",
			slabs ? ""
			      : "; this kernel's slab caches cannot be found, so locks in them go by their callers"));
}

static bool locks_enabled(const struct config *config)
{
	return config->locks.enabled;
}

static int locks_reload(void *state, struct error *error)
{
	struct locks *locks = state;
	int r = loader_reload(locks->collect->loader, locks->bpf->skeleton, error);
	COLLECT_LOCKED(locks->collect);

	if (r < 0 || !locks->bpf->links.lock_wait_begin)
		return r;
	detach(locks);
	return attach(locks);
}

const struct collector locks_collector = {
	.name = TOPIC,
	.enabled = locks_enabled,
	.start = locks_start,
	.drain = locks_drain,
	.reconfigure = locks_reconfigure,
	.reload = locks_reload,
	.throttle = locks_throttle,
	.status = locks_status,
	.stop = locks_stop,
};
