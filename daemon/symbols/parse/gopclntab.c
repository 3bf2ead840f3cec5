/*
 * The table is a header, a list of (entry, position) pairs closed by the end of the code, and at
 * each position a record that begins with the function's entry and the offset of its name.
 */
#include "daemon/symbols/parse/gopclntab.h"

#include <limits.h>

#include "daemon/symbols/parse/cursor.h"

#define HEADER_WORDS_AT 8

/* Words of the runtime's record of the module, which begins with the address of the table. */
#define MODULE_PAIRS_LENGTH 17
#define MODULE_PAIRS_CAPACITY 18
#define MODULE_TEXT 22

static uint64_t header_word(const struct go_table *table, size_t index)
{
	return number_at(&table->bytes, HEADER_WORDS_AT + index * table->word, table->word);
}

bool go_table_function(const struct go_table *table, uint64_t index, struct go_function *ret)
{
	const struct elf_bytes *bytes = &table->bytes;
	struct cursor pair = cursor_at(bytes, table->pairs + 2 * index * table->field);
	uint64_t entry = cursor_number(&pair, table->field);
	uint64_t position = table->records + cursor_number(&pair, table->field);
	uint64_t end = cursor_number(&pair, table->field);
	struct cursor record = cursor_at(bytes, position);
	bool agrees = cursor_number(&record, table->field) == entry;
	uint64_t name = table->names + cursor_number(&record, 4);

	if (index >= table->count || pair.failed || record.failed || !agrees || end < entry ||
	    name >= bytes->size || !memchr(bytes->start + name, 0, bytes->size - name))
		return false;
	*ret = (struct go_function){ table->text + entry, end - entry, position,
				     (const char *)bytes->start + name };
	return true;
}

bool go_table_parse(struct elf_bytes bytes, struct go_table *ret)
{
	size_t word = number_at(&bytes, 7, 1);
	struct go_function ignored;

	if (number_at(&bytes, 4, 2) || (word != 4 && word != 8))
		return false;
	*ret = (struct go_table){ bytes, number_at(&bytes, 0, 4), word, .field = word };
	ret->count = header_word(ret, 0);
	switch (ret->magic) {
	case GO_MAGIC_1_2:
		ret->pairs = HEADER_WORDS_AT + word;
		break;
	case GO_MAGIC_1_16:
		ret->names = header_word(ret, 2);
		ret->pairs = ret->records = header_word(ret, 6);
		break;
	case GO_MAGIC_1_18:
	case GO_MAGIC_1_20:
		ret->field = 4;
		ret->text = header_word(ret, 2);
		ret->names = header_word(ret, 3);
		ret->values = header_word(ret, 6);
		ret->pairs = ret->records = header_word(ret, 7);
		break;
	default:
		return false;
	}
	return ret->count < bytes.size && go_table_function(ret, 0, &ignored) &&
	       go_table_function(ret, ret->count - 1, &ignored);
}

/* Some linkers leave a pointer zero in the file, and give its value in a relocation. */
static uint64_t pointer_at(Elf *code, const struct elf_bytes *data, uint64_t offset, size_t word)
{
	uint64_t value = number_at(data, offset, word);
	GElf_Shdr header;
	Elf_Data *relocations = elf_getdata(elf_section_named(code, ".rela.dyn", &header), NULL);
	GElf_Rela relocation;

	for (int i = 0; !value && i < INT_MAX && gelf_getrela(relocations, i, &relocation); i++)
		if (relocation.r_offset == data->address + offset)
			value = relocation.r_addend;
	return value;
}

/* The start of Go's code, by the record of the module, or 0 if that is not in the section. */
static uint64_t text_by_module(Elf *code, const char *section, const struct go_table *table)
{
	struct elf_bytes data = elf_section_bytes(code, section);
	size_t word = table->word;

	for (size_t at = 0; at + MODULE_TEXT * word < data.size; at += word)
		if (number_at(&data, at + MODULE_PAIRS_LENGTH * word, word) == table->count + 1 &&
		    number_at(&data, at + MODULE_PAIRS_CAPACITY * word, word) == table->count + 1 &&
		    pointer_at(code, &data, at, word) == table->bytes.address)
			return pointer_at(code, &data, at + MODULE_TEXT * word, word);
	return 0;
}

bool go_table_find(Elf *code, struct go_table *ret)
{
	/* An outside linker merges the table into the last of these, so it has to be sought. */
	static const char *const sections[] = { ".gopclntab", ".data.rel.ro.gopclntab",
						".data.rel.ro" };

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		struct elf_bytes all = elf_section_bytes(code, sections[i]);

		for (size_t at = 0; at < all.size; at += sizeof(uint32_t)) {
			struct elf_bytes rest = { all.start + at, all.size - at, all.address + at };

			if (!go_table_parse(rest, ret))
				continue;
			if (ret->text || ret->magic == GO_MAGIC_1_2 || ret->magic == GO_MAGIC_1_16)
				return true;
			/* From Go 1.26 the header does not say, and C may come first in .text. */
			ret->text = text_by_module(code, ".go.module", ret);
			if (!ret->text)
				ret->text = text_by_module(code, ".noptrdata", ret);
			return ret->text;
		}
	}
	return false;
}
