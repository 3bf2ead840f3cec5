/* Looks names up in a cached table. */
#include "daemon/symbols/table.h"

#include <sys/mman.h>

#include "lib/hash.h"
#include "lib/search.h"

/* A table larger than this gives its pages back as it goes, so that it never is all resident. */
#define RESIDENT_BYTES (4 * MIB)
#define LOOKUPS_BETWEEN_RELEASES 32

uint32_t name_entry_checksum(const struct name_entry *entry, const char *name)
{
	return (uint32_t)hash_u64(hash_u64(entry->offset ^ hash_bytes(name, strlen(name))) ^
				  entry->size);
}

int name_table_map(int fd, struct name_table *ret)
{
	off_t size = lseek(fd, 0, SEEK_END);
	struct name_header header;
	char *mapping;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    (header.magic != NAME_TABLE_COMPLETE && header.magic != NAME_TABLE_STRIPPED) ||
	    sizeof(header) + header.count * sizeof(struct name_entry) + header.string_bytes !=
		    (uint64_t)size)
		return -EBADMSG;
	mapping = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
	if (mapping == MAP_FAILED)
		return -errno;
	*ret = (struct name_table){
		.entries = (const struct name_entry *)(mapping + sizeof(header)),
		.strings = mapping + size - header.string_bytes,
		.count = header.count,
		.string_bytes = header.string_bytes,
		.stripped = header.magic == NAME_TABLE_STRIPPED,
		.mapping = mapping,
		.size = size,
	};
	return 0;
}

void name_table_unmap(struct name_table *table)
{
	if (table->mapping)
		munmap(table->mapping, table->size);
	*table = (struct name_table){ 0 };
}

static bool is_sound(const struct name_table *table, const struct name_entry *entry)
{
	const char *name = table->strings + MIN(entry->name, table->string_bytes);

	return memchr(name, 0, MIN(table->strings + table->string_bytes - name, SYMBOL_NAME_MAX)) &&
	       entry->checksum == name_entry_checksum(entry, name);
}

const char *name_table_find(struct name_table *table, uint64_t offset, uint64_t *ret_start)
{
	const struct name_entry *entries = table->entries, *entry;
	size_t next;

	if (table->size > RESIDENT_BYTES && ++table->lookups % LOOKUPS_BETWEEN_RELEASES == 0)
		madvise(table->mapping, table->size, MADV_DONTNEED);
	next = partition_point(i, table->count, entries[i].offset <= offset);
	entry = next ? &entries[next - 1] : NULL;
	/* If the entries on both sides are sound, no damage elsewhere has misled the search. */
	table->damaged |= (entry && !is_sound(table, entry)) ||
			  (next < table->count && !is_sound(table, &entries[next]));
	if (table->damaged || !entry || offset - entry->offset >= entry->size)
		return NULL;
	*ret_start = entry->offset;
	return table->strings[entry->name] ? table->strings + entry->name : NULL;
}
