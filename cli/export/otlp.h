/* OpenTelemetry profiles: an ExportProfilesServiceRequest of opentelemetry-proto 1.11.0. */
#pragma once

#include "cli/export/origin.h"
#include "lib/bytes.h"

/*
 * Makes a resource of each origin, and sorts the samples by those. `service` and the "key=value"
 * texts in `attributes` hold for every resource. Each may be NULL.
 */
int otlp_encode(struct profile *profile, const char *service, const json_t *attributes,
		struct bytes *out);
/* As the writers of export.h. The request is not compressed. */
int otlp_write(struct profile *profile, FILE *stream);
