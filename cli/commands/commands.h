#pragma once

#include "cli/cmdline/command.h"

/* A command_list. */
extern const struct command *const all_commands[];
