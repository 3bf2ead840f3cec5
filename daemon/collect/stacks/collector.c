/* The stacks collector: owns the maps of stack capture, and turns ids into an interval's stacks. */
#include "daemon/collect/stacks/collector.h"

#include "daemon/collect/stacks/cache.h"
#include "daemon/collect/stacks/deferred.h"
#include "daemon/collect/stacks/notices.h"
#include "lib/file.h"
#include "lib/hash.h"
#include "lib/units.h"
#include "skel/stacks.skel.h"

#define FRAMES_MAX STACK_WORDS

#define RECENT_FRAMES 1024
#define NO_CONTEXT                                                                                 \
	"interrupt work is charged to the task that it interrupted, since "                        \
	"this kernel lacks CONFIG_FAIR_GROUP_SCHED or per-CPU variables in BTF"

/* Outer frames repeat from stack to stack, and are found here sooner than in the dictionary. */
struct recent_frame {
	uint64_t offset;
	uint32_t object, id;
};

struct stacks {
	struct collect *collect;
	struct stacks_bpf *bpf;
	struct ring_buffer *ring;
	struct stacks_programs programs;
	struct stack_control control;
	struct stack_cache cache;
	size_t drain_at_bytes; /* In the cache, which holds two epochs and needs room to spare. */
	struct deferred_walks deferred;
	struct code_notices notices;
	struct u64map objects; /* By code id, in the interval being drained. */
	struct recent_frame recent_frames[RECENT_FRAMES]; /* Likewise. */
	uint32_t drains; /* How many there have been, partial ones too. */
	uint32_t runtime_files;
	bool knows_context;
};

/* Frames on their way into a stack. */
struct frames {
	uint32_t id[FRAMES_MAX];
	size_t depth;
	bool truncated;
};

static const char *const endings[STACK_END_COUNT] = {
	[STACK_COMPLETE] = "complete",
	[STACK_TOO_DEEP] = "too deep",
	[STACK_TABLE_PENDING] = "table not loaded yet",
	[STACK_NO_ROOM] = "no room for table",
	[STACK_NO_FRAME_POINTER] = "no unwind row or frame pointer",
	[STACK_UNSUPPORTED] = "unsupported unwind rule",
	[STACK_UNREADABLE] = "stack not readable",
	[STACK_BAD_ADDRESS] = "bad return address",
	[STACK_NO_REGISTERS] = "registers not saved",
	[STACK_TASK_BUSY] = "task busy",
	[STACK_LOST] = "no room for stack",
};

static int on_record(void *data, void *bytes, size_t size)
{
	const struct stack_record *record = bytes;
	struct stacks *stacks = data;

	if (record->type == RECORD_STACK) {
		stack_cache_add(&stacks->cache, record);
		notices_on_stack(&stacks->notices, record);
	} else if (record->type == RECORD_DEFERRED) {
		deferred_add(&stacks->deferred, bytes, size);
	} else if (record->type == RECORD_RUNTIME) {
		notices_on_runtime(&stacks->notices, bytes);
	} else {
		notices_on_code(&stacks->notices, bytes, size);
	}
	return 0;
}

static void read_records(void *data)
{
	struct stacks *stacks = data;

	ring_buffer__consume(stacks->ring);
	if (stacks->cache.bytes > stacks->drain_at_bytes) {
		stacks->drain_at_bytes = SIZE_MAX;
		collect_drain_soon(stacks->collect);
	}
}

/* Finds a stack, which may have been captured since this drain began, and keeps it. */
static struct cached_stack *find(struct stacks *stacks, uint64_t id)
{
	struct cached_stack *stack = stack_cache_find(&stacks->cache, id);

	if (!stack && id != STACK_ID_LOST) {
		read_records(stacks);
		stack = stack_cache_find(&stacks->cache, id);
	}
	if (stack)
		stack->used = MAX(stack->used, stacks->cache.epoch - 1);
	return stack;
}

/* Code id 0 is the kernel. */
static uint32_t object_of(struct stacks *stacks, struct dict *dict, uint64_t code)
{
	uint64_t *known = u64map_slot(&stacks->objects, code);
	struct object object = { .kind = code ? code_object_kind(code) : OBJECT_KERNEL };
	uint32_t id;

	if (known && *known)
		return (uint32_t)*known;
	object.key = object.kind == OBJECT_SOURCE ? dict_add_format(dict, MANAGED_KEY, code)
		     : code			  ? dict_add_format(dict, RAW_CODE_KEY, code)
						  : dict_add_string(dict, RAW_KERNEL_KEY);
	id = dict_add_object(dict, &object);
	if (known)
		*known = id;
	return id;
}

static uint32_t frame_of(struct stacks *stacks, struct dict *dict, uint32_t object, uint64_t offset)
{
	struct recent_frame *recent =
		&stacks->recent_frames[hash_u64(offset + object) % RECENT_FRAMES];

	if (!recent->id || recent->offset != offset || recent->object != object)
		*recent = (struct recent_frame){
			offset, object,
			dict_add_frame(dict, &(struct frame){ .object = object, .offset = offset })
		};
	return recent->id;
}

static void add_frame(struct frames *frames, uint32_t frame)
{
	if (frames->depth < FRAMES_MAX - 1)
		frames->id[frames->depth++] = frame;
	else
		frames->truncated = true;
}

static void add_cached(struct stacks *stacks, struct dict *dict, const struct cached_stack *stack,
		       struct frames *frames)
{
	uint32_t object = stack->kernel_words ? object_of(stacks, dict, 0) : 0;
	uint64_t words[STACK_WORDS], code = 0;

	stack_cache_unpack(stack, words);
	for (size_t i = 0; i < stack->kernel_words; i++)
		add_frame(frames, frame_of(stacks, dict, object, words[i] - (i > 0)));
	for (size_t i = stack->kernel_words; i < stack->words; i++) {
		if (words[i] >> 63) {
			code = words[i];
			object = object_of(stacks, dict, code);
		} else if (code >> CODE_KIND_SHIFT != CODE_MANAGED) {
			add_frame(frames, frame_of(stacks, dict, object, words[i]));
		} else if (++i < stack->words) {
			add_frame(frames,
				  frame_of(stacks, dict, object, managed_key(code, &words[i - 1])));
		}
	}
	frames->truncated |= stack->end != STACK_COMPLETE;
}

static uint32_t add_stack(struct dict *dict, struct frames *frames)
{
	if (frames->truncated) {
		if (!frames->depth)
			frames->id[frames->depth++] = FRAME_UNKNOWN;
		frames->id[frames->depth++] = FRAME_TRUNCATED;
	}
	return dict_add_stack(dict, frames->id, frames->depth);
}

uint32_t stacks_resolve(struct stacks *stacks, struct interval *interval, uint64_t id,
			bool *ret_known)
{
	struct cached_stack *stack = id ? find(stacks, id) : NULL;
	struct frames frames = { .id = { FRAME_UNKNOWN } };

	if (ret_known)
		*ret_known = stack || !id;
	if (!stack)
		return dict_add_stack(interval->dict, frames.id, id != 0);
	if (stack->resolved != stacks->drains) {
		add_cached(stacks, interval->dict, stack, &frames);
		stack->stack = add_stack(interval->dict, &frames);
		stack->resolved = stacks->drains;
	}
	return stack->stack;
}

uint32_t stacks_runtime_files(const struct stacks *stacks)
{
	return stacks->runtime_files;
}

bool stacks_keep(struct stacks *stacks, uint64_t id)
{
	return !id || find(stacks, id);
}

const char *stacks_ending(struct stacks *stacks, uint64_t id)
{
	const struct cached_stack *stack = stack_cache_find(&stacks->cache, id);

	if (!id)
		return endings[STACK_COMPLETE];
	return endings[stack ? stack->end : STACK_LOST];
}

uint32_t stacks_from_kernel(struct stacks *stacks, struct interval *interval,
			    const uint64_t *addresses, size_t depth, bool truncated,
			    uint64_t outer_id)
{
	const struct cached_stack *outer = outer_id ? find(stacks, outer_id) : NULL;
	struct frames frames = { .truncated = truncated || (outer_id && !outer) };
	struct dict *dict = interval->dict;

	for (size_t i = 0; i < depth; i++)
		add_frame(&frames,
			  frame_of(stacks, dict, object_of(stacks, dict, 0), addresses[i] - 1));
	if (outer)
		add_cached(stacks, dict, outer, &frames);
	return add_stack(dict, &frames);
}

struct stacks_programs *stacks_programs(struct collect *collect)
{
	struct stacks *stacks = collect_state(collect, &stacks_collector, NULL);

	return stacks ? &stacks->programs : NULL;
}

static int write_entry(const struct bpf_map *map, const void *value)
{
	return bpf_map_update_elem(bpf_map__fd(map), &(uint32_t){ 0 }, value, BPF_ANY);
}

static int write_control(struct stacks *stacks)
{
	stacks->control.epoch = stacks->cache.epoch;
	stacks->control.use_tables = collect_config(stacks->collect)->cpu.unwind;
	return write_entry(stacks->bpf->maps.shared_stack_control, &stacks->control);
}

int stacks_set_layout(struct collect *collect, uint64_t code_id,
		      const struct runtime_layout *layout)
{
	COLLECT_LOCKED(collect);
	struct stacks *stacks = collect_state(collect, &stacks_collector, NULL);
	int map = stacks ? bpf_map__fd(stacks->bpf->maps.shared_runtimes) : -1;
	int r = layout ? bpf_map_update_elem(map, &code_id, layout, BPF_ANY)
		       : bpf_map_delete_elem(map, &code_id);

	if (r < 0 || !stacks)
		return r;
	stacks->control.layout_changes++;
	stacks->runtime_files += layout && code_object_kind(code_id) == OBJECT_FILE;
	return write_control(stacks);
}

static uint32_t kernel_depth(void)
{
	uint64_t depth;

	if (file_read_u64("/proc/sys/kernel/perf_event_max_stack", &depth) < 0)
		return STACK_KERNEL_DEPTH;
	return (uint32_t)MIN(depth, STACK_KERNEL_DEPTH);
}

static void set_sizes(struct stacks *stacks)
{
	const struct config *config = collect_config(stacks->collect);
	uint32_t ring = stacks_per_cpu_size(config, 256 * KIB, 4 * MIB, 128 * KIB);
	struct stacks_bpf *bpf = stacks->bpf;

	stacks->control.sent_sets = stacks_per_cpu_size(config, KIB, 32 * KIB, KIB);
	stacks->control.recent_rules = stacks_per_cpu_size(config, 16 * KIB, 16 * KIB, 4 * KIB);
	stacks->control.wake_bytes = ring / 4;
	stacks->control.kernel_depth = kernel_depth();
	stacks->cache.limit = config_scale(config, 8 * MIB);
	stacks->drain_at_bytes = stacks->cache.limit / 4;
	bpf_map__set_max_entries(bpf->maps.shared_captures,
				 CAPTURE_SLOTS *
					 loader_fact(stacks->collect->loader, HOST_CAPTURE_CPUS));
	bpf_map__set_max_entries(bpf->maps.shared_records, ring);
	bpf_map__set_max_entries(bpf->maps.shared_sent, stacks->control.sent_sets);
	bpf_map__set_max_entries(bpf->maps.shared_recent_rules, stacks->control.recent_rules);
	bpf_map__set_max_entries(bpf->maps.shared_runtimes, RUNTIME_LAYOUTS_MAX);
	bpf_map__set_max_entries(bpf->maps.shared_tables, (uint32_t)config_scale(config, 4 * KIB));
	bpf_map__set_max_entries(bpf->maps.shared_pages,
				 (uint32_t)(config_scale(config, 10 * MIB) / UNWIND_PAGE_COST));
}

uint32_t stacks_per_cpu_size(const struct config *config, uint64_t each, uint64_t most,
			     uint64_t least)
{
	uint64_t cpus = (uint64_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);

	return maps_round_size(config_scale(config, MIN(each * cpus, most)), (uint32_t)least,
			       (uint32_t)(16 * most));
}

static int start_parts(struct stacks *stacks)
{
	struct stacks_bpf *bpf = stacks->bpf;
	const struct unwind_maps maps = { bpf_map__fd(bpf->maps.shared_tables),
					  bpf_map__fd(bpf->maps.shared_pages),
					  bpf_map__max_entries(bpf->maps.shared_tables),
					  bpf_map__max_entries(bpf->maps.shared_pages) };
	int r = write_control(stacks);

	if (r < 0)
		return r;
	stacks->knows_context = loader_fact(stacks->collect->loader, HOST_HARDIRQ_SHIFT);
	stacks->programs.identify = bpf_program__fd(bpf->progs.identify);
	stacks->programs.read_kernel = bpf_program__fd(bpf->progs.read_kernel);
	r = unwind_tables_new(&maps, &stacks->programs.tables);
	if (r < 0)
		return r;
	stacks->notices =
		(struct code_notices){ stacks->collect, .tables = stacks->programs.tables };
	stacks->deferred = (struct deferred_walks){ &stacks->cache, maps.tables_fd, maps.pages_fd,
						    bpf_map__fd(bpf->maps.shared_runtimes),
						    .limit_bytes = config_scale(
							    collect_config(stacks->collect), MIB) };
	stacks->ring =
		ring_buffer__new(bpf_map__fd(bpf->maps.shared_records), on_record, stacks, NULL);
	if (!stacks->ring)
		return -errno;
	return collect_watch(stacks->collect, ring_buffer__epoll_fd(stacks->ring), read_records,
			     stacks);
}

static void stop(void *state)
{
	struct stacks *stacks = state;

	unwind_tables_free(stacks->programs.tables);
	ring_buffer__free(stacks->ring);
	stacks_bpf__destroy(stacks->bpf);
	deferred_free(&stacks->deferred);
	stack_cache_free(&stacks->cache);
	notices_free(&stacks->notices);
	u64map_free(&stacks->objects);
	free(stacks);
}

DEFINE_CLEANUP(struct stacks *, stop)

static int start(struct collect *collect, void **ret_state, struct error *error)
{
	__cleanup(stopp) struct stacks *stacks = calloc(1, sizeof(*stacks));
	int r;

	if (!stacks)
		return -ENOMEM;
	stacks->collect = collect;
	stacks->cache.epoch = 1;
	pthread_mutex_init(&stacks->programs.reload_lock, NULL);
	stacks->bpf = stacks_bpf__open_opts(maps_options(collect));
	if (!stacks->bpf)
		return -errno;
	set_sizes(stacks);
	r = maps_load(collect, stacks->bpf->skeleton, error);
	if (r < 0)
		return r;
	r = start_parts(stacks);
	if (r < 0)
		return error_set(error, r, "cannot set up stack capture: %s", strerror(-r));
	*ret_state = TAKE(stacks);
	return 0;
}

/* Each interval is an epoch, in which programs send each stack and announce their code afresh. */
static int drain(void *state, uint32_t side, struct interval *interval)
{
	struct stacks *stacks = state;

	if (!interval->partial)
		stacks->drain_at_bytes = SIZE_MAX;
	read_records(stacks);
	deferred_finish(&stacks->deferred);
	u64map_free(&stacks->objects);
	memset(stacks->recent_frames, 0, sizeof(stacks->recent_frames));
	stacks->drains++;
	if (!stacks->knows_context)
		interval_notice(interval, "daemon", NO_CONTEXT);
	if (!stacks->collect->kernel.has_maple_tree)
		interval_notice(
			interval, "daemon",
			"stacks have only kernel frames, since this kernel keeps no maple tree of mappings");
	if (interval->partial)
		return 0;
	notices_end_epoch(&stacks->notices);
	stacks->cache.epoch++;
	return write_control(stacks);
}

/* An id of the epoch that has just closed may have been counted on the new side. */
static void finish(void *state, struct interval *interval)
{
	struct stacks *stacks = state;

	if (interval->partial)
		return;
	stack_cache_expire(&stacks->cache, stacks->cache.epoch - 1);
	stacks->drain_at_bytes = stacks->cache.bytes + stacks->cache.limit / 4;
}

static void reconfigure(void *state)
{
	struct stacks *stacks = state;

	unwind_tables_enable(stacks->programs.tables, collect_config(stacks->collect)->cpu.unwind);
	write_control(stacks);
}

static void status(void *state, json_t *entry)
{
	struct stacks *stacks = state;
	struct unwind_usage usage = unwind_tables_usage(stacks->programs.tables);

	json_put(entry, "summary",
		 stacks->control.use_tables ? json_sprintf("%s unwind tables in %s of %s",
							   format_count(usage.tables).text,
							   format_size(usage.bytes).text,
							   format_size(usage.limit_bytes).text)
					    : json_string("frame pointers only"));
	json_put(entry, "unwind", json_boolean(stacks->control.use_tables));
	json_put(entry, "files", json_integer((json_int_t)usage.files));
	json_put(entry, "tables", json_integer((json_int_t)usage.tables));
	json_put(entry, "table_bytes", json_integer((json_int_t)usage.bytes));
	json_put(entry, "table_limit_bytes", json_integer((json_int_t)usage.limit_bytes));
	json_put(entry, "evictions", json_integer((json_int_t)usage.evictions));
	json_put(entry, "finished_later", json_integer((json_int_t)stacks->deferred.finished));
	if (stacks->knows_context)
		return;
	json_put(entry, "problem", json_string(NO_CONTEXT));
	json_put(entry, "remedy", json_string("boot a kernel built with both"));
}

const struct collector stacks_collector = {
	.name = "stacks",
	.start = start,
	.drain = drain,
	.finish = finish,
	.reconfigure = reconfigure,
	.status = status,
	.stop = stop,
};
