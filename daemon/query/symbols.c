/* Sums, for each file, the time of the samples that have a frame of it with no name. */
#include "daemon/query/symbols.h"

#include "daemon/query/sums.h"
#include "daemon/symbols/frames.h"

/* Objects that differ only in their keys, such as one program's processes, make one row. */
struct row_key {
	uint32_t name, path, build_id, problem;
};

struct row {
	struct row_key key;
	uint32_t object;
	size_t counted; /* The last sample that added to `stacks_ns`, plus 1. */
	uint64_t samples, self_ns, stacks_ns;
};

struct unnamed {
	struct query *query;
	struct sums sums;
	struct intern keys;
	VEC(struct row) rows;
	uint64_t self_ns;
};

static void unnamed_free(struct unnamed *unnamed)
{
	sums_free(&unnamed->sums);
	intern_free(&unnamed->keys);
	vec_free(&unnamed->rows);
}

static struct row *row_of(struct unnamed *unnamed, uint32_t frame)
{
	const struct dict *dict = unnamed->query->dict;
	uint32_t id = dict_frame(dict, frame)->object;
	const struct object *object = dict_object(dict, id);
	struct row_key key = { object->name, object->path, object->build_id,
			       frame_problem(dict, frame) };
	int64_t index = intern_add(&unnamed->keys, &key, sizeof(key));

	if (index < 0 || ((size_t)index == unnamed->rows.count &&
			  vec_push(&unnamed->rows, (struct row){ .key = key, .object = id }) < 0))
		return NULL;
	return &unnamed->rows.items[index];
}

static int add_sample(struct unnamed *unnamed, size_t index)
{
	const struct sample *sample = &unnamed->sums.rows.items[index];
	const struct dict *dict = unnamed->query->dict;
	size_t depth;
	const uint32_t *frames = dict_stack(dict, sample->stack, &depth);

	for (size_t i = 0; i < depth; i++) {
		struct row *row;

		if (!frame_problem(dict, frames[i]) ||
		    !query_match_frame(unnamed->query, frames[i]))
			continue;
		row = row_of(unnamed, frames[i]);
		if (!row)
			return -ENOMEM;
		row->stacks_ns += row->counted == index + 1 ? 0 : sample->value;
		row->counted = index + 1;
		if (i == 0) {
			row->samples += sample->count;
			row->self_ns += sample->value;
			unnamed->self_ns += sample->value;
		}
	}
	return 0;
}

static int heaviest_first(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return COMPARE(b->self_ns, a->self_ns) ?: COMPARE(b->stacks_ns, a->stacks_ns);
}

static json_t *row_json(const struct unnamed *unnamed, const struct row *row)
{
	const struct dict *dict = unnamed->query->dict;
	const struct object *object = dict_object(dict, row->object);
	bool keyless = row->key.problem == PROBLEM_STRIPPED && !row->key.build_id;

	return json_pack("{ss ss ss ss ss ss sI sI sf sI sf}", "dso",
			 dict_string(dict, row->key.name), "path", dict_string(dict, row->key.path),
			 "build_id", dict_string(dict, row->key.build_id), "key",
			 dict_string(dict, object->key), "problem", problem_word(row->key.problem),
			 "remedy",
			 keyless ? "it has no build id to find a debug file by; run an unstripped "
				   "build, or link it with --build-id"
				 : problem_remedy(row->key.problem),
			 "samples", (json_int_t)row->samples, "self_ns", (json_int_t)row->self_ns,
			 "self_percent", percent_of(row->self_ns, unnamed->sums.ns), "stacks_ns",
			 (json_int_t)row->stacks_ns, "stacks_percent",
			 percent_of(row->stacks_ns, unnamed->sums.ns));
}

static int unnamed_reply(struct unnamed *unnamed, json_t **ret, struct error *error)
{
	size_t shown = query_row_limit(unnamed->query, unnamed->rows.count);
	json_auto_t *rows = json_array();
	json_auto_t *reply = json_pack("{sI sI sO}", "unnamed_ns", (json_int_t)unnamed->self_ns,
				       "row_count", (json_int_t)unnamed->rows.count, "rows", rows);
	int r = reply ? query_check(unnamed->query, error) : -ENOMEM;

	vec_sort(&unnamed->rows, heaviest_first);
	for (size_t i = 0; r == 0 && i < shown; i++)
		r = json_push(rows, row_json(unnamed, &unnamed->rows.items[i]));
	if (r == 0)
		r = sums_put_totals(unnamed->query, &unnamed->sums, reply);
	if (r == 0)
		*ret = TAKE(reply);
	return r;
}

int query_unnamed(struct query *query, json_t **ret, struct error *error)
{
	__cleanup(unnamed_free) struct unnamed unnamed = { .query = query };
	int r = sums_scan(query, &unnamed.sums, query->signal, 0, DETAIL_FUNCTIONS, error);

	for (size_t i = 0; r == 0 && i < unnamed.sums.rows.count; i++) {
		r = add_sample(&unnamed, i);
		if (r == 0 && i % ROWS_BETWEEN_CHECKS == 0)
			r = query_check(query, error);
	}
	return r < 0 ? r : unnamed_reply(&unnamed, ret, error);
}
