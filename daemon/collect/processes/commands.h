/*
 * The commands of processes. Those that name a script wait for a helper to find its file, and until
 * then read as the program alone. Processes share them, so a script is looked for once.
 */
#pragma once

#include "daemon/collect/collector.h"
#include "include/bpf/processes.h"

struct command;

struct commands {
	const struct collect_hooks *hooks;
	struct u64map by_key;
	size_t next_sweep; /* When there are this many. */
	VEC(struct command *) pending;
};

void commands_free(struct commands *commands);
/* Forgets those that no process has used for a while. */
void commands_age(struct commands *commands);
/* How many are still being looked for. */
size_t commands_pending(struct commands *commands);

/* These give a reference, or NULL if there is no memory. `before` is what the process ran. */
struct command *command_of_exec(struct commands *commands, const struct exec_record *record,
				size_t size, struct command *before);
/* For a process whose exec() was not seen. NULL also if too many lookups are under way. */
struct command *command_of_running(struct commands *commands, const struct seen_record *record);

/* These accept NULL. */
struct command *command_hold(struct command *command);
void command_release(struct command *command);
bool command_is_pending(const struct command *command);
/* With no command, the process's name stands in. */
const char *command_text(const struct command *command, const char *comm);
