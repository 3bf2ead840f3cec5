/* Perf maps, in which a JIT lists its code: "START SIZE NAME", in hexadecimal, one to a line. */
#pragma once

#include "daemon/symbols/parse/records.h"

/*
 * Answers each question whose offset is an address in the map plus `shift`, with the last entry
 * that covers it. The answer's number says how many other entries covered it before.
 * Closes `fd`.
 */
int perf_map_answer(int fd, uint64_t shift, const struct records *questions, struct bytes *answers);
