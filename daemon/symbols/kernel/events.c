/* Follows PERF_RECORD_KSYMBOL and the uevents of modules, so that kallsyms is seldom read. */
#include "daemon/symbols/kernel/events.h"

#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "lib/uevent.h"

#define FEW_CPUS 16
#define RECORD_MAX_BYTES 640
#define WAKE_BYTES 4096

struct ksymbol_record {
	struct perf_event_header header;
	uint64_t address;
	uint32_t size;
	uint16_t type, flags;
	char name[RECORD_MAX_BYTES - 24]; /* Padded to 8 bytes, and followed by the time. */
};

struct announcement {
	int64_t time_ns;
	struct ksymbol_record record;
};

struct announcements {
	VEC(struct announcement) list;
};

/*
 * With few CPUs, one ring may get the announcements of all of profd's own programs, so rings are
 * larger. After an overflow, kallsyms is read again.
 */
static size_t ring_bytes(long cpus)
{
	return (size_t)((1 + (cpus <= FEW_CPUS ? 8 : 2)) * sysconf(_SC_PAGESIZE));
}

void stub_events_open(struct stub_events *events)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = true,
		.ksymbol = true,
		.watermark = true,
		.wakeup_watermark = WAKE_BYTES,
		.use_clockid = true,
		.clockid = CLOCK_REALTIME,
	};
	long cpus = sysconf(_SC_NPROCESSORS_CONF);

	events->ring_bytes = ring_bytes(cpus);
	events->filling_fd = epoll_create1(EPOLL_CLOEXEC);
	for (long cpu = 0; cpu < cpus; cpu++) {
		/* The mapping keeps the event open, and so in the epoll set. */
		__autoclose int fd = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1,
						  PERF_FLAG_FD_CLOEXEC);
		void *ring =
			mmap(NULL, events->ring_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

		if (ring == MAP_FAILED)
			continue;
		epoll_ctl(events->filling_fd, EPOLL_CTL_ADD, fd,
			  &(struct epoll_event){ .events = EPOLLIN | EPOLLET });
		if (vec_push(&events->rings, ring) < 0)
			munmap(ring, events->ring_bytes);
	}
}

static void copy_from_ring(const struct perf_event_mmap_page *ring, uint64_t from, void *to,
			   size_t size)
{
	const char *data = (const char *)ring + ring->data_offset;
	size_t at = from % ring->data_size, first = MIN(size, ring->data_size - at);

	memcpy(mempcpy(to, data + at, first), data, size - first);
}

static bool read_ring(struct perf_event_mmap_page *ring, struct announcements *all)
{
	uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE), at = ring->data_tail;
	bool whole = head - at + RECORD_MAX_BYTES < ring->data_size;

	while (at < head) {
		struct announcement next = { 0 };
		struct perf_event_header *header = &next.record.header;

		copy_from_ring(ring, at, header, sizeof(*header));
		if (header->type == PERF_RECORD_KSYMBOL && header->size < sizeof(next.record)) {
			copy_from_ring(ring, at, &next.record, header->size);
			copy_from_ring(ring, at + header->size - sizeof(next.time_ns),
				       &next.time_ns, sizeof(next.time_ns));
			whole &= vec_push(&all->list, next) == 0;
		}
		at += MAX(header->size, sizeof(*header));
	}
	__atomic_store_n(&ring->data_tail, head, __ATOMIC_RELEASE);
	return whole;
}

static int by_time(const void *a, const void *b)
{
	return COMPARE(((const struct announcement *)a)->time_ns,
		       ((const struct announcement *)b)->time_ns);
}

bool stub_events_apply(struct stub_events *events, struct kernel_map *map)
{
	__cleanup(vec_free) struct announcements all = { 0 };
	bool whole = true;

	/* All rings are read, so it does not matter which of them asked. */
	while (epoll_wait(events->filling_fd, &(struct epoll_event){ 0 }, 1, 0) > 0)
		continue;
	vec_foreach(ring, &events->rings)
		whole &= read_ring(*ring, &all);
	vec_sort(&all.list, by_time);
	vec_foreach(next, &all.list) {
		const struct ksymbol_record *record = &next->record;
		bool gone = record->flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
		const char *owner = record->type == PERF_RECORD_KSYMBOL_TYPE_BPF ? "bpf"
				    : skip_prefix(record->name, "ftrace")	 ? "ftrace"
										 : "kprobes";

		whole &= kernel_map_set_stub(map, owner, record->name, record->address,
					     gone ? 0 : record->size, next->time_ns) == 0;
	}
	return whole;
}

void stub_events_close(struct stub_events *events)
{
	vec_foreach(ring, &events->rings)
		munmap(*ring, events->ring_bytes);
	vec_free(&events->rings);
	closep(&events->filling_fd);
}

int module_events_open(void)
{
	/* Lets "add@/module/..." and "remove@/module/..." through, and no device's event. */
	struct sock_filter only_modules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, sizeof("add@") - 1),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, UEVENT_WORD('/', 'm', 'o', 'd'), 2, 0),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, sizeof("remove@") - 1),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, UEVENT_WORD('/', 'm', 'o', 'd'), 0, 1),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};

	return uevent_open(only_modules, ARRAY_SIZE(only_modules));
}

bool module_events_apply(int fd, struct kernel_map *map, int64_t now_ns)
{
	bool unloaded = false;
	char event[128];
	ssize_t size;

	while ((size = recv(fd, event, sizeof(event) - 1, 0)) > 0) {
		const char *name;

		event[size] = '\0';
		name = skip_prefix(event, "remove@/module/");
		if (name) {
			kernel_map_unload_module(map, name, now_ns);
			unloaded = true;
		}
	}
	return unloaded;
}
