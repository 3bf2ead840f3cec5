/* See code.h. Also turns what programs say of code into notices. */
#include <sys/mman.h>

#include "daemon/collect/stacks/code.h"
#include "daemon/collect/stacks/internal.h"
#include "daemon/collect/stacks/unwind_tables.h"

#define IDENTIFY_TRIES 8 /* Another thread's mmap() can spoil a walk. */

enum object_kind code_object_kind(uint64_t id)
{
	switch (id >> CODE_KIND_SHIFT) {
	case CODE_FILE:
		return OBJECT_FILE;
	case CODE_VDSO:
		return OBJECT_VDSO;
	case CODE_MANAGED:
		return OBJECT_SOURCE;
	default:
		return OBJECT_ANON;
	}
}

/* The parts come innermost first, and each has a NUL where the path has a slash. */
static void join_path(const char *names, size_t size, char *path)
{
	for (size_t at = 0; at < size;) {
		size_t length = strnlen(names + at, size - at - 1);
		char *part = path + size - at - length - 1;

		part[0] = '/';
		memcpy(part + 1, names + at, length);
		at += length + 1;
	}
	path[size] = '\0';
}

void code_notice_from_record(const struct code_record *record, size_t size, struct code_notice *ret)
{
	*ret = (struct code_notice){
		.mapping = { record->id, record->start, record->end, record->process_start_ns,
			     record->pid, record->own_pid, record->uid, record->gid,
			     record->mount_namespace },
		.kind = code_object_kind(record->id),
	};
	if (ret->kind == OBJECT_VDSO)
		snprintf(ret->path, sizeof(ret->path), record->is_32_bit ? "[vdso32]" : "[vdso]");
	else
		join_path(record->names, size - offsetof(struct code_record, names), ret->path);
}

void unwind_tables_offer(struct collect *collect, uint64_t code_id, int table_fd)
{
	const struct stacks_programs *programs = stacks_programs(collect);

	if (programs)
		unwind_tables_load(programs->tables, code_id, table_fd);
}

/* The programs return 0 or a positive errno. */
static int run_program(int program_fd, void *request, uint32_t size)
{
	LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = request, .ctx_size_in = size);
	int r = bpf_prog_test_run_opts(program_fd, &options);

	return r < 0 ? r : -(int)options.retval;
}

int code_identify_program(struct collect *collect)
{
	const struct stacks_programs *programs = stacks_programs(collect);

	return programs ? programs->identify : -ENOTSUP;
}

int code_identify(int program_fd, int file_fd, uint64_t *ret_id)
{
	void *mapping = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, file_fd, 0);
	struct identify_request request = { .address = (uintptr_t)mapping };
	int r = -EAGAIN;

	if (mapping == MAP_FAILED)
		return -errno;
	for (int i = 0; i < IDENTIFY_TRIES && r == -EAGAIN; i++)
		r = run_program(program_fd, &request, sizeof(request));
	munmap(mapping, 1);
	if (r == 0)
		*ret_id = request.id;
	return r;
}

int code_read_kernel(struct collect *collect, uint64_t address, void *buffer, size_t size)
{
	const struct stacks_programs *programs = stacks_programs(collect);

	if (!programs)
		return -ENOTSUP;
	for (size_t done = 0; done < size; done += READ_KERNEL_SIZE) {
		struct read_kernel_request request = { .address = address + done,
						       .size = MIN(size - done, READ_KERNEL_SIZE) };
		int r = run_program(programs->read_kernel, &request, sizeof(request));

		if (r < 0)
			return r;
		memcpy((char *)buffer + done, request.data, request.size);
	}
	return 0;
}
