/* Builds the map of the kernel's code from /proc and /sys. */
#include "daemon/symbols/kernel/map.h"

#include <elf.h>
#include <limits.h>
#include <sys/utsname.h>

#include "lib/file.h"
#include "lib/hash.h"
#include "lib/search.h"

/* kallsyms gives no sizes. This is how far a symbol reaches when no other follows it closely. */
#define LAST_FUNCTION_BYTES (16 * KIB)
#define LAST_VARIABLE_BYTES 64
#define MODULE_SYMBOL_MAX_BYTES MIB
#define REGIONS_MAX 8192
#define STILL_LOADED INT64_MAX

static FILE *open_below(const struct kernel_map *map, const char *path)
{
	char whole[PATH_MAX];

	snprintf(whole, sizeof(whole), "%s%s", map->root, path);
	return fopen(whole, "re");
}

/* Leaves `id` empty if the notes have no build id. */
static void read_build_id(const struct kernel_map *map, const char *path, char id[BUILD_ID_SIZE])
{
	__cleanup(fclosep) FILE *file = open_below(map, path);
	uint8_t notes[4 * KIB];
	size_t size = file ? fread(notes, 1, sizeof(notes), file) : 0;
	Elf64_Nhdr note;

	id[0] = '\0';
	for (size_t at = 0; at + sizeof(note) <= size;) {
		size_t name = at + sizeof(note), value;

		memcpy(&note, notes + at, sizeof(note));
		value = name + roundup((size_t)note.n_namesz, 4);
		at = value + roundup((size_t)note.n_descsz, 4);
		if (at <= size && note.n_type == NT_GNU_BUILD_ID &&
		    note.n_namesz == sizeof("GNU") && !memcmp(notes + name, "GNU", sizeof("GNU")) &&
		    note.n_descsz <= BUILD_ID_MAX_BYTES)
			hex_encode(notes + value, note.n_descsz, id);
	}
}

static void region_free(struct region *region)
{
	free(region->owner);
	free(region->identity);
	ksyms_free(&region->symbols);
	*region = (struct region){ 0 };
}

static int region_init(struct region *region, const char *owner, const char *identity)
{
	region->unloaded_ns = STILL_LOADED;
	region->listed = true;
	region->owner = strdup(owner);
	region->identity = strdup(identity);
	if (region->owner && region->identity)
		return 0;
	region_free(region);
	return -ENOMEM;
}

static int add_region(struct kernel_map *map, struct region region, const char *owner,
		      const char *identity)
{
	if (map->regions.count >= REGIONS_MAX)
		return 0;
	if (vec_reserve(&map->regions, 1) < 0 || region_init(&region, owner, identity) < 0)
		return -ENOMEM;
	map->regions.items[map->regions.count++] = region;
	return region.kind == REGION_STUB
		       ? u64map_set(&map->stubs, region.start, map->regions.count - 1)
		       : 0;
}

void kernel_map_free(struct kernel_map *map)
{
	region_free(&map->core);
	vec_foreach(region, &map->regions)
		region_free(region);
	vec_free(&map->regions);
	u64map_free(&map->stubs);
	vec_free(&map->sections);
}

size_t kernel_map_bytes(const struct kernel_map *map)
{
	size_t bytes = ksyms_bytes(&map->core.symbols);

	vec_foreach(region, &map->regions)
		bytes += sizeof(*region) + ksyms_bytes(&region->symbols);
	return bytes;
}

static bool is_loaded(const struct region *region, enum region_kind kind)
{
	return region->kind == kind && region->unloaded_ns == STILL_LOADED;
}

static struct region *loaded_module(const struct kernel_map *map, const char *name)
{
	vec_foreach(region, &map->regions)
		if (is_loaded(region, REGION_MODULE) && streq(region->owner, name))
			return region;
	return NULL;
}

/* Ends a comparison with a listing, in which `listed` was set on each region that it had. */
static void unload_unlisted(struct kernel_map *map, enum region_kind kind, bool unload,
			    int64_t now_ns)
{
	vec_foreach(region, &map->regions) {
		if (!is_loaded(region, kind))
			continue;
		if (unload && !region->listed)
			region->unloaded_ns = now_ns;
		region->listed = false;
	}
}

void kernel_map_unload_module(struct kernel_map *map, const char *name, int64_t now_ns)
{
	struct region *module = loaded_module(map, name);

	if (module)
		module->unloaded_ns = now_ns;
}

/* "nfs 516096 2 nfsv4, Live 0xffffffffc0a3c000 (E)" */
static void list_module(struct kernel_map *map, char *line, int64_t now_ns)
{
	struct region added = { REGION_MODULE, .loaded_ns = now_ns }, *known;
	const char *address = strstr(line, " 0x"), *name = strsep(&line, " ");
	char path[PATH_MAX], id[BUILD_ID_SIZE];

	added.start = address ? strtoull(address, NULL, 16) : 0;
	if (!added.start)
		return;
	added.end = added.start + strtoull(line, NULL, 10);
	known = loaded_module(map, name);
	if (known && known->start == added.start) {
		known->listed = true;
		return;
	}
	kernel_map_unload_module(map, name, now_ns);
	/* Its removal is announced first. A second region, with no symbols, would take its samples.
	 */
	if (strstr(line, " Unloading "))
		return;
	snprintf(path, sizeof(path), "/sys/module/%s/notes/.note.gnu.build-id", name);
	read_build_id(map, path, id);
	/* One that is still being loaded has no notes yet, and is added when it has. */
	if (id[0] || !strstr(line, " Loading "))
		add_region(map, added, name, id);
}

bool kernel_map_list_modules(struct kernel_map *map, int64_t now_ns)
{
	__cleanup(fclosep) FILE *file = open_below(map, "/proc/modules");
	__autofree char *line = NULL;
	bool unread = false;
	size_t room = 0;

	while (file && getline(&line, &room, file) > 0)
		list_module(map, line, now_ns);
	unload_unlisted(map, REGION_MODULE, file, now_ns);
	vec_foreach(region, &map->regions)
		unread |= is_loaded(region, REGION_MODULE) && !region->read;
	return unread;
}

static struct region *loaded_stub(const struct kernel_map *map, uint64_t address)
{
	const uint64_t *index = u64map_find(&map->stubs, address);
	struct region *stub = index ? &map->regions.items[*index] : NULL;

	return stub && is_loaded(stub, REGION_STUB) ? stub : NULL;
}

static int set_stub(struct kernel_map *map, struct region stub, const char *owner, const char *name)
{
	struct region *known = loaded_stub(map, stub.start);

	if (known && stub.end > stub.start && streq(known->identity, name)) {
		known->listed = true;
		if (stub.exact) {
			known->end = stub.end;
			known->exact = true;
		}
		return 0;
	}
	if (known)
		known->unloaded_ns = stub.loaded_ns;
	return stub.end > stub.start ? add_region(map, stub, owner, name) : 0;
}

int kernel_map_set_stub(struct kernel_map *map, const char *owner, const char *name,
			uint64_t address, uint64_t size, int64_t now_ns)
{
	struct region stub = { REGION_STUB, address, address + size, now_ns, .exact = true };

	return set_stub(map, stub, owner, name);
}

void kernel_map_expire(struct kernel_map *map, int64_t until_ns)
{
	size_t kept = 0;

	vec_foreach(region, &map->regions) {
		uint64_t *index = u64map_find(&map->stubs, region->start);
		bool is_indexed = index && region == &map->regions.items[*index];

		if (region->unloaded_ns > until_ns) {
			if (is_indexed)
				*index = kept;
			map->regions.items[kept++] = *region;
			continue;
		}
		if (is_indexed)
			u64map_remove(&map->stubs, region->start);
		region_free(region);
	}
	map->regions.count = kept;
}

/* One pass over kallsyms, which has the kernel's symbols in order, and then each module's. */
struct reading {
	struct kernel_map *map;
	int64_t now_ns;
	struct ksyms_writer core;
	char module[MODULE_NAME_SIZE];
	bool wanted;
	VEC(struct ksym) symbols; /* Of that module. */
};

static int note_section(struct kernel_map *map, const struct ksym *symbol)
{
	const char *name = skip_prefix(symbol->name, "__");
	const char *text = name ? strstr(name, "_text_") : NULL;
	struct section added = { 0 }, *section = NULL;

	if (!text || !(streq(text, "_text_start") || streq(text, "_text_end")))
		return 0;
	snprintf(added.name, sizeof(added.name), "%.*s", (int)(text - name), name);
	vec_foreach(known, &map->sections)
		if (streq(known->name, added.name))
			section = known;
	if (!section) {
		if (vec_push(&map->sections, added) < 0)
			return -ENOMEM;
		section = &map->sections.items[map->sections.count - 1];
	}
	*(streq(text, "_text_end") ? &section->end : &section->start) = symbol->address;
	return 0;
}

static int read_core_symbol(struct reading *reading, const struct ksym *symbol)
{
	struct kernel_map *map = reading->map;

	if (map->core.read)
		return 0;
	if (!symbol->address && ksym_is_text(symbol))
		return -EACCES;
	if (streq(symbol->name, "_stext"))
		map->core.start = symbol->address;
	else if (streq(symbol->name, "_etext"))
		map->core.end = symbol->address;
	/* What comes before is per-CPU offsets, not addresses. */
	if (!map->core.start && !ksym_is_text(symbol))
		return 0;
	map->image_end = MAX(map->image_end, symbol->address);
	return note_section(map, symbol) < 0 ? -ENOMEM : ksyms_add(&reading->core, symbol);
}

static int by_address(const void *a, const void *b)
{
	return COMPARE(((const struct ksym *)a)->address, ((const struct ksym *)b)->address);
}

static int finish_module(struct reading *reading)
{
	struct region *module = loaded_module(reading->map, reading->module);
	struct ksyms_writer writer = { 0 };
	int r = 0;

	if (!module || !reading->wanted)
		return 0;
	writer.table = &module->symbols;
	vec_sort(&reading->symbols, by_address);
	for (size_t i = 0; r == 0 && i < reading->symbols.count; i++)
		r = ksyms_add(&writer, &reading->symbols.items[i]);
	reading->symbols.count = 0;
	module->read = true;
	return r < 0 ? r : ksyms_finish(&writer);
}

static int read_symbol(struct reading *reading, const struct ksym *symbol, const char *module)
{
	const char *builtin = skip_prefix(module, "__builtin__");

	if (!module[0])
		return read_core_symbol(reading, symbol);
	if (!symbol->address)
		return 0;
	if (builtin || streq(module, "bpf"))
		return set_stub(reading->map,
				(struct region){ REGION_STUB, symbol->address,
						 symbol->address + LAST_FUNCTION_BYTES,
						 .loaded_ns = reading->now_ns },
				builtin ?: module, symbol->name);
	if (!streq(module, reading->module)) {
		const struct region *next = loaded_module(reading->map, module);

		if (finish_module(reading) < 0)
			return -ENOMEM;
		snprintf(reading->module, sizeof(reading->module), "%s", module);
		reading->wanted = next && !next->read;
	}
	return reading->wanted ? vec_push(&reading->symbols, *symbol) : 0;
}

/* A kernel built without a build id is told apart by its release and the time of its build. */
static int identify_core(struct kernel_map *map)
{
	struct utsname system = { 0 };
	char id[BUILD_ID_SIZE];

	read_build_id(map, "/sys/kernel/notes", id);
	if (!id[0] && uname(&system) == 0)
		snprintf(id, sizeof(id), "%016" PRIx64,
			 hash_bytes(system.release, strlen(system.release)) ^
				 hash_bytes(system.version, strlen(system.version)));
	return region_init(&map->core, "kernel", id);
}

static int finish_core(struct reading *reading, int r)
{
	struct kernel_map *map = reading->map;

	if (r == 0 && (!map->core.start || map->core.end <= map->core.start))
		r = -EACCES;
	if (r == 0)
		r = ksyms_finish(&reading->core);
	if (r == 0)
		r = identify_core(map);
	map->core.read = r == 0;
	map->hidden = r < 0;
	if (r < 0)
		region_free(&map->core);
	return r;
}

static int by_number(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* A guessed end gives way to whatever starts before it. */
static void bound_stubs(struct kernel_map *map)
{
	__cleanup(vec_free) VEC(uint64_t) starts = { 0 };

	vec_foreach(region, &map->regions)
		if (region->unloaded_ns == STILL_LOADED)
			vec_push(&starts, region->start);
	vec_sort(&starts, by_number);
	vec_foreach(stub, &map->regions) {
		size_t next = partition_point(i, starts.count, starts.items[i] <= stub->start);

		if (!stub->exact && is_loaded(stub, REGION_STUB) && next < starts.count)
			stub->end = MIN(stub->end, starts.items[next]);
	}
}

int kernel_map_read(struct kernel_map *map, bool resync, int64_t now_ns)
{
	__cleanup(fclosep) FILE *file = open_below(map, "/proc/kallsyms");
	struct reading reading = { map, now_ns, .core.table = &map->core.symbols };
	__autofree char *line = NULL;
	int r = file ? 0 : -EACCES;
	size_t room = 0;

	unload_unlisted(map, REGION_STUB, false, now_ns);
	while (r == 0 && getline(&line, &room, file) > 0) {
		char module[MODULE_NAME_SIZE];
		struct ksym symbol;

		if (ksym_parse(line, &symbol, module))
			r = read_symbol(&reading, &symbol, module);
	}
	if (r == 0)
		r = finish_module(&reading);
	vec_free(&reading.symbols);
	if (!map->core.read)
		r = finish_core(&reading, r);
	unload_unlisted(map, REGION_STUB, resync && r == 0, now_ns);
	bound_stubs(map);
	vec_foreach(region, &map->regions)
		region->read |= r == 0;
	return r;
}

bool region_function(const struct region *region, uint64_t address, struct ksym *ret,
		     uint64_t *ret_end)
{
	uint64_t next;

	if (address < region->start || address >= region->end)
		return false;
	if (region->kind == REGION_STUB) {
		*ret = (struct ksym){ .address = region->start, .type = 't' };
		snprintf(ret->name, sizeof(ret->name), "%s", region->identity);
		*ret_end = region->end;
		return true;
	}
	if (!ksyms_find(&region->symbols, address, ret, &next) || !ksym_is_text(ret) ||
	    ret->address < region->start)
		return false;
	*ret_end =
		next <= region->end ? next : MIN(region->end, ret->address + LAST_FUNCTION_BYTES);
	return address < *ret_end;
}

static int64_t time_within(const struct region *region, int64_t since_ns, int64_t until_ns)
{
	return MIN(region->unloaded_ns, until_ns) - MAX(region->loaded_ns, since_ns);
}

/*
 * Whether `a` rather than `b` held an address that both cover. A region whose end is known is
 * preferred to one whose end is guessed; a module's is guessed too, since its size includes data
 * that lies elsewhere. If two with known ends seem loaded at once, the earlier was unloaded
 * without an announcement.
 */
static bool is_likelier(const struct region *a, const struct region *b, int64_t since_ns,
			int64_t until_ns)
{
	bool together = a->loaded_ns < b->unloaded_ns && b->loaded_ns < a->unloaded_ns;

	if (a->exact != b->exact && (together || a->kind == b->kind))
		return time_within(a->exact ? a : b, since_ns, until_ns) > 0 ? a->exact : b->exact;
	if (together)
		return a->exact ? a->loaded_ns > b->loaded_ns : a->start > b->start;
	return time_within(a, since_ns, until_ns) > time_within(b, since_ns, until_ns);
}

const struct region *kernel_map_region(const struct kernel_map *map, uint64_t address,
				       int64_t since_ns, int64_t until_ns)
{
	const struct region *best = NULL;

	if (address >= map->core.start && address < map->core.end)
		return &map->core;
	vec_foreach(region, &map->regions)
		if (address >= region->start && address < region->end &&
		    (!best || is_likelier(region, best, since_ns, until_ns)))
			best = region;
	return best;
}

bool kernel_map_symbol(const struct kernel_map *map, uint64_t address, struct ksym *ret)
{
	bool found = false;
	struct ksym symbol;
	uint64_t next;

	/* Without CONFIG_KALLSYMS_ALL, all data follows some marker that is typed as text. */
	if (address >= map->core.start && address < map->image_end)
		return ksyms_find(&map->core.symbols, address, ret, &next) &&
		       (address < map->core.end || (!ksym_is_text(ret) && !ksym_is_marker(ret)));
	vec_foreach(module, &map->regions) {
		if (!is_loaded(module, REGION_MODULE) ||
		    !ksyms_find(&module->symbols, address, &symbol, &next) ||
		    (found && symbol.address < ret->address))
			continue;
		*ret = symbol;
		found = next - symbol.address <= MODULE_SYMBOL_MAX_BYTES ||
			address - symbol.address < LAST_VARIABLE_BYTES;
	}
	return found;
}
