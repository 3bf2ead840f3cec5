/* What every user of the kernel's tracepoints needs. */
#pragma once

#include "lib/util.h"

/* A descriptor of tracefs. Where none is mounted it makes a mount that is attached nowhere. */
int tracefs_open_root(void);
/* Whether profd's own programs, or the locks that they take, can fire this tracepoint. */
bool tracepoint_is_unsafe(const char *system, const char *event);
