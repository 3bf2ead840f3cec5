/* Shows the rows of io.profd.machine.Events. */
#pragma once

#include "cli/render/page.h"

/* A new list of the same rows, the earliest first. NULL: out of memory. */
json_t *events_by_time(const json_t *rows);
/* How much an event of its kind should stand out. */
enum style event_style(const json_t *row);
