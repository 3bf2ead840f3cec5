#include "daemon/enrich/languages.h"

#include "daemon/symbols/runtimes/stacks.h"

bool has_language_frames(const struct dict *dict, uint32_t stack)
{
	size_t depth;
	const uint32_t *frames = dict_stack(dict, stack, &depth);

	return dict_managed_frame(dict, frames, depth) && !stack_has_unnamed_function(dict, stack);
}

uint32_t language_caller(const struct dict *dict, uint32_t stack, uint32_t frame)
{
	size_t depth, i = 0;
	const uint32_t *frames = dict_stack(dict, stack, &depth);

	if (!dict_object(dict, dict_frame(dict, frame)->object)->runtime)
		return frame;
	while (i < depth && frames[i] != frame)
		i++;
	for (; i < depth; i++)
		if (dict_frame_is_managed(dict, frames[i]) &&
		    dict_object(dict, dict_frame(dict, frames[i])->object)->path)
			return frames[i];
	return frame;
}

static uint32_t runtime_of(const struct dict *dict, uint32_t stack)
{
	uint32_t runtime = 0;
	size_t depth;
	const uint32_t *frames = dict_stack(dict, stack, &depth);

	for (size_t i = 0; i < depth && !runtime; i++)
		runtime = dict_object(dict, dict_frame(dict, frames[i])->object)->runtime;
	return runtime;
}

void enrich_languages(struct interval *interval)
{
	struct dict *dict = interval->dict;
	bool any = false;

	vec_foreach(object, &dict->objects)
		any |= object->runtime != 0;
	for (size_t signal = 0; any && signal < SIGNAL_COUNT; signal++)
		vec_foreach(sample, &interval->samples[signal]) {
			struct labels labels = *dict_labels(dict, sample->labels);

			labels.value[LABEL_RUNTIME] = runtime_of(dict, sample->stack);
			if (labels.value[LABEL_RUNTIME])
				sample->labels = dict_add_labels(dict, &labels);
		}
}
