/*
 * Says why a call has nothing to show: it was watched and never made, it was made but filtered
 * out, it was not watched then, or no call has that name.
 */
#pragma once

#include "daemon/query/latency/latency.h"
#include "daemon/server/method.h"

/*
 * If the named call has nothing to show, adds "empty", "absence" and "related". Fails with -ENOENT
 * and the nearest name if no such call is known at all.
 */
int explain_absence(const struct request *request, const struct latency *latency, json_t *reply,
		    struct error *error);
