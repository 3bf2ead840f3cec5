#include "daemon/query/hints.h"

#include "lib/interpreters.h"

#define UNNAMED_PERCENT 5
#define TRUNCATED_PERCENT 5
#define INTERPRETER_PERCENT 15
#define TAIL_PERCENT 0.05
#define UNNAMED_LISTED 3

/* Unnamed code is spread over many small rows, where nobody would see how much it is. */
static void hint_unnamed(const struct sums *sums, struct tallies *by_dso)
{
	struct dict *dict = sums->query->dict;
	uint64_t total = sums->total.value, unnamed = 0;
	uint32_t list = 0;

	vec_foreach(dso, &by_dso->list)
		unnamed += dso->value;
	if (percent_of(unnamed, total) < UNNAMED_PERCENT)
		return;
	tallies_sort(by_dso);
	for (size_t i = 0; i < MIN(by_dso->list.count, UNNAMED_LISTED); i++) {
		const struct tally *dso = &by_dso->list.items[i];

		if (!i || percent_of(dso->value, total) >= 1)
			list = dict_add_format(dict, "%s%s%s %.0f%%", dict_string(dict, list),
					       i ? ", " : "", dict_string(dict, dso->key.name),
					       percent_of(dso->value, total));
	}
	query_notice(sums->query,
		     "%.0f%% of this profile is in code with no names (%s); 'profctl symbols' says "
		     "what would name it",
		     percent_of(unnamed, total), dict_string(dict, list));
}

int hints_count(struct hints *hints, const struct sums *sums, bool whole_stacks)
{
	const struct dict *dict = sums->query->dict;

	if (!array_at(sums->query->pool, &hints->self, dict->frames.count - 1))
		return -ENOMEM;
	vec_foreach(row, &sums->rows) {
		size_t depth;
		const uint32_t *frames = dict_stack(dict, row->stack, &depth);

		hints->self.items[depth ? frames[0] : FRAME_UNKNOWN] += row->value;
		if (whole_stacks && depth && frames[depth - 1] == FRAME_TRUNCATED)
			hints->truncated += row->value;
	}
	return 0;
}

int hints_add(const struct hints *hints, const struct sums *sums)
{
	struct query *query = sums->query;
	struct dict *dict = query->dict;
	const uint64_t *self = hints->self.items;
	uint64_t total = sums->total.value, truncated = hints->truncated;
	struct tallies unnamed = { 0 }, interpreters = { 0 };

	for (uint32_t id = 0; id < hints->self.count; id++) {
		const struct frame *frame = dict_frame(dict, id);
		const struct object *object = dict_object(dict, frame->object);
		uint32_t dso = object->name;
		const char *hint = NULL;

		if (self[id] && !frame->symbol &&
		    tallies_add(query->pool, &unnamed, dso, 0, self[id]) < 0)
			return -ENOMEM;
		/* Matching is slow, and an interpreter's loop is never among the rare frames. */
		if (!object->runtime && percent_of(self[id], total) >= TAIL_PERCENT)
			hint = interpreter_hint(dict_string(dict, dso),
						dict_string(dict, frame->symbol));
		if (hint && tallies_add(query->pool, &interpreters, dict_add_string(dict, hint), 0,
					self[id]) < 0)
			return -ENOMEM;
	}
	if (percent_of(truncated, total) >= TRUNCATED_PERCENT)
		query_notice(
			query,
			"%.0f%% of this profile has stacks that were cut short, so outer "
			"functions get less than their share; 'profctl status' gives the causes",
			percent_of(truncated, total));
	vec_foreach(hint, &interpreters.list)
		if (percent_of(hint->value, total) >= INTERPRETER_PERCENT)
			query_notice(query, "%s", dict_string(dict, hint->key.name));
	hint_unnamed(sums, &unnamed);
	return 0;
}
