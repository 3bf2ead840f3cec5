/* A profile as one JSON object, written a stack at a time, heaviest first. */
#include <inttypes.h>

#include "cli/export/export.h"
#include "lib/units.h"

static int compare_heaviest(const void *a, const void *b)
{
	const struct sample *x = a, *y = b;

	return COMPARE(y->value, x->value) ?: COMPARE(x->stack, y->stack) ?: COMPARE(x->labels, y->labels);
}

static void write_labels(const struct dict *dict, uint32_t labels, FILE *stream)
{
	for (enum label label = 0; label < LABEL_COUNT; label++) {
		const char *value = dict_label(dict, labels, label);
		bool numeric = label == LABEL_PID || label == LABEL_UID || label == LABEL_CPU;
		uint64_t number;

		if (!*value)
			continue;
		fprintf(stream, "\"%s\": ", label_name(label));
		if (numeric && parse_u64(value, &number) == 0)
			fprintf(stream, "%" PRIu64, number);
		else
			export_json_string(stream, value);
		fputs(", ", stream);
	}
}

static uint32_t frame_dso(struct dict *dict, uint32_t frame)
{
	return dict_object(dict, dict_frame(dict, frame)->object)->name;
}

static void write_frames(struct dict *dict, uint32_t stack, const char *key,
			 uint32_t (*text_of)(struct dict *, uint32_t), FILE *stream)
{
	size_t depth;
	const uint32_t *frames = dict_stack(dict, stack, &depth);

	fprintf(stream, ", \"%s\": [", key);
	while (depth--) {
		export_json_string(stream, dict_string(dict, text_of(dict, frames[depth])));
		if (depth)
			fputs(", ", stream);
	}
	fputc(']', stream);
}

static void write_sample(const struct profile *profile, const struct sample *sample, FILE *stream)
{
	size_t depth, in_kernel = 0;
	const uint32_t *frames = dict_stack(profile->dict, sample->stack, &depth);

	for (size_t i = 0; i < depth; i++)
		in_kernel += dict_frame_is_kernel(profile->dict, frames[i]);
	fputc('{', stream);
	write_labels(profile->dict, sample->labels, stream);
	fprintf(stream, "\"samples\": %" PRIu64 ", \"total_ns\": %" PRIu64, sample->count,
		sample->value);
	if (signals[profile->signal].has_max)
		fprintf(stream, ", \"max_ns\": %" PRIu64, sample->max);
	write_frames(profile->dict, sample->stack, "frames", dict_frame_name, stream);
	write_frames(profile->dict, sample->stack, "dsos", frame_dso, stream);
	fprintf(stream, ", \"kernel_frames\": %zu}", in_kernel);
}

/* Writes the header and the totals, and leaves the object open. */
static int write_header(const struct profile *profile, uint64_t count, uint64_t ns, FILE *stream)
{
	json_auto_t *header = json_copy(profile->header);
	__autofree char *text = NULL;

	json_object_del(header, "stacks");
	if (json_put(header, "signal", json_string(signal_name(profile->signal))) < 0 ||
	    json_put(header, "samples", json_integer((json_int_t)count)) < 0 ||
	    json_put(header, "total_ns", json_integer((json_int_t)ns)) < 0)
		return -ENOMEM;
	text = json_dumps(header, 0);
	if (!text)
		return -ENOMEM;
	fwrite(text, 1, strlen(text) - 1, stream);
	return 0;
}

int json_profile_write(const struct profile *profile, FILE *stream)
{
	__cleanup(vec_free) VEC(struct sample) samples = { 0 };
	uint64_t count = 0, ns = 0;

	vec_foreach(slice, &profile->slices) {
		vec_foreach(sample, &slice->samples) {
			if (vec_push(&samples, *sample) < 0)
				return -ENOMEM;
			count += sample->count;
			ns += sample->value;
		}
	}
	vec_sort(&samples, compare_heaviest);
	if (write_header(profile, count, ns, stream) < 0)
		return -ENOMEM;
	fputs(", \"stacks\": [", stream);
	vec_foreach(sample, &samples) {
		fputs(sample == samples.items ? "\n" : ",\n", stream);
		write_sample(profile, sample, stream);
	}
	fputs("\n]}\n", stream);
	return profile->dict->failed ? -ENOMEM : 0;
}
