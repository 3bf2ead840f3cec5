/* Turns a file's symbols into a table by file offset, and finds single functions. */
#include "daemon/symbols/parse/names.h"

#include "daemon/symbols/parse/demangle.h"
#include "daemon/symbols/parse/list.h"
#include "lib/bytes.h"
#include "lib/file.h"

#define PLT_SUFFIX "@plt"

struct names {
	struct symbol_list list;
	struct layout layout;
};

static void names_free(struct names *names)
{
	symbol_list_free(&names->list);
	layout_free(&names->layout);
}

static int names_read(struct names *names, Elf *code, Elf *debug, uint64_t bias)
{
	int r = layout_read(code, bias, &names->layout);

	return r < 0 ? r : symbol_list_read(&names->list, code, debug);
}

static int by_offset(const void *a, const void *b)
{
	return COMPARE(((const struct name_entry *)a)->offset,
		       ((const struct name_entry *)b)->offset);
}

int names_write(Elf *code, Elf *debug, uint64_t bias, const struct symbol_list *derived, int out_fd)
{
	__cleanup(names_free) struct names names = { 0 };
	__cleanup(vec_free) VEC(struct name_entry) entries = { 0 };
	__cleanup(bytes_free) struct bytes strings = { 0 };
	struct name_header header;
	int r = names_read(&names, code, debug, bias);

	if (r == 0)
		r = symbol_list_settle(&names.list, code);
	if (r == 0)
		r = symbol_list_add_between(&names.list, derived);
	if (r < 0)
		return r;
	vec_foreach(symbol, &names.list.symbols) {
		char name[SYMBOL_NAME_MAX];
		struct name_entry entry;
		uint64_t offset;

		if (!layout_offset(&names.layout, symbol->address, !symbol->data, &offset))
			continue;
		if (strings.data.count > INT32_MAX)
			return -EFBIG;
		symbol_display_name(symbol->name, name);
		if (symbol->plt)
			memcpy(name + strnlen(name, sizeof(name) - sizeof(PLT_SUFFIX)), PLT_SUFFIX,
			       sizeof(PLT_SUFFIX));
		entry = (struct name_entry){ offset, MIN(symbol->size, UINT32_MAX),
					     .name = strings.data.count };
		entry.checksum = name_entry_checksum(&entry, name);
		bytes_put_raw(&strings, name, strlen(name) + 1);
		if (strings.failed || vec_push(&entries, entry) < 0)
			return -ENOMEM;
	}
	vec_sort(&entries, by_offset);
	header = (struct name_header){ names.list.complete ? NAME_TABLE_COMPLETE
							   : NAME_TABLE_STRIPPED,
				       entries.count, strings.data.count };
	r = fd_write_all(out_fd, &header, sizeof(header));
	if (r == 0)
		r = fd_write_all(out_fd, entries.items, entries.count * sizeof(*entries.items));
	return r < 0 ? r : fd_write_all(out_fd, strings.data.items, strings.data.count);
}

static bool is_called(const struct symbol *symbol, const char *wanted)
{
	char name[SYMBOL_NAME_MAX];

	/* The cold part of a function demangles like the function, but is not where it starts. */
	if (symbol->data || symbol->plt || strstr(symbol->name, ".cold"))
		return false;
	symbol_display_name(symbol->name, name);
	return streq(symbol->name, wanted) || streq(name, wanted);
}

static int preference(const struct symbol *symbol)
{
	return 2 * (symbol->binding != STB_LOCAL) + !symbol->old_version;
}

int names_find_function(Elf *code, Elf *debug, const char *name, uint64_t *ret_offset)
{
	__cleanup(names_free) struct names names = { 0 };
	const struct symbol *best = NULL;
	bool several = false;
	int r = names_read(&names, code, debug, 0);

	if (r < 0)
		return r;
	vec_foreach(symbol, &names.list.symbols) {
		if (!is_called(symbol, name))
			continue;
		if (!best || preference(symbol) > preference(best)) {
			best = symbol;
			several = false;
		} else if (preference(symbol) == preference(best)) {
			several |= symbol->address != best->address;
		}
	}
	if (!best || !layout_offset(&names.layout, best->address, true, ret_offset))
		return names.list.complete ? -ENOENT : -ENODATA;
	if (best->indirect)
		return -ELIBACC;
	return several ? -ENOTUNIQ : 0;
}

int names_function_at(Elf *code, Elf *debug, uint64_t offset, struct function_extent *ret)
{
	__cleanup(names_free) struct names names = { 0 };
	int r = names_read(&names, code, debug, 0);
	uint64_t address;
	GElf_Ehdr header;

	if (r == 0)
		r = symbol_list_settle(&names.list, code);
	if (r < 0)
		return r;
	if (!gelf_getehdr(code, &header) || !layout_address(&names.layout, offset, &address))
		return -ENOENT;
	vec_foreach(symbol, &names.list.symbols) {
		if (!symbol->data && address - symbol->address < symbol->size) {
			*ret = (struct function_extent){ offset - (address - symbol->address),
							 symbol->size, symbol->address,
							 header.e_machine };
			return 0;
		}
	}
	return -ENOENT;
}
