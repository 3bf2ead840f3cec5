#include "daemon/symbols/runtimes/confined/runtime.h"

#include "lib/text.h"

/* Returns what follows the text and its NUL. */
static char *put_text(char *out, const char *text, bool is_path)
{
	stpcpy(out, text);
	if (!is_path)
		text_remove_addresses(out);
	return strchr(out, '\0') + 1;
}

void answer_add(struct reader_answer *answer, const char *name, const char *file, uint32_t line)
{
	size_t size = sizeof(line) + strlen(name) + 1 + strlen(file) + 1;
	char *out = answer->frames + answer->size;

	if (size > sizeof(answer->frames) - answer->size)
		return;
	out = mempcpy(out, &line, sizeof(line));
	out = put_text(put_text(out, name, false), file, file[0] == '/');
	answer->size = (uint32_t)(out - answer->frames);
}

bool build_refuse(struct runtime_build *build, const char *reason)
{
	snprintf(build->unsupported, sizeof(build->unsupported), "%s", reason);
	return true;
}

static void add_extent(struct runtime_build *build, struct extent extent, const char *name)
{
	struct runtime_part *part = &build->parts[build->part_count];

	for (const struct runtime_part *known = build->parts; known < part; known++)
		if (known->start == extent.start)
			return;
	if (!extent.end || build->part_count == BUILD_PARTS_MAX)
		return;
	*part = (struct runtime_part){ .start = extent.start, .end = extent.end };
	snprintf(part->name, sizeof(part->name), "%s", name);
	build->part_count++;
}

void build_add_part(struct runtime_build *build, const struct image *image, uint64_t address,
		    const char *name)
{
	struct extent function = image_function(image, address), hot;

	if (!address || !function.end)
		return;
	add_extent(build, function, name);
	hot = image_hot_part(image, function);
	add_extent(build, hot.end ? hot : image_cold_part(image, function), name);
}
