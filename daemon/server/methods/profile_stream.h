/* io.profd.profile.Profile: sends all of a window's stacks. */
#pragma once

#include "daemon/server/method.h"

int method_profile(struct request *request, struct query *query, json_t *reply,
		   struct error *error);
