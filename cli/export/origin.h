/* Whose samples they are, as servers for many machines divide them: by unit and container. */
#pragma once

#include "cli/client/profile.h"

#define ORIGIN_LABELS (LABEL_BIT(LABEL_UNIT) | LABEL_BIT(LABEL_CONTAINER))

/* Each may be "". */
struct origin {
	const char *unit, *container;
};

struct origin origin_of(const struct profile *profile, const struct sample *sample);
/* By unit and then container, as strcmp() has them. Only for a profile of one slice. */
void profile_sort_by_origin(struct profile *profile);
/* In a sorted profile, the number of samples from this one on that have its origin. */
size_t origin_sample_count(const struct profile *profile, const struct sample *first);
/* The container's name, or the unit's without ".service", or "system". To be freed. */
char *origin_service(struct origin origin);
