#include "cli/export/origin.h"

#define UNIT_SUFFIX ".service"

struct origin origin_of(const struct profile *profile, const struct sample *sample)
{
	return (struct origin){ dict_label(profile->dict, sample->labels, LABEL_UNIT),
				dict_label(profile->dict, sample->labels, LABEL_CONTAINER) };
}

static int compare_origins(struct origin a, struct origin b)
{
	return streq(a.unit, b.unit) ? strcmp(a.container, b.container) : strcmp(a.unit, b.unit);
}

static int compare_by_origin(const void *a, const void *b, void *profile)
{
	return compare_origins(origin_of(profile, a), origin_of(profile, b));
}

void profile_sort_by_origin(struct profile *profile)
{
	if (profile->samples.count)
		qsort_r(profile->samples.items, profile->samples.count, sizeof(struct sample),
			compare_by_origin, profile);
}

size_t origin_sample_count(const struct profile *profile, const struct sample *first)
{
	const struct sample *end = profile->samples.items + profile->samples.count, *next = first;

	while (next < end && !compare_origins(origin_of(profile, next), origin_of(profile, first)))
		next++;
	return (size_t)(next - first);
}

char *origin_service(struct origin origin)
{
	const char *name = *origin.container ? origin.container : origin.unit;
	size_t length = strlen(name) - (has_suffix(name, UNIT_SUFFIX) ? strlen(UNIT_SUFFIX) : 0);

	return length ? strndup(name, length) : strdup("system");
}
