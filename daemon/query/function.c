/* Matches a user's name or pattern against the functions in a window. */
#include "daemon/query/function.h"

#include "daemon/query/groups.h"
#include "daemon/query/patterns.h"
#include "lib/text.h"

#define CANDIDATES_LISTED 50

enum fit {
	FIT_NONE,
	FIT_PART,
	FIT_GLOB,
	FIT_STEM,
	FIT_EXACT,
};

struct candidate {
	uint32_t name, dso;
	enum fit fit;
	bool kernel;
	const struct sample *counted; /* The last one that added to `ns`. */
	uint64_t ns;
};

void function_choice_free(struct function_choice *choice)
{
	vec_free(&choice->by_frame);
	vec_free(&choice->candidates);
}

static enum fit fit_of(const char *pattern, const char *name)
{
	const char *rest = skip_prefix(name, pattern);

	/* "f(int)", "f<int>(int)", "f.isra.0", "f@@GLIBC_2.2" */
	if (rest && (!*rest || strchr("(<.", *rest) || skip_prefix(rest, "@@")))
		return *rest ? FIT_STEM : FIT_EXACT;
	if (glob_matches(pattern, name))
		return FIT_GLOB;
	return strstr(name, pattern) ? FIT_PART : FIT_NONE;
}

/* `index` finds a candidate by its name and dso. */
static struct candidate *candidate_of(struct dict *dict, struct function_choice *choice,
				      struct u64map *index, uint32_t frame)
{
	uint32_t object = dict_frame(dict, frame)->object;
	struct candidate fresh;
	uint64_t *slot;

	if (choice->by_frame.items[frame])
		return &choice->candidates.items[choice->by_frame.items[frame] - 1];
	fresh = (struct candidate){ .name = function_name(dict, frame),
				    .dso = dict_object(dict, object)->name,
				    .kernel = dict_frame_is_kernel(dict, frame) };
	/* Objects of one name may differ in their paths, so those left out are kept apart. */
	if (choice->dso && !object_matches(dict, object, choice->dso))
		fresh.name = 0;
	slot = u64map_slot(index, (uint64_t)fresh.name << 32 | fresh.dso);
	if (!slot)
		return NULL;
	if (!*slot) {
		if (fresh.name)
			fresh.fit = fit_of(choice->pattern, dict_string(dict, fresh.name));
		choice->fit = MAX(choice->fit, (int)fresh.fit);
		if (vec_push(&choice->candidates, fresh) < 0)
			return NULL;
		*slot = choice->candidates.count;
	}
	choice->by_frame.items[frame] = (uint32_t)*slot;
	return &choice->candidates.items[*slot - 1];
}

static int weigh_candidates(struct dict *dict, const struct sums *sums,
			    struct function_choice *choice)
{
	__cleanup(u64map_free) struct u64map index = { 0 };

	while (choice->by_frame.count < dict->frames.count)
		if (vec_push(&choice->by_frame, 0) < 0)
			return -ENOMEM;
	vec_foreach(row, &sums->rows) {
		size_t depth;
		const uint32_t *frames = dict_stack(dict, row->stack, &depth);

		for (size_t i = 0; i < (choice->leaves ? MIN(depth, 1) : depth); i++) {
			struct candidate *candidate = candidate_of(dict, choice, &index, frames[i]);

			if (!candidate)
				return -ENOMEM;
			candidate->ns += candidate->counted == row ? 0 : row->value;
			candidate->counted = row;
		}
	}
	return 0;
}

static int refuse(const struct dict *dict, const struct function_choice *choice,
		  struct error *error)
{
	struct nearest nearest = { .typed = choice->pattern };
	char advice[160] = "see 'profctl top', or widen the window";

	vec_foreach(candidate, &choice->candidates)
		if (candidate->name)
			nearest_offer(&nearest, dict_string(dict, candidate->name));
	if (nearest.best)
		snprintf(advice, sizeof(advice), "did you mean '%s'?", nearest.best);
	return error_set(
		error, -ENOENT, "no function '%.200s'%s%.64s was sampled in this window; %s",
		choice->pattern, choice->dso ? " of " : "", choice->dso ? choice->dso : "", advice);
}

struct matches {
	VEC(struct candidate) list;
};

static int compare_weights(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return a->ns != b->ns ? COMPARE(b->ns, a->ns) : COMPARE(a->name, b->name);
}

static int list_matches(struct function_choice *choice, struct matches *matches)
{
	__cleanup(u64map_free) struct u64map names = { 0 };

	vec_foreach(candidate, &choice->candidates)
		if ((int)candidate->fit == choice->fit &&
		    (vec_push(&matches->list, *candidate) < 0 ||
		     u64map_set(&names, candidate->name, 1) < 0))
			return -ENOMEM;
	vec_sort(&matches->list, compare_weights);
	choice->names = names.count;
	choice->matches = matches->list.count;
	return 0;
}

static int put_candidates(const struct dict *dict, const struct matches *matches, uint64_t total_ns,
			  json_t *reply)
{
	json_t *rows = json_array();

	if (json_put(reply, "candidates", rows) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < MIN(matches->list.count, CANDIDATES_LISTED); i++) {
		const struct candidate *it = &matches->list.items[i];

		if (json_push(rows,
			      json_pack("{ss ss sb sI sf}", "symbol", dict_string(dict, it->name),
					"dso", dict_string(dict, it->dso), "kernel", it->kernel,
					"ns", (json_int_t)it->ns, "percent",
					percent_of(it->ns, total_ns))) < 0)
			return -ENOMEM;
	}
	return json_put(reply, "candidate_count", json_integer((json_int_t)matches->list.count));
}

int function_choose(struct query *query, const struct sums *sums, struct function_choice *choice,
		    json_t *reply, struct error *error)
{
	__cleanup(vec_free) struct matches matches = { 0 };
	const struct candidate *first;
	struct dict *dict = query->dict;

	if (!*choice->pattern)
		return error_set(error, -EINVAL, "name a function, or give a pattern");
	if (weigh_candidates(dict, sums, choice) < 0 || list_matches(choice, &matches) < 0)
		return -ENOMEM;
	first = matches.list.items;
	if (!first || choice->fit == FIT_NONE)
		return refuse(dict, choice, error);
	choice->name = first->name;
	choice->dso_name = first->dso;
	choice->kernel = first->kernel;
	if (!choice->merge && (choice->one_dso ? choice->matches : choice->names) > 1)
		return put_candidates(dict, &matches, sums->ns, reply);
	if (choice->names == 1 && choice->fit == FIT_PART)
		query_notice(
			query,
			"no function is called '%.200s'; this is the only one that has it in its name",
			choice->pattern);
	if (choice->names == 1 && choice->matches > 1)
		query_notice(query,
			     "%zu programs or libraries have a function of this name, and they are "
			     "merged here; pick one with --in, such as --in '%s' or --in '%s'",
			     choice->matches, dict_string(dict, first[0].dso),
			     dict_string(dict, first[1].dso));
	return 1;
}

bool function_has_frame(const struct function_choice *choice, uint32_t frame)
{
	uint32_t number = frame < choice->by_frame.count ? choice->by_frame.items[frame] : 0;

	return number && (int)choice->candidates.items[number - 1].fit == choice->fit;
}
