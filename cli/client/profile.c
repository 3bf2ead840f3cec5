/* Fetches a profile, and rebuilds it from the pieces in which it comes. Every id is checked. */
#include "cli/client/profile.h"

/* Maps the daemon's numbers, which count in order of arrival, to ids of our dictionary. */
typedef VEC(uint32_t) id_list;

struct receiver {
	struct profile *profile;
	label_mask labels;
	id_list strings, objects, frames, stacks, label_sets;
	VEC(uint32_t) stack; /* The one that is being read. */
	const char *at;	     /* In the list of numbers that is being read. */
	bool malformed;
};

static void receiver_free(struct receiver *receiver)
{
	vec_free(&receiver->strings);
	vec_free(&receiver->objects);
	vec_free(&receiver->frames);
	vec_free(&receiver->stacks);
	vec_free(&receiver->label_sets);
	vec_free(&receiver->stack);
}

static void add_id(struct receiver *receiver, id_list *ids, uint32_t id)
{
	if (vec_push(ids, id) < 0)
		receiver->profile->dict->failed = true;
}

static uint64_t take_number(struct receiver *receiver)
{
	const char *at = receiver->at;
	uint64_t number = 0;

	for (; *at >= '0' && *at <= '9'; at++)
		number = number * 10 + (uint64_t)(*at - '0');
	receiver->malformed |= at == receiver->at;
	receiver->at = at + (*at == ' ');
	return number;
}

static uint32_t take_id(struct receiver *receiver, const id_list *ids)
{
	uint64_t number = take_number(receiver);

	if (number < ids->count)
		return ids->items[number];
	receiver->malformed = true;
	return 0;
}

static void take_object(struct receiver *receiver)
{
	struct object object = { 0 };

	object.key = take_id(receiver, &receiver->strings);
	object.name = take_id(receiver, &receiver->strings);
	object.path = take_id(receiver, &receiver->strings);
	object.build_id = take_id(receiver, &receiver->strings);
	object.problem = take_id(receiver, &receiver->strings);
	object.kind = (enum object_kind)take_number(receiver);
	receiver->malformed |= object.kind > OBJECT_SOURCE;
	add_id(receiver, &receiver->objects, dict_add_object(receiver->profile->dict, &object));
}

static void take_runtime(struct receiver *receiver)
{
	uint32_t object = take_id(receiver, &receiver->objects);

	dict_object(receiver->profile->dict, object)->runtime =
		take_id(receiver, &receiver->strings);
}

static void take_frame(struct receiver *receiver)
{
	struct frame frame;

	frame.object = take_id(receiver, &receiver->objects);
	frame.symbol = take_id(receiver, &receiver->strings);
	frame.offset = take_number(receiver);
	frame.start = take_number(receiver);
	add_id(receiver, &receiver->frames, dict_add_frame(receiver->profile->dict, &frame));
}

static void take_stack(struct receiver *receiver)
{
	struct dict *dict = receiver->profile->dict;
	uint64_t shared = take_number(receiver), own = take_number(receiver);
	size_t last_depth;
	const uint32_t *last =
		dict_stack(dict, receiver->stacks.items[receiver->stacks.count - 1], &last_depth);

	receiver->malformed |= shared > last_depth;
	receiver->stack.count = 0;
	for (uint64_t i = 0; i < own && !receiver->malformed; i++)
		dict->failed |=
			vec_push(&receiver->stack, take_id(receiver, &receiver->frames)) < 0;
	for (uint64_t i = 0; i < shared && !receiver->malformed; i++)
		dict->failed |= vec_push(&receiver->stack, last[last_depth - shared + i]) < 0;
	add_id(receiver, &receiver->stacks,
	       dict_add_stack(dict, receiver->stack.items, receiver->stack.count));
}

static void take_labels(struct receiver *receiver)
{
	struct labels labels = { 0 };

	receiver->malformed |= !receiver->labels;
	for (int label = 0; label < LABEL_COUNT; label++)
		if (receiver->labels & LABEL_BIT(label))
			labels.value[label] = take_id(receiver, &receiver->strings);
	add_id(receiver, &receiver->label_sets, dict_add_labels(receiver->profile->dict, &labels));
}

static void take_sample(struct receiver *receiver)
{
	struct profile *profile = receiver->profile;
	struct sample sample;

	sample.labels = take_id(receiver, &receiver->label_sets);
	sample.stack = take_id(receiver, &receiver->stacks);
	sample.count = take_number(receiver);
	sample.value = take_number(receiver);
	sample.max = take_number(receiver);
	profile->dict->failed |= vec_push(&profile->samples, sample) < 0;
	profile->slices.items[profile->slices.count - 1].count++;
}

static int receiver_take(void *data, const json_t *reply, struct error *error)
{
	static const struct {
		const char *name;
		void (*take)(struct receiver *receiver);
	} lists[] = {
		{ "objects", take_object }, { "runtimes", take_runtime },
		{ "frames", take_frame },   { "stacks", take_stack },
		{ "labels", take_labels },  { "samples", take_sample },
	};
	struct receiver *receiver = data;
	struct profile *profile = receiver->profile;
	const json_t *piece = json_object_get(reply, "piece");
	const struct profile_slice slice = { .start_ns = json_i64(piece, "start_ns"),
					     .end_ns = json_i64(piece, "end_ns"),
					     .duration_ns = json_u64(piece, "duration_ns"),
					     .first = profile->samples.count };
	size_t i, count = profile->slices.count;
	json_t *text;

	if ((!count || profile->slices.items[count - 1].start_ns != slice.start_ns) &&
	    vec_push(&profile->slices, slice) < 0)
		return -ENOMEM;
	json_array_foreach(json_object_get(piece, "strings"), i, text)
		add_id(receiver, &receiver->strings,
		       json_is_string(text)
			       ? dict_add_string(profile->dict, json_string_value(text))
			       : 0);
	for (i = 0; i < ARRAY_SIZE(lists); i++) {
		receiver->at = json_text(piece, lists[i].name);
		while (*receiver->at && !receiver->malformed && !profile->dict->failed)
			lists[i].take(receiver);
	}
	if (profile->dict->failed)
		return -ENOMEM;
	if (receiver->malformed)
		return error_set(
			error, -EPROTO,
			"profd sent a profile that cannot be read; restart it after an upgrade");
	return 0;
}

static struct receiver receiver_for(struct profile *profile, label_mask labels)
{
	struct receiver receiver = { profile, .labels = labels };

	/* What every dictionary starts with is not sent. */
	add_id(&receiver, &receiver.strings, 0);
	add_id(&receiver, &receiver.objects, 0);
	add_id(&receiver, &receiver.stacks, 0);
	add_id(&receiver, &receiver.label_sets, 0);
	for (uint32_t frame = 0; frame <= FRAME_OTHER; frame++)
		add_id(&receiver, &receiver.frames, frame);
	return receiver;
}

static json_t *request_json(const struct profile_request *request)
{
	json_auto_t *labels = json_array();

	for (int label = 0; label < LABEL_COUNT; label++)
		if ((request->labels & LABEL_BIT(label)) &&
		    json_push(labels, json_string(label_name(label))) < 0)
			return NULL;
	return json_pack("{sO* sO sb sI so* so* so* so*}", "query", request->query, "labels",
			 labels, "offsets", request->offsets, "step_ns",
			 (json_int_t)request->step_ns, "whole_intervals",
			 request->whole_intervals ? json_true() : NULL, "inlined",
			 request->inlined ? json_true() : NULL, "name_scripts",
			 request->name_scripts ? json_true() : NULL, "preview",
			 request->preview ? json_integer(request->preview) : NULL);
}

int profile_fetch(struct client *client, const struct profile_request *request, struct profile *ret,
		  struct error *error)
{
	__cleanup(profile_free) struct profile profile = { .dict = dict_new() };
	__cleanup(receiver_free) struct receiver receiver = { 0 };
	json_auto_t *parameters = request_json(request);
	int r;

	if (!profile.dict || !parameters)
		return -ENOMEM;
	receiver = receiver_for(&profile, request->labels);
	r = client_stream(client, "io.profd.profile.Profile", parameters, receiver_take, &receiver,
			  &profile.header, error);
	if (r < 0)
		return r;
	profile.signal = &signals[MAX(signal_from_name(json_text(profile.header, "signal")), 0)];
	*ret = profile;
	profile = (struct profile){ 0 };
	return 0;
}

void profile_free(struct profile *profile)
{
	vec_free(&profile->samples);
	vec_free(&profile->slices);
	json_decref(TAKE(profile->header));
	dict_free(TAKE(profile->dict));
}

uint64_t profile_observed_ns(const struct profile *profile)
{
	uint64_t ns = 0;

	vec_foreach(slice, &profile->slices)
		ns += slice->duration_ns;
	return ns;
}

static int compare_values(const void *a, const void *b)
{
	const struct sample *x = a, *y = b;

	if (x->value != y->value)
		return COMPARE(y->value, x->value);
	return x->stack != y->stack ? COMPARE(x->stack, y->stack) : COMPARE(x->labels, y->labels);
}

void profile_sort_by_value(struct profile *profile)
{
	vec_sort(&profile->samples, compare_values);
}
