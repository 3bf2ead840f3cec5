/* Recognises the end of a loop in compiled code. Each architecture has its own version. */
#pragma once

#include "lib/util.h"

/* How much code after a loop's poll for a safepoint is looked at. */
#define LOOP_END_SIZE 48

/* Whether `code` starts with such a poll, and has a jump back to it at or after the offset `at`. */
bool loop_ends_after(const uint8_t code[static LOOP_END_SIZE], size_t at);
