#pragma once

#include "cli/cmdline/command.h"

/* The list of all commands, as a `command_list` for cli_main(). */
extern const struct command *const all_commands[];
