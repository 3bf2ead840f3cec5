#pragma once

#include "cli/tui/state.h"

/* Acts on a key. `function` is set for ncurses' KEY_ codes. 0 or -ENOMEM. */
int browser_key(struct browser *browser, wint_t code, bool function);
