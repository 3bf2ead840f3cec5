/* Where a row leads: the views that Enter and a few other keys open. */
#pragma once

#include "cli/tui/view.h"

#define LINK_ENTER VIEW_KIND_COUNT

/*
 * `kind` is VIEW_ANNOTATE, VIEW_HISTOGRAM, VIEW_SLOWEST, or LINK_ENTER for whatever suits the
 * selected row. Leaves *ret alone if the row leads nowhere. 0 or -ENOMEM.
 */
int link_follow(const struct view *view, enum view_kind kind, struct view **ret);
