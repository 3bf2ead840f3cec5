#include "daemon/config/keys.h"

#include <ctype.h>
#include <inttypes.h>

#include "lib/measures.h"
#include "lib/text.h"
#include "lib/units.h"

#define FIELD(field) offsetof(struct config, field), sizeof(((struct config *)0)->field)
#define MAIN(name) MAIN_SECTION, #name, FIELD(name)
#define IN(section, name)                                                                          \
#section, #name, FIELD(section.name) /* NOLINT(bugprone-macro-parentheses) */
#define RANGE(low, high) .least = (low), .most = (high)
#define MAX_ENTRIES (1 << 22)

static const struct key keys[] = {
	{ MAIN(preset), KEY_CHOICE, .fixed = true, .choices = { "default", "small" } },
	{ MAIN(socket), KEY_PATH, .fixed = true },
	{ MAIN(state_dir), KEY_PATH, .fixed = true },
	{ MAIN(only_cgroup), KEY_PATH, .fixed = true },
	{ MAIN(group), KEY_TEXT, .fixed = true },
	{ MAIN(interval), KEY_DURATION, RANGE(100 * NS_PER_MS, NS_PER_HOUR) },
	{ MAIN(memory), KEY_SIZE, .fixed = true, RANGE(20 * MIB, 16 * GIB) },
	{ MAIN(store), KEY_SIZE, RANGE(MIB, 1024 * GIB) },
	{ MAIN(retention), KEY_DURATION, RANGE(NS_PER_SEC, 3650 * NS_PER_DAY) },
	{ MAIN(write_interval), KEY_DURATION, RANGE(0, NS_PER_HOUR) },
	{ MAIN(idle_write_interval), KEY_DURATION, RANGE(0, NS_PER_HOUR) },
	{ MAIN(budget), KEY_PERCENT, RANGE(0, 100) },
	{ IN(cpu, enabled), KEY_BOOL, .fixed = true },
	{ IN(cpu, frequency), KEY_RATE, RANGE(1, CONFIG_MAX_FREQUENCY) },
	{ IN(cpu, idle_frequency), KEY_RATE, RANGE(0, CONFIG_MAX_FREQUENCY) },
	{ IN(cpu, event), KEY_CHOICE, .choices = { "cpu-clock", "cycles" } },
	{ IN(cpu, unwind), KEY_BOOL, .fixed = false },
	{ IN(cpu, run_frequency), KEY_RATE, RANGE(1, CONFIG_MAX_FREQUENCY) },
	{ IN(cpu, entries), KEY_NUMBER, .fixed = true, RANGE(0, MAX_ENTRIES) },
	{ IN(waits, enabled), KEY_BOOL, .fixed = true },
	{ IN(waits, frequency), KEY_RATE, RANGE(1, 200) },
	{ IN(blockers, enabled), KEY_BOOL, .fixed = true },
	{ IN(locks, enabled), KEY_BOOL, .fixed = true },
	{ IN(locks, instances), KEY_NUMBER, RANGE(0, 65536) },
	{ IN(locks, entries), KEY_NUMBER, .fixed = true, RANGE(0, MAX_ENTRIES) },
	{ IN(event, enabled), KEY_BOOL, .fixed = true },
	{ "memory", "enabled", FIELD(growth.enabled), KEY_BOOL, .fixed = true },
	{ IN(runtimes, enabled), KEY_BOOL, .fixed = true },
	{ IN(latency, enabled), KEY_BOOL, .fixed = true },
	{ IN(latency, defaults), KEY_BOOL, .fixed = false },
	{ IN(latency, probes), KEY_LIST, .fixed = false },
	{ IN(latency, skip), KEY_LIST, .fixed = false },
	{ IN(latency, slowest), KEY_NUMBER, .fixed = true, RANGE(0, 64) },
	{ IN(latency, entries), KEY_NUMBER, .fixed = true, RANGE(0, MAX_ENTRIES) },
	{ IN(cgroups, enabled), KEY_BOOL, .fixed = false },
	{ IN(cgroups, resctrl), KEY_LIST, .fixed = false },
	{ IN(cgroups, resctrl_root), KEY_PATH, .fixed = true },
	{ IN(incidents, enabled), KEY_BOOL, .fixed = true },
	{ IN(incidents, warm_up), KEY_DURATION, .fixed = true, RANGE(3 * NS_PER_SEC, NS_PER_HOUR) },
	{ IN(incidents, min_duration), KEY_DURATION, .fixed = true,
	  RANGE(NS_PER_SEC, NS_PER_HOUR) },
	{ IN(incidents, mute), KEY_LIST, .fixed = false },
	{ IN(incidents, mute_kinds), KEY_LIST, .words = INCIDENT_KINDS },
	{ IN(incidents, boost), KEY_BOOL, .fixed = false },
	{ IN(incidents, keep), KEY_PERCENT, RANGE(0, 100) },
	{ IN(machine, enabled), KEY_BOOL, .fixed = true },
	{ IN(machine_events, enabled), KEY_BOOL, .fixed = true },
	{ IN(machine_events, kernel_log), KEY_BOOL, .fixed = true },
	{ IN(processes, enabled), KEY_BOOL, .fixed = true },
	{ IN(symbols, debug_dirs), KEY_LIST, .fixed = true },
	{ IN(symbols, timeout), KEY_DURATION, .fixed = true, RANGE(100 * NS_PER_MS, NS_PER_HOUR) },
	{ IN(query, memory), KEY_SIZE, .fixed = true, RANGE(0, 1024 * GIB) },
	{ IN(query, timeout), KEY_DURATION, .fixed = true, RANGE(NS_PER_MS, NS_PER_DAY) },
};

static void normalise(char *out, size_t size, const char *name)
{
	size_t length = 0;

	for (name += strspn(name, " \t"); *name && length + 1 < size; name++)
		out[length++] = (char)(strchr("- \t", *name) ? '_' : tolower((uint8_t)*name));
	while (length && out[length - 1] == '_')
		length--;
	out[length] = '\0';
}

int key_find(const char *section, const char *name, const struct key **ret, struct error *error)
{
	char wanted_section[64], wanted[64];
	struct nearest sections = { .typed = wanted_section }, names = { .typed = wanted };
	const struct key *elsewhere = NULL;

	normalise(wanted_section, sizeof(wanted_section), *section ? section : MAIN_SECTION);
	normalise(wanted, sizeof(wanted), name);
	/* The keys behind --frequency and --event may stand with the other flags' keys. */
	if (streq(wanted_section, MAIN_SECTION) &&
	    (streq(wanted, "frequency") || streq(wanted, "event")))
		snprintf(wanted_section, sizeof(wanted_section), "cpu");

	for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
		bool here = streq(key->section, wanted_section), same = streq(key->name, wanted);

		if (here && same) {
			*ret = key;
			return 0;
		}
		nearest_offer(&sections, key->section);
		if (here)
			nearest_offer(&names, key->name);
		if (same && !elsewhere)
			elsewhere = key;
	}
	if (!sections.best)
		return error_set(error, -EINVAL, "unknown section [%s]; see profd.conf(5)",
				 section);
	if (sections.distance)
		return error_set(error, -EINVAL, "unknown section [%s]; did you mean [%s]?",
				 section, sections.best);
	if (elsewhere)
		return error_set(error, -EINVAL, "'%s' is not a key of [%s]; put it under [%s]",
				 name, wanted_section, elsewhere->section);
	if (names.best)
		return error_set(error, -EINVAL, "unknown key '%s'; did you mean '%s'?", name,
				 names.best);
	return error_set(error, -EINVAL, "unknown key '%s' in [%s]; see profd.conf(5)", name,
			 wanted_section);
}

static int set_bool(bool *field, const char *value, struct error *error)
{
	static const char *const words[] = { "no", "yes", "false", "true", "off", "on", "0", "1" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (strcasecmp(value, words[i]) == 0) {
			*field = i % 2;
			return 0;
		}
	}
	return error_set(error, -EINVAL, "'%s' is neither yes nor no", value);
}

static int set_choice(const struct key *key, uint32_t *field, const char *value,
		      struct error *error)
{
	char typed[64], choice[64];

	normalise(typed, sizeof(typed), value);
	for (uint32_t i = 0; key->choices[i]; i++) {
		normalise(choice, sizeof(choice), key->choices[i]);
		if (streq(typed, choice)) {
			*field = i;
			return 0;
		}
	}
	return error_set(error, -EINVAL, "'%s' is not known; use %s or %s", value, key->choices[0],
			 key->choices[1]);
}

/* Copies a value without its unit, if it ends in that. */
static void drop_unit(char *out, size_t size, const char *value, const char *unit)
{
	size_t length = strlen(value), tail = strlen(unit);

	if (length > tail && strcasecmp(value + length - tail, unit) == 0)
		length -= tail;
	while (length && isblank((uint8_t)value[length - 1]))
		length--;
	snprintf(out, size, "%.*s", (int)length, value);
}

static int set_number(const struct key *key, uint32_t *field, const char *value,
		      struct error *error)
{
	const char *unit = key->type == KEY_RATE ? "Hz" : "";
	uint64_t number = 0;
	char digits[256];
	int r;

	drop_unit(digits, sizeof(digits), value, unit);
	r = parse_u64(digits + (digits[0] == '+'), &number);
	if (r == -EINVAL)
		return error_set(error, r, "'%s' is not a whole number; use digits alone", value);
	if (r < 0 || number < key->least || number > key->most)
		return error_set(error, -EINVAL,
				 "%s is out of range; use %" PRIu64 " to %" PRIu64 "%s%s", value,
				 key->least, key->most, *unit ? " " : "", unit);
	*field = (uint32_t)number;
	return 0;
}

static int set_percent(double *field, const char *value, struct error *error)
{
	char digits[256], *end;
	double number;

	drop_unit(digits, sizeof(digits), strcasecmp(value, "off") ? value : "0", "%");
	number = strtod(digits, &end);
	if (*end || digits[strspn(digits, "0123456789.")] || end == digits || number > 100)
		return error_set(error, -EINVAL,
				 "'%s' is not a percentage; use one such as 0.5%%, or off", value);
	*field = number;
	return 0;
}

/* A duration or a size: both are 64 bits wide. */
static int set_amount(const struct key *key, void *field, const char *value, struct error *error)
{
	bool is_size = key->type == KEY_SIZE;
	struct figure (*format)(uint64_t) = is_size ? format_size : format_duration;
	uint64_t amount = 0;
	int r = is_size ? parse_size(value, &amount) : parse_duration(value, (int64_t *)&amount);

	/* To systemd this is months, and to take it for minutes would remove all history. */
	if (r == 0 && key->offset == offsetof(struct config, retention) && has_suffix(value, "M"))
		return error_set(
			error, -EINVAL,
			"'%s' could be minutes or months; use min or d, such as 30min or 90d",
			value);
	if (r == -EINVAL)
		return error_set(
			error, r, "'%s' is not a %s", value,
			is_size ? "size; use one such as 512M or 2G"
				: "duration; use a number and a unit, such as 10s, 5m or 14d");
	if (r < 0 || amount < key->least || amount > key->most)
		return error_set(error, -EINVAL, "%s is out of range; use %s to %s", value,
				 format(key->least).text, format(key->most).text);
	memcpy(field, &amount, sizeof(amount));
	return 0;
}

static bool is_one_of(const char *words, const char *word, size_t length)
{
	for (size_t size; *words; words += size + strspn(words + size, " ")) {
		size = strcspn(words, " ");
		if (size == length && memcmp(words, word, length) == 0)
			return true;
	}
	return false;
}

static int add_words(const struct key *key, char *list, const char *value, struct error *error)
{
	static const char separators[] = " \t,";

	while (*(value += strspn(value, separators))) {
		size_t length = strcspn(value, separators), used = strlen(list);

		/* A pair's SPEC has lists of its own. */
		if (memmem(value, length, "pair:", strlen("pair:")))
			for (length = strcspn(value, " \t"); value[length - 1] == ',';)
				length--;
		if (key->words && !is_one_of(key->words, value, length))
			return error_set(error, -EINVAL, "'%.*s' is not known; use any of: %s",
					 (int)length, value, key->words);
		if (used + length + 2 > key->size)
			return error_set(error, -EINVAL, "the list is longer than %zu bytes",
					 key->size - 1);
		snprintf(list + used, key->size - used, "%s%.*s", used ? " " : "", (int)length,
			 value);
		value += length;
	}
	return 0;
}

int key_set(const struct key *key, struct config *config, const char *value, struct error *error)
{
	void *field = (char *)config + key->offset;

	if (!*value && key->type != KEY_LIST)
		return error_set(error, -EINVAL, "the value is missing");
	switch (key->type) {
	case KEY_BOOL:
		return set_bool(field, value, error);
	case KEY_NUMBER:
	case KEY_RATE:
		return set_number(key, field, value, error);
	case KEY_PERCENT:
		return set_percent(field, value, error);
	case KEY_DURATION:
	case KEY_SIZE:
		return set_amount(key, field, value, error);
	case KEY_CHOICE:
		return set_choice(key, field, value, error);
	case KEY_LIST:
		return add_words(key, field, value, error);
	case KEY_TEXT:
	case KEY_PATH:
		break;
	}
	if (strlen(value) >= key->size)
		return error_set(error, -EINVAL, "it is longer than %zu bytes", key->size - 1);
	strncpy(field, value, key->size);
	return 0;
}

bool config_keep_fixed(const struct config *running, struct config *fresh, char *names, size_t size)
{
	names[0] = '\0';
	for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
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

struct scale {
	uint64_t factor;
	const char *unit;
};

/* Prints a duration or a size in the largest unit that keeps it exact. */
static void print_amount(FILE *stream, uint64_t amount, bool is_size)
{
	static const struct scale durations[] = {
		{ NS_PER_DAY, "d" }, { NS_PER_HOUR, "h" }, { NS_PER_MIN, "m" },
		{ NS_PER_SEC, "s" }, { NS_PER_MS, "ms" },  { 1, "ns" },
	};
	static const struct scale sizes[] = { { GIB, "G" }, { MIB, "M" }, { KIB, "K" }, { 1, "" } };
	const struct scale *scale = is_size ? sizes : durations;

	while (amount % scale->factor)
		scale++;
	fprintf(stream, "%" PRIu64 "%s\n", amount / scale->factor, amount ? scale->unit : "");
}

void config_print(const struct config *config, FILE *stream)
{
	fputs("# The configuration is valid. These are the values in force.\n", stream);
	for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
		const void *field = (const char *)config + key->offset;

		if (key == keys || !streq(key->section, key[-1].section))
			fprintf(stream, "\n[%s]\n", key->section);
		if ((key->type == KEY_PATH || key->type == KEY_LIST) && !*(const char *)field)
			continue;
		fprintf(stream, "%s = ", key->name);
		if (key->type == KEY_BOOL)
			fprintf(stream, "%s\n", *(const bool *)field ? "yes" : "no");
		else if (key->type == KEY_NUMBER || key->type == KEY_RATE)
			fprintf(stream, "%" PRIu32 "\n", *(const uint32_t *)field);
		else if (key->type == KEY_PERCENT)
			fprintf(stream, "%g%%\n", *(const double *)field);
		else if (key->type == KEY_DURATION || key->type == KEY_SIZE)
			print_amount(stream, *(const uint64_t *)field, key->type == KEY_SIZE);
		else if (key->type == KEY_CHOICE)
			fprintf(stream, "%s\n", key->choices[*(const uint32_t *)field]);
		else
			fprintf(stream, "%s\n", (const char *)field);
	}
}
