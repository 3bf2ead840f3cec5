#include "lib/dict.h"

#include <inttypes.h>
#include <stdarg.h>

#include "lib/text.h"

static uint32_t checked(struct dict *dict, int64_t id)
{
	if (id >= 0)
		return (uint32_t)id;
	dict->failed = true;
	return 0;
}

struct dict *dict_new(void)
{
	static const char *const pseudo_frames[] = {
		[FRAME_UNKNOWN] = "[unknown]",
		[FRAME_TRUNCATED] = "[truncated]",
		[FRAME_OTHER] = "[other]",
	};
	__cleanup(dict_freep) struct dict *dict = calloc(1, sizeof(*dict));
	uint32_t unknown;

	if (!dict)
		return NULL;
	dict_add_string(dict, "");
	dict_add_stack(dict, NULL, 0);
	dict_add_labels(dict, &(struct labels){ 0 });
	unknown = dict_add_string(dict, pseudo_frames[FRAME_UNKNOWN]);
	dict_add_object(dict, &(struct object){ .key = unknown, .name = unknown });
	for (size_t i = 0; i < ARRAY_SIZE(pseudo_frames); i++) {
		struct frame frame = { .symbol = dict_add_string(dict, pseudo_frames[i]),
				       .offset = i,
				       .start = i };

		dict_add_frame(dict, &frame);
	}
	return dict->failed ? NULL : TAKE(dict);
}

void dict_free(struct dict *dict)
{
	if (!dict)
		return;
	intern_free(&dict->strings);
	intern_free(&dict->stacks);
	intern_free(&dict->label_sets);
	intern_free(&dict->object_keys);
	intern_free(&dict->frame_keys);
	vec_free(&dict->objects);
	vec_free(&dict->frames);
	free(dict);
}

size_t dict_bytes(const struct dict *dict)
{
	return intern_bytes(&dict->strings) + intern_bytes(&dict->stacks) +
	       intern_bytes(&dict->label_sets) + intern_bytes(&dict->object_keys) +
	       intern_bytes(&dict->frame_keys) + dict->objects.capacity * sizeof(struct object) +
	       dict->frames.capacity * sizeof(struct frame);
}

uint32_t dict_add_field(struct dict *dict, const char *text, size_t size)
{
	__autofree char *clean = NULL;
	size_t length = strnlen(text, size);

	if (text_is_clean(text, length))
		return checked(dict, intern_add(&dict->strings, text, length));
	clean = text_clean(text, length);
	return checked(dict, clean ? intern_add(&dict->strings, clean, strlen(clean)) : -ENOMEM);
}

uint32_t dict_add_string(struct dict *dict, const char *text)
{
	return dict_add_field(dict, text, strlen(text));
}

uint32_t dict_add_format(struct dict *dict, const char *format, ...)
{
	va_list arguments;
	uint32_t id;
	char *text;
	int length;

	va_start(arguments, format);
	length = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (length < 0)
		return checked(dict, -ENOMEM);
	id = dict_add_string(dict, text);
	free(text);
	return id;
}

uint32_t dict_add_object(struct dict *dict, const struct object *object)
{
	struct object copy = *object; /* It may be one of ours, which are about to move. */
	int64_t id = vec_reserve(&dict->objects, 1);

	if (id == 0)
		id = intern_add(&dict->object_keys, &copy.key, sizeof(copy.key));
	if (id == (int64_t)dict->objects.count)
		dict->objects.items[dict->objects.count++] = copy;
	return checked(dict, id);
}

uint32_t dict_add_frame(struct dict *dict, const struct frame *frame)
{
	struct frame copy = *frame;
	uint32_t key[] = { copy.object, (uint32_t)copy.offset, (uint32_t)(copy.offset >> 32) };
	int64_t id = vec_reserve(&dict->frames, 1);

	if (id == 0)
		id = intern_add(&dict->frame_keys, key, sizeof(key));
	if (id == (int64_t)dict->frames.count)
		dict->frames.items[dict->frames.count++] = copy;
	return checked(dict, id);
}

uint32_t dict_add_named_frame(struct dict *dict, struct frame frame)
{
	uint32_t id = dict_add_frame(dict, &frame);
	struct object variant;

	if (dict->failed || !frame.symbol || dict_frame(dict, id)->symbol == frame.symbol)
		return id;
	if (!dict_frame(dict, id)->symbol) {
		*dict_frame(dict, id) = frame;
		return id;
	}
	variant = *dict_object(dict, frame.object);
	variant.key =
		dict_add_format(dict, "%.256s#%u", dict_string(dict, variant.key), frame.symbol);
	frame.object = dict_add_object(dict, &variant);
	return dict_add_frame(dict, &frame);
}

uint32_t dict_add_stack(struct dict *dict, const uint32_t *frames, size_t depth)
{
	return checked(dict, intern_add(&dict->stacks, frames, depth * sizeof(*frames)));
}

uint32_t dict_add_labels(struct dict *dict, const struct labels *labels)
{
	return checked(dict, intern_add(&dict->label_sets, labels, sizeof(*labels)));
}

uint32_t dict_frame_name(struct dict *dict, uint32_t frame)
{
	const struct frame *it = dict_frame(dict, frame);
	const char *dso = dict_string(dict, dict_object(dict, it->object)->name);
	size_t length = strlen(dso);

	if (it->symbol)
		return it->symbol;
	if (length >= 2 && dso[0] == '[' && dso[length - 1] == ']') {
		dso++;
		length -= 2;
	}
	return dict_add_format(dict, "[%.*s+0x%" PRIx64 "]", (int)length, dso, it->offset);
}
