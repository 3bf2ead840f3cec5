/* The largest stacks of a query, whole, as a page on which every frame can be selected. */
#pragma once

#include "cli/client/client.h"
#include "cli/render/print.h"

int stack_list_fill(struct client *client, const json_t *query, struct page *page,
		    struct error *error);
