/* Any text, as a tracepoint's format and as a SPEC, is refused or gives something within bounds. */
#include <assert.h>

#include "daemon/collect/latency/target/format.h"
#include "daemon/collect/latency/target/spec.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_format(const char *text)
{
	struct event_format format;

	if (format_parse(text, &format) < 0)
		return;
	assert(format.id && format.count <= FORMAT_FIELDS_MAX);
	for (size_t i = 0; i < format.count; i++) {
		const struct event_field *field = &format.field[i];

		assert(field->name[0] && format_field(&format, field->name));
		assert(field->location.offset >= 8 &&
		       field->location.offset + field->location.size <= 8192);
		if (field->location.kind == FIELD_SIGNED || field->location.kind == FIELD_UNSIGNED)
			assert(field->location.size && field->location.size <= 8);
	}
}

static void check_spec(const char *text)
{
	struct error error = { 0 };
	struct spec spec;

	if (spec_parse(text, &spec, &error) < 0) {
		assert(error.message[0] && !strchr(error.message, '\n'));
		return;
	}
	assert(*spec.item && has_suffix(text, spec.text));
	assert(spec.is_glob || (strlen(spec.name) < PROBE_NAME_SIZE && !strchr(spec.name, ';')));
	/* These become parts of a path. */
	assert(!strpbrk(spec.system, "/.") && !strpbrk(spec.exit_item, "/."));
	if (spec.kind != SPEC_USER_FUNCTION)
		assert(!strchr(spec.item, '/'));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__autofree char *text = strndup((const char *)data, size);

	if (text) {
		check_format(text);
		check_spec(text);
	}
	return 0;
}
