/* --help, made from the tables of commands and options. */
#pragma once

#include "cli/cmdline/cli.h"

/* `command` is NULL for the overview. */
void help_describe(const struct command *command, struct page *page);
