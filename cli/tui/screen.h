#pragma once

#include "cli/tui/state.h"

void browser_draw(struct browser *browser);
