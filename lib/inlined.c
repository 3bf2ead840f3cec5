#include "lib/inlined.h"

int inline_table_set(struct inline_table *table, uint64_t offset, const struct inline_chain *chain)
{
	uint32_t names[INLINE_DEPTH_MAX] = { 0 };
	int64_t id;

	for (size_t i = 0; i < chain->depth; i++) {
		id = intern_add(&table->names, chain->names[i], strlen(chain->names[i]));
		if (id < 0)
			return -ENOMEM;
		names[i] = (uint32_t)id;
	}
	id = intern_add(&table->chains, names, chain->depth * sizeof(*names));
	return id < 0 ? -ENOMEM : u64map_set(&table->by_offset, offset, (uint64_t)id);
}

bool inline_table_get(const struct inline_table *table, uint64_t offset, struct inline_chain *ret)
{
	const uint64_t *id = u64map_find(&table->by_offset, offset);
	const uint32_t *names = id ? intern_data(&table->chains, *id) : NULL;

	ret->depth = id ? intern_size(&table->chains, *id) / sizeof(*names) : 0;
	for (size_t i = 0; i < ret->depth; i++)
		ret->names[i] = intern_data(&table->names, names[i]);
	return id;
}

size_t inline_table_bytes(const struct inline_table *table)
{
	return intern_bytes(&table->names) + intern_bytes(&table->chains) +
	       table->by_offset.capacity * (sizeof(struct u64map_entry) + sizeof(bool));
}

void inline_table_free(struct inline_table *table)
{
	intern_free(&table->names);
	intern_free(&table->chains);
	u64map_free(&table->by_offset);
}

uint32_t dict_add_inlined_frame(struct dict *dict, uint32_t object, const char *name)
{
	uint32_t symbol = dict_add_string(dict, name);

	/* Frames are found by their offset, so each name has one that no code can have. */
	return dict_add_frame(
		dict, &(struct frame){ object, symbol, START_INLINED - symbol, START_INLINED });
}
