/* Reads the configuration file. inih parses it, from lines tidied of what editors leave in them. */
#include "daemon/config/config.h"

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

void config_defaults(struct config *config)
{
	*config = (struct config){
		.socket = "/run/profd/profd.sock",
		.state_dir = "/var/lib/profd",
		.group = "profd",
		.interval = 10 * NS_PER_SEC,
		.memory = 64 * MIB,
		.store = 512 * MIB,
		.retention = 14 * NS_PER_DAY,
		.budget = 1,
		.cpu = { .enabled = true, .frequency = 99, .unwind = true, .run_frequency = 4999 },
		.waits = { .enabled = true, .frequency = 9 },
		.locks = { .enabled = true, .instances = 256 },
		.latency = { .enabled = true, .defaults = true, .slowest = 8 },
		.cgroups = { .enabled = true, .resctrl_root = "/sys/fs/resctrl" },
		.symbols = { .debug_dirs = "/usr/lib/debug", .timeout = 20 * NS_PER_SEC },
		.query = { .timeout = NS_PER_MIN },
	};
}

static void apply_small_preset(struct config *config)
{
	config->memory = 20 * MIB;
	config->store = 64 * MIB;
	config->interval = 30 * NS_PER_SEC;
	config->write_interval = 10 * NS_PER_MIN;
	config->cpu.frequency = 19;
	config->waits.frequency = 2;
	config->locks.instances = 32;
	config->latency.slowest = 3;
}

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
		apply_small_preset(config);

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

static int parse(const char *path, const char *text, size_t size, struct config *config,
		 struct error *error)
{
	struct parser parser = { .path = path, .cursor = text, .error = error };
	int bad_line;

	if (strlen(text) != size)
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

int config_load(const char *path, bool must_exist, const struct config_override *overrides,
		size_t override_count, struct config *ret, struct error *error)
{
	__autofree struct config *config = malloc(sizeof(*config));
	__autofree char *text = NULL;
	size_t size = 0;
	int r = config ? file_read(path, MAX_FILE_SIZE, &text, &size) : -ENOMEM;

	if (r < 0 && (must_exist || r != -ENOENT))
		return error_set(error, r, "cannot read %s: %s", path, strerror(-r));
	r = parse(path, text ? text : "", size, config, error);
	if (r < 0)
		return r;
	for (size_t i = 0; i < override_count; i++) {
		const struct config_override *it = &overrides[i];
		const struct key *key = NULL;

		r = key_find(it->section, it->key, &key, error);
		if (r == 0)
			r = key_set(key, config, it->value, error);
		if (r < 0)
			return error_set(error, r, "%s: %s", it->flag, error->message);
	}
	*ret = *config;
	return 0;
}

bool config_keep_fixed(const struct config *running, struct config *fresh, char *names, size_t size)
{
	names[0] = '\0';
	for (const struct key *key = config_keys; key < config_keys + config_key_count; key++) {
		const char *old = (const char *)running + key->offset;
		char *field = (char *)fresh + key->offset;
		size_t used = strlen(names);

		if (!key->fixed || memcmp(old, field, key->size) == 0)
			continue;
		memcpy(field, old, key->size);
		snprintf(names + used, size - used, "%s[%s] %s", used ? ", " : "", key->section,
			 key->name);
	}
	fresh->no_collect = running->no_collect;
	return names[0];
}
