/* Any table of Go's is refused, or gives names that lie inside it. */
#include <assert.h>

#include "daemon/symbols/parse/gopclntab.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct go_function function;
	struct go_table table;

	if (!go_table_parse((struct elf_bytes){ data, .size = size }, &table))
		return 0;
	for (uint64_t i = 0; go_table_function(&table, i, &function); i++)
		assert(function.name + strlen(function.name) < (const char *)data + size);
	return 0;
}
