/* Any page of kept inlined calls gives a table whose every chain can be read. */
#include <assert.h>

#include "daemon/store/inlines.h"
#include "lib/bytes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__cleanup(bytes_free) struct bytes page = { 0 };
	struct object_inlines inlines = { 0 };

	bytes_put_raw(&page, data, size);
	inlines_unpack(&page, 0, &inlines);
	u64map_foreach(entry, &inlines.table.by_offset) {
		struct inline_chain chain;
		bool known = inline_table_get(&inlines.table, entry->key, &chain);

		assert(known);
		for (size_t i = 0; i < chain.depth; i++)
			assert(strlen(chain.names[i]) < size);
	}
	inline_table_free(&inlines.table);
	return 0;
}
