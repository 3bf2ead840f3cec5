/* io.profd.profile.Diff: chooses the baseline's window and filter, and writes the changes. */
#pragma once

#include "daemon/server/method.h"

int method_diff(struct request *request, struct query *query, json_t *reply, struct error *error);
