/* Whatever a parser hands back, as a table or as answers, the daemon reads within bounds. */
#include <assert.h>
#include <sys/mman.h>

#include "daemon/symbols/parse/records.h"
#include "daemon/symbols/table.h"
#include "lib/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__cleanup(records_free) struct records answers = { 0 };
	__cleanup(name_table_unmap) struct name_table table = { 0 };
	__autoclose int fd = memfd_create("output", 0);

	if (fd_write_all(fd, data, size) < 0 || records_read(fd, size, &answers) < 0)
		abort();
	vec_foreach(answer, &answers.list)
		assert(strlen(answer->name) < SYMBOL_NAME_MAX &&
		       strlen(answer->file) < SYMBOL_NAME_MAX);
	if (name_table_map(fd, &table) < 0)
		return 0;
	for (size_t i = 0; i < table.count; i++) {
		uint64_t offset = table.entries[i].offset + i, start = 0;
		const char *name = name_table_find(&table, offset, &start);

		assert(start <= offset && (!name || strlen(name) < SYMBOL_NAME_MAX));
	}
	return 0;
}
