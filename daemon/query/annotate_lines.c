#include "daemon/query/annotate_lines.h"

struct annotator {
	struct query *query;
	const struct function_choice *function;
	struct annotated_lines *result;
	uint64_t samples;
};

/* Files in different folders may have one name, and this function. Takes the heaviest. */
static int choose_file(const struct sums *sums, const struct function_choice *function,
		       uint32_t *ret_object)
{
	struct query *query = sums->query;
	struct tallies files = { 0 };

	vec_foreach(row, &sums->rows) {
		size_t depth, i = 0;
		const uint32_t *frames = dict_stack(query->dict, row->stack, &depth);

		while (i < depth && !function_has_frame(function, frames[i]))
			i++;
		if (i < depth &&
		    tallies_add(query->pool, &files, dict_frame(query->dict, frames[i])->object, 0,
				row->value + row->count) < 0)
			return -ENOMEM;
	}
	if (!files.list.count)
		return -ENOENT;
	tallies_sort(&files);
	*ret_object = files.list.items[0].key.name;
	if (files.list.count > 1)
		query_notice(
			query,
			"other files have this function too, and are left out; pick one with --in, such as --in '%s'",
			dict_string(query->dict,
				    dict_object(query->dict, files.list.items[1].key.name)->path));
	return 0;
}

/* Returns whether the function is on the sample's stack. A line counts once under recursion. */
static int add_sample(struct annotator *annotator, const struct sample *sample)
{
	struct annotated_lines *result = annotator->result;
	struct query *query = annotator->query;
	bool found = false, placed = false;
	size_t depth;
	const uint32_t *frames = dict_stack(query->dict, sample->stack, &depth);

	annotator->samples++;
	for (size_t i = 0; i < depth; i++) {
		uint64_t number = dict_frame_line(query->dict, frames[i]),
			 self = i ? 0 : sample->value;
		struct sampled_line *line;

		if (dict_frame(query->dict, frames[i])->object != result->object ||
		    !function_has_frame(annotator->function, frames[i]))
			continue;
		found = true;
		result->self += self;
		if (!number)
			continue;
		line = table_find(query->pool, &result->lines, number);
		if (!line)
			return -ENOMEM;
		placed = true;
		line->self += self;
		line->count += line->counted == annotator->samples ? 0 : sample->count;
		line->value += line->counted == annotator->samples ? 0 : sample->value;
		line->counted = annotator->samples;
	}
	result->value += found ? sample->value : 0;
	result->unplaced += found && !placed ? sample->value : 0;
	return found;
}

static int add_interval(void *data, const struct interval *interval)
{
	struct annotator *annotator = data;
	struct annotated_lines *result = annotator->result;
	struct query *query = annotator->query;

	vec_foreach(sample, &interval->samples[query->signal]) {
		int r = query_match_sample(query, query->signal, sample)
				? add_sample(annotator, sample)
				: 0;
		struct line_process *process;

		if (r == 0)
			continue;
		process = table_find(query->pool, &result->processes,
				     query_keep_labels(query, sample->labels, ANNOTATE_LABELS));
		if (r < 0 || !process)
			return -ENOMEM;
		process->value += sample->value;
		result->first_ns = result->first_ns ?: interval->start_ns;
	}
	return 0;
}

static int compare_lines(const void *left, const void *right)
{
	return COMPARE(((const struct sampled_line *)left)->line,
		       ((const struct sampled_line *)right)->line);
}

static int compare_processes(const void *left, const void *right)
{
	return COMPARE(((const struct line_process *)right)->value,
		       ((const struct line_process *)left)->value);
}

int annotate_lines(const struct sums *sums, const struct function_choice *function,
		   struct annotated_lines *ret, struct error *error)
{
	struct query *query = sums->query;
	struct annotator annotator = { query, function, .result = ret };
	struct scan scan = {
		.parts = PART_SAMPLES(query->signal),
		.detail = DETAIL_OFFSETS,
		.step_ns = sums->step_ns,
		.each = add_interval,
		.data = &annotator,
	};
	int r = choose_file(sums, function, &ret->object);

	if (r == 0)
		r = query_scan(query, &scan, error);
	vec_sort(&ret->lines, compare_lines);
	vec_sort(&ret->processes, compare_processes);
	if (r < 0 || ret->lines.count)
		return r;
	if (query->seen.offsets_gone && dict_object(query->dict, ret->object)->path)
		return error_set(
			error, -ENODATA,
			"this window is rolled up and keeps functions, not lines; pick a later one, or use 'profctl run'");
	return error_set(
		error, -ENODATA,
		"this function has no source lines; 'profctl callers' shows what led to it");
}
