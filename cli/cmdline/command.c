/* Finds commands, and reads the values of their options. */
#include "cli/cmdline/command.h"

#include <inttypes.h>

const struct command *command_find(command_list commands, const char *name)
{
	while (*commands && !streq((*commands)->name, name))
		commands++;
	return *commands;
}

struct grammar command_grammar(const struct command *command)
{
	return (struct grammar){
		.command = command->name,
		.own = command->options,
		.groups = command->groups | OPTIONS_ALWAYS,
		.stop_at_operand = command->stop_at_operand,
	};
}

const char *cli_value(const struct cli *cli, const char *name)
{
	const char *value = NULL;

	vec_foreach(option, &cli->arguments.options)
		if (streq(option->spec->name, name))
			value = option->value;
	return value;
}

bool cli_flag(const struct cli *cli, const char *name)
{
	return cli_value(cli, name);
}

int cli_number(const struct cli *cli, const char *name, uint64_t least, uint64_t most,
	       uint64_t *value, struct error *error)
{
	const char *text = cli_value(cli, name);
	uint64_t number;

	if (!text)
		return 0;
	if (parse_u64(text, &number) < 0 || number < least || number > most)
		return error_set(error, -EINVAL,
				 "--%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%.64s'",
				 name, least, most, text);
	*value = number;
	return 0;
}

int cli_duration(const struct cli *cli, const char *name, int64_t *value_ns, struct error *error)
{
	const char *text = cli_value(cli, name);

	if (text && parse_duration(text, value_ns) < 0)
		return error_set(
			error, -EINVAL,
			"--%s takes a duration with its unit, such as 100ms, 10m or 1d, not '%.64s'",
			name, text);
	return 0;
}

int cli_percent(const struct cli *cli, const char *name, double *value, struct error *error)
{
	const char *text = cli_value(cli, name);
	double percent;
	char *end;

	if (!text)
		return 0;
	percent = strtod(text, &end);
	if (end == text || (*end && !streq(end, "%")) || !(percent >= 0 && percent <= 100))
		return error_set(error, -EINVAL,
				 "--%s takes a percentage from 0 to 100, not '%.64s'", name, text);
	*value = percent;
	return 0;
}

static int split_into(json_t *list, const char *text)
{
	__autofree char *copy = strdup(text);
	char *rest = copy;

	if (!copy)
		return -ENOMEM;
	for (const char *word; (word = strsep(&rest, ","));)
		if (json_push(list, json_clean_string(word + strspn(word, " "))) < 0)
			return -ENOMEM;
	return 0;
}

json_t *cli_list(const struct cli *cli, const char *name, const char *fallback)
{
	json_auto_t *list = json_array();

	vec_foreach(option, &cli->arguments.options)
		if (streq(option->spec->name, name) && split_into(list, option->value) < 0)
			return NULL;
	if (!json_array_size(list) && fallback && *fallback && split_into(list, fallback) < 0)
		return NULL;
	return TAKE(list);
}
