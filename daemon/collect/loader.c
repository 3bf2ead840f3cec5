#include "daemon/collect/loader.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "daemon/collect/host_facts.h"
#include "daemon/collect/kernel_types.h"
#include "lib/file.h"
#include "lib/heap.h"
#include "lib/lock.h"
#include "lib/log.h"
#include "lib/vec.h"

struct shared_map {
	char name[32];
	int fd;
};

struct loader {
	struct bpf_object_open_opts options;
	char types_path[32]; /* libbpf takes the types for relocation only from a file. */

	pthread_mutex_t lock; /* Over the rest. */
	int types_fd;
	VEC(struct shared_map) shared;
	struct btf *kernel;
	uint32_t facts[HOST_FACT_COUNT];
	bool keep_types;
};

DEFINE_CLEANUP(struct bpf_object *, bpf_object__close)

PRINTF(2, 0)
static int print_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
	return level != LIBBPF_DEBUG && log_debugging() ? vfprintf(stderr, format, arguments) : 0;
}

static int find_shared(const struct loader *loader, const char *name)
{
	vec_foreach(map, &loader->shared)
		if (streq(map->name, name))
			return map->fd;
	return -ENOENT;
}

int loader_share(struct loader *loader, const char *name, int fd)
{
	struct shared_map map = { .fd = -1 };

	if (vec_reserve(&loader->shared, 1) < 0)
		return -ENOMEM;
	map.fd = fcntl(fd, F_DUPFD_CLOEXEC, 3);
	if (map.fd < 0)
		return -errno;
	snprintf(map.name, sizeof(map.name), "%s", name);
	return vec_push(&loader->shared, map);
}

static bool is_shared(const struct bpf_map *map)
{
	return skip_prefix(bpf_map__name(map), "shared_") && bpf_map__autocreate(map);
}

static int load_sharing(struct loader *loader, struct bpf_object_skeleton *skeleton)
{
	struct bpf_map *map;
	int r = 0;

	bpf_object__for_each_map(map, *skeleton->obj) {
		int fd = is_shared(map) ? find_shared(loader, bpf_map__name(map)) : -1;

		if (r == 0 && fd >= 0)
			r = bpf_map__reuse_fd(map, fd);
	}
	if (r == 0)
		r = bpf_object__load_skeleton(skeleton);
	bpf_object__for_each_map(map, *skeleton->obj)
		if (r == 0 && is_shared(map) && find_shared(loader, bpf_map__name(map)) < 0)
			r = loader_share(loader, bpf_map__name(map), bpf_map__fd(map));
	return r;
}

static int read_kernel_types(struct loader *loader)
{
	if (loader->kernel)
		return 0;
	loader->kernel = btf__parse_raw(HOST_BTF);
	if (!loader->kernel)
		return -errno;
	host_facts_find(loader->kernel, loader->facts);
	return 0;
}

struct kernel_features loader_kernel_features(struct loader *loader)
{
	LOCKED(&loader->lock);
	uint32_t size = 0;
	const void *bytes =
		read_kernel_types(loader) == 0 ? btf__raw_data(loader->kernel, &size) : NULL;

	/* If the file is there but cannot be parsed, the first load tells why. */
	return bytes ? kernel_features_in(bytes, size) : host_kernel_features();
}

/* Fills the file that the options name. */
static int write_types(struct loader *loader, const struct bpf_object *object)
{
	__cleanup(btf__freep) struct btf *picked = NULL;
	const void *bytes;
	uint32_t size;
	int r = read_kernel_types(loader);

	if (r < 0)
		return r;
	r = kernel_types_pick(loader->kernel, bpf_object__btf(object), &picked);
	if (r == 0)
		r = host_facts_add(picked, loader->facts);
	if (!loader->keep_types)
		btf__free(TAKE(loader->kernel));
	if (r < 0)
		return r;
	bytes = btf__raw_data(picked, &size);
	if (!bytes || ftruncate(loader->types_fd, 0) < 0 ||
	    lseek(loader->types_fd, 0, SEEK_SET) < 0)
		return -errno;
	return fd_write_all(loader->types_fd, bytes, size);
}

/* The object lies in the daemon's read-only data, from where it can be read again. */
static void release_image(const struct bpf_object_skeleton *skeleton)
{
	heap_release_pages(skeleton->data, skeleton->data_sz);
}

/* Once libbpf has added to an object's types, it has them and their names twice. */
static void release_types(const struct btf *types)
{
	uint32_t size;
	const struct btf_header *whole = btf__raw_data(types, &size);

	if (!whole)
		return;
	heap_release_pages(btf__name_by_offset(types, 0), whole->str_len);
	heap_release_pages(btf__type_by_id(types, 1), whole->type_len);
	heap_release_pages(whole, size);
}

/* libbpf keeps megabytes of instructions and types that it never reads once they are loaded. */
static void release_code(const struct bpf_object *object)
{
	struct bpf_program *program;

	release_types(bpf_object__btf(object));
	bpf_object__for_each_program(program, object)
		heap_release_pages(bpf_program__insns(program),
				   bpf_program__insn_cnt(program) * sizeof(struct bpf_insn));
}

int loader_load(struct loader *loader, struct bpf_object_skeleton *skeleton, struct error *error)
{
	LOCKED(&loader->lock);
	int r = write_types(loader, *skeleton->obj);

	if (r < 0)
		return error_set(error, -EIO,
				 "cannot take the kernel's types from " HOST_BTF ": %s",
				 strerror(-r));
	r = load_sharing(loader, skeleton);
	release_image(skeleton);
	release_code(*skeleton->obj);
	if (r == 0)
		return 0;
	if (host_lockdown() == LOCKDOWN_CONFIDENTIALITY)
		return error_set(
			error, -EACCES,
			"kernel lockdown (confidentiality) forbids reading kernel memory; boot with lockdown=integrity");
	return error_set(
		error, r == -EINVAL ? -EPROTO : r,
		"the kernel refused the BPF object %s: %s; set PROFD_DEBUG=1 for its reasons",
		skeleton->name, strerror(-r));
}

void loader_add_runtime(struct loader *loader, uint32_t kind)
{
	LOCKED(&loader->lock);

	loader->facts[HOST_RUNTIMES] |= 1U << kind;
}

static int copy_choices(const struct bpf_object *from, struct bpf_object *to)
{
	struct bpf_program *program;
	struct bpf_map *map;
	int r = 0;

	bpf_object__for_each_program(program, to)
		bpf_program__set_autoload(program,
					  bpf_program__autoload(bpf_object__find_program_by_name(
						  from, bpf_program__name(program))));
	bpf_object__for_each_map(map, to) {
		const struct bpf_map *old = bpf_object__find_map_by_name(from, bpf_map__name(map));

		if (r == 0)
			r = bpf_map__autocreate(old) ? bpf_map__reuse_fd(map, bpf_map__fd(old))
						     : bpf_map__set_autocreate(map, false);
	}
	return r;
}

int loader_reload(struct loader *loader, const struct bpf_object_skeleton *skeleton,
		  struct error *error)
{
	struct bpf_object_open_opts options = loader->options;
	__cleanup(bpf_object__closep) struct bpf_object *object = NULL;
	struct bpf_program *program;
	int r;

	options.object_name = skeleton->name;
	object = bpf_object__open_mem(skeleton->data, skeleton->data_sz, &options);
	r = object ? copy_choices(*skeleton->obj, object) : -errno;
	if (r == 0) {
		LOCKED(&loader->lock);

		r = write_types(loader, object);
		if (r == 0)
			r = bpf_object__load(object);
	}
	release_image(skeleton);
	if (r < 0)
		return error_set(error, r, "the kernel refused the BPF object %s: %s",
				 skeleton->name, strerror(-r));
	bpf_object__for_each_program(program, object) {
		const struct bpf_program *old = bpf_object__find_program_by_name(
			*skeleton->obj, bpf_program__name(program));

		if (bpf_program__autoload(program) &&
		    dup3(bpf_program__fd(program), bpf_program__fd(old), O_CLOEXEC) < 0)
			return -errno;
	}
	return 0;
}

const struct bpf_object_open_opts *loader_options(const struct loader *loader)
{
	return &loader->options;
}

uint32_t loader_fact(struct loader *loader, enum host_facts fact)
{
	LOCKED(&loader->lock);

	return loader->facts[fact];
}

void loader_keep_types(struct loader *loader, bool keep)
{
	LOCKED(&loader->lock);

	loader->keep_types = keep;
	if (!keep)
		btf__free(TAKE(loader->kernel));
}

int loader_new(struct loader **ret)
{
	__autofree struct loader *loader = calloc(1, sizeof(*loader));

	if (!loader)
		return -ENOMEM;
	loader->types_fd = memfd_create("kernel-types", MFD_CLOEXEC);
	if (loader->types_fd < 0)
		return -errno;
	snprintf(loader->types_path, sizeof(loader->types_path), "/proc/self/fd/%d",
		 loader->types_fd);
	/* Twice those online leaves room for the siblings that come when SMT is turned on. */
	loader->facts[HOST_CAPTURE_CPUS] =
		(uint32_t)MAX(MIN(2 * get_nprocs(), libbpf_num_possible_cpus()), 1);
	loader->options.sz = sizeof(loader->options);
	loader->options.btf_custom_path = loader->types_path;
	pthread_mutex_init(&loader->lock, NULL);
	libbpf_set_print(print_libbpf);
	*ret = TAKE(loader);
	return 0;
}

void loader_free(struct loader *loader)
{
	if (!loader)
		return;
	vec_foreach(map, &loader->shared)
		close(map->fd);
	vec_free(&loader->shared);
	btf__free(loader->kernel);
	close(loader->types_fd);
	free(loader);
}
