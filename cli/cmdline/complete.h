/* Shell completion, from the tables of commands and options and from the running daemon. */
#pragma once

#include "cli/cmdline/command.h"

/*
 * `words` is the command line after "profctl", up to and with the word being typed, and ends with
 * NULL. Prints a candidate on each line, or ":files" or ":command" to leave it to the shell.
 */
void complete(command_list commands, char *const *words);
