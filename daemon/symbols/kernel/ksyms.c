/* Parses, packs and searches kernel symbols. */
#include "daemon/symbols/kernel/ksyms.h"

#include <ctype.h>

#include "lib/search.h"
#include "lib/varint.h"

#define BLOCK_SYMBOLS 32

static const char *copy_word(const char *text, const char *ends, char *word, size_t size)
{
	size_t length = strcspn(text, ends);

	*(char *)mempcpy(word, text, MIN(length, size - 1)) = '\0';
	return text + length;
}

bool ksym_parse(const char *line, struct ksym *ret, char module[MODULE_NAME_SIZE])
{
	const char *rest;
	char *end;

	ret->address = strtoull(line, &end, 16);
	if (end == line || end[0] != ' ' || !end[1] || end[2] != ' ')
		return false;
	ret->type = end[1];
	rest = copy_word(end + 3, " \t\n", ret->name, sizeof(ret->name));
	rest += strspn(rest, " \t");
	copy_word(*rest == '[' ? rest + 1 : "", "]\n", module, MODULE_NAME_SIZE);
	return ret->name[0];
}

/* The padding before a function has a symbol of its own, but is part of that function. */
static const char *ordinary_name(const char *name)
{
	bool is_padding = skip_prefix(name, "__pfx_") || skip_prefix(name, "__cfi_");

	return is_padding ? name + strlen("__pfx_") : name;
}

bool ksym_is_marker(const struct ksym *symbol)
{
	const char *name = symbol->name;

	return name[0] == '_' &&
	       (has_suffix(name, "_start") || has_suffix(name, "_end") ||
		has_suffix(name, "_begin") || skip_prefix(name, "__start_") ||
		skip_prefix(name, "__stop_") || streq(name, "_text") || streq(name, "_stext") ||
		streq(name, "_sinittext") || streq(name, "_sdata"));
}

/* Lower is better. A module's init_module and cleanup_module have names of their own too. */
static unsigned int rank(const struct ksym *symbol)
{
	const char *name = symbol->name;
	bool generic = ksym_is_marker(symbol) || ordinary_name(name) != name ||
		       streq(name, "init_module") || streq(name, "cleanup_module");
	bool alias = skip_prefix(name, "__ia32_") || skip_prefix(name, "__pi_");

	return generic << 8 | alias << 7 | MIN(strspn(name, "_"), 7) << 2 |
	       !isupper((uint8_t)symbol->type) << 1 | (tolower((uint8_t)symbol->type) == 'w');
}

static int write_pending(struct ksyms_writer *writer)
{
	struct ksyms *table = writer->table;
	struct ksym *written = &writer->written;
	const char *name = ordinary_name(writer->pending.name);
	size_t shared = 0, length = strlen(name);
	uint8_t *out;

	if (!writer->pending.name[0])
		return 0;
	if (vec_reserve(&table->bytes, VARINT_MAX_BYTES + 3 + length) < 0)
		return -ENOMEM;
	if (table->count++ % BLOCK_SYMBOLS == 0) {
		*written = (struct ksym){ .address = writer->pending.address };
		if (vec_push(&table->blocks,
			     (struct ksyms_block){ written->address, table->bytes.count }) < 0)
			return -ENOMEM;
	}
	while (shared < length && name[shared] == written->name[shared])
		shared++;
	out = varint_put(table->bytes.items + table->bytes.count,
			 writer->pending.address - written->address);
	*out++ = writer->pending.type;
	*out++ = shared;
	*out++ = length - shared;
	table->bytes.count =
		(uint8_t *)mempcpy(out, name + shared, length - shared) - table->bytes.items;
	written->address = writer->pending.address;
	memcpy(written->name, name, length + 1);
	return 0;
}

int ksyms_add(struct ksyms_writer *writer, const struct ksym *symbol)
{
	struct ksym *pending = &writer->pending;

	if (symbol->address < pending->address)
		return 0;
	if (symbol->address > pending->address && write_pending(writer) < 0)
		return -ENOMEM;
	if (symbol->address > pending->address || !pending->name[0] || rank(symbol) < rank(pending))
		*pending = *symbol;
	return 0;
}

int ksyms_finish(struct ksyms_writer *writer)
{
	struct ksyms *table = writer->table;
	int r = write_pending(writer);
	void *fitted = table->bytes.count ? realloc(table->bytes.items, table->bytes.count) : NULL;

	if (fitted) {
		table->bytes.items = fitted;
		table->bytes.capacity = table->bytes.count;
	}
	return r;
}

bool ksyms_find(const struct ksyms *table, uint64_t address, struct ksym *ret, uint64_t *ret_next)
{
	const struct ksyms_block *blocks = table->blocks.items;
	size_t next = partition_point(i, table->blocks.count, blocks[i].address <= address);
	bool last = next == table->blocks.count;
	const uint8_t *in, *end;

	if (!next)
		return false;
	in = table->bytes.items + blocks[next - 1].position;
	end = table->bytes.items + (last ? table->bytes.count : blocks[next].position);
	ret->address = blocks[next - 1].address;
	*ret_next = last ? UINT64_MAX : blocks[next].address;
	for (uint64_t distance; varint_get(&in, end, &distance);) {
		if (ret->address + distance > address) {
			*ret_next = ret->address + distance;
			break;
		}
		ret->address += distance;
		ret->type = (char)in[0];
		*(char *)mempcpy(ret->name + in[1], in + 3, in[2]) = '\0';
		in += 3 + in[2];
	}
	return true;
}

size_t ksyms_bytes(const struct ksyms *table)
{
	return table->bytes.capacity + table->blocks.capacity * sizeof(struct ksyms_block);
}

void ksyms_free(struct ksyms *table)
{
	vec_free(&table->bytes);
	vec_free(&table->blocks);
	table->count = 0;
}
