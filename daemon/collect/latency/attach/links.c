#include "daemon/collect/latency/attach/links.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "include/bpf/latency.h"
#include "lib/file.h"

#define CLOSING_THREADS 64
#define CLOSING_STACK_SIZE (64 * KIB)
#define RETURN_PROBE 1 /* "config:0" in the format of the kprobe PMU. */

static int keep(struct descriptors *list, int fd)
{
	if (fd < 0)
		return fd;
	if (vec_push(list, fd) == 0)
		return 0;
	close(fd);
	return -ENOMEM;
}

/* A program on such an event runs on every CPU, whichever the event is opened for. */
static int add_event(struct links *links, int program, struct perf_event_attr *attr,
		     uint64_t cookie)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
	int cpu = MAX(sched_getcpu(), 0), fd;

	if (vec_reserve(&links->events, 1) < 0)
		return -ENOMEM;
	attr->size = sizeof(*attr);
	attr->disabled = true; /* The program runs anyway, and perf need count nothing. */
	fd = (int)syscall(SYS_perf_event_open, attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	if (fd < 0)
		return -errno;
	links->events.items[links->events.count++] = fd;
	return keep(&links->links, bpf_link_create(program, fd, BPF_PERF_EVENT, &options));
}

static int open_raw_tracepoint(int program, const char *name, uint64_t cookie)
{
	/* The kernel's `raw_tracepoint`, which older headers lack the end of. */
	struct {
		uint64_t name;
		uint32_t program, unused;
		uint64_t cookie;
	} attr = { (uintptr_t)name, (uint32_t)program, 0, cookie };
	int fd = (int)syscall(SYS_bpf, BPF_RAW_TRACEPOINT_OPEN, &attr, sizeof(attr));

	return fd < 0 ? -errno : fd;
}

/* A kernel that knows the field goes on to look for the program. */
bool links_raw_take_cookies(void)
{
	return open_raw_tracepoint(-1, "", 1) == -EBADF;
}

static int add_dynamic(struct links *links, int program, const char *pmu_type_path,
		       struct perf_event_attr *attr, uint64_t cookie)
{
	uint64_t type;

	if (file_read_u64(pmu_type_path, &type) < 0)
		return -ENOSYS;
	attr->type = (uint32_t)type;
	return add_event(links, program, attr, cookie);
}

static int make_link(struct links *links, const struct link_spec *spec, int program)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .tracing.cookie = spec->cookie);
	bool at_return = spec->cookie & COOKIE_EXIT;
	struct perf_event_attr attr = { 0 };
	char path[32];

	switch (spec->kind) {
	case LINK_TRACEPOINT:
		attr.type = PERF_TYPE_TRACEPOINT;
		attr.config = spec->number;
		return add_event(links, program, &attr, spec->cookie);
	case LINK_RAW_TRACEPOINT:
		return keep(&links->links, open_raw_tracepoint(program, spec->name, spec->cookie));
	case LINK_TRAMPOLINE:
		return keep(&links->links,
			    bpf_link_create(program, 0,
					    at_return ? BPF_TRACE_FEXIT : BPF_TRACE_FENTRY,
					    &options));
	case LINK_KPROBE:
		attr.config = at_return ? RETURN_PROBE : 0;
		attr.kprobe_func = (uintptr_t)spec->name;
		return add_dynamic(links, program, "/sys/bus/event_source/devices/kprobe/type",
				   &attr, spec->cookie);
	case LINK_UPROBE:
		snprintf(path, sizeof(path), "/proc/self/fd/%d", spec->file);
		attr.uprobe_path = (uintptr_t)path;
		attr.probe_offset = spec->number;
		return add_dynamic(links, program, "/sys/bus/event_source/devices/uprobe/type",
				   &attr, spec->cookie);
	}
	return -EINVAL;
}

static int add(struct links *links, struct link_spec spec, const char *name)
{
	int r = vec_reserve(&links->specs, 1);

	spec.name = name ? strdup(name) : NULL;
	if (r == 0)
		r = name && !spec.name ? -ENOMEM : make_link(links, &spec, spec.program);
	if (r == 0)
		links->specs.items[links->specs.count++] = spec;
	else
		free(spec.name);
	return r;
}

int links_add_tracepoint(struct links *links, int program, uint32_t id, uint64_t cookie)
{
	return add(links,
		   (struct link_spec){ LINK_TRACEPOINT, program, .cookie = cookie, .number = id },
		   NULL);
}

int links_add_raw_tracepoint(struct links *links, int program, const char *name, uint64_t cookie)
{
	return add(links, (struct link_spec){ LINK_RAW_TRACEPOINT, program, .cookie = cookie },
		   name);
}

int links_add_typed(struct links *links, int program)
{
	return links_add_raw_tracepoint(links, program, NULL, 0);
}

int links_add_trampoline(struct links *links, int program, uint64_t cookie)
{
	return add(links, (struct link_spec){ LINK_TRAMPOLINE, program, .cookie = cookie }, NULL);
}

int links_add_kprobe(struct links *links, int program, const char *function, uint64_t cookie)
{
	return add(links, (struct link_spec){ LINK_KPROBE, program, .cookie = cookie }, function);
}

int links_add_uprobe(struct links *links, int program, int file, uint64_t offset, uint64_t cookie)
{
	return add(links,
		   (struct link_spec){ LINK_UPROBE, program, file, cookie, .number = offset },
		   NULL);
}

int links_copy(const struct links *links, const struct u64map *programs, struct links *ret)
{
	vec_foreach(spec, &links->specs) {
		const uint64_t *program = u64map_find(programs, (uint64_t)spec->program);
		int r = program ? make_link(ret, spec, (int)*program) : -EBADF;

		if (r < 0)
			return r;
	}
	return 0;
}

void links_swap(struct links *links, struct links *copy)
{
	struct links old = *links;

	links->links = copy->links;
	links->events = copy->events;
	copy->links = old.links;
	copy->events = old.events;
}

int links_add_file(struct links *links, int file)
{
	return keep(&links->files, file);
}

static void move_all(struct descriptors *into, struct descriptors *from)
{
	while (from->count)
		into->items[into->count++] = from->items[--from->count];
}

void links_take(struct links *into, struct links *from)
{
	if (vec_reserve(&into->links, from->links.count) == 0 &&
	    vec_reserve(&into->events, from->events.count) == 0 &&
	    vec_reserve(&into->files, from->files.count) == 0) {
		move_all(&into->links, &from->links);
		move_all(&into->events, &from->events);
		move_all(&into->files, &from->files);
	}
	links_close(from, NULL);
}

struct closing {
	const int *fds;
	size_t count;
	atomic_size_t next;
};

static void *close_some(void *argument)
{
	struct closing *closing = argument;

	for (size_t i; (i = atomic_fetch_add(&closing->next, 1)) < closing->count;)
		close(closing->fds[i]);
	return NULL;
}

/* Closing may wait for RCU, and one grace period serves all who wait at the same time. */
static void close_together(const int *fds, size_t count)
{
	struct closing closing = { fds, count, 0 };
	pthread_t threads[CLOSING_THREADS];
	pthread_attr_t attributes;
	size_t started = 0;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, CLOSING_STACK_SIZE);
	while (started + 1 < MIN(count, CLOSING_THREADS) &&
	       pthread_create(&threads[started], &attributes, close_some, &closing) == 0)
		started++;
	close_some(&closing);
	while (started)
		pthread_join(threads[--started], NULL);
	pthread_attr_destroy(&attributes);
}

/* An array of perf events drops its references from a kernel worker, after it is closed. */
static void leave_to_kernel(const int *events, size_t count)
{
	__autoclose int holder =
		bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "leaving", sizeof(uint32_t),
			       sizeof(int), (uint32_t)count, NULL);

	for (uint32_t i = 0; i < count; i++) {
		bpf_map_update_elem(holder, &i, &events[i], BPF_ANY);
		close(events[i]);
	}
}

void links_close(struct links *links, const atomic_bool *hurry)
{
	size_t closed = 0;

	close_together(links->links.items, links->links.count);
	/* The kernel releases these one at a time, whoever closes them. */
	while (closed < links->events.count && !(hurry && *hurry))
		close(links->events.items[closed++]);
	if (closed < links->events.count)
		leave_to_kernel(links->events.items + closed, links->events.count - closed);
	vec_foreach(file, &links->files)
		close(*file);
	vec_foreach(spec, &links->specs)
		free(spec->name);
	vec_free(&links->specs);
	vec_free(&links->files);
	vec_free(&links->links);
	vec_free(&links->events);
}
