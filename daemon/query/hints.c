/* Says what keeps a profile from being read, and what would help. */
#include "daemon/query/profile.h"
#include "lib/interpreters.h"
#include "lib/u64map.h"

#define UNNAMED_PERCENT 5
#define TRUNCATED_PERCENT 5
#define INTERPRETER_PERCENT 15
#define TAIL_PERCENT 0.05
#define UNNAMED_LISTED 3

static int add_to(struct u64map *map, uint64_t key, uint64_t ns)
{
	uint64_t *sum = u64map_slot(map, key);

	if (!sum)
		return -ENOMEM;
	*sum += ns;
	return 0;
}

static struct u64map_entry *heaviest(const struct u64map *map)
{
	struct u64map_entry *best = NULL;

	u64map_foreach(entry, map)
		if (entry->value && (!best || entry->value > best->value))
			best = entry;
	return best;
}

/* The time of unnamed code is spread over many small rows, where nobody would see it. */
static int hint_unnamed(struct query *query, const struct sums *sums, const uint64_t *self_ns,
			size_t frames)
{
	__cleanup(u64map_free) struct u64map by_dso = { 0 };
	struct dict *dict = query->dict;
	uint64_t unnamed = 0;
	uint32_t list = 0;

	for (uint32_t id = 0; id < frames; id++) {
		const struct frame *frame = dict_frame(dict, id);

		if (!self_ns[id] || frame->symbol)
			continue;
		if (add_to(&by_dso, dict_object(dict, frame->object)->name, self_ns[id]) < 0)
			return -ENOMEM;
		unnamed += self_ns[id];
	}
	if (percent_of(unnamed, sums->ns) < UNNAMED_PERCENT)
		return 0;
	for (size_t i = 0; i < UNNAMED_LISTED && heaviest(&by_dso); i++) {
		struct u64map_entry *entry = heaviest(&by_dso);

		if (i && percent_of(entry->value, sums->ns) < 1)
			break;
		list = dict_add_format(dict, "%s%s%s %.0f%%", dict_string(dict, list),
				       i ? ", " : "", dict_string(dict, (uint32_t)entry->key),
				       percent_of(entry->value, sums->ns));
		entry->value = 0;
	}
	query_notice(
		query,
		"%.0f%% of this time is in code with no names (%s); 'profctl symbols' says what "
		"would name it",
		percent_of(unnamed, sums->ns), dict_string(dict, list));
	return 0;
}

static int hint_interpreters(struct query *query, const struct sums *sums, const uint64_t *self_ns,
			     size_t frames)
{
	__cleanup(u64map_free) struct u64map by_hint = { 0 };
	struct dict *dict = query->dict;

	for (uint32_t id = 0; id < frames; id++) {
		const struct frame *frame = dict_frame(dict, id);
		const char *hint;

		/* Matching is slow, and an interpreter's loop is never in the long tail. */
		if (percent_of(self_ns[id], sums->ns) < TAIL_PERCENT)
			continue;
		hint = interpreter_hint(dict_string(dict, dict_object(dict, frame->object)->name),
					dict_string(dict, frame->symbol));
		if (hint && add_to(&by_hint, dict_add_string(dict, hint), self_ns[id]) < 0)
			return -ENOMEM;
	}
	u64map_foreach(entry, &by_hint)
		if (percent_of(entry->value, sums->ns) >= INTERPRETER_PERCENT)
			query_notice(query, "%s", dict_string(dict, (uint32_t)entry->key));
	return 0;
}

static void hint_truncated(struct query *query, const struct sums *sums)
{
	uint64_t truncated = 0;

	vec_foreach(row, &sums->rows) {
		size_t depth;
		const uint32_t *frames = dict_stack(query->dict, row->stack, &depth);

		if (depth && frames[depth - 1] == FRAME_TRUNCATED)
			truncated += row->value;
	}
	if (percent_of(truncated, sums->ns) >= TRUNCATED_PERCENT)
		query_notice(
			query,
			"%.0f%% of this time has stacks that were cut short, so outer functions "
			"get less than their share; 'profctl status' gives the causes",
			percent_of(truncated, sums->ns));
}

int hints_add(struct query *query, const struct sums *sums, bool whole_stacks)
{
	size_t frames = query->dict->frames.count;
	__autofree uint64_t *self_ns = calloc(frames, sizeof(*self_ns));

	if (!self_ns)
		return -ENOMEM;
	vec_foreach(row, &sums->rows)
		self_ns[sample_leaf(query->dict, row)] += row->value;
	if (whole_stacks)
		hint_truncated(query, sums);
	return hint_interpreters(query, sums, self_ns, frames)
		       ?: hint_unnamed(query, sums, self_ns, frames);
}
