#include "daemon/config/file.h"

#include <ctype.h>
#include <ini.h>

#include "daemon/config/keys.h"
#include "lib/file.h"
#include "lib/vec.h"

#define MAX_FILE_SIZE MIB

struct setting {
	const struct key *key;
	size_t line;
	char value[INI_MAX_LINE];
};

struct parser {
	const char *path, *cursor;
	size_t line;
	VEC(struct setting) settings;
	struct error *error;
	int result;
};

/* Puts the place in front of the message that is already set. */
static int fail_at(struct parser *parser, size_t line)
{
	parser->result = error_set(parser->error, -EINVAL, "%s:%zu: %s", parser->path, line,
				   parser->error->message);
	return parser->result;
}

/* The length of a blank at `text`: a no-break space or a byte order mark counts as one. */
static size_t blank_length(const char *text)
{
	if (skip_prefix(text, "\xc2\xa0"))
		return 2;
	return skip_prefix(text, "\xef\xbb\xbf") ? 3 : isblank((uint8_t)*text) != 0;
}

/* Gives inih the next line without indentation, which would continue the last, or comment. */
static char *next_line(char *line, int size, void *data)
{
	struct parser *parser = data;
	const char *at = parser->cursor, *end = at + strcspn(at, "\r\n");
	size_t length = 0;
	bool quoted = false;

	if (!*at || parser->result < 0)
		return NULL;
	parser->line++;
	parser->cursor = end + (skip_prefix(end, "\r\n") ? 2 : *end != '\0');
	while (at < end) {
		size_t blank = blank_length(at);
		bool after_blank = !length || line[length - 1] == ' ';

		quoted ^= *at == '"';
		if ((*at == '#' || *at == ';') && after_blank && !quoted)
			break;
		if (length + 2 >= (size_t)size) {
			error_format(
				parser->error,
				"the line is over %d bytes long; a list may be split by repeating its key",
				size - 2);
			fail_at(parser, parser->line);
			return NULL;
		}
		if (!blank || !after_blank || quoted)
			line[length++] = (char)(blank ? ' ' : *at);
		at += MAX(blank, 1);
	}
	line[length] = '\0';
	/* inih would pass over it in silence. */
	at = *line == '[' ? strchr(line, ']') : NULL;
	if (at && at[1 + strspn(at + 1, " ")] && !strchr("#;", at[1])) {
		error_format(parser->error, "a section's heading must have its line to itself");
		fail_at(parser, parser->line);
		return NULL;
	}
	return line;
}

static int note_setting(struct parser *parser, const char *section, const char *name,
			const char *value)
{
	struct setting setting = { .line = parser->line };
	size_t length = strlen(value);
	int r = key_find(section, name, &setting.key, parser->error);

	if (r < 0)
		return r;
	if (length >= 2 && strchr("\"'", value[0]) && value[length - 1] == value[0]) {
		value++;
		length -= 2;
	}
	snprintf(setting.value, sizeof(setting.value), "%.*s", (int)length, value);
	if (setting.key->type == KEY_PATH && setting.value[0] != '/')
		return error_set(parser->error, -EINVAL, "%s: '%s' is not an absolute path",
				 setting.key->name, setting.value);
	vec_foreach(earlier, &parser->settings)
		if (earlier->key == setting.key && setting.key->type != KEY_LIST &&
		    !streq(earlier->value, setting.value))
			return error_set(parser->error, -EINVAL,
					 "%s has another value on line %zu; remove one of them",
					 setting.key->name, earlier->line);
	if (vec_push(&parser->settings, setting) < 0)
		return error_set(parser->error, -ENOMEM, "out of memory");
	return 0;
}

static int on_setting(void *data, const char *section, const char *name, const char *value)
{
	struct parser *parser = data;

	if (note_setting(parser, section, name, value) < 0)
		fail_at(parser, parser->line);
	return 1;
}

static int apply_settings(struct parser *parser, struct config *config)
{
	config_defaults(config);
	/* The preset goes first wherever it stands, so that other keys override it. */
	vec_foreach(setting, &parser->settings)
		if (setting->key->offset == offsetof(struct config, preset))
			key_set(setting->key, config, setting->value, NULL);
	if (config->preset == PRESET_SMALL)
		config_apply_small_preset(config);

	vec_foreach(setting, &parser->settings)
		if (setting->key->type == KEY_LIST)
			memset((char *)config + setting->key->offset, 0, setting->key->size);
	vec_foreach(setting, &parser->settings) {
		if (key_set(setting->key, config, setting->value, parser->error) == 0)
			continue;
		error_format(parser->error, "%s: %s", setting->key->name, parser->error->message);
		return fail_at(parser, setting->line);
	}
	return 0;
}

int config_load(const char *path, bool must_exist, struct config *config, struct error *error)
{
	struct parser parser = { .path = path, .error = error };
	__autofree char *text = NULL;
	size_t size = 0;
	int r = file_read(path, MAX_FILE_SIZE, &text, &size), bad_line;

	if (r < 0 && (must_exist || r != -ENOENT))
		return error_set(error, r, "cannot read %s: %s", path, strerror(-r));
	parser.cursor = text ?: "";
	if (strlen(parser.cursor) != size)
		return error_set(error, -EINVAL,
				 "%s:1: the file holds NUL bytes, as UTF-16 does; save it as UTF-8",
				 path);
	bad_line = ini_parse_stream(next_line, &parser, on_setting, &parser);
	if (bad_line) {
		error_format(error, "expected 'key = value' or '[section]'; comments start with #");
		fail_at(&parser, (size_t)MAX(bad_line, 1));
	}
	if (parser.result == 0)
		apply_settings(&parser, config);
	vec_free(&parser.settings);
	return parser.result;
}
