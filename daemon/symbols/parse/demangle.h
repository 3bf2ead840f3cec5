/* The names that users see. */
#pragma once

#include "daemon/symbols/table.h"

/*
 * A symbol's name, demangled, without parameters or version. In a name that would not fit, each
 * long list of template arguments is cut short and ends with a hash of the whole list.
 */
void symbol_display_name(const char *raw, char name[SYMBOL_NAME_MAX]);
