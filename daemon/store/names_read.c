#include "daemon/store/names_read.h"

#include "daemon/store/version1.h"

struct read_function {
	const char *name; /* In a page; NULL until that is loaded. */
	uint64_t start;
	uint32_t length;
	uint32_t frame; /* Of its first byte; 0 until it is asked for. */
};

struct read_object {
	uint32_t id, object; /* In the store, and in the dictionary. */
	uint32_t count;
	bool is_lost;
	bool has_addresses; /* Its offsets must be hidden. */
	struct read_function *functions;
	struct late_ranges late;
};

static void read_object_free(struct read_object *object)
{
	free(object->functions);
	vec_free(&object->late.list);
}

void name_reader_free(struct name_reader *reader)
{
	vec_foreach(object, &reader->objects)
		read_object_free(object);
	vec_foreach(page, &reader->pages)
		free(*page);
	vec_free(&reader->objects);
	vec_free(&reader->pages);
	u64map_free(&reader->index);
}

static int load_object(struct name_reader *reader, uint32_t id)
{
	__cleanup(read_object_free) struct read_object loaded = { .id = id };
	size_t before = dict_bytes(reader->dict);
	struct object object;
	int r = names_load_object(reader->catalog, id, reader->dict, &object);

	if (r < 0)
		return r;
	loaded.count = (uint32_t)r;
	loaded.is_lost = skip_prefix(dict_string(reader->dict, object.key), LOST_OBJECT_PREFIX);
	loaded.has_addresses = loaded.is_lost || skip_prefix(dict_string(reader->dict, object.key),
							     VERSION_1_JIT_PREFIX);
	loaded.object = dict_add_object(reader->dict, &object);
	r = blob_charge(&reader->catalog->codec, dict_bytes(reader->dict) - before +
							 loaded.count * sizeof(*loaded.functions));
	if (r == 0)
		r = names_load_late(reader->catalog, id, &loaded.late);
	if (r < 0)
		return r;
	loaded.functions = calloc(loaded.count + 1, sizeof(*loaded.functions));
	if (!loaded.functions || vec_reserve(&reader->objects, 1) < 0 ||
	    u64map_set(&reader->index, id, reader->objects.count) < 0)
		return -ENOMEM;
	reader->bytes += 2 * sizeof(loaded) + loaded.count * sizeof(*loaded.functions) +
			 loaded.late.list.count * sizeof(struct late_range);
	reader->last = reader->objects.count++;
	reader->objects.items[reader->last] = loaded;
	loaded = (struct read_object){ 0 };
	return 0;
}

/* Points `reader->last` at the object. */
static int find_object(struct name_reader *reader, uint32_t id)
{
	const uint64_t *position;

	if (reader->objects.count && reader->objects.items[reader->last].id == id)
		return 0;
	position = u64map_find(&reader->index, id);
	if (!position)
		return load_object(reader, id);
	reader->last = *position;
	return 0;
}

/* Makes sure that a function's page is loaded. */
static int load_page(struct name_reader *reader, struct read_object *object, uint32_t wanted)
{
	__cleanup(bytes_free) struct bytes page = { 0 };
	struct cursor cursor;
	int first;

	if (wanted > object->count)
		return -EBADMSG;
	if (object->functions[wanted].name)
		return 0;
	first = names_load_page(reader->catalog, object->id, wanted, &page);
	cursor = cursor_over(&page);
	if (first < 0)
		return first;
	if (vec_reserve(&reader->pages, 1) < 0)
		return -ENOMEM;
	reader->bytes += page.data.capacity;
	reader->pages.items[reader->pages.count++] = TAKE(page.data.items);
	for (uint32_t i = (uint32_t)first; i <= object->count && cursor.at != cursor.end; i++) {
		struct read_function function = { .start = cursor_get(&cursor) };
		size_t length;

		function.name = cursor_get_text(&cursor, &length);
		function.length = (uint32_t)length;
		if (cursor.failed)
			break;
		object->functions[i] = function;
	}
	return object->functions[wanted].name ? 0 : -EBADMSG;
}

static uint64_t shown_offset(const struct read_object *object, uint64_t offset)
{
	return object->has_addresses ? version1_hide_address(object->id, offset) : offset;
}

static int64_t function_frame(struct name_reader *reader, struct read_object *object,
			      uint32_t number)
{
	struct frame frame = { .object = object->object };
	struct read_function *function, *named;
	uint32_t late;
	int r;

	if (number <= object->count && object->functions[number].frame)
		return object->functions[number].frame;
	r = load_page(reader, object, number);
	if (r < 0)
		return r;
	function = &object->functions[number];
	late = function->length ? 0 : names_find_late(&object->late, function->start);
	r = late ? load_page(reader, object, late) : 0;
	if (r < 0)
		return r;
	named = &object->functions[late ?: number];
	frame.symbol = object->has_addresses
			       ? version1_add_name(reader->dict, named->name, named->length)
			       : dict_add_field(reader->dict, named->name, named->length);
	frame.offset = frame.start = shown_offset(object, function->start);
	function->frame = dict_add_named_frame(reader->dict, frame);
	return function->frame;
}

static int64_t find_frame(struct name_reader *reader, const struct stored_frame *stored)
{
	uint32_t number = stored->function & ~FUNCTION_MANAGED;
	int64_t id = find_object(reader, stored->object);
	struct read_object *object;
	struct frame frame;

	if (id < 0)
		return id;
	object = &reader->objects.items[reader->last];
	reader->met_damage |= object->is_lost;
	if (!number)
		number = names_find_late(&object->late, stored->offset);
	if (!number) {
		frame = (struct frame){ object->object,
					.offset = shown_offset(object, stored->offset) };
		if (stored->offset == OFFSET_OTHER) {
			frame.symbol = dict_frame(reader->dict, FRAME_OTHER)->symbol;
			frame.offset = frame.start = OFFSET_OTHER;
		}
		return dict_add_frame(reader->dict, &frame);
	}
	id = function_frame(reader, object, number);
	if (id < 0 || !reader->offsets)
		return id;
	frame = *dict_frame(reader->dict, (uint32_t)id);
	frame.offset = frame.start + stored->offset -
		       (stored->function ? 0 : object->functions[number].start);
	return dict_add_named_frame(reader->dict, frame);
}

int64_t name_reader_frame(void *data, const struct stored_frame *stored)
{
	struct name_reader *reader = data;
	int64_t id = find_frame(reader, stored);

	if (id != -EBADMSG || !reader->tolerates_damage)
		return id;
	reader->met_damage = true;
	return FRAME_UNKNOWN;
}
