/* The file format of speedscope: one sampled profile, with the process as the root of each stack.
 */
#include "cli/export/export.h"
#include "cli/export/stacks.h"
#include "version.h"

int speedscope_write(struct profile *profile, FILE *stream)
{
	__cleanup(stacks_free) struct stacks stacks = { .by_line = true };
	json_auto_t *frames = json_array(), *samples = json_array(), *weights = json_array();
	json_auto_t *indexes = json_array(),
		    *file = NULL; /* Stacks share the indexes, to save memory. */
	int r = stacks_add(&stacks, profile);

	for (size_t i = 0; r == 0 && i < intern_count(&stacks.functions); i++) {
		const struct function *function = stacks_function(&stacks, i);
		const char *dso = stacks_name(&stacks, function->dso);

		r |= json_push(frames,
			       json_pack("{ss ss* so*}", "name",
					 stacks_name(&stacks, function->name), "file",
					 *dso ? dso : NULL, "line",
					 function->line ? json_integer(function->line) : NULL));
		r |= json_push(indexes, json_integer((json_int_t)i));
	}
	for (size_t i = 0; r == 0 && i < stacks_count(&stacks); i++) {
		size_t depth;
		const uint32_t *path = stacks_path(&stacks, stacks.order[i], &depth);
		json_t *sample = json_array();

		for (size_t j = 0; j < depth; j++)
			r |= json_push(sample, json_incref(json_array_get(indexes, path[j])));
		r |= json_push(samples, sample);
		r |= json_push(weights, json_integer((json_int_t)stacks.values[stacks.order[i]]));
	}
	file = json_pack("{ss ss si ss s{sO} s[{ss ss ss sO sO si sI}]}", "$schema",
			 "https://www.speedscope.app/file-format-schema.json", "exporter",
			 "profd@" PROFD_VERSION, "activeProfileIndex", 0, "name",
			 export_title(profile).text, "shared", "frames", frames, "profiles", "type",
			 "sampled", "unit", unit_names[profile->signal->unit].speedscope, "name",
			 export_window(profile).text, "samples", samples, "weights", weights,
			 "startValue", 0, "endValue", (json_int_t)stacks.total);
	if (r < 0 || (json_dumpf(file, stream, JSON_COMPACT) < 0 && !ferror(stream)))
		return -ENOMEM;
	fputc('\n', stream);
	return 0;
}
