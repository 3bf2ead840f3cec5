/*
 * Derives unwind rules for all the code of a survey. It traces the functions that are called, and
 * then guesses at what is left: another function, a case of a switch, or a handler of exceptions.
 */
#pragma once

#include "daemon/symbols/code/trace.h"

/* The tracer's survey has its stretches. Afterwards tracer_rule() gives the rules. */
int derive_rules(struct tracer *tracer, Elf *elf, const struct symbol_list *symbols);
