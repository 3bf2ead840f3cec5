#include "daemon/symbols/runtimes/ruby/objects.h"

#define TYPE_MASK 0x1f
/* An array with this flag holds its items within itself, and so does a string without it. */
#define FLAG_EMBEDDING 0x2000

#define DATA_MAX_BYTES (4 * MIB)
#define VM_WORDS 128
#define CLASS_VARIABLES_MAX 512

/* The id of an operator is its serial number. The others have theirs above four bits of kind. */
#define OPERATOR_IDS 0x100
#define SYMBOLS_IN_A_PAGE 512

/* Offsets in a class. */
#define CLASS_EXTENSION_3_1 24
#define CLASS_VARIABLES_3_2 32
#define CLASS_ATTACHED 128
#define CLASS_PATH 152

enum type {
	TYPE_CLASS = 2,
	TYPE_MODULE = 3,
	TYPE_STRING = 5,
	TYPE_ARRAY = 7,
};

/* The start of any object. The last three are as a string or an array that is not embedded has. */
struct object_start {
	uint64_t flags, class, length, characters, items;
};

/* rb_symbols_t */
struct symbol_tables {
	uint32_t last_serial;
	uint64_t by_text, pages, dynamic;
};

/* st_table, and one of its entries. */
struct hash_table {
	uint64_t sizes, type, count, bins, start, end, entries;
};

struct hash_entry {
	uint64_t hash, key, value;
};

/* rb_shape_t: a list of variables, as the last one and the shape without that. */
struct shape {
	uint64_t children, last_name;
	uint32_t count, capacity, kind, parent;
};

/* All zeros for a value that is not an address, such as nil. */
static struct object_start read_object(const struct ruby *ruby, uint64_t value)
{
	struct object_start object = { 0 };

	if (value % sizeof(value) == 0 && value > UINT8_MAX)
		target_read(ruby->target, value, &object, sizeof(object));
	return object;
}

bool ruby_read_string(const struct ruby *ruby, uint64_t string, char *text, size_t size)
{
	struct object_start object = read_object(ruby, string);
	uint64_t length = object.length, characters = object.characters;

	if ((object.flags & TYPE_MASK) != TYPE_STRING)
		return false;
	if (!(object.flags & FLAG_EMBEDDING) && ruby->build->minor == 1) {
		length = object.flags >> 14 & 0x1f;
		characters = string + offsetof(struct object_start, length);
	} else if (!(object.flags & FLAG_EMBEDDING)) {
		characters = string + offsetof(struct object_start, characters);
	}
	length = MIN(length, size - 1);
	text[length] = '\0';
	return target_read(ruby->target, characters, text, length);
}

uint64_t ruby_array_item(const struct ruby *ruby, uint64_t array, uint64_t index)
{
	struct object_start object = read_object(ruby, array);

	if (object.flags & FLAG_EMBEDDING) {
		object.length = object.flags >> 15 & (ruby->build->minor == 1 ? 0x3 : 0x7f);
		object.items = array + offsetof(struct object_start, length);
	}
	if ((object.flags & TYPE_MASK) != TYPE_ARRAY || index >= object.length)
		return 0;
	return target_word(ruby->target, object.items + index * sizeof(uint64_t));
}

/* A page is an array with a string and a symbol for each id. */
bool ruby_read_symbol(const struct ruby *ruby, uint64_t id, char *text, size_t size)
{
	uint64_t serial = id < OPERATOR_IDS ? id : id >> 4;
	uint64_t pages = target_word(ruby->target,
				     ruby->build->symbols + offsetof(struct symbol_tables, pages));
	uint64_t page = ruby_array_item(ruby, pages, serial / SYMBOLS_IN_A_PAGE);

	return ruby_read_string(ruby, ruby_array_item(ruby, page, serial % SYMBOLS_IN_A_PAGE * 2),
				text, size);
}

static bool symbol_is(const struct ruby *ruby, uint64_t id, const char *wanted)
{
	char text[32];

	return ruby_read_symbol(ruby, id, text, sizeof(text)) && streq(text, wanted);
}

static uint64_t class_variable_in_3_1(const struct ruby *ruby, uint64_t class, const char *name)
{
	struct target *target = ruby->target;
	uint64_t extension = target_word(target, class + CLASS_EXTENSION_3_1);
	uint64_t address = target_word(target, extension + sizeof(uint64_t));
	struct hash_table table = { 0 };

	if (address)
		table = TARGET_GET(struct hash_table, target, address);
	for (uint64_t i = table.start; i < table.end && i - table.start < CLASS_VARIABLES_MAX;
	     i++) {
		struct hash_entry entry =
			TARGET_GET(struct hash_entry, target, table.entries + i * sizeof(entry));

		if (entry.hash != UINT64_MAX && symbol_is(ruby, entry.key, name))
			return entry.value;
	}
	return 0;
}

static uint64_t class_variable_in_3_2(const struct ruby *ruby, uint64_t class, const char *name)
{
	struct target *target = ruby->target;
	uint32_t id = (uint32_t)(target_word(target, class) >> 32);

	for (int i = 0; id != UINT32_MAX && i < CLASS_VARIABLES_MAX; i++) {
		struct shape shape =
			TARGET_GET(struct shape, target, ruby->build->shapes + id * sizeof(shape));

		if (!shape.count)
			break;
		if (symbol_is(ruby, shape.last_name, name))
			return target_word(target,
					   target_word(target, class + CLASS_VARIABLES_3_2) +
						   (shape.count - 1) * sizeof(uint64_t));
		id = shape.parent;
	}
	return 0;
}

/* What is a field from 3.3 was a hidden instance variable before. */
static uint64_t class_field(const struct ruby *ruby, uint64_t class, uint64_t offset,
			    const char *name)
{
	uint64_t type = read_object(ruby, class).flags & TYPE_MASK;

	if (type != TYPE_CLASS && type != TYPE_MODULE)
		return 0;
	if (ruby->build->minor == 1)
		return class_variable_in_3_1(ruby, class, name);
	if (ruby->build->minor == 2)
		return class_variable_in_3_2(ruby, class, name);
	return target_word(ruby->target, class + offset);
}

void ruby_read_qualifier(const struct ruby *ruby, uint64_t class, char *text, size_t size)
{
	uint64_t flags = read_object(ruby, class).flags, path;
	bool is_singleton = (flags & TYPE_MASK) == TYPE_CLASS &&
			    flags & (ruby->build->minor >= 4 ? 0x2000 : 0x1000);
	size_t length = 0;

	if (is_singleton)
		class = class_field(ruby, class, CLASS_ATTACHED, "__attached__");
	path = class_field(ruby, class, CLASS_PATH, "__classpath__");
	/* Within a class that has no name, a path starts with an address: "#<Class:0x...>". */
	if (ruby_read_string(ruby, path, text, size - 1) && text[0] != '#') {
		length = strlen(text);
		text[length++] = is_singleton ? '.' : '#';
	}
	text[length] = '\0';
}

/* No build exports the tables, so they are known by what they give for an operator's id. */
static bool find_symbols(struct target *target, struct ruby_build *build)
{
	uint64_t start = target->base + roundup(build->data.start, sizeof(uint64_t));
	uint64_t size = target->base + build->data.end - start;
	__autofree char *data = target_copy(target, start, size, DATA_MAX_BYTES);
	struct symbol_tables tables;

	for (uint64_t at = 0; data && at + sizeof(tables) <= size; at += sizeof(uint64_t)) {
		uint64_t first_word;

		memcpy(&tables, data + at, sizeof(tables));
		memcpy(&first_word, data + at, sizeof(first_word));
		build->symbols = start + at;
		if (first_word == tables.last_serial && tables.last_serial > OPERATOR_IDS &&
		    tables.by_text && tables.dynamic &&
		    symbol_is(&(struct ruby){ target, build }, '+', "+"))
			return true;
	}
	return false;
}

/* The VM points to the array and then to its first shape, at an offset that varies. */
static bool find_shapes(struct target *target, struct ruby_build *build)
{
	uint64_t vm[VM_WORDS];

	target_read(target, target_word(target, target->base + build->vm_pointer), vm, sizeof(vm));
	for (size_t i = 1; i < VM_WORDS; i++) {
		build->shapes = vm[i];
		if (vm[i] && vm[i] == vm[i - 1] &&
		    TARGET_GET(struct shape, target, vm[i]).parent == UINT32_MAX)
			return true;
	}
	return false;
}

bool ruby_find_tables(struct target *target, struct ruby_build *build)
{
	return find_symbols(target, build) && (build->minor != 2 || find_shapes(target, build));
}
