/* The names and numbers of system calls, which libseccomp knows for every architecture. */
#pragma once

#include "daemon/collect/latency/target/target.h"
#include "lib/error.h"

int syscall_resolve(const char *name, struct target *target, struct error *error);
/* Of a native system call below SYSCALL_NUMBERS. NULL if the number has none. */
const char *syscall_name(int number);
