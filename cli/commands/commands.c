/* The list of commands. */
#include "cli/commands/commands.h"

extern const struct command explain_command, incidents_command, status_command, top_command,
	callers_command, callees_command, annotate_command, latency_command, why_command,
	locks_command, waits_command, blockers_command, memory_command, cgroups_command,
	machine_command, events_command, mark_command, ps_command, timeline_command, diff_command,
	browse_command, web_command, dump_command, probe_command, run_command, boost_command,
	pause_command, symbols_command, doctor_command, snapshot_command, metrics_command,
	push_command;

const struct command *const all_commands[] = {
	&explain_command,  &incidents_command, &status_command,
	&top_command,	   &callers_command,   &callees_command,
	&annotate_command, &latency_command,   &why_command,
	&locks_command,	   &waits_command,     &blockers_command,
	&memory_command,   &cgroups_command,   &machine_command,
	&events_command,   &mark_command,      &ps_command,
	&timeline_command, &diff_command,      &browse_command,
	&web_command,	   &dump_command,      &probe_command,
	&run_command,	   &boost_command,     &pause_command,
	&symbols_command,  &doctor_command,    &snapshot_command,
	&metrics_command,  &push_command,      NULL,
};
