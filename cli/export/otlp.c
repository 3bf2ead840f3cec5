/*
 * All resources share one dictionary of tables, whose entry 0 is empty and whose entries are
 * distinct. So each table here is a set of encoded messages. Mappings and addresses are as in
 * pprof.
 */
#include "cli/export/otlp.h"

#include <endian.h>

#include "cli/export/export.h"
#include "cli/export/otlp_resource.h"
#include "cli/export/protobuf.h"
#include "lib/inlined.h"
#include "lib/timestamp.h"
#include "version.h"

#define TRACE_ID_BYTES 16
#define SPAN_ID_BYTES 8

/* The fields of ProfilesDictionary. */
enum lookup_table {
	MAPPINGS = 1,
	LOCATIONS,
	FUNCTIONS,
	LINKS,
	STRINGS,
	ATTRIBUTES,
	STACKS,
	TABLE_END
};

/* Other field numbers. Those of Sample were different before 1.10, and no receiver can tell. */
enum {
	REQUEST_RESOURCE_PROFILES = 1,
	REQUEST_DICTIONARY,

	RESOURCE_PROFILES_RESOURCE = 1,
	RESOURCE_PROFILES_SCOPE_PROFILES,
	RESOURCE_ATTRIBUTES = 1,

	SCOPE_PROFILES_SCOPE = 1,
	SCOPE_PROFILES_PROFILES,
	SCOPE_NAME = 1,
	SCOPE_VERSION,

	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLES,
	PROFILE_TIME_UNIX_NANO,
	PROFILE_DURATION_NANO,
	PROFILE_PERIOD_TYPE,
	PROFILE_PERIOD,
	PROFILE_ATTRIBUTE_INDICES = 11,

	VALUE_TYPE_TYPE = 1,
	VALUE_TYPE_UNIT,

	SAMPLE_STACK_INDEX = 1,
	SAMPLE_ATTRIBUTE_INDICES,
	SAMPLE_VALUES = 4,
	SAMPLE_TIMESTAMPS,

	STACK_LOCATION_INDICES = 1,

	LOCATION_MAPPING_INDEX = 1,
	LOCATION_ADDRESS,
	LOCATION_LINES,
	LOCATION_ATTRIBUTE_INDICES,

	LINE_FUNCTION_INDEX = 1,
	LINE_LINE,

	FUNCTION_NAME = 1,
	FUNCTION_SYSTEM_NAME,
	FUNCTION_FILENAME,

	MAPPING_MEMORY_LIMIT = 2,
	MAPPING_FILENAME = 4,
	MAPPING_ATTRIBUTE_INDICES,

	LINK_TRACE_ID = 1,
	LINK_SPAN_ID,

	/* Of KeyValue, where the key is a text, and of KeyValueAndUnit, where it is an index. */
	ATTRIBUTE_KEY = 1,
	ATTRIBUTE_VALUE,

	ANY_STRING = 1,
	ANY_INT = 3,
	ANY_ARRAY = 5,
	ARRAY_VALUES = 1,
};

/* The labels that the semantic conventions have a name for. Others are "profd.LABEL". */
static const struct convention {
	const char *key;
	bool numeric;
} conventions[LABEL_COUNT] = {
	[LABEL_PID] = { "process.pid", true },
	[LABEL_COMM] = { "process.executable.name", false },
	[LABEL_THREAD] = { "thread.name", false },
	[LABEL_TID] = { "thread.id", true },
	[LABEL_UID] = { "process.user.id", true },
	[LABEL_CGROUP] = { "process.linux.cgroup", false },
	[LABEL_CPU] = { "cpu.logical_number", true },
};

struct encoder {
	const struct profile *profile;
	struct dict *dict;
	struct intern tables[TABLE_END];
	uint64_t *limits; /* By object: above all its offsets. */
	uint64_t since_ns, until_ns;
	uint64_t period; /* If not 0, values are counts of it. */
	uint64_t total;	 /* Of the samples so far, in the signal's unit. */
	bool failed;
};

static void encoder_free(struct encoder *encoder)
{
	for (size_t i = 0; i < ARRAY_SIZE(encoder->tables); i++)
		intern_free(&encoder->tables[i]);
	free(encoder->limits);
}

static uint64_t index_of(struct encoder *encoder, enum lookup_table table, const void *data,
			 size_t size)
{
	int64_t index = intern_add(&encoder->tables[table], size ? data : "", size);

	encoder->failed |= index < 0;
	return (uint64_t)MAX(index, 0);
}

static uint64_t add_entry(struct encoder *encoder, enum lookup_table table,
			  const struct bytes *message)
{
	encoder->failed |= message->failed;
	return index_of(encoder, table, message->data.items, message->data.count);
}

static uint64_t add_string(struct encoder *encoder, const char *text)
{
	return index_of(encoder, STRINGS, text, strlen(text));
}

/* `value` is an AnyValue, and is emptied. */
static uint64_t add_attribute(struct encoder *encoder, const char *key, struct bytes *value)
{
	__cleanup(bytes_free) struct bytes attribute = { 0 };

	protobuf_number(&attribute, ATTRIBUTE_KEY, add_string(encoder, key));
	protobuf_nest(&attribute, ATTRIBUTE_VALUE, value);
	return add_entry(encoder, ATTRIBUTES, &attribute);
}

/* Gives a message a list of one attribute, unless its text is empty. */
static void put_attribute(struct encoder *encoder, struct bytes *message, uint32_t field,
			  const char *key, const char *text)
{
	__cleanup(bytes_free) struct bytes part = { 0 };

	if (!*text)
		return;
	protobuf_text(&part, ANY_STRING, text);
	bytes_put(&part, add_attribute(encoder, key, &part));
	protobuf_nest(message, field, &part);
}

static uint64_t add_mapping(struct encoder *encoder, uint32_t id)
{
	__cleanup(bytes_free) struct bytes mapping = { 0 };
	const struct dict *dict = encoder->dict;
	const struct object *object = dict_object(dict, id);

	protobuf_number(&mapping, MAPPING_MEMORY_LIMIT, encoder->limits[id]);
	protobuf_number(&mapping, MAPPING_FILENAME,
			add_string(encoder, dict_string(dict, object->path ?: object->name)));
	put_attribute(encoder, &mapping, MAPPING_ATTRIBUTE_INDICES,
		      "process.executable.build_id.gnu", dict_string(dict, object->build_id));
	return add_entry(encoder, MAPPINGS, &mapping);
}

static void put_line(struct encoder *encoder, struct bytes *location, uint32_t frame)
{
	__cleanup(bytes_free) struct bytes function = { 0 }, line = { 0 };
	struct dict *dict = encoder->dict;
	uint64_t name = add_string(encoder, dict_string(dict, dict_frame_name(dict, frame)));
	uint32_t path = dict_object(dict, dict_frame(dict, frame)->object)->path;
	bool managed = dict_frame_is_managed(dict, frame);

	protobuf_number(&function, FUNCTION_NAME, name);
	protobuf_number(&function, FUNCTION_SYSTEM_NAME, name);
	protobuf_number(&function, FUNCTION_FILENAME,
			add_string(encoder, managed ? dict_string(dict, path) : ""));
	protobuf_number(&line, LINE_FUNCTION_INDEX, add_entry(encoder, FUNCTIONS, &function));
	protobuf_number(&line, LINE_LINE, managed ? dict_frame_line(dict, frame) : 0);
	protobuf_nest(location, LOCATION_LINES, &line);
}

static const char *frame_type(const struct dict *dict, const struct object *object)
{
	static const char *const renamed[][2] = { { "python", "cpython" },
						  { "java", "jvm" },
						  { "javascript", "v8js" } };
	const char *language = dict_string(dict, object->runtime);

	if (object->kind != OBJECT_SOURCE)
		return object->kind == OBJECT_KERNEL ? "kernel" : "native";
	for (size_t i = 0; i < ARRAY_SIZE(renamed); i++)
		if (streq(language, renamed[i][0]))
			return renamed[i][1];
	return language;
}

/* The last frame holds the others, which are inlined. */
static uint64_t add_location(struct encoder *encoder, const uint32_t *frames, size_t count)
{
	__cleanup(bytes_free) struct bytes location = { 0 };
	const struct frame *frame = dict_frame(encoder->dict, frames[count - 1]);
	const struct object *object = dict_object(encoder->dict, frame->object);

	if (object->kind != OBJECT_PSEUDO && object->kind != OBJECT_SOURCE) {
		protobuf_number(&location, LOCATION_MAPPING_INDEX,
				add_mapping(encoder, frame->object));
		protobuf_number(&location, LOCATION_ADDRESS, frame->offset);
	}
	for (size_t i = 0; i < count; i++)
		put_line(encoder, &location, frames[i]);
	put_attribute(encoder, &location, LOCATION_ATTRIBUTE_INDICES, "profile.frame.type",
		      frame_type(encoder->dict, object));
	return add_entry(encoder, LOCATIONS, &location);
}

static uint64_t add_stack(struct encoder *encoder, uint32_t id)
{
	__cleanup(bytes_free) struct bytes stack = { 0 }, locations = { 0 };
	size_t depth, count;
	const uint32_t *frames = export_stack(encoder->dict, id, &depth);

	for (size_t i = 0; i < depth; i += count) {
		count = frames_at_one_place(encoder->dict, frames + i, depth - i);
		bytes_put(&locations, add_location(encoder, frames + i, count));
	}
	protobuf_nest(&stack, STACK_LOCATION_INDICES, &locations);
	return add_entry(encoder, STACKS, &stack);
}

static uint64_t add_label(struct encoder *encoder, enum label label, const char *text)
{
	__cleanup(bytes_free) struct bytes value = { 0 };
	uint64_t number;
	char key[64];

	if (conventions[label].numeric && parse_u64(text, &number) == 0)
		protobuf_chosen_number(&value, ANY_INT, number);
	else
		protobuf_text(&value, ANY_STRING, text);
	snprintf(key, sizeof(key), "profd.%s", label_name(label));
	return add_attribute(encoder, conventions[label].key ?: key, &value);
}

/* The running total is rounded, not each sample, so that sums are right to within one period. */
static uint64_t value_of(struct encoder *encoder, const struct sample *sample)
{
	uint64_t period = encoder->period ?: 1, before = (encoder->total + period / 2) / period;

	encoder->total += sample->value;
	return (encoder->total + period / 2) / period - before;
}

static void put_sample(struct encoder *encoder, struct bytes *profile, const struct sample *sample)
{
	__cleanup(bytes_free) struct bytes message = { 0 }, list = { 0 };
	uint64_t value = value_of(encoder, sample), time = htole64(encoder->since_ns);

	if (!value)
		return;
	protobuf_number(&message, SAMPLE_STACK_INDEX, add_stack(encoder, sample->stack));
	for (enum label label = 0; label < LABEL_COUNT; label++) {
		const char *text = dict_label(encoder->dict, sample->labels, label);

		if (*text && !(ORIGIN_LABELS & LABEL_BIT(label)))
			bytes_put(&list, add_label(encoder, label, text));
	}
	protobuf_nest(&message, SAMPLE_ATTRIBUTE_INDICES, &list);
	bytes_put(&list, value);
	protobuf_nest(&message, SAMPLE_VALUES, &list);
	/* The Collector's exporter to Elasticsearch drops a count of samples that has no time. */
	if (encoder->period)
		protobuf_bytes(&message, SAMPLE_TIMESTAMPS, &time, sizeof(time));
	protobuf_nest(profile, PROFILE_SAMPLES, &message);
}

static void put_type(struct encoder *encoder, struct bytes *profile, uint32_t field,
		     const char *type, const char *unit)
{
	__cleanup(bytes_free) struct bytes message = { 0 };

	protobuf_number(&message, VALUE_TYPE_TYPE, add_string(encoder, type));
	protobuf_number(&message, VALUE_TYPE_UNIT, add_string(encoder, unit));
	protobuf_nest(profile, field, &message);
}

/*
 * Pyroscope knows CPU time only as samples with a period, and waits only as "off_cpu" with none.
 * It names any other profile after the type of its period, which must then not be 0.
 */
static void put_types(struct encoder *encoder, struct bytes *profile)
{
	const struct signal *signal = encoder->profile->signal;
	const char *type = signal->pprof_value, *unit = unit_names[signal->unit].pprof;

	if (signal == &signals[SIGNAL_WAITS]) {
		put_type(encoder, profile, PROFILE_SAMPLE_TYPE, "off_cpu", unit);
		put_type(encoder, profile, PROFILE_PERIOD_TYPE, "", "");
		return;
	}
	if (encoder->period)
		put_type(encoder, profile, PROFILE_SAMPLE_TYPE, signal->pprof_count, "count");
	else
		put_type(encoder, profile, PROFILE_SAMPLE_TYPE, type, unit);
	put_type(encoder, profile, PROFILE_PERIOD_TYPE, type, unit);
	protobuf_number(profile, PROFILE_PERIOD, encoder->period ?: 1);
}

static void put_notes(struct encoder *encoder, struct bytes *profile)
{
	__cleanup(bytes_free) struct bytes value = { 0 }, array = { 0 };
	json_auto_t *notes = export_notes(encoder->profile->header);
	const json_t *note;
	size_t i;

	encoder->failed |= !notes;
	if (!json_array_size(notes))
		return;
	json_array_foreach(notes, i, note) {
		protobuf_text(&value, ANY_STRING, json_string_value(note));
		protobuf_nest(&array, ARRAY_VALUES, &value);
	}
	protobuf_nest(&value, ANY_ARRAY, &array);
	bytes_put(&array, add_attribute(encoder, "pprof.profile.comment", &value));
	protobuf_nest(profile, PROFILE_ATTRIBUTE_INDICES, &array);
}

static void put_scope(struct encoder *encoder, struct bytes *resource, const struct sample *samples,
		      size_t count)
{
	__cleanup(bytes_free) struct bytes scope = { 0 }, part = { 0 };

	protobuf_text(&part, SCOPE_NAME, "profd");
	protobuf_text(&part, SCOPE_VERSION, PROFD_VERSION);
	protobuf_nest(&scope, SCOPE_PROFILES_SCOPE, &part);
	put_types(encoder, &part);
	protobuf_fixed64(&part, PROFILE_TIME_UNIX_NANO, encoder->since_ns);
	protobuf_number(&part, PROFILE_DURATION_NANO, encoder->until_ns - encoder->since_ns);
	put_notes(encoder, &part);
	for (size_t i = 0; i < count; i++)
		put_sample(encoder, &part, &samples[i]);
	protobuf_nest(&scope, SCOPE_PROFILES_PROFILES, &part);
	protobuf_nest(resource, RESOURCE_PROFILES_SCOPE_PROFILES, &scope);
}

static void put_resource(struct bytes *message, json_t *attributes)
{
	__cleanup(bytes_free) struct bytes resource = { 0 }, attribute = { 0 }, value = { 0 };
	const char *key;
	json_t *text;

	json_object_foreach(attributes, key, text) {
		protobuf_text(&attribute, ATTRIBUTE_KEY, key);
		protobuf_text(&value, ANY_STRING, json_string_value(text));
		protobuf_nest(&attribute, ATTRIBUTE_VALUE, &value);
		protobuf_nest(&resource, RESOURCE_ATTRIBUTES, &attribute);
	}
	message->failed |= !attributes;
	protobuf_nest(message, RESOURCE_PROFILES_RESOURCE, &resource);
}

static void start_tables(struct encoder *encoder)
{
	static const uint8_t zeros[TRACE_ID_BYTES];
	__cleanup(bytes_free) struct bytes link = { 0 };

	/* Some decoders want ids of their full length even in the empty link. */
	protobuf_bytes(&link, LINK_TRACE_ID, zeros, TRACE_ID_BYTES);
	protobuf_bytes(&link, LINK_SPAN_ID, zeros, SPAN_ID_BYTES);
	for (enum lookup_table table = MAPPINGS; table < TABLE_END; table++)
		add_entry(encoder, table, table == LINKS ? &link : &(struct bytes){ 0 });
}

/* A run, a boost or the governor changes the rate, so this is the mean period of the samples. */
static uint64_t period_of(const struct profile *profile)
{
	uint64_t count = 0, value = 0;

	if (profile->signal != &signals[SIGNAL_CPU])
		return 0;
	vec_foreach(sample, &profile->samples) {
		count += sample->count;
		value += sample->value;
	}
	return MAX(value / MAX(count, 1), 1);
}

int otlp_encode(struct profile *profile, const char *service, const json_t *attributes,
		struct bytes *out)
{
	__cleanup(encoder_free) struct encoder encoder = { profile, profile->dict,
							   .limits = export_limits(profile->dict),
							   .period = period_of(profile) };
	__cleanup(bytes_free) struct bytes part = { 0 };

	if (!encoder.limits)
		return -ENOMEM;
	encoder.since_ns = (uint64_t)time_from_rfc3339(json_text(profile->header, "since"));
	encoder.until_ns = (uint64_t)time_from_rfc3339(json_text(profile->header, "until"));
	start_tables(&encoder);
	profile_sort_by_origin(profile);
	for (size_t i = 0, count; i < profile->samples.count; i += count) {
		const struct sample *first = &profile->samples.items[i];
		json_auto_t *resource = otlp_resource(profile, first, service, attributes);

		count = origin_sample_count(profile, first);
		put_resource(&part, resource);
		put_scope(&encoder, &part, first, count);
		protobuf_nest(out, REQUEST_RESOURCE_PROFILES, &part);
	}
	for (enum lookup_table table = MAPPINGS; table < TABLE_END; table++)
		for (size_t i = 0; i < intern_count(&encoder.tables[table]); i++)
			protobuf_bytes(&part, table, intern_data(&encoder.tables[table], i),
				       intern_size(&encoder.tables[table], i));
	protobuf_nest(out, REQUEST_DICTIONARY, &part);
	return encoder.failed || out->failed || profile->dict->failed ? -ENOMEM : 0;
}

int otlp_write(struct profile *profile, FILE *stream)
{
	__cleanup(bytes_free) struct bytes request = { 0 };
	int r = otlp_encode(profile, NULL, NULL, &request);

	if (r == 0)
		fwrite(request.data.items, 1, request.data.count, stream);
	return r;
}
