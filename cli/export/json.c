/* A profile as one JSON object. It is written a stack at a time, largest first, to save memory. */
#include "cli/export/export.h"
#include "lib/inlined.h"

static json_t *label_json(enum label label, const char *text)
{
	bool numeric = label == LABEL_PID || label == LABEL_UID || label == LABEL_CPU;
	uint64_t number;

	return numeric && parse_u64(text, &number) == 0 ? json_integer((json_int_t)number)
							: json_string(text);
}

/* Sets a field whose name ends with the signal's unit, such as "total_ns". */
static int put_value(json_t *row, const char *prefix, const struct signal *signal, uint64_t value)
{
	char key[32];

	snprintf(key, sizeof(key), "%s_%s", prefix, unit_names[signal->unit].suffix);
	return json_put(row, key, json_integer((json_int_t)value));
}

static json_t *sample_json(const struct profile *profile, const struct sample *sample)
{
	json_auto_t *row = json_object(), *names = json_array(), *dsos = json_array();
	json_auto_t *inlined = json_array();
	struct dict *dict = profile->dict;
	size_t depth;
	const uint32_t *frames = dict_stack(dict, sample->stack, &depth);
	int in_kernel = 0, r = 0;
	bool any_inlined = false;

	for (enum label label = 0; label < LABEL_COUNT; label++)
		if (*dict_label(dict, sample->labels, label))
			r |= json_put(row, label_name(label),
				      label_json(label, dict_label(dict, sample->labels, label)));
	r |= json_put(row, "samples", json_integer((json_int_t)sample->count));
	r |= put_value(row, "total", profile->signal, sample->value);
	if (profile->signal->has_max)
		r |= put_value(row, "max", profile->signal, sample->max);
	while (depth--) {
		uint32_t dso = dict_object(dict, dict_frame(dict, frames[depth])->object)->name;

		r |= json_push(names, json_string_nocheck(dict_string(
					      dict, dict_frame_name(dict, frames[depth]))));
		r |= json_push(dsos, json_string_nocheck(dict_string(dict, dso)));
		r |= json_push(inlined, json_boolean(dict_frame_is_inlined(dict, frames[depth])));
		any_inlined |= dict_frame_is_inlined(dict, frames[depth]);
		in_kernel += dict_frame_is_kernel(dict, frames[depth]);
	}
	r |= json_object_update_new(row, json_pack("{sO sO sO* si}", "frames", names, "dsos", dsos,
						   "inlined", any_inlined ? inlined : NULL,
						   "kernel_frames", in_kernel));
	return r < 0 || dict->failed ? NULL : TAKE(row);
}

int json_profile_write(struct profile *profile, FILE *stream)
{
	profile_sort_by_value(profile);
	fputc('{', stream);
	if (json_dumpf(profile->header, stream, JSON_EMBED) < 0 && !ferror(stream))
		return -ENOMEM;
	fputs(", \"stacks\": [", stream);
	vec_foreach(sample, &profile->samples) {
		json_auto_t *row = sample_json(profile, sample);

		fputs(sample == profile->samples.items ? "\n" : ",\n", stream);
		if (json_dumpf(row, stream, 0) < 0 && !ferror(stream))
			return -ENOMEM;
	}
	fputs("\n]}\n", stream);
	return 0;
}
