/* Numbers a profile's functions, paths and groups, and lists each slice's samples by those numbers.
 */
#include "cli/export/report_signal.h"

#include "cli/export/export.h"
#include "cli/export/stacks.h"

/* Whatever the signal, a group is also split by the lock that was waited for, if there is one. */
#define LOCK_LABELS (LABEL_BIT(LABEL_LOCK) | LABEL_BIT(LABEL_TYPE))

struct encoder {
	const struct profile *profile;
	label_mask group_labels;
	struct stacks stacks;
	uint32_t *ranks;	/* Each path's index in `stacks.order`. */
	struct intern groups;	/* Label sets that have only `group_labels`. */
	uint32_t *known_groups; /* By label set: its group + 1, or 0. */
	struct sample *sums;	/* For each group, within one slice. */
	VEC(char) numbers;
	bool failed;
};

static label_mask key_labels(const struct signal *signal)
{
	label_mask labels = 0;

	for (const enum label *key = signal->keys; *key != LABEL_COUNT; key++)
		labels |= LABEL_BIT(*key);
	return labels;
}

static void encoder_free(struct encoder *encoder)
{
	stacks_free(&encoder->stacks);
	free(encoder->ranks);
	intern_free(&encoder->groups);
	free(encoder->known_groups);
	free(encoder->sums);
	vec_free(&encoder->numbers);
}

/* There are millions of numbers, for which JSON arrays and printf() are too slow. */
static void add_number(struct encoder *encoder, uint64_t number)
{
	char digits[24], *out;
	size_t count = 0;

	if (vec_reserve(&encoder->numbers, sizeof(digits)) < 0) {
		encoder->failed = true;
		return;
	}
	do
		digits[count++] = (char)('0' + number % 10);
	while (number /= 10);
	if (encoder->numbers.count)
		digits[count++] = ',';
	out = encoder->numbers.items + encoder->numbers.count;
	encoder->numbers.count += count;
	while (count--)
		*out++ = digits[count];
}

/* The numbers added since the last call, as one string. */
static json_t *take_numbers(struct encoder *encoder)
{
	size_t length = encoder->numbers.count;

	encoder->numbers.count = 0;
	return json_stringn_nocheck(length ? encoder->numbers.items : "", length);
}

static void push(struct encoder *encoder, json_t *list, json_t *item)
{
	encoder->failed |= json_push(list, item) < 0;
}

static json_t *names_json(struct encoder *encoder)
{
	json_t *names = json_array();

	for (size_t i = 0; i < intern_count(&encoder->stacks.names); i++)
		push(encoder, names, json_string(stacks_name(&encoder->stacks, i)));
	return names;
}

static json_t *functions_json(struct encoder *encoder)
{
	for (size_t i = 0; i < intern_count(&encoder->stacks.functions); i++) {
		const struct function *function = stacks_function(&encoder->stacks, i);

		add_number(encoder, function->name);
		add_number(encoder, function->dso);
		add_number(encoder, function->kind);
	}
	return take_numbers(encoder);
}

static json_t *paths_json(struct encoder *encoder)
{
	const struct stacks *stacks = &encoder->stacks;

	for (size_t i = 0; i < stacks_count(stacks); i++) {
		size_t depth, shared = stacks_shared(stacks, i);
		const uint32_t *path = stacks_path(stacks, stacks->order[i], &depth);

		add_number(encoder, shared);
		add_number(encoder, depth - shared);
		for (size_t j = shared; j < depth; j++)
			add_number(encoder, path[j]);
	}
	return take_numbers(encoder);
}

static int64_t group_of(struct encoder *encoder, uint32_t labels)
{
	int64_t group = (int64_t)encoder->known_groups[labels] - 1;
	struct labels kept;

	if (group >= 0)
		return group;
	kept = *dict_labels(encoder->profile->dict, labels);
	for (enum label label = 0; label < LABEL_COUNT; label++)
		if (!(encoder->group_labels & LABEL_BIT(label)))
			kept.value[label] = 0;
	group = intern_add(&encoder->groups, &kept, sizeof(kept));
	encoder->known_groups[labels] = (uint32_t)MAX(group + 1, 0);
	return group;
}

static void add_to_group(struct encoder *encoder, const struct sample *sample)
{
	int64_t group = group_of(encoder, sample->labels);

	encoder->failed |= group < 0;
	if (group < 0)
		return;
	encoder->sums[group].count += sample->count;
	encoder->sums[group].value += sample->value;
	encoder->sums[group].max = MAX(encoder->sums[group].max, sample->max);
}

static json_t *slice_json(struct encoder *encoder, const struct profile_slice *slice)
{
	json_t *paths;

	for (size_t i = slice->first; i < slice->first + slice->count; i++) {
		add_number(encoder, encoder->ranks[encoder->stacks.sample_paths[i]]);
		add_number(encoder, encoder->profile->samples.items[i].value);
		add_to_group(encoder, &encoder->profile->samples.items[i]);
	}
	paths = take_numbers(encoder);
	for (size_t group = 0; group < intern_count(&encoder->groups); group++) {
		struct sample *sum = &encoder->sums[group];

		if (!sum->count && !sum->value)
			continue;
		add_number(encoder, group);
		add_number(encoder, sum->count);
		add_number(encoder, sum->value);
		add_number(encoder, sum->max);
		*sum = (struct sample){ 0 };
	}
	return json_pack("{sI sI sI so so}", "start", (json_int_t)(slice->start_ns / NS_PER_MS),
			 "end", (json_int_t)(slice->end_ns / NS_PER_MS), "observed",
			 (json_int_t)slice->duration_ns, "paths", paths, "groups",
			 take_numbers(encoder));
}

/* Adds a label's name and its value in each group. An optional one must have some value. */
static void add_column(struct encoder *encoder, json_t *columns, enum label label, bool optional)
{
	json_auto_t *values = json_array();

	for (size_t i = 0; i < intern_count(&encoder->groups); i++) {
		const struct labels *labels = intern_data(&encoder->groups, i);

		optional &= !labels->value[label];
		push(encoder, values,
		     json_string(dict_string(encoder->profile->dict, labels->value[label])));
	}
	if (!optional)
		push(encoder, columns,
		     json_pack("{ss sO}", "key", label_name(label), "values", values));
}

static json_t *groups_json(struct encoder *encoder)
{
	const struct signal *signal = encoder->profile->signal;
	json_t *columns = json_array();

	for (const enum label *key = signal->keys; *key != LABEL_COUNT; key++)
		add_column(encoder, columns, *key, false);
	for (enum label label = 0; label < LABEL_COUNT; label++)
		if (LOCK_LABELS & ~key_labels(signal) & LABEL_BIT(label))
			add_column(encoder, columns, label, true);
	return columns;
}

label_mask report_labels(const struct signal *signal)
{
	return STACKS_LABELS | LOCK_LABELS | key_labels(signal);
}

json_t *report_describe(const struct signal *signal)
{
	json_auto_t *keys = json_array();

	for (const enum label *key = signal->keys; *key != LABEL_COUNT; key++)
		if (json_push(keys, json_string(label_name(*key))) < 0)
			return NULL;
	return json_pack("{ss ss ss ss ss ss sb sO}", "name", signal->name, "title", signal->title,
			 "unit", unit_names[signal->unit].suffix, "valueTitle",
			 unit_names[signal->unit].title, "countTitle", signal->count_title,
			 "rateName", signal->rate_name, "hasMax", signal->has_max, "keys", keys);
}

json_t *report_signal(const struct profile *profile)
{
	__cleanup(encoder_free) struct encoder encoder = {
		profile, .group_labels = LOCK_LABELS | key_labels(profile->signal)
	};
	json_auto_t *slices = json_array(), *data = NULL;

	encoder.ranks = calloc(profile->samples.count + 1, sizeof(*encoder.ranks));
	encoder.sums = calloc(intern_count(&profile->dict->label_sets), sizeof(*encoder.sums));
	encoder.known_groups = calloc(intern_count(&profile->dict->label_sets), sizeof(uint32_t));
	if (!encoder.ranks || !encoder.known_groups || !encoder.sums ||
	    stacks_add(&encoder.stacks, profile) < 0)
		return NULL;
	for (size_t i = 0; i < stacks_count(&encoder.stacks); i++)
		encoder.ranks[encoder.stacks.order[i]] = (uint32_t)i;
	vec_foreach(slice, &profile->slices)
		push(&encoder, slices, slice_json(&encoder, slice));
	data = report_describe(profile->signal);
	encoder.failed |=
		json_object_update_new(
			data,
			json_pack("{sb ss so so so so so sO}", "estimate",
				  json_flag(profile->header, "estimate"), "title",
				  export_subject(profile), "notes", export_notes(profile->header),
				  "names", names_json(&encoder), "functions",
				  functions_json(&encoder), "paths", paths_json(&encoder), "labels",
				  groups_json(&encoder), "slices", slices)) < 0;
	return encoder.failed ? NULL : TAKE(data);
}
