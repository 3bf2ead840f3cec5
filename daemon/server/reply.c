#include "daemon/server/reply.h"

#include "daemon/query/notices.h"

#define CANDIDATES_LISTED 50

json_t *put_fields(json_t *object, const struct field *fields)
{
	for (const struct field *field = fields; field->name; field++) {
		char name[64];

		if (field->suffix)
			snprintf(name, sizeof(name), "%s%s%s", field->name, *field->name ? "_" : "",
				 field->suffix);
		if (field->value)
			json_put(object, field->suffix ? name : field->name, field->value);
	}
	return object;
}

json_t *append_object(json_t *list)
{
	json_t *object = json_object();

	return json_push(list, object) < 0 ? NULL : object;
}

json_t *put_list(json_t *object, const char *name)
{
	json_t *list = json_array();

	return json_put(object, name, list) < 0 ? NULL : list;
}

static void put_container(json_t *row, const struct query *query, uint32_t labels)
{
	struct tally_key key = { dict_labels(query->dict, labels)->value[LABEL_PID],
				 query_comm(query, labels) };
	const struct tally *known = table_get(&query->seen.containers.list, key);

	if (known)
		PUT(row, STRING("container", query, (uint32_t)known->value));
}

void put_labels(json_t *row, const struct query *query, uint32_t labels, label_mask mask)
{
	if (mask & LABEL_BIT(LABEL_PID) && !(mask & LABEL_BIT(LABEL_CONTAINER)))
		put_container(row, query, labels);
	for (int label = 0; label < LABEL_COUNT; label++) {
		const char *text = dict_label(query->dict, labels, label);

		if (!(mask & LABEL_BIT(label)))
			continue;
		if (label == LABEL_COMM && !(mask & LABEL_BIT(LABEL_COMMAND)))
			text = dict_string(query->dict, query_comm(query, labels));
		if (label != LABEL_PID && label != LABEL_TID && label != LABEL_PPID &&
		    label != LABEL_UID && label != LABEL_CPU)
			PUT(row, TEXT(label_name(label), text));
		else
			json_put(row, label_name(label),
				 *text ? json_integer(strtoll(text, NULL, 10)) : json_null());
	}
}

void put_group(json_t *row, const struct groups *groups, struct group group)
{
	const struct known_location *location = &groups->locations.items[group.location];
	const struct query *query = groups->query;

	put_labels(row, query, group.labels, groups->keys);
	for (int key = KEY_DSO; key < KEY_COUNT; key++)
		if (groups->keys & LABEL_BIT(key))
			PUT(row, STRING(key_name(key), query, group_value(groups, group, key)));
	if (groups->keys & LABEL_BIT(KEY_SRCLINE))
		PUT(row, STRING("file", query, location->key.file),
		    STRING("function", query, location->function));
}

void put_frames(json_t *row, const struct query *query, uint32_t stack)
{
	json_t *names = put_list(row, "frames");
	struct dict *dict = query->dict;
	size_t depth, kernel = 0, managed = 0, outermost = 0;
	const uint32_t *frames = dict_stack(dict, stack, &depth);

	for (size_t i = depth; i-- > 0;) {
		json_push(names, json_string(dict_string(dict, function_name(dict, frames[i]))));
		if (!kernel && dict_frame_is_kernel(dict, frames[i]))
			kernel = i + 1;
		if (dict_frame_is_managed(dict, frames[i]))
			managed = depth - i;
		outermost = outermost ?: managed;
	}
	PUT(row, NUMBER("kernel_frames", kernel));
	if (managed)
		PUT(row, NUMBER("language_frame", managed - 1));
	if (managed && !query->filter.native)
		PUT(row, NUMBER("first_language_frame", outermost - 1));
}

void put_totals(json_t *reply, struct query *query, const struct sample_totals *total)
{
	if (!total->count && !total->value)
		query_explain_empty(query, signals[query->signal].noun);
	PUT(reply, TEXT("signal", signal_name(query->signal)), NUMBER("samples", total->count),
	    VALUE("total", query->signal, total->value));
}

void put_candidates(json_t *reply, const struct query *query, const struct function_choice *choice,
		    uint64_t total)
{
	json_t *rows;

	if (!choice->ambiguous)
		return;
	rows = put_list(PUT(reply, NUMBER("candidate_count", choice->matches.count)), "candidates");
	for (size_t i = 0; i < MIN(choice->matches.count, CANDIDATES_LISTED); i++) {
		const struct candidate *it = &choice->matches.items[i];

		APPEND(rows, STRING("symbol", query, it->name), STRING("dso", query, it->dso),
		       FLAG("kernel", it->kernel), VALUE("", query->signal, it->value),
		       PERCENT("percent", it->value, total));
	}
}

/* The filters in force: all that the Query gave, but for the window and the signal. */
static json_t *filter_json(const json_t *spec)
{
	json_t *filter = json_object(), *value;
	const char *name;

	json_object_foreach((json_t *)spec, name, value)
		if (!json_is_null(value) && !json_is_false(value) && !streq(name, "since_ns") &&
		    !streq(name, "until_ns") && !streq(name, "signal"))
			json_object_set(filter, name, value);
	return filter;
}

void put_header(json_t *reply, struct query *query, const json_t *spec)
{
	const struct query_seen *seen = &query->seen;
	const struct machine *machine = &seen->machine;
	json_t *losses = json_object(), *notices = put_list(reply, "notices");
	int64_t oldest = 0, newest = 0;
	uint64_t lost = 0;

	query_explain_window(query);
	vec_foreach(notice, &seen->notices)
		json_push(notices, json_string(dict_string(query->dict, *notice)));
	vec_foreach(loss, &seen->losses.list) {
		lost += loss->value;
		PUT(losses, NUMBER(dict_string(query->dict, loss->key.name), loss->value));
	}
	PUT(reply, TIME("since", seen->intervals ? seen->since_ns : query->since_ns),
	    TIME("until", seen->intervals ? seen->until_ns : query->until_ns),
	    NUMBER("observed_ns", seen->observed_ns), STRING("host", query, machine->host),
	    STRING("kernel", query, machine->kernel),
	    STRING("event", query, seen->measure ?: machine->event),
	    NUMBER("frequency", machine->frequency), NUMBER("cpus", machine->cpus),
	    STRING("scope", query, machine->scope), NUMBER("hidden_ns", seen->hidden_ns),
	    FIELD("filter", filter_json(spec)), FIELD("losses", losses), NUMBER("lost", lost));
	if (!json_object_get(reply, "empty"))
		PUT(reply, TEXT("empty", seen->empty));
	if (seen->scanned && !seen->intervals)
		query_reach(query, &oldest, &newest);
	if (newest)
		PUT(reply, FIELD("reach", OBJECT(TIME("since", oldest), TIME("until", newest))));
}
