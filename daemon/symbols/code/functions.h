/* Divides code into functions, once its rules have been derived. */
#pragma once

#include "daemon/symbols/code/trace.h"

/* Adds each with the name "", in order of address. Code that got no rule is in none. */
int list_derived_functions(struct tracer *tracer, struct symbol_list *ret);
