/*
 * An ELF file gives no table, or one that the loader takes and that has a rule everywhere. Any
 * other input is taken for a table: it is refused, or can be searched and stepped by.
 */
#include <assert.h>
#include <sys/mman.h>

#include "daemon/collect/stacks/unwind_file.h"
#include "daemon/symbols/unwind/table.h"
#include "bpf/unwind/step_cfi.h"
#include "bpf/unwind/table.h"
#include "lib/file.h"
#include "lib/hash.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct pages {
	struct unwind_file file;
	struct unwind_page page;
};

static const struct unwind_page *find_page(void *data, __u64 key)
{
	struct pages *pages = data;

	assert(key < pages->file.pages);
	return unwind_file_page(&pages->file, (uint32_t)key, &pages->page) < 0 ? NULL
									       : &pages->page;
}

static __u64 read_memory(void *memory, __u64 address)
{
	return hash_u64(address);
}

static bool is_usable(int fd)
{
	struct pages pages;
	uint64_t digest;

	if (unwind_file_open(fd, &pages.file) < 0 || unwind_file_digest(&pages.file, &digest) < 0)
		return false;
	for (uint32_t i = 0; i < 32; i++) {
		struct unwind_table table = { .root = pages.file.pages - 1 };
		struct unwind_state state = { .ip = i };
		struct unwind_rule rule;

		if (!unwind_find_rule(&table, (uint32_t)hash_u64(digest + i) >> i, find_page,
				      &pages, &rule))
			return false;
		step_cfi(&state, &rule, read_memory, NULL);
	}
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__autoclose int fd = memfd_create("table", 0);
	__autofree char *copy = malloc(size + 1);
	Elf *elf;

	if (!copy)
		return 0;
	elf_version(EV_CURRENT);
	elf = elf_memory(memcpy(copy, data, size), size);
	if (elf_kind(elf) != ELF_K_ELF) {
		if (fd_write_all(fd, data, size) == 0)
			is_usable(fd);
	} else if (unwind_table_write(elf, NULL, fd) == 0) {
		assert(is_usable(fd));
	}
	elf_end(elf);
	return 0;
}
