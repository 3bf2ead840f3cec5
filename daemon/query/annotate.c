/* Picks the function, and the one build of it, whose samples are shown. */
#include "daemon/query/annotate.h"

#define MAX_TRIES 4

/* One build of the function. */
struct build {
	struct build_key {
		uint64_t object, start;
	} key;
	uint32_t frame;
	uint64_t value;
};

struct builds {
	TABLE(struct build) list;
	uint64_t value;
};

static int compare_builds(const void *left, const void *right)
{
	const struct build *a = left, *b = right;

	if (a->value != b->value)
		return COMPARE(b->value, a->value);
	if (a->key.object != b->key.object)
		return COMPARE(a->key.object, b->key.object);
	return COMPARE(a->key.start, b->key.start);
}

static int compare_instructions(const void *left, const void *right)
{
	const struct sampled_instruction *a = left, *b = right;

	return COMPARE(a->offset, b->offset);
}

static int find_builds(const struct sums *sums, const struct function_choice *function,
		       struct builds *builds)
{
	vec_foreach(row, &sums->rows) {
		uint32_t leaf = stack_leaf(sums->query->dict, row->stack);
		const struct frame *frame = dict_frame(sums->query->dict, leaf);
		struct build *build;

		if (!function_has_frame(function, leaf))
			continue;
		build = table_find(sums->query->pool, &builds->list,
				   (struct build_key){ frame->object, frame->start });
		if (!build)
			return -ENOMEM;
		build->frame = leaf;
		build->value += row->value;
		builds->value += row->value;
	}
	vec_sort(&builds->list, compare_builds);
	return 0;
}

/* Reads the heaviest build whose code is still to be had. The error is that of the heaviest. */
static int read_code(struct query *query, const struct builds *builds, struct annotated_code *ret,
		     struct error *error)
{
	int failure = 0;

	for (size_t i = 0; i < MIN(builds->list.count, MAX_TRIES); i++) {
		__autofree uint8_t *bytes = NULL;
		struct error ignored;
		int r = symbols_read_function(query->symbols, query->asker, query->dict,
					      builds->list.items[i].frame, &ret->code,
					      i ? &ignored : error);

		failure = i ? failure : r;
		if (r < 0)
			continue;
		bytes = ret->code.bytes;
		ret->frame = builds->list.items[i].frame;
		ret->code.bytes = pool_alloc(query->pool, ret->code.size, 1);
		if (!ret->code.bytes)
			return -ENOMEM;
		memcpy(ret->code.bytes, bytes, ret->code.size);
		return 0;
	}
	return failure == -EINVAL || failure == 0 ? -EIO : failure;
}

static int add_instructions(const struct sums *sums, struct annotation *annotation)
{
	struct query *query = sums->query;
	struct annotated_code *code = &annotation->code;
	const struct frame *function = dict_frame(query->dict, code->frame);

	vec_foreach(row, &sums->rows) {
		uint32_t leaf = stack_leaf(query->dict, row->stack);
		const struct frame *frame = dict_frame(query->dict, leaf);
		uint64_t offset = frame->offset - frame->start;
		struct sampled_instruction *instruction;

		if (frame->object != function->object || frame->start != function->start ||
		    !function_has_frame(&annotation->function, leaf))
			continue;
		/* A roll-up moves all of a function's samples to its start. */
		if (offset >= code->code.size || (query->seen.offsets_gone && !offset)) {
			annotation->unplaced += row->value;
			continue;
		}
		instruction = table_find(query->pool, &code->instructions, offset);
		if (!instruction)
			return -ENOMEM;
		instruction->count += row->count;
		instruction->value += row->value;
		annotation->self += row->value;
	}
	vec_sort(&code->instructions, compare_instructions);
	return 0;
}

int query_annotate(struct query *query, const char *pattern, const char *dso,
		   struct annotation *annotation, struct error *error)
{
	/* The shortest intervals are the likeliest to have kept their instructions. */
	struct sums sums = { .query = query, .signal = query->signal, .step_ns = 1 };
	struct builds builds = { 0 };
	uint64_t left_out;
	int r;

	*annotation = (struct annotation){ .function = { pattern, dso, .leaves = true,
							 .one_dso = true } };
	r = function_find(&sums, DETAIL_OFFSETS, &annotation->function, error);
	annotation->total = sums.total;
	if (r < 0 || !sums.rows.count || annotation->function.ambiguous)
		return r;
	if (annotation->function.matches.items[0].managed)
		return annotate_lines(&sums, &annotation->function, &annotation->lines, error);
	r = find_builds(&sums, &annotation->function, &builds);
	if (r == 0)
		r = read_code(query, &builds, &annotation->code, error);
	if (r == 0)
		r = add_instructions(&sums, annotation);
	if (r < 0)
		return r;
	if (!annotation->code.instructions.count)
		return error_set(
			error, -ENODATA,
			"this window is rolled up and keeps functions, not instructions; pick a later one, or use 'profctl run'");
	left_out = builds.value - annotation->self - annotation->unplaced;
	if (left_out)
		query_notice(query,
			     "%s in other builds, or other functions of this name, is left out",
			     format_value(signals[query->signal].unit, left_out).text);
	return annotate_code(query, &annotation->code, error);
}
