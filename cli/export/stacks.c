/* Turns samples into paths of named functions. */
#include "cli/export/stacks.h"

#include "cli/export/export.h"
#include "lib/inlined.h"
#include "lib/sequences.h"

#define KERNEL_KINDS (CODE_HARDIRQ - CODE_KERNEL + 1)

const char *const code_kind_names[CODE_KIND_COUNT] = {
	[CODE_PROCESS] = "process", [CODE_USER] = "user",	[CODE_KERNEL] = "kernel",
	[CODE_SOFTIRQ] = "softirq", [CODE_HARDIRQ] = "hardirq", [CODE_PSEUDO] = "unknown",
	[CODE_PYTHON] = "python",   [CODE_JAVA] = "java",	[CODE_JAVASCRIPT] = "javascript",
	[CODE_RUBY] = "ruby",	    [CODE_PHP] = "php",
};

struct reader {
	struct stacks *stacks;
	struct dict *dict;
	uint32_t *known; /* For each frame and kind of kernel work, its function + 1. */
	uint32_t *roots; /* For each label set, its process's function + 1. */
	VEC(uint32_t) path;
};

static void reader_free(struct reader *reader)
{
	free(reader->known);
	free(reader->roots);
	vec_free(&reader->path);
}

static int64_t add_function(struct stacks *stacks, const char *name, const char *dso,
			    enum code_kind kind, uint32_t line)
{
	int64_t name_id = intern_add(&stacks->names, name, strlen(name));
	int64_t dso_id = intern_add(&stacks->names, dso, stacks->by_name ? 0 : strlen(dso));
	struct function function = { (uint32_t)name_id, (uint32_t)dso_id, kind, line };

	if (name_id < 0 || dso_id < 0)
		return -ENOMEM;
	if (stacks->by_name)
		function.kind = code_is_kernel(kind) ? CODE_KERNEL : CODE_USER;
	return intern_add(&stacks->functions, &function, sizeof(function));
}

static enum code_kind kernel_kind_of(const struct dict *dict, uint32_t labels)
{
	const char *context = dict_label(dict, labels, LABEL_CONTEXT);

	if (streq(context, "softirq"))
		return CODE_SOFTIRQ;
	return streq(context, "hardirq") ? CODE_HARDIRQ : CODE_KERNEL;
}

static enum code_kind language_kind_of(const char *language)
{
	for (enum code_kind kind = CODE_PYTHON; kind < CODE_KIND_COUNT; kind++)
		if (streq(language, code_kind_names[kind]))
			return kind;
	return CODE_USER;
}

/* Frames with no name share one if their function is known, even if they came with offsets. */
static const char *name_of(struct dict *dict, uint32_t id)
{
	struct frame frame = *dict_frame(dict, id);

	if (!frame.symbol && frame.start) {
		frame.offset = frame.start;
		id = dict_add_frame(dict, &frame);
	}
	return dict_string(dict, dict_frame_name(dict, id));
}

static int64_t function_of(struct reader *reader, uint32_t frame, enum code_kind kernel_kind)
{
	uint32_t *known = &reader->known[(size_t)frame * KERNEL_KINDS + kernel_kind - CODE_KERNEL];
	struct dict *dict = reader->dict;
	bool by_line = reader->stacks->by_line;
	const struct object *object;
	const char *name;
	int64_t id;

	if (*known)
		return *known - 1;
	name = name_of(dict, frame);
	if (dict_frame_is_inlined(dict, frame))
		name = dict_string(dict, dict_add_format(dict, "%s" INLINED_MARK, name));
	object = dict_object(dict, dict_frame(dict, frame)->object);
	if (object->kind == OBJECT_PSEUDO)
		id = add_function(reader->stacks, name, "", CODE_PSEUDO, 0);
	else if (object->kind == OBJECT_SOURCE)
		id = add_function(reader->stacks, name,
				  dict_string(dict, by_line ? object->path : object->name),
				  language_kind_of(dict_string(dict, object->runtime)),
				  by_line ? dict_frame_line(dict, frame) : 0);
	else
		id = add_function(reader->stacks, name, dict_string(dict, object->name),
				  object->kind == OBJECT_KERNEL ? kernel_kind : CODE_USER, 0);
	if (id < 0 || dict->failed)
		return -ENOMEM;
	*known = (uint32_t)id + 1;
	return id;
}

static int64_t root_of(struct reader *reader, uint32_t labels)
{
	const char *comm = dict_label(reader->dict, labels, LABEL_COMM);
	int64_t id = (int64_t)reader->roots[labels] - 1;

	if (id < 0)
		id = add_function(reader->stacks, *comm ? comm : "[unknown]", "", CODE_PROCESS, 0);
	reader->roots[labels] = (uint32_t)MAX(id + 1, 0);
	return id;
}

/* The id of a sample's path, or -ENOMEM. */
static int64_t path_of(struct reader *reader, const struct sample *sample)
{
	const struct dict *dict = reader->dict;
	enum code_kind kernel_kind = kernel_kind_of(dict, sample->labels);
	size_t depth;
	const uint32_t *frames = export_stack(dict, sample->stack, &depth);

	reader->path.count = 0;
	for (size_t i = 0; i <= depth; i++) {
		int64_t id = i ? function_of(reader, frames[depth - i], kernel_kind)
			       : root_of(reader, sample->labels);

		if (id < 0 || vec_push(&reader->path, (uint32_t)id) < 0)
			return -ENOMEM;
	}
	return intern_add(&reader->stacks->paths, reader->path.items,
			  (depth + 1) * sizeof(uint32_t));
}

static int compare_functions(const void *a, const void *b, void *stacks)
{
	const struct function *x = stacks_function(stacks, *(const uint32_t *)a);
	const struct function *y = stacks_function(stacks, *(const uint32_t *)b);

	if (x->name != y->name)
		return strcmp(stacks_name(stacks, x->name), stacks_name(stacks, y->name));
	if (x->dso != y->dso)
		return strcmp(stacks_name(stacks, x->dso), stacks_name(stacks, y->dso));
	return x->kind != y->kind ? COMPARE(x->kind, y->kind) : COMPARE(x->line, y->line);
}

/* There are far fewer functions than paths, so names are compared only to rank the functions. */
static int sort_paths(struct stacks *stacks)
{
	size_t functions = intern_count(&stacks->functions), count = stacks_count(stacks);
	__autofree uint32_t *sorted = calloc(functions + 1, sizeof(*sorted));
	__autofree uint32_t *ranks = calloc(functions + 1, sizeof(*ranks));
	__autofree struct sequence *paths = calloc(count + 1, sizeof(*paths));

	if (!sorted || !ranks || !paths)
		return -ENOMEM;
	for (uint32_t i = 0; i < functions; i++)
		sorted[i] = i;
	qsort_r(sorted, functions, sizeof(*sorted), compare_functions, stacks);
	for (uint32_t i = 0; i < functions; i++)
		ranks[sorted[i]] = i;
	for (uint32_t i = 0; i < count; i++) {
		size_t depth;
		const uint32_t *path = stacks_path(stacks, i, &depth);

		paths[i] = (struct sequence){ path, (uint32_t)depth, .id = i };
	}
	sequences_sort(paths, count, (struct sequence_order){ .ranks = ranks });
	for (size_t i = 0; i < count; i++)
		stacks->order[i] = paths[i].id;
	return 0;
}

static void free_sums(struct stacks *stacks)
{
	free(TAKE(stacks->sample_paths));
	free(TAKE(stacks->values));
	free(TAKE(stacks->order));
	stacks->total = 0;
}

int stacks_add(struct stacks *stacks, const struct profile *profile)
{
	__cleanup(reader_free) struct reader reader = { .stacks = stacks, .dict = profile->dict };
	size_t most = stacks_count(stacks) + profile->samples.count + 1;

	free_sums(stacks);
	reader.known = calloc(profile->dict->frames.count, KERNEL_KINDS * sizeof(uint32_t));
	reader.roots = calloc(intern_count(&profile->dict->label_sets), sizeof(uint32_t));
	stacks->sample_paths = calloc(most, sizeof(*stacks->sample_paths));
	stacks->values = calloc(most, sizeof(*stacks->values));
	stacks->order = calloc(most, sizeof(*stacks->order));
	if (!reader.known || !reader.roots || !stacks->sample_paths || !stacks->values ||
	    !stacks->order)
		return -ENOMEM;
	vec_foreach(sample, &profile->samples) {
		int64_t path = path_of(&reader, sample);

		if (path < 0)
			return -ENOMEM;
		stacks->sample_paths[sample - profile->samples.items] = (uint32_t)path;
		stacks->values[path] += sample->value;
		stacks->total += sample->value;
	}
	return sort_paths(stacks);
}

size_t stacks_shared(const struct stacks *stacks, size_t index)
{
	size_t depth, last_depth = 0, shared = 0;
	const uint32_t *path = stacks_path(stacks, stacks->order[index], &depth);
	const uint32_t *last =
		index ? stacks_path(stacks, stacks->order[index - 1], &last_depth) : NULL;

	while (last && shared < MIN(depth, last_depth) && path[shared] == last[shared])
		shared++;
	return shared;
}

void stacks_free(struct stacks *stacks)
{
	free_sums(stacks);
	intern_free(&stacks->names);
	intern_free(&stacks->functions);
	intern_free(&stacks->paths);
}
