/* What `profctl web` serves: the page, and under /api/ its data. docs/internals/web.md lists it. */
#pragma once

#include "cli/cmdline/command.h"
#include "cli/web/guard.h"

struct site {
	const struct cli *cli; /* Its client must have connected once. */
	struct guard guard;
};

struct http_service site_service(struct site *site);
