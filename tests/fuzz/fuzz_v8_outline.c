/* Any text can be outlined as JavaScript, and each class's name lies within it. */
#include "daemon/symbols/runtimes/v8/outline.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__cleanup(outline_free) struct outline outline = { 0 };
	__autofree uint8_t *text = calloc(size + 1, 1);

	if (!text || outline_parse(memcpy(text, data, size), (uint32_t)size, &outline) < 0)
		return 0;
	for (uint32_t position = 0; position <= size; position++) {
		struct class_name name = outline_class(&outline, position);

		if (name.start + name.length > size || outline_line(&outline, position) > size + 1)
			abort();
	}
	return 0;
}
