#pragma once

#include "daemon/store/table.h"

/* Replaces a roll-up's dictionary, and frees it, by one with only what the rows refer to. */
int table_compact(struct table *table);
