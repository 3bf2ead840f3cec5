/*
 * The flat profile: time by sort key, in each group itself and in all that it calls. Rows with
 * different labels never merge, so each label set is summed by itself, and only the rows that can
 * still be among those shown outlast it.
 */
#include "daemon/query/groups.h"
#include "daemon/query/profile.h"

/* Rows are sorted and cut to the limit when there are twice as many, and this many more. */
#define SPARE_ROWS 64

struct row {
	uint32_t labels, place;
	uint32_t counted; /* The number of the last sample that added to `children_ns`. */
	bool user;	  /* Where no key tells code apart: some of it is not the kernel's. */
	uint64_t order;	  /* Of its first sample, and of its place in that. */
	uint64_t samples, self_ns, children_ns;
};

struct top {
	struct query *query;
	struct groups groups;
	struct sums sums;
	bool children, whole_stacks;
	VEC(struct row) rows; /* The best so far, and from `kept` on those of one label set. */
	VEC(uint32_t) row_at; /* By place: where it last stood in `rows`. */
	size_t kept, limit, row_count, charged;
	bool cut; /* The first `limit` rows are in order, and a worse one cannot be shown. */
};

static void top_free(struct top *top)
{
	groups_free(&top->groups);
	sums_free(&top->sums);
	vec_free(&top->rows);
	vec_free(&top->row_at);
}

/* Samples are numbered from 1. One counts once for a row, however often it is on its stack. */
static struct row *count_for(struct top *top, uint32_t number, uint32_t place)
{
	const struct sample *sample = &top->sums.rows.items[number - 1];
	struct row *row;
	uint32_t *at;

	while (top->row_at.count <= place)
		if (vec_push(&top->row_at, 0) < 0)
			return NULL;
	at = &top->row_at.items[place];
	if (*at < top->kept || *at >= top->rows.count || top->rows.items[*at].place != place) {
		*at = (uint32_t)top->rows.count;
		if (vec_push(&top->rows, (struct row){ sample->labels, place,
						       .order = (uint64_t)number << 32 | *at }) < 0)
			return NULL;
	}
	row = &top->rows.items[*at];
	row->children_ns += row->counted == number ? 0 : sample->value;
	row->counted = number;
	return row;
}

static int add_callers(struct top *top, uint32_t number)
{
	size_t depth, count;
	const uint32_t *frames =
		dict_stack(top->query->dict, top->sums.rows.items[number - 1].stack, &depth);

	for (size_t i = 0; i < depth; i++) {
		const uint32_t *places;

		if (frames[i] <= FRAME_OTHER || !query_match_frame(top->query, frames[i]))
			continue;
		places = groups_places(&top->groups, frames[i], &count);
		if (!places)
			return -ENOMEM;
		for (size_t j = 0; j < count; j++)
			if (!count_for(top, number, places[j]))
				return -ENOMEM;
	}
	return 0;
}

static int add_sample(struct top *top, uint32_t number)
{
	const struct sample *sample = &top->sums.rows.items[number - 1];
	size_t count;
	const uint32_t *places =
		groups_places(&top->groups, sample_leaf(top->query->dict, sample), &count);
	struct row *row = places ? count_for(top, number, places[0]) : NULL;

	if (!row)
		return -ENOMEM;
	row->samples += sample->count;
	row->self_ns += sample->value;
	row->user |= !(top->groups.keys & KEYS_OF_CODE) && !query_in_kernel(top->query, sample);
	return top->whole_stacks ? add_callers(top, number) : 0;
}

/* Without callers, `children_ns` is `self_ns`. Of two equals, a caller stands above its callee. */
static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	if (a->children_ns != b->children_ns)
		return COMPARE(b->children_ns, a->children_ns);
	if (a->self_ns != b->self_ns)
		return COMPARE(a->self_ns, b->self_ns);
	return COMPARE(b->order, a->order);
}

/* Ends a label set. */
static void keep_best(struct top *top)
{
	struct row *rows = top->rows.items;

	if (top->rows.count > top->charged) {
		query_charge(top->query, (top->rows.count - top->charged) * sizeof(*rows));
		top->charged = top->rows.count;
	}
	top->row_count += top->rows.count - top->kept;
	for (size_t i = top->kept; i < top->rows.count; i++) {
		if (top->cut && compare_rows(&rows[i], &rows[top->limit - 1]) > 0)
			continue;
		rows[top->kept++] = rows[i];
		if (top->kept / 2 < top->limit + SPARE_ROWS)
			continue;
		qsort(rows, top->kept, sizeof(*rows), compare_rows);
		top->kept = top->limit;
		top->cut = true;
	}
	top->rows.count = top->kept;
}

static int add_samples(struct top *top, struct error *error)
{
	size_t sets = intern_count(&top->query->dict->label_sets), count = top->sums.rows.count;
	/* The samples of each label set, as a chain of their numbers. */
	__autofree uint32_t *first = calloc(sets, sizeof(*first));
	__autofree uint32_t *next = calloc(count + 1, sizeof(*next));
	size_t done = 0;
	int r = 0;

	if (!first || !next)
		return -ENOMEM;
	query_charge(top->query, (sets + count) * sizeof(uint32_t));
	for (uint32_t number = (uint32_t)count; number; number--) {
		uint32_t *head = &first[top->sums.rows.items[number - 1].labels];

		next[number] = *head;
		*head = number;
	}
	for (size_t set = 0; r == 0 && set < sets; set++) {
		for (uint32_t number = first[set]; r == 0 && number; number = next[number]) {
			r = add_sample(top, number);
			if (r == 0 && ++done % ROWS_BETWEEN_CHECKS == 0)
				r = query_check(top->query, error);
		}
		keep_best(top);
	}
	return r ?: query_check(top->query, error);
}

static json_t *row_json(const struct top *top, const struct row *row)
{
	bool kernel = top->groups.keys & KEYS_OF_CODE
			      ? groups_place(&top->groups, row->place)->kernel
			      : !row->user;
	json_auto_t *json = json_object();

	if (groups_put(&top->groups, &(struct group){ row->labels, row->place }, json) < 0 ||
	    json_object_update_new(json, json_pack("{sb sI sI sf}", "kernel", kernel, "samples",
						   (json_int_t)row->samples, "self_ns",
						   (json_int_t)row->self_ns, "self_percent",
						   percent_of(row->self_ns, top->sums.ns))) < 0)
		return NULL;
	if (top->children &&
	    json_object_update_new(json, json_pack("{sI sf}", "children_ns",
						   (json_int_t)row->children_ns, "children_percent",
						   percent_of(row->children_ns, top->sums.ns))) < 0)
		return NULL;
	return TAKE(json);
}

static int top_reply(struct top *top, json_t **ret)
{
	size_t shown = MIN(top->limit, top->rows.count);
	json_auto_t *reply = json_object();
	json_auto_t *rows = json_array();

	vec_sort(&top->rows, compare_rows);
	for (size_t i = 0; i < shown; i++)
		if (json_push(rows, row_json(top, &top->rows.items[i])) < 0)
			return -ENOMEM;
	if (sums_put_totals(top->query, &top->sums, reply) < 0 ||
	    json_object_update_new(reply, json_pack("{sI sI sI sO}", "kernel_ns",
						    (json_int_t)top->sums.kernel_ns, "all_ns",
						    (json_int_t)top->sums.all_ns, "row_count",
						    (json_int_t)top->row_count, "rows", rows)) < 0)
		return -ENOMEM;
	*ret = TAKE(reply);
	return 0;
}

int query_top(struct query *query, json_t **ret, struct error *error)
{
	__cleanup(top_free) struct top top = {
		.query = query,
		.groups = { .query = query, .keys = KEYS_BY_FUNCTION },
		.children = json_flag(query->parameters, "children"),
		.limit = query_row_limit(query, UINT32_MAX),
	};
	int r = sort_keys_read(query, "sort", &top.groups.keys, error);

	top.whole_stacks = top.children && (top.groups.keys & KEYS_OF_CODE);
	if (r == 0)
		r = sums_scan(query, &top.sums, query->signal, groups_labels(&top.groups),
			      groups_detail(&top.groups, top.whole_stacks), error);
	if (r == 0)
		r = groups_prepare(&top.groups, &top.sums, top.whole_stacks, error);
	if (r == 0)
		r = add_samples(&top, error);
	if (r == 0 && (top.groups.keys & (LABEL_BIT(KEY_SYMBOL) | LABEL_BIT(KEY_SRCLINE))))
		r = hints_add(query, &top.sums, top.whole_stacks);
	return r < 0 ? r : top_reply(&top, ret);
}
