/* The list of commands. */
#include "cli/cmdline/cli.h"

extern const struct command status_command, top_command, callers_command, callees_command,
	annotate_command, latency_command, why_command, locks_command, waits_command,
	cgroups_command, timeline_command, diff_command, browse_command, dump_command,
	probe_command, run_command, boost_command, pause_command, symbols_command, doctor_command,
	snapshot_command, metrics_command, push_command;

static const struct command *const commands[] = {
	&status_command,   &top_command,     &callers_command, &callees_command, &annotate_command,
	&latency_command,  &why_command,     &locks_command,   &waits_command,	 &cgroups_command,
	&timeline_command, &diff_command,    &browse_command,  &dump_command,	 &probe_command,
	&run_command,	   &boost_command,   &pause_command,   &symbols_command, &doctor_command,
	&snapshot_command, &metrics_command, &push_command,
};

const struct command *command_next(const struct command *after)
{
	bool passed = !after;

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (passed)
			return commands[i];
		passed = commands[i] == after;
	}
	return NULL;
}

const struct command *command_find(const char *name)
{
	const struct command *command = command_next(NULL);

	while (command && !streq(command->name, name))
		command = command_next(command);
	return command;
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
