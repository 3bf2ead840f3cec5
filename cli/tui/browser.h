/* The terminal browser. */
#pragma once

#include "cli/cmdline/command.h"

/* Runs until the user quits. Returns an exit status or a negative errno. */
int browser_run(struct cli *cli, struct error *error);
