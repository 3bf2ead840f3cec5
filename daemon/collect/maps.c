#include "daemon/collect/maps.h"

#include <sys/mman.h>

#include "lib/directory.h"
#include "lib/file.h"
#include "lib/text.h"
#include "lib/u64map.h"

#define LONGEST_HASH_KEY 512

static int create_mapped(struct collect *collect, const char *name, uint32_t value_size,
			 uint32_t entries, void **ret)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	__autoclose int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(uint32_t), value_size,
					    entries, &options);
	void *memory;

	if (fd < 0)
		return fd;
	memory =
		mmap(NULL, (size_t)value_size * entries, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return -errno;
	*ret = memory;
	return loader_share(collect->loader, name, fd);
}

int maps_create_common(struct collect *collect, struct error *error)
{
	int r = libbpf_num_possible_cpus();

	if (r > 0) {
		collect->gate_count = (size_t)r;
		r = create_mapped(collect, "shared_gates", sizeof(struct gate), (uint32_t)r,
				  (void **)&collect->gates);
	}
	if (r == 0)
		r = create_mapped(collect, "shared_control", sizeof(struct control), 1,
				  (void **)&collect->control);
	if (r < 0)
		return error_set(
			error, r,
			"cannot make a BPF map: %s; run as root on the host, where no sandbox forbids bpf()",
			strerror(-r));
	return 0;
}

void maps_free_common(struct collect *collect)
{
	if (collect->gates)
		munmap((void *)collect->gates, collect->gate_count * sizeof(struct gate));
	if (collect->control)
		munmap((void *)collect->control, sizeof(struct control));
}

const struct bpf_object_open_opts *maps_options(const struct collect *collect)
{
	return loader_options(collect->loader);
}

int maps_load(struct collect *collect, struct bpf_object_skeleton *skeleton, struct error *error)
{
	return loader_load(collect->loader, skeleton, error);
}

static size_t mapping_size(const struct bpf_map *map)
{
	return (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
}

int mapping_open(struct mapping *mapping, const struct bpf_map *map)
{
	void *data = mmap(NULL, mapping_size(map), PROT_READ | PROT_WRITE, MAP_SHARED,
			  bpf_map__fd(map), 0);

	if (data == MAP_FAILED)
		return -errno;
	*mapping = (struct mapping){ data, mapping_size(map) };
	return 0;
}

void mapping_close(struct mapping *mapping)
{
	if (mapping->data)
		munmap(mapping->data, mapping->size);
	mapping->data = NULL;
}

int maps_read_counters(const struct bpf_map *map, const struct counter_spec *specs, size_t count,
		       struct counter_totals *totals, struct interval *interval)
{
	size_t cpus = (size_t)libbpf_num_possible_cpus();
	__autofree uint64_t *values = calloc(COUNTERS_MAX * cpus, sizeof(*values));
	uint32_t keys[COUNTERS_MAX], position, read = COUNTERS_MAX;
	int r;

	if (!values)
		return -ENOMEM;
	r = bpf_map_lookup_batch(bpf_map__fd(map), NULL, &position, keys, values, &read, NULL);
	if (r < 0 && r != -ENOENT)
		return r;
	for (size_t i = 0; i < read; i++) {
		uint64_t sum = 0;

		for (size_t cpu = 0; cpu < cpus; cpu++)
			sum += values[i * cpus + cpu];
		totals->added[i] = sum - totals->total[i];
		totals->total[i] = sum;
		if (i < count && specs[i].name)
			interval_count(interval, specs[i].kind, specs[i].topic, specs[i].name,
				       totals->added[i]);
	}
	return 0;
}

uint32_t maps_round_size(uint64_t wanted, uint32_t least, uint32_t most)
{
	return UINT32_C(1) << (63 - __builtin_clzll(CLAMP(wanted, least, most)));
}

static uint64_t count_keys(int fd, uint64_t most)
{
	char key[LONGEST_HASH_KEY];
	uint64_t count = 0;

	while (count < most && bpf_map_get_next_key(fd, count ? key : NULL, key) == 0)
		count++;
	return count;
}

/*
 * Before Linux 6.4, fdinfo gives a ring buffer no size, and gives a hash that takes memory as it
 * fills the size that it would have if it were full.
 */
static uint64_t map_bytes(int fd, const char *fdinfo)
{
	uint64_t bytes = number_after(fdinfo, "\nmemlock:");
	uint64_t type = number_after(fdinfo, "\nmap_type:");
	uint64_t most = number_after(fdinfo, "\nmax_entries:");
	const char *flags = strstr(fdinfo, "\nmap_flags:");

	if (type == BPF_MAP_TYPE_RINGBUF)
		return MAX(bytes, most);
	if (type == BPF_MAP_TYPE_HASH && flags &&
	    strtoul(strchr(flags, ':') + 1, NULL, 0) & BPF_F_NO_PREALLOC &&
	    bytes >= most * number_after(fdinfo, "\nvalue_size:"))
		return bytes * count_keys(fd, most) / most;
	return bytes;
}

uint64_t maps_bytes(void)
{
	__cleanup(closedirp) DIR *folder = opendir("/proc/self/fdinfo");
	__cleanup(u64map_free) struct u64map sizes = { 0 };
	const struct dirent *entry;
	uint64_t total = 0;

	while (folder && (entry = readdir(folder))) {
		__autofree char *text = NULL;

		if (file_read_at(dirfd(folder), entry->d_name, 64 * KIB, &text, NULL) == 0 &&
		    strstr(text, "\nmap_type:"))
			u64map_set(&sizes, number_after(text, "\nmap_id:"),
				   map_bytes((int)strtol(entry->d_name, NULL, 10), text));
	}
	u64map_foreach(size, &sizes)
		total += size->value;
	return total;
}

uint64_t maps_resident_bytes(void)
{
	__cleanup(fclosep) FILE *smaps = fopen("/proc/self/smaps", "re");
	__autofree char *line = NULL;
	bool in_map = false;
	uint64_t total = 0;
	size_t room = 0;

	while (smaps && getline(&line, &room, smaps) > 0) {
		in_map |= strstr(line, " anon_inode:bpf-map\n") != NULL;
		if (in_map && skip_prefix(line, "Rss:")) {
			total += number_after(line, "Rss:") * KIB;
			in_map = false;
		}
	}
	return total;
}
