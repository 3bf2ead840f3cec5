/* Any ELF file gives a table that the daemon accepts. */
#include <assert.h>
#include <sys/mman.h>

#include "daemon/symbols/parse/list.h"
#include "daemon/symbols/parse/names.h"
#include "daemon/symbols/table.h"
#include "daemon/symbols/unwind/table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__autoclose int out_fd = memfd_create("table", 0);
	__cleanup(elf_endp) Elf *elf =
		elf_version(EV_CURRENT) ? elf_memory((char *)data, size) : NULL;
	__cleanup(name_table_unmap) struct name_table table = { 0 };
	__cleanup(symbol_list_free) struct symbol_list derived = { 0 };
	struct elf_facts facts;
	uint64_t offset;

	if (elf_kind(elf) != ELF_K_ELF)
		return 0;
	elf_read_facts(elf, &facts);
	names_find_function(elf, NULL, "main", &offset);
	unwind_list_derived(elf, &derived);
	if (names_write(elf, NULL, 0, &derived, out_fd) == 0 && name_table_map(out_fd, &table) < 0)
		abort();
	for (size_t i = 1; i < table.count; i++)
		assert(table.entries[i - 1].offset <= table.entries[i].offset);
	return 0;
}
