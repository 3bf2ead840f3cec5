/* The part of an overview that compares what each command used. */
#pragma once

#include "daemon/query/changes.h"

/* Adds a change for each command and figure that differs. Both sides must have been scanned. */
int diff_add_processes(struct diff *diff, struct error *error);
