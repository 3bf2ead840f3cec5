/* Picks the function, and the one build of it, whose samples are shown. */
#include "daemon/query/annotate.h"

#include "daemon/query/function.h"
#include "lib/units.h"

#define MAX_TRIES 4

/* Samples in one place. A body is a function in one build: its object and its start. */
struct place {
	uint32_t frame, object;
	uint64_t start, offset, count, ns;
	uint64_t body_ns;
};

struct annotation {
	struct query *query;
	struct sums sums;
	struct function_choice choice;
	VEC(struct place) places; /* By body, heaviest first, then by offset. */
	bool offsets_gone;
};

static void annotation_free(struct annotation *annotation)
{
	sums_free(&annotation->sums);
	function_choice_free(&annotation->choice);
	vec_free(&annotation->places);
}

static int add_interval(void *data, const struct interval *interval)
{
	struct annotation *annotation = data;

	return sums_add(annotation->query, &annotation->sums, interval, annotation->query->signal,
			0);
}

static int by_body(const void *left, const void *right)
{
	const struct place *a = left, *b = right;

	return COMPARE(b->body_ns, a->body_ns) ?: COMPARE(a->object, b->object) ?:
	       COMPARE(a->start, b->start) ?: COMPARE(a->offset, b->offset);
}

static struct place *end_of_body(const struct annotation *annotation, struct place *first)
{
	struct place *end = first;

	while (end < annotation->places.items + annotation->places.count &&
	       end->object == first->object && end->start == first->start)
		end++;
	return end;
}

static int gather_places(struct annotation *annotation)
{
	const struct dict *dict = annotation->query->dict;

	vec_foreach(row, &annotation->sums.rows) {
		size_t depth;
		const uint32_t *stack = dict_stack(dict, row->stack, &depth);
		const struct frame *frame = dict_frame(dict, depth ? stack[0] : FRAME_UNKNOWN);

		if (depth && function_has_frame(&annotation->choice, stack[0]) &&
		    vec_push(&annotation->places,
			     (struct place){ stack[0], frame->object, frame->start, frame->offset,
					     row->count, row->value, 0 }) < 0)
			return -ENOMEM;
	}
	vec_sort(&annotation->places, by_body);
	vec_foreach(first, &annotation->places) {
		struct place *end = end_of_body(annotation, first);
		uint64_t ns = 0;

		for (const struct place *place = first; place < end; place++)
			ns += place->ns;
		for (struct place *place = first; place < end; place++)
			place->body_ns = ns;
		first = end - 1;
	}
	vec_sort(&annotation->places, by_body);
	return 0;
}

/* The heaviest body whose code is still to be had. The error is that of the heaviest of all. */
static int read_body(struct annotation *annotation, struct place **ret_first,
		     struct function_code *ret_code, struct error *error)
{
	struct place *first = annotation->places.items;
	struct query *query = annotation->query;
	int failure = 0;

	for (int tries = 0;
	     tries < MAX_TRIES && first < annotation->places.items + annotation->places.count;
	     tries++) {
		struct error ignored;
		int r = symbols_read_function(query->symbols, query->dict, first->frame, ret_code,
					      failure ? &ignored : error);

		if (r == 0) {
			*ret_first = first;
			return 0;
		}
		failure = failure ? failure : r;
		first = end_of_body(annotation, first);
	}
	return failure == -EINVAL || failure == 0 ? -EIO : failure;
}

/* A roll-up puts a function's samples at its start, where they say nothing of the instruction. */
static json_t *describe_places(struct annotation *annotation, struct place *first, size_t size,
			       uint64_t *ret_unplaced_ns)
{
	const struct place *end = end_of_body(annotation, first);
	json_auto_t *list = json_array();

	for (const struct place *place = first; place < end;) {
		uint64_t offset = place->offset, count = 0, ns = 0;

		for (; place < end && place->offset == offset; place++) {
			count += place->count;
			ns += place->ns;
		}
		offset -= first->start;
		if (offset >= size || (annotation->offsets_gone && !offset))
			*ret_unplaced_ns += ns;
		else if (json_push(list,
				   json_pack("{sI sI sI}", "offset", (json_int_t)offset, "samples",
					     (json_int_t)count, "ns", (json_int_t)ns)) < 0)
			return NULL;
	}
	return TAKE(list);
}

static int put_body(struct annotation *annotation, struct place *first, struct function_code *code,
		    json_t *reply, struct error *error)
{
	struct query *query = annotation->query;
	struct dict *dict = query->dict;
	const struct object object = *dict_object(dict, first->object);
	uint64_t unplaced_ns = 0, all_ns = 0;
	json_auto_t *places = describe_places(annotation, first, code->size, &unplaced_ns);

	if (places && !json_array_size(places))
		return error_set(
			error, -ENODATA,
			"this window is rolled up and keeps functions, not instructions; pick a later one, or use 'profctl run'");
	vec_foreach(place, &annotation->places)
		all_ns += place->ns;
	if (all_ns > first->body_ns)
		query_notice(query,
			     "%s in other builds, or other functions of this name, is left out",
			     format_duration(all_ns - first->body_ns).text);
	if (json_object_update_new(reply, json_pack("{ss ss ss ss sb sI sI sO}", "symbol",
						    dict_string(dict, annotation->choice.name),
						    "dso", dict_string(dict, object.name), "path",
						    dict_string(dict, object.path), "build_id",
						    dict_string(dict, object.build_id), "in_kernel",
						    object.kind == OBJECT_KERNEL, "self_ns",
						    (json_int_t)(first->body_ns - unplaced_ns),
						    "unplaced_ns", (json_int_t)unplaced_ns,
						    "places", places)) < 0)
		return -ENOMEM;
	return annotate_put_code(query, first->frame, code, places, reply, error);
}

static int answer(struct annotation *annotation, json_t *reply, struct error *error)
{
	struct query *query = annotation->query;
	struct scan scan = {
		.parts = PART_SAMPLES(query->signal),
		.detail = DETAIL_OFFSETS,
		.step_ns = 1,
		.each = add_interval,
		.data = annotation,
	};
	struct function_code code = { 0 };
	struct place *first = NULL;
	int r = query_scan(query, &scan, error);

	annotation->offsets_gone = scan.offsets_gone;
	if (r == 0)
		r = sums_put_totals(query, &annotation->sums, reply);
	if (r < 0 || !annotation->sums.rows.count)
		return r;
	r = function_choose(query, &annotation->sums, &annotation->choice, reply, error);
	if (r <= 0)
		return r;
	r = gather_places(annotation);
	if (r == 0)
		r = read_body(annotation, &first, &code, error);
	if (r == 0)
		r = put_body(annotation, first, &code, reply, error);
	free(code.bytes);
	return r;
}

int query_annotate(struct query *query, json_t **ret, struct error *error)
{
	__cleanup(annotation_free) struct annotation annotation = {
		.query = query,
		.choice = { .pattern = json_text(query->parameters, "symbol"),
			    .dso = json_string_value(json_object_get(query->parameters, "in")),
			    .leaves = true,
			    .one_dso = true },
	};
	json_auto_t *reply = json_object();
	int r = reply ? answer(&annotation, reply, error) : -ENOMEM;

	if (r == 0)
		*ret = TAKE(reply);
	return r;
}
