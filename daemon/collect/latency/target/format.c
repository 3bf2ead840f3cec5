#include "daemon/collect/latency/target/format.h"

#include <ctype.h>

#include "lib/text.h"

#define LINE_MAX_SIZE 512
#define RECORD_HEADER_SIZE 8
#define RECORD_MAX_SIZE 8192 /* The kernel's PERF_MAX_TRACE_SIZE. */

static bool is_name_char(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

static enum field_kind kind_of(const char *type, bool is_array, uint64_t size, bool is_signed)
{
	bool is_text = skip_prefix(type, "char") || skip_prefix(type, "const char");

	if (skip_prefix(type, "__data_loc"))
		return strstr(type, "char") && size == 4 ? FIELD_DATA_LOC : FIELD_NONE;
	if (skip_prefix(type, "__rel_loc"))
		return FIELD_NONE;
	if (is_array)
		return is_text && !strchr(type, '*') ? FIELD_CHARS : FIELD_NONE;
	if (size != 1 && size != 2 && size != 4 && size != 8)
		return FIELD_NONE;
	return is_signed ? FIELD_SIGNED : FIELD_UNSIGNED;
}

/* Takes "TYPE NAME[N];\toffset:N;\tsize:N;\tsigned:N;", and overwrites parts of it. */
static bool parse_field(char *line, struct event_field *field)
{
	char *end = strchr(line, ';'), *name;
	uint64_t offset, size;
	bool is_array, is_signed;

	if (!end || end == line)
		return false;
	offset = number_after(end, "offset:");
	size = number_after(end, "size:");
	is_signed = number_after(end, "signed:") == 1;
	if (offset < RECORD_HEADER_SIZE || size > RECORD_MAX_SIZE ||
	    offset > RECORD_MAX_SIZE - size)
		return false;
	is_array = end[-1] == ']';
	*end = '\0';
	if (is_array && !(end = strchr(line, '[')))
		return false;
	*end = '\0';
	for (name = end; name > line && is_name_char(name[-1]);)
		name--;
	if (name == end || name == line || end - name >= FIELD_NAME_SIZE)
		return false;

	*field = (struct event_field){ .location = { (uint16_t)offset, (uint8_t)MIN(size, 255),
						     FIELD_NONE } };
	memcpy(field->name, name, (size_t)(end - name));
	*name = '\0';
	field->location.kind = kind_of(line, is_array, size, is_signed);
	field->is_pointer = strchr(line, '*') != NULL;
	field->is_device = skip_prefix(line, "dev_t ") != NULL;
	return true;
}

static bool printed_negated(const char *print, const char *name)
{
	char wanted[FIELD_NAME_SIZE + 16];
	int length = snprintf(wanted, sizeof(wanted), ", -REC->%s", name);

	for (const char *at = print; (at = strstr(at, wanted)); at++)
		if (!is_name_char(at[length]))
			return true;
	return false;
}

int format_parse(const char *text, struct event_format *ret)
{
	const char *print = strstr(text, "\nprint fmt:");
	uint64_t id = number_after(text, "\nID:");

	if (!id || id > INT32_MAX)
		return -EBADMSG;
	ret->id = (uint32_t)id;
	ret->count = 0;
	for (const char *at = text; (at = strstr(at, "\n\tfield:")) && (!print || at < print);) {
		struct event_field *field = &ret->field[ret->count];
		char line[LINE_MAX_SIZE];

		at += strlen("\n\tfield:");
		snprintf(line, sizeof(line), "%.*s", (int)MIN(strcspn(at, "\n"), sizeof(line)), at);
		if (!parse_field(line, field))
			continue;
		field->negated = print && printed_negated(print, field->name);
		if (++ret->count == FORMAT_FIELDS_MAX)
			break;
	}
	return 0;
}

const struct event_field *format_field(const struct event_format *format, const char *name)
{
	for (size_t i = 0; i < format->count; i++)
		if (streq(format->field[i].name, name))
			return &format->field[i];
	return NULL;
}
