/* A sample's origin, in the words of OpenTelemetry's semantic conventions. */
#pragma once

#include "cli/export/origin.h"

/*
 * The attributes of its resource, as a JSON object of texts. `service` and the "key=value" texts in
 * `given` win over its own, and each may be NULL. NULL: out of memory.
 */
json_t *otlp_resource(const struct profile *profile, const struct sample *sample,
		      const char *service, const json_t *given);
