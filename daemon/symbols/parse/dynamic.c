#include "daemon/symbols/parse/dynamic.h"

#include <limits.h>

#define GNU_HASH_HEADER_WORDS 4

/* The bytes at the address in one entry of the dynamic segment. */
static struct elf_bytes bytes_of_tag(Elf *elf, Elf_Data *entries, int64_t tag)
{
	GElf_Dyn entry;

	for (int i = 0; i < INT_MAX && gelf_getdyn(entries, i, &entry) && entry.d_tag; i++)
		if (entry.d_tag == tag)
			return elf_bytes_from(elf, entry.d_un.d_ptr);
	return (struct elf_bytes){ 0 };
}

/* Past the end it gives 1, which ends a chain. */
static uint32_t word_at(struct elf_bytes table, uint64_t index)
{
	uint32_t word = 1;

	if (index < table.size / sizeof(word))
		memcpy(&word, table.start + index * sizeof(word), sizeof(word));
	return word;
}

/* Nothing states the number of symbols: the last one ends the chain that starts last. */
static uint64_t count_by_gnu_hash(Elf *elf, struct elf_bytes table)
{
	uint64_t buckets = MIN(word_at(table, 0), table.size), first_hashed = word_at(table, 1);
	uint64_t bloom_words = word_at(table, 2) * (gelf_fsize(elf, ELF_T_ADDR, 1, EV_CURRENT) / 4);
	uint64_t start = GNU_HASH_HEADER_WORDS + bloom_words, last = 0;

	for (uint64_t i = 0; i < buckets; i++)
		last = MAX(last, word_at(table, start + i));
	if (last < first_hashed)
		return 0;
	while (!(word_at(table, start + buckets + last - first_hashed) & 1))
		last++;
	return last + 1;
}

struct dynamic_symbols dynamic_symbols_find(Elf *elf)
{
	size_t size = gelf_fsize(elf, ELF_T_SYM, 1, EV_CURRENT);
	struct elf_bytes symbols, hash;
	Elf_Data *entries = NULL;
	GElf_Phdr header;
	uint64_t count;

	for (int i = 0; i < UINT16_MAX && !entries && gelf_getphdr(elf, i, &header); i++)
		if (header.p_type == PT_DYNAMIC)
			entries = elf_getdata_rawchunk(elf, (int64_t)header.p_offset,
						       header.p_filesz, ELF_T_DYN);
	symbols = bytes_of_tag(elf, entries, DT_SYMTAB);
	if (!symbols.size || !size)
		return (struct dynamic_symbols){ 0 };
	hash = bytes_of_tag(elf, entries, DT_HASH);
	count = hash.size ? word_at(hash, 1)
			  : count_by_gnu_hash(elf, bytes_of_tag(elf, entries, DT_GNU_HASH));
	return (struct dynamic_symbols){
		elf_getdata_rawchunk(elf, (const char *)symbols.start - elf_rawfile(elf, NULL),
				     MIN(count, symbols.size / size) * size, ELF_T_SYM),
		bytes_of_tag(elf, entries, DT_STRTAB),
	};
}

const char *dynamic_symbol_name(const struct dynamic_symbols *table, const GElf_Sym *symbol)
{
	size_t at = symbol->st_name;

	if (at >= table->strings.size ||
	    !memchr(table->strings.start + at, 0, table->strings.size - at))
		return NULL;
	return (const char *)table->strings.start + at;
}
