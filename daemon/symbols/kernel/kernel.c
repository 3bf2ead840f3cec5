/* Keeps the map of the kernel current, and names frames from it. */
#include "daemon/symbols/kernel/kernel.h"

#include <poll.h>
#include <stdatomic.h>

#include "daemon/symbols/kernel/events.h"
#include "daemon/symbols/problem.h"
#include "lib/lock.h"
#include "lib/log.h"

#define UNKNOWN_KEY KERNEL_PREFIX "unknown"
#define HIDDEN_KEY KERNEL_PREFIX "hidden"
/* An address that nothing explains has kallsyms read again, each time after a longer pause. */
#define FIRST_REREAD_NS NS_PER_SEC
#define FUTILE_REREAD_NS (2 * NS_PER_MIN)
#define LAST_REREAD_NS (10 * NS_PER_MIN)
/*
 * With thousands of BPF programs a reading takes so long that more of their events are lost. Its
 * cost grows with the square of their number, so the pause after it grows with its CPU time.
 */
#define RESYNC_PAUSE_NS (10 * NS_PER_SEC)
#define RESYNC_PAUSE_FACTOR 100

struct kernel {
	const struct symbols_hooks *hooks;
	int stop_fd, module_fd;
	pthread_t thread;
	bool running;
	atomic_bool hidden;
	atomic_size_t bytes;
	atomic_uint_fast64_t reads;

	pthread_mutex_t lock;
	struct kernel_map map;
	struct stub_events stubs;
	int64_t reread_at_ns, reread_after_ns, resync_at_ns;
	bool missed_events;
};

static void read_symbols(struct kernel *kernel, bool resync)
{
	struct kernel_map *map = &kernel->map;
	int r = kernel_map_read(map, resync, clock_ns(CLOCK_REALTIME));

	if (map->hidden && !kernel->hidden)
		log_warning("kernel frames will have no names: %s",
			    r == -EACCES ? problem_remedy(PROBLEM_HIDDEN) : strerror(-r));
	kernel->hidden = map->hidden;
	kernel->bytes = kernel_map_bytes(map);
	kernel->reads++;
}

/* While addresses are hidden, a read ends at the first line. */
static void refresh(struct kernel *kernel, bool modules)
{
	struct kernel_map *map = &kernel->map;
	bool lost = !stub_events_apply(&kernel->stubs, map), first = !map->core.read;
	bool unread = (modules || first) && kernel_map_list_modules(map, clock_ns(CLOCK_REALTIME));

	kernel->missed_events |= lost;
	if (kernel->missed_events && clock_ns(CLOCK_MONOTONIC) >= kernel->resync_at_ns) {
		int64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

		read_symbols(kernel, true);
		cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
		kernel->missed_events = false;
		kernel->resync_at_ns = clock_ns(CLOCK_MONOTONIC) +
				       MAX(RESYNC_PAUSE_NS, RESYNC_PAUSE_FACTOR * cpu_ns);
	} else if (first || unread) {
		read_symbols(kernel, false);
	}
}

/* The first caller may come before the thread has read kallsyms. */
static void read_once(struct kernel *kernel)
{
	LOCKED(&kernel->lock);

	if (!kernel->reads)
		refresh(kernel, true);
}

/* Left until the interval closes, a ring may overflow, and naming then waits for all of kallsyms.
 */
static void empty_rings(struct kernel *kernel)
{
	LOCKED(&kernel->lock);

	kernel->missed_events |= !stub_events_apply(&kernel->stubs, &kernel->map);
}

/* A module may be gone before its interval closes, and another may then get its addresses. */
static void *follow_modules(void *argument)
{
	struct kernel *kernel = argument;
	struct pollfd fds[] = { { .fd = kernel->stop_fd, .events = POLLIN },
				{ .fd = kernel->module_fd, .events = POLLIN },
				{ .fd = kernel->stubs.filling_fd, .events = POLLIN } };

	read_once(kernel);
	while (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1)) > 0 && !fds[0].revents) {
		bool unloaded;

		if (!fds[1].revents) {
			empty_rings(kernel);
			continue;
		}
		pthread_mutex_lock(&kernel->lock);
		unloaded = module_events_apply(kernel->module_fd, &kernel->map,
					       clock_ns(CLOCK_REALTIME));
		refresh(kernel, true);
		pthread_mutex_unlock(&kernel->lock);
		if (unloaded && kernel->hooks->close_interval)
			kernel->hooks->close_interval(kernel->hooks->data);
	}
	return NULL;
}

int kernel_new(const struct symbols_hooks *hooks, int stop_fd, struct kernel **ret)
{
	struct kernel *kernel = calloc(1, sizeof(*kernel));
	int r;

	if (!kernel)
		return -ENOMEM;
	kernel->hooks = hooks;
	kernel->stop_fd = stop_fd;
	kernel->map.root = "";
	kernel->module_fd = module_events_open();
	stub_events_open(&kernel->stubs);
	pthread_mutex_init(&kernel->lock, NULL);
	r = pthread_create(&kernel->thread, NULL, follow_modules, kernel);
	if (r) {
		kernel_free(kernel);
		return -r;
	}
	kernel->running = true;
	pthread_setname_np(kernel->thread, "profd-modules");
	*ret = kernel;
	return 0;
}

void kernel_stop(struct kernel *kernel)
{
	if (!kernel || !kernel->running)
		return;
	pthread_join(kernel->thread, NULL);
	kernel->running = false;
}

void kernel_free(struct kernel *kernel)
{
	if (!kernel)
		return;
	kernel_stop(kernel);
	closep(&kernel->module_fd);
	stub_events_close(&kernel->stubs);
	kernel_map_free(&kernel->map);
	free(kernel);
}

#define REGION_KEY_SIZE (KSYM_NAME_SIZE + MODULE_NAME_SIZE + 16)

static void region_key(const struct region *region, char key[REGION_KEY_SIZE])
{
	if (region->kind == REGION_MODULE)
		snprintf(key, REGION_KEY_SIZE, MODULE_PREFIX "%s:%s", region->owner,
			 region->identity);
	else
		snprintf(key, REGION_KEY_SIZE, "%s%s",
			 region->kind == REGION_CORE ? KERNEL_PREFIX : STUB_PREFIX,
			 region->identity);
}

static uint32_t region_object(struct dict *dict, const struct region *region)
{
	struct object object = { .kind = OBJECT_KERNEL };
	char key[REGION_KEY_SIZE];

	region_key(region, key);
	object.key = dict_add_string(dict, key);
	object.name = dict_add_format(dict, "[%s]", region->owner);
	if (region->kind != REGION_STUB)
		object.build_id = dict_add_string(dict, region->identity);
	return dict_add_object(dict, &object);
}

/* Frames in no known code all become one, since an offset would be an address. */
static uint32_t nameless_object(struct dict *dict, bool hidden)
{
	struct object object = {
		.key = dict_add_string(dict, hidden ? HIDDEN_KEY : UNKNOWN_KEY),
		.name = dict_add_string(dict, "[kernel]"),
		.problem = dict_add_string(
			dict, problem_word(hidden ? PROBLEM_HIDDEN : PROBLEM_UNKNOWN_CODE)),
		.kind = OBJECT_KERNEL,
	};

	return dict_add_object(dict, &object);
}

/* A module may be unloaded before kallsyms has been read as far as its symbols. */
static bool went_unread(const struct region *region)
{
	return region->kind == REGION_MODULE && !region->symbols.count;
}

/* Returns how many frames are left in the raw object. */
static size_t name_known(const struct kernel_map *map, struct interval *interval, uint32_t raw)
{
	struct dict *dict = interval->dict;
	const struct region *last = NULL;
	uint32_t object = 0;
	size_t left = 0;

	vec_foreach(frame, &dict->frames) {
		const struct region *region;
		struct ksym symbol;
		uint64_t end;
		bool named;

		if (frame->object != raw)
			continue;
		region =
			kernel_map_region(map, frame->offset, interval->start_ns, interval->end_ns);
		named = region && region_function(region, frame->offset, &symbol, &end);
		if (!named && !(region && went_unread(region))) {
			left++;
			continue;
		}
		if (region != last)
			object = region_object(dict, region);
		last = region;
		*frame = (struct frame){ object, .offset = frame->offset - region->start };
		if (named) {
			frame->symbol = dict_add_string(dict, symbol.name);
			frame->start = symbol.address - region->start;
		}
	}
	return left;
}

static bool leaves_core(const struct kernel_map *map, const struct dict *dict, uint32_t raw)
{
	vec_foreach(frame, &dict->frames)
		if (frame->object == raw &&
		    (frame->offset < map->core.start || frame->offset >= map->core.end))
			return true;
	return false;
}

/* Returns how many of the `unknown` frames are left. Some code is in no list, and always will be.
 */
static size_t name_by_rereading(struct kernel *kernel, struct interval *interval, uint32_t raw,
				size_t unknown)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC), least_ns;
	size_t left;

	if (now_ns < kernel->reread_at_ns)
		return unknown;
	read_symbols(kernel, false);
	left = name_known(&kernel->map, interval, raw);
	least_ns = left < unknown ? FIRST_REREAD_NS : FUTILE_REREAD_NS;
	kernel->reread_after_ns = CLAMP(2 * kernel->reread_after_ns, least_ns, LAST_REREAD_NS);
	kernel->reread_at_ns = now_ns + kernel->reread_after_ns;
	return left;
}

void kernel_name_frames(struct kernel *kernel, struct interval *interval, uint32_t raw)
{
	struct kernel_map *map = &kernel->map;
	struct dict *dict = interval->dict;
	size_t left;

	pthread_mutex_lock(&kernel->lock);
	refresh(kernel, leaves_core(map, dict, raw));
	left = map->hidden ? dict->frames.count : name_known(map, interval, raw);
	if (left && !map->hidden)
		left = name_by_rereading(kernel, interval, raw, left);
	vec_foreach(frame, &dict->frames)
		if (left && frame->object == raw)
			*frame = (struct frame){ .object = nameless_object(dict, map->hidden) };
	if (map->hidden)
		interval_notice(interval, "daemon",
				"kernel frames have no names, because kernel addresses are hidden: "
				"set kernel.kptr_restrict to 1 or 0, and give profd CAP_SYSLOG");
	kernel_map_expire(map, interval->end_ns);
	pthread_mutex_unlock(&kernel->lock);
}

int kernel_name_address(struct kernel *kernel, uint64_t address, char *name, size_t size,
			uint64_t *ret_offset)
{
	struct ksym symbol;

	read_once(kernel);
	LOCKED(&kernel->lock);
	if (kernel->map.hidden || !kernel_map_symbol(&kernel->map, address, &symbol))
		return -ENOENT;
	snprintf(name, size, "%s", symbol.name);
	*ret_offset = address - symbol.address;
	return 0;
}

bool kernel_in_section(struct kernel *kernel, uint64_t offset, const char *name)
{
	read_once(kernel);
	LOCKED(&kernel->lock);
	offset += kernel->map.core.start;
	vec_foreach(section, &kernel->map.sections)
		if (offset >= section->start && offset < section->end && streq(section->name, name))
			return true;
	return false;
}

static bool is_loaded_as(const struct region *region, const char *object_key)
{
	char key[REGION_KEY_SIZE];

	if (region->unloaded_ns != INT64_MAX || !region->identity[0])
		return false;
	region_key(region, key);
	return streq(key, object_key);
}

int kernel_locate(struct kernel *kernel, const char *object_key, uint64_t offset,
		  uint64_t *ret_address, size_t *ret_size)
{
	const struct region *found = NULL;
	struct ksym symbol;
	uint64_t end;
	LOCKED(&kernel->lock);

	refresh(kernel, true);
	if (is_loaded_as(&kernel->map.core, object_key))
		found = &kernel->map.core;
	vec_foreach(region, &kernel->map.regions)
		if (is_loaded_as(region, object_key))
			found = region;
	if (!found || !region_function(found, found->start + offset, &symbol, &end))
		return -ESTALE;
	*ret_address = symbol.address;
	*ret_size = end - symbol.address;
	return 0;
}

struct kernel_status kernel_status(struct kernel *kernel)
{
	return (struct kernel_status){ kernel->hidden, kernel->bytes, kernel->reads };
}
