/* Matches a user's name or pattern against the functions in a window. */
#include "daemon/query/function.h"

#include "daemon/query/groups.h"
#include "daemon/query/inlining.h"
#include "daemon/query/patterns.h"
#include "lib/inlined.h"

static enum fit fit_of(const char *pattern, const char *name)
{
	const char *rest = skip_prefix(name, pattern);

	if (streq(skip_prefix(pattern, name) ?: "", INLINED_MARK)) /* As a view shows it. */
		return FIT_EXACT;
	/* "f(int)", "f<int>(int)", "f.isra.0", "f@@GLIBC_2.2" */
	if (rest && (!*rest || strchr("(<.", *rest) || skip_prefix(rest, "@@")))
		return *rest ? FIT_STEM : FIT_EXACT;
	if (glob_matches(pattern, name))
		return FIT_GLOB;
	return strstr(name, pattern) ? FIT_PART : FIT_NONE;
}

static struct candidate *candidate_of(struct query *query, struct function_choice *choice,
				      uint32_t frame)
{
	struct dict *dict = query->dict;
	uint32_t object = dict_frame(dict, frame)->object, *number = &choice->by_frame.items[frame];
	size_t before = choice->candidates.count;
	struct candidate *candidate;
	struct {
		uint32_t name, dso;
	} key = { .dso = dict_object(dict, object)->name };

	/* Objects of one name may differ in their paths, so those left out are kept apart. */
	if (!choice->dso || object_matches(dict, object, choice->dso))
		key.name = function_name(dict, frame);
	candidate = table_find(query->pool, &choice->candidates, key);
	if (!candidate)
		return NULL;
	if (choice->candidates.count > before && key.name) {
		candidate->kernel = dict_frame_is_kernel(dict, frame);
		candidate->managed = dict_frame_is_managed(dict, frame);
		candidate->fit = fit_of(choice->pattern, dict_string(dict, key.name));
		choice->fit = MAX(choice->fit, candidate->fit);
	}
	candidate->has_own_code |= !dict_frame_is_inlined(dict, frame);
	*number = (uint32_t)(candidate - choice->candidates.items) + 1;
	return candidate;
}

static int weigh_candidates(const struct sums *sums, struct function_choice *choice)
{
	struct query *query = sums->query;

	if (!array_at(query->pool, &choice->by_frame, query->dict->frames.count - 1))
		return -ENOMEM;
	vec_foreach(row, &sums->rows) {
		size_t depth;
		const uint32_t *frames = dict_stack(query->dict, row->stack, &depth);

		for (size_t i = 0; i < depth; i++) {
			uint32_t number = choice->by_frame.items[frames[i]];
			struct candidate *candidate;

			if (i && choice->leaves && !dict_frame_is_managed(query->dict, frames[i]))
				continue;
			candidate = number ? &choice->candidates.items[number - 1]
					   : candidate_of(query, choice, frames[i]);
			if (!candidate)
				return -ENOMEM;
			candidate->value += candidate->counted == row ? 0 : row->value;
			candidate->counted = row;
		}
	}
	return 0;
}

static int refuse(struct query *query, const struct function_choice *choice, struct error *error)
{
	struct nearest nearest = { .typed = choice->pattern };

	vec_foreach(candidate, &choice->candidates)
		if (candidate->name)
			nearest_offer(&nearest, dict_string(query->dict, candidate->name));
	return error_set(error, -ENOENT,
			 "no function '%.200s'%s%.64s was sampled in this window; %s",
			 choice->pattern, choice->dso ? " of " : "", choice->dso ?: "",
			 did_you_mean(query, &nearest, "see 'profctl top', or widen the window"));
}

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return a->value != b->value ? COMPARE(b->value, a->value) : COMPARE(a->name, b->name);
}

/* Whether a function that the scan left out of stacks fits better than any that is in them. */
static bool means_hidden_function(struct query *query, const struct function_choice *choice)
{
	struct dict *dict = query->dict;
	enum fit best = FIT_NONE;

	vec_foreach(frame, &query->seen.hidden_frames) {
		enum fit fit =
			fit_of(choice->pattern, dict_string(dict, function_name(dict, *frame)));

		if (!choice->dso ||
		    object_matches(dict, dict_frame(dict, *frame)->object, choice->dso))
			best = MAX(best, fit);
	}
	if (best != choice->fit || best == FIT_NONE)
		return best > choice->fit;
	/* Of equal fits, a function of the user's language wins. */
	vec_foreach(candidate, &choice->candidates)
		if (candidate->fit == best && candidate->managed)
			return false;
	return true;
}

static int choose(struct query *query, struct function_choice *choice, struct error *error)
{
	TABLE(uint32_t) names = { 0 };
	const struct candidate *first;

	vec_foreach(candidate, &choice->candidates)
		if (candidate->fit == choice->fit &&
		    (array_push(query->pool, &choice->matches, *candidate) < 0 ||
		     !table_find(query->pool, &names, candidate->name)))
			return -ENOMEM;
	vec_sort(&choice->matches, compare_candidates);
	first = choice->matches.items;
	if (!first || choice->fit == FIT_NONE)
		return refuse(query, choice, error);
	choice->names = names.count;
	choice->ambiguous =
		!choice->merge && (choice->one_dso ? choice->matches.count : names.count) > 1;
	if (choice->ambiguous || names.count > 1)
		return 0;
	if (choice->fit == FIT_PART)
		query_notice(
			query,
			"no function is called '%.200s'; this is the only one that has it in its name",
			choice->pattern);
	if (choice->matches.count > 1)
		query_notice(query,
			     "%zu programs or libraries have a function of this name, and they are "
			     "merged here; pick one with --in, such as --in '%s' or --in '%s'",
			     choice->matches.count, dict_string(query->dict, first[0].dso),
			     dict_string(query->dict, first[1].dso));
	return 0;
}

int function_find(struct sums *sums, enum detail detail, struct function_choice *choice,
		  struct error *error)
{
	const struct function_choice asked = *choice;
	struct query *query = sums->query;
	int r = (choice->inlined ? sums_scan_inlined : sums_scan)(sums, detail, error);

	if (r < 0 || !sums->rows.count)
		return r;
	if (!*choice->pattern)
		return error_set(error, -EINVAL, "name a function, or give a pattern");
	if (weigh_candidates(sums, choice) < 0)
		return -ENOMEM;
	if (query->filter.native || !means_hidden_function(query, choice))
		return choose(query, choice, error);
	query->filter.native = true;
	query_notice(
		query,
		"this function is a language runtime's own, so that runtime's frames are included");
	sums_clear(sums);
	*choice = asked;
	return function_find(sums, detail, choice, error);
}

bool function_has_frame(const struct function_choice *choice, uint32_t frame)
{
	uint32_t number = frame < choice->by_frame.count ? choice->by_frame.items[frame] : 0;

	return number && choice->candidates.items[number - 1].fit == choice->fit;
}
