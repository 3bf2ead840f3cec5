/* The memory collector: which stacks hold the memory that processes have gained. */
#include "daemon/collect/memory/hook.h"
#include "daemon/collect/memory/rows.h"
#include "lib/units.h"
#include "skel/memory.skel.h"

#define TOPIC "memory"
/* About what a hook costs where it finds nothing to do, mostly to call it. */
#define ALLOCATION_NS 60
#define TIMER_NS 200

struct memory {
	struct memory_bpf *bpf;
	struct page_hook hook;
	struct memory_rows rows;
	struct counter_totals counters;
	uint64_t random_state;
};

static const struct counter_spec counter_specs[] = {
	[MEMORY_TAKEN] = { COUNTER_TALLY, TOPIC, "taken" },
	[MEMORY_TABLE_FULL] = { COUNTER_LOSS, TOPIC, "map full" },
	[MEMORY_TOO_MANY_PROCESSES] = { COUNTER_LOSS, TOPIC, "too many processes" },
	[MEMORY_COST_NS] = { COUNTER_COST, TOPIC, "" },
	[MEMORY_UNCHECKED_EXITS] = { COUNTER_TALLY, TOPIC, "unchecked_exits" },
};

static int drain_table(struct memory *memory, const struct page_table *table,
		       struct interval *interval)
{
	ssize_t forgotten;
	int r = page_hook_check_pages(&memory->hook);

	if (r == 0)
		r = memory_rows_drain(&memory->rows, table, interval);
	if (r < 0 || interval->partial)
		return r;
	forgotten = page_table_thin(table, &memory->random_state);
	interval_count(interval, COUNTER_TALLY, TOPIC, "forgotten", (uint64_t)MAX(forgotten, 0));
	if (forgotten > 0)
		interval_notice(
			interval, TOPIC,
			"more stacks held memory than profd's `memory` can follow, so the oldest count as holding theirs even if they free it");
	return (int)MIN(forgotten, 0);
}

static int drain(void *state, uint32_t side, struct interval *interval)
{
	__cleanup(mapping_close) struct mapping slots = { 0 }, samples = { 0 };
	struct memory *memory = state;
	struct memory_bpf *bpf = memory->bpf;
	struct page_table table = { .size = bpf_map__max_entries(bpf->maps.page_samples) };
	int r = mapping_open(&slots, bpf->maps.page_sets);

	if (r == 0)
		r = mapping_open(&samples, bpf->maps.page_samples);
	if (!samples.data)
		return r;
	table.slots = slots.data;
	table.samples = samples.data;
	/* The intervals of a pause are dropped, so what is freed meanwhile is counted after it. */
	if (!collect_control(memory->rows.collect)->paused)
		r = drain_table(memory, &table, interval);
	if (!interval->partial)
		memory_rows_keep(&memory->rows, &table);
	if (r == 0)
		r = maps_read_counters(bpf->maps.counters, counter_specs, ARRAY_SIZE(counter_specs),
				       &memory->counters, interval);
	if (memory->counters.added[MEMORY_UNCHECKED_EXITS])
		interval_notice(
			interval, TOPIC,
			"some processes could not be checked as they ended, so what they freed just before may count as held");
	interval_count(
		interval, COUNTER_COST, TOPIC, "",
		(ALLOCATION_NS * memory->counters.added[MEMORY_CANDIDATES] << PAGE_BLOCK_ORDER) +
			TIMER_NS * memory->counters.added[MEMORY_TIMERS]);
	page_hook_drain(&memory->hook, interval);
	return r;
}

static void throttle(void *state, const char *part, uint32_t divisor)
{
	struct memory *memory = state;

	memory->bpf->bss->settings.doublings = (uint32_t)__builtin_ctz(MAX(divisor, 1));
}

static int reload(void *state, struct error *error)
{
	struct memory *memory = state;
	int r = loader_reload(memory->rows.collect->loader, memory->bpf->skeleton, error);

	return r < 0 ? r : page_hook_renew(&memory->hook);
}

static void status(void *state, json_t *entry)
{
	const struct memory *memory = state;
	const struct memory_rows *rows = &memory->rows;
	bool sampling = memory->bpf->bss->watch.sampling;

	json_put(entry, "summary",
		 json_sprintf("follows %s sampled page%s, for %s%s",
			      format_count(rows->held_samples).text, plural(rows->held_samples),
			      format_size(rows->held_bytes).text,
			      sampling ? "" : "; takes no more until a process grows"));
	json_put(entry, "sampling", json_boolean(sampling));
	json_put(entry, "samples", json_integer((json_int_t)rows->held_samples));
	json_put(entry, "held_bytes", json_integer((json_int_t)rows->held_bytes));
}

static void stop(void *state)
{
	struct memory *memory = state;

	page_hook_stop(&memory->hook);
	memory_bpf__destroy(memory->bpf);
	pagemap_free(memory->rows.pagemap);
	free(memory);
}

DEFINE_CLEANUP(struct memory *, stop)

static int attach(struct memory *memory, struct error *error)
{
	struct memory_bpf *bpf = memory->bpf;
	int r;

	/* A kernel that has no kprobes does without. See on_exit_mm(). */
	if (access("/sys/bus/event_source/devices/kprobe", F_OK) == 0)
		bpf->links.on_exit_mm = bpf_program__attach(bpf->progs.on_exit_mm);
	bpf->links.on_process_exit = bpf_program__attach(bpf->progs.on_process_exit);
	r = bpf->links.on_process_exit ? page_hook_start(&memory->hook, memory->rows.collect, bpf)
				       : -errno;
	if (r < 0)
		return error_set(
			error, -EIO,
			"cannot attach to kmem:mm_page_alloc and sched:sched_process_exit: %s",
			strerror(-r));
	return 0;
}

static int start(struct collect *collect, void **ret_state, struct error *error)
{
	__cleanup(stopp) struct memory *memory = calloc(1, sizeof(*memory));
	uint32_t size = stacks_per_cpu_size(collect_config(collect), 4 * KIB, 16 * KIB, KIB);
	struct memory_bpf *bpf;
	int r;

	if (!memory)
		return -ENOMEM;
	memory->rows =
		(struct memory_rows){ collect,
				      .stacks = collect_state(collect, &stacks_collector, error) };
	if (!memory->rows.stacks)
		return -ENODEV;
	bpf = memory->bpf = memory_bpf__open_opts(maps_options(collect));
	if (!bpf)
		return -errno;
	bpf->bss->settings.sets = size / PAGE_WAYS;
	bpf_map__set_max_entries(bpf->maps.page_sets, size / PAGE_WAYS);
	bpf_map__set_max_entries(bpf->maps.page_samples, size);
	bpf_map__set_max_entries(bpf->maps.owners, size / 2);
	bpf_map__set_max_entries(bpf->maps.growth_marks, size / 8);
	r = pagemap_new(&memory->rows.pagemap);
	if (r == 0)
		r = maps_load(collect, bpf->skeleton, error);
	if (r == 0)
		r = attach(memory, error);
	if (r == 0)
		*ret_state = TAKE(memory);
	return r;
}

static bool enabled(const struct config *config)
{
	return config->growth.enabled;
}

const struct collector memory_collector = {
	.name = TOPIC,
	.enabled = enabled,
	.start = start,
	.drain = drain,
	.reload = reload,
	.throttle = throttle,
	.status = status,
	.stop = stop,
};
