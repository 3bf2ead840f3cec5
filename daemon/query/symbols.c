#include "daemon/query/symbols.h"

#include "daemon/symbols/frames.h"
#include "daemon/symbols/runtimes/stacks.h"

static int add_sample(struct query *query, struct unnamed *unnamed, const struct sample *sample)
{
	const struct dict *dict = query->dict;
	size_t depth;
	const uint32_t *frames = dict_stack(dict, sample->stack, &depth);
	/* The frames with which a runtime starts a program are of no use to that program's author.
	 */
	bool skip_runtime = !query->filter.native && dict_managed_frame(dict, frames, depth);

	unnamed->functions += stack_has_unnamed_function(dict, sample->stack) ? sample->value : 0;
	for (size_t i = 0; i < depth; i++) {
		uint32_t id = dict_frame(dict, frames[i])->object;
		const struct object *object = dict_object(dict, id);
		struct unnamed_key key = { object->name, object->path, object->build_id,
					   frame_problem(dict, frames[i]) };
		struct unnamed_row *row;

		if (!key.problem || !query_match_frame(query, frames[i]) ||
		    (skip_runtime && i && dict_frame_is_runtime(dict, frames[i])))
			continue;
		row = table_find(query->pool, &unnamed->rows, key);
		if (!row)
			return -ENOMEM;
		row->object = row->counted ? row->object : id;
		row->stacks += row->counted == sample ? 0 : sample->value;
		row->counted = sample;
		if (i == 0) {
			row->samples += sample->count;
			row->self += sample->value;
			unnamed->self += sample->value;
		}
	}
	return 0;
}

static int compare_rows(const void *left, const void *right)
{
	const struct unnamed_row *a = left, *b = right;

	if (a->self != b->self)
		return COMPARE(b->self, a->self);
	return COMPARE(b->stacks, a->stacks);
}

int query_unnamed(struct query *query, struct unnamed *unnamed, struct error *error)
{
	struct sums sums = { .query = query, .signal = query->signal };
	int r = sums_scan(&sums, DETAIL_FUNCTIONS, error);

	*unnamed = (struct unnamed){ .total = sums.total };
	for (size_t i = 0; r == 0 && i < sums.rows.count; i++) {
		r = add_sample(query, unnamed, &sums.rows.items[i]);
		if (r == 0 && i % ROWS_BETWEEN_CHECKS == 0)
			r = query_check(query, error);
	}
	vec_sort(&unnamed->rows, compare_rows);
	return r;
}
