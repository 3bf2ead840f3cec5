/*
 * Version 1 stored addresses in users' processes, which members of the group must not learn. No
 * blob is rewritten, so they are replaced as they are read, by ids that last as long as this
 * process.
 */
#pragma once

#include "lib/dict.h"

/* Begins the key of each object of generated code whose offsets are addresses. */
#define VERSION_1_JIT_PREFIX "jit:"

uint64_t version1_hide_address(uint64_t scope, uint64_t address);
/* Adds the name of a generated function, less any address in it. */
uint32_t version1_add_name(struct dict *dict, const char *name, size_t length);
/* A futex's "PID:0xADDRESS" becomes "PID:#ID", and its caller "[jit+0xADDRESS]" becomes "[jit]". */
void version1_hide_label_addresses(struct dict *dict, struct labels *labels);
