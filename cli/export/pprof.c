/*
 * Writes perftools.profiles.Profile. A mapping stands for a whole file, mapped at 0, so that a
 * location's address is its file offset. Ids count from 1 in table order, as Parca demands.
 */
#include "cli/export/export.h"
#include "cli/export/protobuf.h"
#include "lib/inlined.h"
#include "lib/timestamp.h"

/* Field numbers of profile.proto. */
enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE,
	PROFILE_MAPPING,
	PROFILE_LOCATION,
	PROFILE_FUNCTION,
	PROFILE_STRING_TABLE,
	PROFILE_TIME_NANOS = 9,
	PROFILE_DURATION_NANOS,
	PROFILE_PERIOD_TYPE,
	PROFILE_PERIOD,
	PROFILE_COMMENT,
	PROFILE_DEFAULT_SAMPLE_TYPE,

	VALUE_TYPE_TYPE = 1,
	VALUE_TYPE_UNIT,

	SAMPLE_LOCATION_ID = 1,
	SAMPLE_VALUE,
	SAMPLE_LABEL,

	SAMPLE_LABEL_KEY = 1,
	SAMPLE_LABEL_STR,

	MAPPING_ID = 1,
	MAPPING_MEMORY_LIMIT = 3,
	MAPPING_FILENAME = 5,
	MAPPING_BUILD_ID,
	MAPPING_HAS_FUNCTIONS,
	MAPPING_HAS_INLINE_FRAMES = 10,

	LOCATION_ID = 1,
	LOCATION_MAPPING_ID,
	LOCATION_ADDRESS,
	LOCATION_LINE,

	LINE_FUNCTION_ID = 1,
	LINE_LINE,

	FUNCTION_ID = 1,
	FUNCTION_NAME,
	FUNCTION_SYSTEM_NAME,
	FUNCTION_FILENAME,
};

/* Strings of the dictionary. Only a managed function has a file. */
struct function {
	uint32_t name, file;
};

struct encoder {
	const struct profile *profile;
	struct dict *dict;
	/* What is in use, in table order: the dictionary's strings, runs of frames at one place,
	 * objects, and functions. */
	struct intern strings, locations, mappings, functions;
	struct bytes out, item, part;
	struct intern with_inlines; /* The objects that have inlined frames. */
};

static void encoder_free(struct encoder *encoder)
{
	intern_free(&encoder->strings);
	intern_free(&encoder->locations);
	intern_free(&encoder->mappings);
	intern_free(&encoder->functions);
	intern_free(&encoder->with_inlines);
	bytes_free(&encoder->out);
	bytes_free(&encoder->item);
	bytes_free(&encoder->part);
}

static uint64_t index_in(struct encoder *encoder, struct intern *table, uint32_t id)
{
	int64_t index = intern_add(table, &id, sizeof(id));

	encoder->out.failed |= index < 0;
	return (uint64_t)MAX(index, 0);
}

static uint32_t id_at(const struct intern *table, size_t index)
{
	return *(const uint32_t *)intern_data(table, index);
}

static uint64_t string_index(struct encoder *encoder, const char *text)
{
	return index_in(encoder, &encoder->strings, dict_add_string(encoder->dict, text));
}

/* Readers take the first mapping for the main binary: the one that most stacks start in. */
static int put_main_binary_first(struct encoder *encoder)
{
	const struct dict *dict = encoder->dict;
	__autofree uint64_t *sums = calloc(dict->objects.count, sizeof(*sums));
	uint32_t best = 0;

	if (!sums)
		return -ENOMEM;
	vec_foreach(sample, &encoder->profile->samples) {
		size_t depth;
		const uint32_t *frames = dict_stack(dict, sample->stack, &depth);

		while (depth--) {
			uint32_t object = dict_frame(dict, frames[depth])->object;

			if (dict_object(dict, object)->kind != OBJECT_FILE)
				continue;
			sums[object] += sample->value;
			best = sums[object] > sums[best] ? object : best;
			break;
		}
	}
	if (best)
		index_in(encoder, &encoder->mappings, best);
	return 0;
}

static void put_label(struct encoder *encoder, const char *key, const char *value)
{
	if (!*value)
		return;
	protobuf_number(&encoder->part, SAMPLE_LABEL_KEY, string_index(encoder, key));
	protobuf_number(&encoder->part, SAMPLE_LABEL_STR, string_index(encoder, value));
	protobuf_nest(&encoder->item, SAMPLE_LABEL, &encoder->part);
}

static void put_sample(struct encoder *encoder, const struct sample *sample)
{
	size_t depth, count;
	const uint32_t *frames = export_stack(encoder->dict, sample->stack, &depth);

	for (size_t i = 0; i < depth; i += count) {
		int64_t index;

		count = frames_at_one_place(encoder->dict, frames + i, depth - i);
		index = intern_add(&encoder->locations, frames + i, count * sizeof(*frames));
		encoder->out.failed |= index < 0;
		bytes_put(&encoder->part, (uint64_t)index + 1);
	}
	protobuf_nest(&encoder->item, SAMPLE_LOCATION_ID, &encoder->part);
	bytes_put(&encoder->part, sample->count);
	bytes_put(&encoder->part, sample->value);
	protobuf_nest(&encoder->item, SAMPLE_VALUE, &encoder->part);
	for (enum label label = 0; label < LABEL_COUNT; label++)
		put_label(encoder, label_name(label),
			  dict_label(encoder->dict, sample->labels, label));
	protobuf_nest(&encoder->out, PROFILE_SAMPLE, &encoder->item);
}

static void put_line(struct encoder *encoder, uint32_t frame)
{
	struct dict *dict = encoder->dict;
	bool managed = dict_frame_is_managed(dict, frame);
	uint32_t path = dict_object(dict, dict_frame(dict, frame)->object)->path;
	struct function function = { dict_frame_name(dict, frame), managed ? path : 0 };
	int64_t index = intern_add(&encoder->functions, &function, sizeof(function));

	encoder->out.failed |= index < 0;
	protobuf_number(&encoder->part, LINE_FUNCTION_ID, (uint64_t)index + 1);
	protobuf_number(&encoder->part, LINE_LINE, managed ? dict_frame_line(dict, frame) : 0);
	protobuf_nest(&encoder->item, LOCATION_LINE, &encoder->part);
}

static void put_locations(struct encoder *encoder)
{
	struct bytes *item = &encoder->item;

	for (size_t i = 0; i < intern_count(&encoder->locations); i++) {
		const uint32_t *frames = intern_data(&encoder->locations, i);
		size_t count = intern_size(&encoder->locations, i) / sizeof(*frames);
		const struct frame *frame = dict_frame(encoder->dict, frames[count - 1]);
		enum object_kind kind = dict_object(encoder->dict, frame->object)->kind;

		protobuf_number(item, LOCATION_ID, i + 1);
		if (kind != OBJECT_PSEUDO && kind != OBJECT_SOURCE) {
			protobuf_number(item, LOCATION_MAPPING_ID,
					index_in(encoder, &encoder->mappings, frame->object) + 1);
			protobuf_number(item, LOCATION_ADDRESS, frame->offset);
		}
		if (count > 1)
			index_in(encoder, &encoder->with_inlines, frame->object);
		for (size_t j = 0; j < count; j++)
			put_line(encoder, frames[j]);
		protobuf_nest(&encoder->out, PROFILE_LOCATION, item);
	}
}

static void put_mappings(struct encoder *encoder, const uint64_t *limits)
{
	struct bytes *item = &encoder->item;

	for (size_t i = 0; i < intern_count(&encoder->mappings); i++) {
		uint32_t id = id_at(&encoder->mappings, i);
		const struct object *object = dict_object(encoder->dict, id);

		protobuf_number(item, MAPPING_ID, i + 1);
		protobuf_number(item, MAPPING_MEMORY_LIMIT, limits[id]);
		protobuf_number(item, MAPPING_FILENAME,
				index_in(encoder, &encoder->strings, object->path ?: object->name));
		protobuf_number(item, MAPPING_BUILD_ID,
				index_in(encoder, &encoder->strings, object->build_id));
		protobuf_number(item, MAPPING_HAS_FUNCTIONS, true);
		protobuf_number(item, MAPPING_HAS_INLINE_FRAMES,
				intern_find(&encoder->with_inlines, &id, sizeof(id)) >= 0);
		protobuf_nest(&encoder->out, PROFILE_MAPPING, item);
	}
}

static void put_functions(struct encoder *encoder)
{
	for (size_t i = 0; i < intern_count(&encoder->functions); i++) {
		const struct function *function = intern_data(&encoder->functions, i);
		uint64_t name = index_in(encoder, &encoder->strings, function->name);

		protobuf_number(&encoder->item, FUNCTION_ID, i + 1);
		protobuf_number(&encoder->item, FUNCTION_NAME, name);
		protobuf_number(&encoder->item, FUNCTION_SYSTEM_NAME, name);
		protobuf_number(&encoder->item, FUNCTION_FILENAME,
				index_in(encoder, &encoder->strings, function->file));
		protobuf_nest(&encoder->out, PROFILE_FUNCTION, &encoder->item);
	}
}

static void put_type(struct encoder *encoder, uint32_t field, const char *type, const char *unit)
{
	protobuf_number(&encoder->item, VALUE_TYPE_TYPE, string_index(encoder, type));
	protobuf_number(&encoder->item, VALUE_TYPE_UNIT, string_index(encoder, unit));
	protobuf_nest(&encoder->out, field, &encoder->item);
}

static void put_header(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;
	const struct signal *signal = profile->signal;
	int64_t since = time_from_rfc3339(json_text(profile->header, "since"));
	int64_t until = time_from_rfc3339(json_text(profile->header, "until"));
	uint64_t frequency =
		signal == &signals[SIGNAL_CPU] ? json_u64(profile->header, "frequency") : 0;
	json_auto_t *notes = export_notes(profile->header);
	struct bytes *out = &encoder->out;
	const json_t *note;
	size_t i;

	put_type(encoder, PROFILE_SAMPLE_TYPE, signal->pprof_count, "count");
	put_type(encoder, PROFILE_SAMPLE_TYPE, signal->pprof_value, unit_names[signal->unit].pprof);
	put_type(encoder, PROFILE_PERIOD_TYPE, signal->pprof_value, unit_names[signal->unit].pprof);
	protobuf_number(out, PROFILE_PERIOD, frequency ? NS_PER_SEC / frequency : 1);
	protobuf_number(out, PROFILE_DEFAULT_SAMPLE_TYPE,
			string_index(encoder, signal->pprof_value));
	protobuf_number(out, PROFILE_TIME_NANOS, (uint64_t)since);
	protobuf_number(out, PROFILE_DURATION_NANOS, (uint64_t)MAX(until - since, 0));
	protobuf_number(out, PROFILE_COMMENT, string_index(encoder, export_title(profile).text));
	json_array_foreach(notes, i, note)
		protobuf_number(out, PROFILE_COMMENT,
				string_index(encoder, json_string_value(note)));
	out->failed |= !notes;
}

static void put_strings(struct encoder *encoder)
{
	for (size_t i = 0; i < intern_count(&encoder->strings); i++) {
		const char *text = dict_string(encoder->dict, id_at(&encoder->strings, i));

		protobuf_bytes(&encoder->out, PROFILE_STRING_TABLE, text, strlen(text));
	}
}

int pprof_write(struct profile *profile, FILE *stream)
{
	__cleanup(encoder_free) struct encoder encoder = {
		.profile = profile,
		.dict = profile->dict,
	};
	__autofree uint64_t *limits = export_limits(profile->dict);

	string_index(&encoder, "");
	if (!limits || put_main_binary_first(&encoder) < 0)
		return -ENOMEM;
	put_header(&encoder);
	vec_foreach(sample, &profile->samples)
		put_sample(&encoder, sample);
	put_locations(&encoder);
	put_mappings(&encoder, limits);
	put_functions(&encoder);
	put_strings(&encoder);
	if (encoder.out.failed || profile->dict->failed)
		return -ENOMEM;
	return protobuf_write_gzip(&encoder.out, stream);
}
