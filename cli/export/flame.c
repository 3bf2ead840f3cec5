/* Lays out a flame graph in one pass over the sorted paths. */
#include "cli/export/flame.h"

#include "cli/export/export.h"

struct builder {
	struct flame *flame;
	VEC(size_t) open; /* The boxes under the pen, from the whole upwards. */
	double pen, least;
};

static void builder_free(struct builder *builder)
{
	vec_free(&builder->open);
}

static struct flame_box *open_box(const struct builder *builder, size_t depth)
{
	return &builder->flame->boxes.items[builder->open.items[depth]];
}

/* A narrow box has only narrow ones above it, which have gone already: it is the last. */
static void close_boxes(struct builder *builder, size_t keep)
{
	for (; builder->open.count > keep; builder->open.count--) {
		double width = open_box(builder, builder->open.count - 1)->width;

		if (width < builder->least || width == 0)
			builder->flame->boxes.count--;
	}
}

static int start_box(struct builder *builder, uint32_t function)
{
	struct flame_box box = { .function = function,
				 .depth = (uint32_t)builder->open.count,
				 .start = builder->pen };

	if (vec_push(&builder->open, builder->flame->boxes.count) < 0)
		return -ENOMEM;
	return vec_push(&builder->flame->boxes, box);
}

static int add_path(struct builder *builder, uint32_t id, double ns, double base_ns)
{
	size_t depth, shared = 0;
	const uint32_t *path = stacks_path(&builder->flame->stacks, id, &depth);

	while (shared < depth && shared + 1 < builder->open.count &&
	       open_box(builder, shared + 1)->function == path[shared])
		shared++;
	close_boxes(builder, shared + 1);
	for (size_t i = shared; i < depth; i++)
		if (start_box(builder, path[i]) < 0)
			return -ENOMEM;
	for (size_t i = 0; i <= depth; i++) {
		struct flame_box *box = open_box(builder, i);

		box->ns += ns;
		box->base_ns += base_ns;
		box->width += MAX(ns, base_ns);
	}
	builder->pen += MAX(ns, base_ns);
	return 0;
}

int flame_build(const struct profile *profile, const struct profile *base, double least,
		struct flame *ret)
{
	__cleanup(builder_free) struct builder builder = { .flame = ret };
	__autofree uint64_t *ns = NULL, *base_ns = NULL;
	__autofree uint32_t *order = NULL;
	size_t base_count;
	double scale = 1;

	if (base && stacks_sum(&ret->stacks, base, &base_ns) < 0)
		return -ENOMEM;
	if (base && export_observed_ns(base) && export_observed_ns(profile))
		scale = (double)export_observed_ns(profile) / (double)export_observed_ns(base);
	base_count = base ? stacks_count(&ret->stacks) : 0;
	if (stacks_sum(&ret->stacks, profile, &ns) < 0)
		return -ENOMEM;
	order = stacks_sorted(&ret->stacks);
	if (!order || start_box(&builder, 0) < 0)
		return -ENOMEM;
	for (size_t id = 0; id < stacks_count(&ret->stacks); id++)
		builder.least +=
			least * MAX((double)ns[id], id < base_count ? scale * base_ns[id] : 0);
	for (size_t i = 0; i < stacks_count(&ret->stacks); i++) {
		uint32_t id = order[i];
		double before = id < base_count ? scale * (double)base_ns[id] : 0;

		if (add_path(&builder, id, (double)ns[id], before) < 0)
			return -ENOMEM;
	}
	close_boxes(&builder, 1);
	return 0;
}

void flame_free(struct flame *flame)
{
	stacks_free(&flame->stacks);
	vec_free(&flame->boxes);
}
