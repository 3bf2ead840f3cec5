/* Gathers symbols from symbol tables, MiniDebugInfo and DWARF, and chooses among them. */
#include "daemon/symbols/parse/list.h"

#include <limits.h>
#include <lzma.h>

#include "daemon/symbols/parse/dynamic.h"
#include "daemon/symbols/parse/fde.h"
#include "daemon/symbols/parse/gopclntab.h"
#include "daemon/symbols/parse/stubs.h"
#include "lib/search.h"

#define MINI_DEBUG_MAX (128 * MIB)
#define VERSION_HIDDEN 0x8000
/* The least that can hold a futex, which is what variables are named for. */
#define VARIABLE_MIN_BYTES 4

/* NASM and YASM list the label ".loop" inside `function` as "function.loop". */
static bool is_local_label(const GElf_Sym *raw, const char *name)
{
	bool plain =
		GELF_ST_TYPE(raw->st_info) == STT_NOTYPE && GELF_ST_BIND(raw->st_info) == STB_LOCAL;

	return name[0] == '$' || name[0] == '.' || (plain && strchr(name, '.'));
}

/* Fills in what depends on the symbol's type and section. False if it is of no use. */
static bool classify(Elf *elf, const GElf_Sym *raw, bool full_table, struct symbol *symbol)
{
	int type = GELF_ST_TYPE(raw->st_info);
	GElf_Shdr section;

	if (raw->st_shndx == SHN_UNDEF || raw->st_shndx >= SHN_LORESERVE ||
	    !gelf_getshdr(elf_getscn(elf, raw->st_shndx), &section))
		return false;
	if (!(section.sh_flags & SHF_EXECINSTR)) {
		symbol->data = true;
		return type == STT_OBJECT && (section.sh_flags & SHF_WRITE) &&
		       raw->st_size >= VARIABLE_MIN_BYTES;
	}
	if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE)
		return false;
	symbol->indirect = type == STT_GNU_IFUNC;
	if (raw->st_size)
		return true;
	/* In a stripped file, what follows a label may be any function. */
	if (!full_table || raw->st_value - section.sh_addr >= section.sh_size)
		return false;
	symbol->unsized = true;
	symbol->size = section.sh_addr + section.sh_size - raw->st_value;
	return !is_local_label(raw, symbol->name);
}

static int add_table(struct symbol_list *list, Elf *elf, Elf_Scn *section, const GElf_Shdr *header)
{
	bool full_table = header->sh_type == SHT_SYMTAB;
	Elf_Data *data = elf_getdata(section, NULL), *versions = NULL;
	GElf_Shdr ignored;
	GElf_Sym raw;

	if (!full_table)
		versions = elf_getdata(elf_section_named(elf, ".gnu.version", &ignored), NULL);
	for (int i = 1; i < INT_MAX && gelf_getsym(data, i, &raw); i++) {
		struct symbol symbol = {
			.address = raw.st_value,
			.size = raw.st_size,
			.name = elf_strptr(elf, header->sh_link, raw.st_name),
			.binding = GELF_ST_BIND(raw.st_info),
		};
		const char *version;
		GElf_Versym number;

		if (!symbol.name || !symbol.name[0] || !classify(elf, &raw, full_table, &symbol))
			continue;
		version = strchr(symbol.name, '@');
		symbol.old_version = gelf_getversym(versions, i, &number)
					     ? number & VERSION_HIDDEN
					     : version && version[1] != '@';
		if (vec_push(&list->symbols, symbol) < 0)
			return -ENOMEM;
		list->complete |= full_table;
	}
	return 0;
}

static int add_first_table(struct symbol_list *list, Elf *elf, GElf_Word type)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == type)
			return add_table(list, elf, section, &header);
	return 0;
}

/* Without section headers, only a symbol's type says that it is code. */
static int add_dynamic_symbols(struct symbol_list *list, Elf *code)
{
	struct dynamic_symbols table;
	GElf_Shdr header;
	GElf_Sym raw;

	if (elf_section_named(code, ".dynsym", &header))
		return add_first_table(list, code, SHT_DYNSYM);
	table = dynamic_symbols_find(code);
	for (int i = 1; i < INT_MAX && gelf_getsym(table.symbols, i, &raw); i++) {
		int type = GELF_ST_TYPE(raw.st_info);
		struct symbol symbol = { raw.st_value, raw.st_size,
					 dynamic_symbol_name(&table, &raw),
					 .binding = GELF_ST_BIND(raw.st_info),
					 .indirect = type == STT_GNU_IFUNC };

		if ((type == STT_FUNC || symbol.indirect) && raw.st_shndx != SHN_UNDEF &&
		    symbol.size && symbol.name && vec_push(&list->symbols, symbol) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_dwarf_function(void *data, Dwarf_Die *function)
{
	struct symbol_list *list = data;
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(function, at, &base, &start, &end)) > 0;) {
		bool global = dwarf_hasattr_integrate(function, DW_AT_external);
		struct symbol symbol = { start, end - start, dwarf_function_name(function),
					 .binding = global ? STB_GLOBAL : STB_LOCAL };

		/* Code that the linker dropped is left at address 0. */
		if (!start || start >= end || !symbol.name[0])
			continue;
		if (vec_push(&list->symbols, symbol) < 0)
			return -ENOMEM;
		list->complete = true;
	}
	return 0;
}

/* DWARF is slow to read, so it serves only where there is no symbol table. */
static int add_dwarf(struct symbol_list *list, Elf *elf)
{
	struct elf_facts facts;
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;
	int r = 0;

	elf_read_facts(elf, &facts);
	if (!facts.has_dwarf || dwarf_file_open(&list->dwarf, elf, NULL) < 0)
		return 0;
	while (r == 0 &&
	       dwarf_get_units(list->dwarf.dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0)
		r = die.addr ? dwarf_each_function(&die, add_dwarf_function, list) : 0;
	return r;
}

/* MiniDebugInfo is an ELF file, compressed with xz, that has the symbols which .dynsym lacks. */
static int add_mini_debug_info(struct symbol_list *list, Elf *code)
{
	__cleanup(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	__cleanup(vec_free) VEC(char) image = { 0 };
	struct elf_bytes packed = elf_section_bytes(code, ".gnu_debugdata");
	lzma_ret result;

	if (!packed.size)
		return 0;
	stream.next_in = packed.start;
	stream.avail_in = packed.size;
	result = lzma_stream_decoder(&stream, MINI_DEBUG_MAX, 0);
	while (result == LZMA_OK && image.count < MINI_DEBUG_MAX) {
		if (vec_reserve(&image, 64 * KIB) < 0)
			return -ENOMEM;
		stream.next_out = (uint8_t *)image.items + image.count;
		stream.avail_out = image.capacity - image.count;
		result = lzma_code(&stream, LZMA_FINISH);
		image.count = stream.total_out;
	}
	if (result != LZMA_STREAM_END)
		return 0;
	list->mini_image = TAKE(image.items);
	list->mini = elf_memory(list->mini_image, image.count);
	return elf_kind(list->mini) == ELF_K_ELF ? add_first_table(list, list->mini, SHT_SYMTAB)
						 : 0;
}

int symbol_list_add_go(struct symbol_list *list, Elf *code)
{
	struct go_function function;
	struct go_table table;

	if (!go_table_find(code, &table))
		return 0;
	for (uint64_t i = 0; go_table_function(&table, i, &function); i++)
		if (function.size && function.name[0] &&
		    vec_push(&list->symbols,
			     (struct symbol){ function.address, function.size, function.name,
					      .binding = STB_GLOBAL }) < 0)
			return -ENOMEM;
	list->only_go = !list->complete;
	list->complete = true;
	return 0;
}

int symbol_list_read(struct symbol_list *list, Elf *code, Elf *debug)
{
	int r = add_first_table(list, debug, SHT_SYMTAB);

	if (r == 0 && !list->complete)
		r = add_first_table(list, code, SHT_SYMTAB);
	if (r == 0 && !list->complete && (debug || code))
		r = add_dwarf(list, debug ?: code);
	if (r < 0 || !code)
		return r;
	if (!list->complete)
		r = add_mini_debug_info(list, code);
	if (r == 0 && !list->complete && elf_is_go(code))
		r = symbol_list_add_go(list, code);
	if (r == 0)
		r = add_dynamic_symbols(list, code);
	return r < 0 ? r : stubs_add_plt(list, code);
}

void symbol_list_free(struct symbol_list *list)
{
	vec_free(&list->symbols);
	dwarf_file_close(&list->dwarf);
	elf_end(list->mini);
	free(list->mini_image);
}

/* Lower is better: the name by which a programmer would call the function. */
static unsigned int rank(const struct symbol *symbol)
{
	size_t underscores = skip_prefix(symbol->name, "__vdso_") ? 0 : strspn(symbol->name, "_");

	return symbol->unsized << 12 | (symbol->binding == STB_LOCAL) << 11 |
	       symbol->old_version << 10 | MIN(underscores, 7) << 1 | (symbol->binding == STB_WEAK);
}

static int by_address_then_rank(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	int order = COMPARE(a->address, b->address);

	if (!order)
		order = COMPARE(rank(a), rank(b));
	if (!order)
		order = COMPARE(strcspn(a->name, "@"), strcspn(b->name, "@"));
	return order ? order : strcmp(a->name, b->name);
}

/* Lists, with the name "" and by address, all the functions that .eh_frame describes. */
static int read_described(Elf *code, struct symbol_list *ret)
{
	struct cfi_section section = cfi_find_eh_frame(code);
	struct fde fde;

	for (uint64_t at = 0; fde_next(&section, &at, &fde);)
		if (fde.size && vec_push(&ret->symbols,
					 (struct symbol){ fde.address, fde.size, .name = "" }) < 0)
			return -ENOMEM;
	vec_sort(&ret->symbols, by_address_then_rank);
	return 0;
}

/* UINT64_MAX if no function starts after the address. */
static uint64_t next_start(const struct symbol_list *described, uint64_t address)
{
	const struct symbol *items = described->symbols.items;
	size_t next = partition_point(i, described->symbols.count, items[i].address <= address);

	return next < described->symbols.count ? items[next].address : UINT64_MAX;
}

/* In some kernels a function of the vDSO is one jump to a body that has no symbol. */
static int add_vdso_bodies(struct symbol_list *list, Elf *code, const struct symbol_list *described)
{
	for (size_t i = 0, count = list->symbols.count; i < count; i++) {
		struct symbol body = list->symbols.items[i];

		if (!skip_prefix(body.name, "__vdso_"))
			continue;
		body.address = stubs_final_jump(code, &body);
		body.size = elf_bytes_from(code, body.address).size;
		body.unsized = true;
		if (body.address && next_start(described, body.address - 1) == body.address &&
		    vec_push(&list->symbols, body) < 0)
			return -ENOMEM;
	}
	return 0;
}

int symbol_list_add_between(struct symbol_list *list, const struct symbol_list *functions)
{
	size_t named = list->symbols.count, next = 0;
	uint64_t taken = 0;

	vec_foreach(function, &functions->symbols) {
		const struct symbol *symbols = list->symbols.items;
		uint64_t end = function->address + function->size;

		for (; next < named && symbols[next].address < end; next++)
			taken = MAX(taken, symbols[next].address + symbols[next].size);
		if (function->address < taken)
			continue;
		taken = end;
		list->complete &= !list->only_go;
		if (vec_push(&list->symbols, *function) < 0)
			return -ENOMEM;
	}
	if (list->symbols.count > named)
		vec_sort(&list->symbols, by_address_then_rank);
	return 0;
}

int symbol_list_settle(struct symbol_list *list, Elf *code)
{
	__cleanup(symbol_list_free) struct symbol_list described = { 0 };
	struct symbol *last = NULL;

	if (read_described(code, &described) < 0 ||
	    (!list->complete && add_vdso_bodies(list, code, &described) < 0))
		return -ENOMEM;
	vec_sort(&list->symbols, by_address_then_rank);
	vec_foreach(symbol, &list->symbols) {
		uint64_t distance = last ? symbol->address - last->address : 0;

		if (last && distance < last->size) {
			/* Another name for the last function, or a label inside it. */
			if (!distance ||
			    (!last->unsized &&
			     (symbol->unsized || symbol->size <= last->size - distance)))
				continue;
			last->size = distance;
		}
		if (symbol->unsized)
			symbol->size = MIN(symbol->size, next_start(&described, symbol->address) -
								 symbol->address);
		last = last ? last + 1 : list->symbols.items;
		*last = *symbol;
	}
	list->symbols.count = last ? last - list->symbols.items + 1 : 0;
	return symbol_list_add_between(list, &described);
}
