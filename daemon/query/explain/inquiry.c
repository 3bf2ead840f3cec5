#include "daemon/query/explain/inquiry.h"

/* Whole stacks are dear to read, and the first minutes have the cause. */
#define STACKS_SPAN_NS (3 * NS_PER_MIN)
#define MOST_CAUSES 4

int inquiry_derive(const struct inquiry *inquiry, const struct symptom *symptom, enum side side,
		   uint32_t service, struct query *ret)
{
	const struct dict *dict = inquiry->query->dict;
	int64_t began_ns = inquiry->finding->incident.since_ns;
	enum label name = service_label(dict, service);
	int r = query_derive(inquiry->query, ret);

	ret->filter = (struct filter){ .no_inline = true, .skip_unmatched = true };
	ret->reaches_now = false;
	ret->since_ns = side == BASE ? began_ns - STACKS_SPAN_NS : symptom->since_ns;
	ret->until_ns = side == BASE ? began_ns : symptom->until_ns;
	/* A window that was asked for may have its trouble anywhere. */
	if (inquiry->finding->incident.number)
		ret->until_ns = MIN(ret->until_ns, ret->since_ns + STACKS_SPAN_NS);
	if (service) {
		ret->filter.globs[name] = dict_label(dict, service, name);
		ret->filter.globs[LABEL_CGROUP] = dict_label(dict, service, LABEL_CGROUP);
	}
	return r;
}

void inquiry_add_cause(struct inquiry *inquiry, struct cause cause)
{
	struct dict *dict = inquiry->query->dict;
	struct finding *finding = inquiry->finding;

	inquiry->causes_found++;
	/* Several symptoms lead to one culprit, and the first to name it says it best. */
	vec_foreach(known, &finding->causes)
		if (streq(known->summary, cause.summary) ||
		    (cause.labels &&
		     (streq(known->kind, cause.kind) || known->function == cause.function) &&
		     service_key(dict, known->labels) == service_key(dict, cause.labels)))
			return;
	if (finding->causes.count < MOST_CAUSES)
		dict->failed |= array_push(inquiry->query->pool, &finding->causes, cause) < 0;
}

void inquiry_say(struct inquiry *inquiry, struct sentences *list, const char *sentence)
{
	vec_foreach(said, &list->list)
		if (streq(*said, sentence))
			return;
	inquiry->query->dict->failed |= array_push(inquiry->query->pool, &list->list, sentence) < 0;
}

const struct surveyed_process *inquiry_process(const struct inquiry *inquiry, uint32_t pid)
{
	return table_get(&inquiry->survey.processes,
			 (uint32_t)strtoul(dict_string(inquiry->query->dict, pid), NULL, 10));
}

const struct listed_event *inquiry_event(const struct inquiry *inquiry, enum event_kind kind,
					 uint32_t service, int64_t until_ns)
{
	const struct dict *dict = inquiry->query->dict;
	const struct listed_event *latest = NULL;

	vec_foreach(row, &inquiry->events.rows)
		if (row->event.kind == kind && row->event.time_ns <= until_ns &&
		    service_key(dict, row->event.labels) == service_key(dict, service))
			latest = row;
	return latest;
}

const char *process_in_words(const struct inquiry *inquiry, uint32_t labels)
{
	struct query *query = inquiry->query;
	uint32_t pid = dict_labels(query->dict, labels)->value[LABEL_PID];
	const struct surveyed_process *process = inquiry_process(inquiry, pid);
	const char *name = service_in_words(query, labels), *parent, *started = "";

	if (!pid)
		return name;
	if (process &&
	    process->started_ns >= inquiry->finding->incident.since_ns - NS_PER_MIN / 2) {
		parent = dict_label(query->dict, process->labels, LABEL_PARENT);
		started = query_text(query, ", started%s%s at %s", *parent ? " by " : "", parent,
				     clock_in_words(query, process->started_ns));
	}
	/* A unit or a container is in brackets already. */
	if (has_suffix(name, ")") && !streq(name, service_name(query->dict, labels)))
		return query_text(query, "%.*s, pid %s%s)", (int)strlen(name) - 1, name,
				  dict_string(query->dict, pid), started);
	return query_text(query, "%s (pid %s%s)", name, dict_string(query->dict, pid), started);
}

const char *in_function(const struct inquiry *inquiry, uint32_t function)
{
	return function ? query_text(inquiry->query, " in `%s`",
				     dict_string(inquiry->query->dict, function))
			: "";
}
