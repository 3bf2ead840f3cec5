/* --help, made from the tables of commands and options. */
#pragma once

#include "cli/cmdline/command.h"

void help_overview(command_list commands, struct page *page);
void help_describe(const struct command *command, struct page *page);
