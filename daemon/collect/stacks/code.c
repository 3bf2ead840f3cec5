#include "daemon/collect/stacks/code.h"

#include <sys/mman.h>

#include "daemon/collect/stacks/collector.h"
#include "include/bpf/stack.h"

#define IDENTIFY_TRIES 8 /* Another thread's mmap() can spoil a walk. */

/* After a failure, the next file of that runtime has it tried again. */
static int load_runtime(struct collect *collect, uint32_t kind, struct error *error)
{
	struct stacks_programs *programs = stacks_programs(collect);
	LOCKED(&programs->reload_lock);
	int r = 0;

	if (programs->runtimes_loaded >> kind & 1)
		return 0;
	loader_add_runtime(collect->loader, kind);
	vec_foreach(slot, &collect->slots) {
		int reloaded = slot->running && slot->collector->reload
				       ? slot->collector->reload(slot->state, error)
				       : 0;

		r = MIN(r, reloaded);
	}
	programs->runtimes_loaded |= (uint32_t)(r == 0) << kind;
	return r;
}

int stacks_offer_runtime(struct collect *collect, uint64_t code_id,
			 const struct runtime_layout *layout, struct error *error)
{
	int r = stacks_set_layout(collect, code_id, layout);

	/* JIT code is offered only after its runtime's file. */
	if (r < 0 || !layout || layout->file != code_id)
		return r;
	return load_runtime(collect, (uint32_t)layout->kind, error);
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
