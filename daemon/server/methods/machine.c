/* io.profd.machine: the machine as a whole, and what happened on it. */
#include "daemon/server/methods/machine.h"

#include <math.h>

#include "daemon/collect/machine_events/collector.h"
#include "daemon/query/events.h"
#include "daemon/query/machine.h"
#include "daemon/query/memory.h"
#include "daemon/server/method.h"

EMBED(machine_description, "include/varlink/io.profd.machine.varlink");

/* Who grew is asked of this long before an OOM kill, for the latest few kills. */
#define GROWTH_WINDOW_NS NS_PER_HOUR
#define MOST_GROWTH_QUERIES 8
#define MOST_EVENT_MARKS 200
#define GROWERS 3
#define STACKS_OF_GROWER 2

/* Three decimals are more than the kernel's counters are good for. */
static json_t *json_figure(double value)
{
	return isnan(value) ? json_null() : json_real(round(value * 1000) / 1000);
}

static void put_series(json_t *list, const struct query *query, const struct machine_series *series,
		       size_t slices)
{
	const struct machine_figure *figure = &machine_figures[series->figure];
	json_t *row = APPEND(
		list, TEXT("group", figure->group), TEXT("name", figure->name),
		TEXT("title", figure->title), STRING("device", query, series->device),
		STRING("detail", query, series->detail),
		TEXT("unit", figure_unit_names[figure->unit]),
		FLAG("level", figure_is_level(figure)), FIELD("value", json_figure(series->value)),
		FIELD("low", json_figure(series->low)), FIELD("peak", json_figure(series->peak)),
		TIME("peak_time", series->peak_ns));
	json_t *values = put_list(row, "values");

	for (size_t i = 0; i < slices; i++)
		json_push(values, json_figure(series->values[i]));
}

static int method_figures(struct request *request, struct query *query, json_t *reply,
			  struct error *error)
{
	const json_t *parameters = request->parameters;
	const struct machine_request asked = {
		json_string_value(parameter(parameters, "group")),
		{ json_i64(parameters, "step_ns"), parameter_size(parameters, "slices"),
		  json_flag(parameters, "whole_window") },
	};
	struct machine_history history;
	json_t *times, *list;
	int r = query_machine(query, &asked, &history, error);

	if (r < 0)
		return r;
	PUT(reply, NUMBER("step_ns", history.slicing.step_ns),
	    NUMBER("memory_total_bytes", query->seen.machine.value[MACHINE_MEMORY_TOTAL_BYTES]));
	times = put_list(reply, "times");
	for (size_t i = 0; i < history.slicing.count; i++)
		json_push(times, json_string(format_rfc3339(history.slicing.since_ns +
							    (int64_t)i * history.slicing.step_ns)
						     .text));
	list = put_list(reply, "series");
	vec_foreach(series, &history.series)
		put_series(list, query, series, history.slicing.count);
	if (!history.series.count)
		query_explain_empty(query, "figures");
	return 0;
}

static int read_kinds(const json_t *names, uint32_t *ret, struct error *error)
{
	const json_t *name;
	size_t i;

	*ret = 0;
	json_array_foreach(names, i, name) {
		const char *text = json_string_value(name) ?: "";
		size_t kind = 0;

		while (kind < EVENT_KIND_COUNT && !streq(text, event_kind_names[kind]))
			kind++;
		if (kind == EVENT_KIND_COUNT)
			return error_set(error, -EINVAL,
					 "'%.64s' is no kind of event; see profctl events --help",
					 text);
		*ret |= EVENT_BIT(kind);
	}
	return 0;
}

static int compare_gravity(const void *left, const void *right)
{
	static const int gravity[EVENT_KIND_COUNT] = {
		[EVENT_OOM_KILL] = 9,  [EVENT_RESTART_LOOP] = 8,   [EVENT_CRASH] = 7,
		[EVENT_HUNG_TASK] = 6, [EVENT_KERNEL_WARNING] = 5, [EVENT_REBOOT] = 4,
		[EVENT_MARK] = 3,      [EVENT_NEW_BUILD] = 2,
	};
	const struct event *a = left, *b = right;
	/* A unit that failed comes before those that only stopped or started. */
	int of_a = gravity[a->kind] ?: a->detail != 0, of_b = gravity[b->kind] ?: b->detail != 0;

	return of_a != of_b ? COMPARE(of_b, of_a) : COMPARE(b->last_ns, a->last_ns);
}

/* Adds who grew under the limit that was hit. The victim's largest stack becomes the event's. */
static int put_growth(json_t *row, struct query *query, struct event *kill, struct error *error)
{
	__cleanup(query_done) struct query before = { 0 };
	json_t *list = put_list(row, "grew");
	const char *cgroup = dict_string(query->dict, kill->detail);
	struct memory_growth growth = { 0 };
	int r = query_derive(query, &before);

	/* The interval of the kill is read whole. */
	before.since_ns = MAX(kill->last_ns - GROWTH_WINDOW_NS, 0);
	before.until_ns = kill->last_ns + 2 * NS_PER_MS;
	before.reaches_now = false;
	before.filter = (struct filter){ .native = query->filter.native };
	before.filter.patterns[LABEL_CGROUP] = *cgroup == '/' ? cgroup : NULL;
	if (r == 0)
		r = query_memory(&before, &(struct memory_request){ GROWERS, STACKS_OF_GROWER },
				 &growth, error);
	if (r < 0)
		return r;
	vec_foreach(process, &growth.processes) {
		json_t *json = APPEND(list, NUMBER("grown_bytes", process->grown_bytes));
		json_t *stacks = put_list(json, "stacks");

		put_labels(json, query, process->labels,
			   LABEL_BIT(LABEL_PID) | LABEL_BIT(LABEL_COMM) | LABEL_BIT(LABEL_COMMAND) |
				   LABEL_BIT(LABEL_CONTAINER));
		vec_foreach(stack, &process->stacks)
			put_frames(APPEND(stacks, NUMBER("kept_bytes", stack->value)), query,
				   stack->stack);
		if (process->stacks.count &&
		    process->pid == dict_labels(query->dict, kill->labels)->value[LABEL_PID])
			kill->stack = process->stacks.items[0].stack;
	}
	return 0;
}

static void put_event(json_t *json, const struct query *query, const struct listed_event *row)
{
	const struct event *event = &row->event;
	json_t *log;

	PUT(json, TIME("time", event->time_ns), TIME("last_time", event->last_ns),
	    NUMBER("count", event->count), TEXT("kind", event_kind_names[event->kind]),
	    TEXT("summary", row->summary), STRING("detail", query, event->detail),
	    FIELD("rss_bytes", event->rss_bytes ? json_count(event->rss_bytes) : NULL),
	    FIELD("limit_bytes", event->limit_bytes ? json_count(event->limit_bytes) : NULL),
	    FIELD("duration_ns", event->duration_ns ? json_count(event->duration_ns) : NULL));
	put_labels(json, query, event->labels,
		   LABEL_BIT(LABEL_PID) | LABEL_BIT(LABEL_COMM) | LABEL_BIT(LABEL_COMMAND) |
			   LABEL_BIT(LABEL_UID) | LABEL_BIT(LABEL_CGROUP) | LABEL_BIT(LABEL_UNIT) |
			   LABEL_BIT(LABEL_CONTAINER));
	put_frames(json, query, event->stack);
	log = put_list(json, "log");
	vec_foreach(line, &row->log)
		json_push(log, json_string(dict_string(query->dict, *line)));
}

static int method_events(struct request *request, struct query *query, json_t *reply,
			 struct error *error)
{
	struct events_request asked = { .kernel_log = request_may_see_addresses(request) };
	size_t growth_queries = json_flag(request->parameters, "growth") ? MOST_GROWTH_QUERIES : 0;
	int r = read_kinds(parameter(request->parameters, "kinds"), &asked.kinds, error);
	json_t *rows = put_list(reply, "rows");
	struct events events = { 0 };

	if (!query->since_given && !query->filter.patterns[LABEL_RUN])
		query->since_ns = MIN(query->since_ns, MAX(query->until_ns - NS_PER_DAY, 0));
	if (r == 0)
		r = query_events(query, &asked, &events, error);
	if (r < 0)
		return r;
	if (!events.rows.count)
		query_explain_empty(query, "events");
	PUT(reply, NUMBER("row_count", events.rows.count));
	vec_sort(&events.rows, compare_gravity);
	events.rows.count =
		apply_limit(events.rows.count, parameter_size(request->parameters, "limit"));
	for (size_t i = 0; r == 0 && i < events.rows.count; i++) {
		struct listed_event *row = &events.rows.items[i];
		json_t *json = append_object(rows);

		if (row->event.kind == EVENT_OOM_KILL && i < growth_queries)
			r = put_growth(json, query, &row->event, error);
		put_event(json, query, row);
	}
	return r;
}

int put_event_marks(json_t *reply, const struct query *query, struct error *error)
{
	__cleanup(query_done) struct query own = { 0 };
	json_t *list = put_list(reply, "events");
	struct events events = { 0 };
	int r = query_derive(query, &own);

	if (r == 0)
		r = query_events(&own, &(struct events_request){ 0 }, &events, error);
	if (r < 0)
		return r;
	vec_sort(&events.rows, compare_gravity);
	events.rows.count = apply_limit(events.rows.count, MOST_EVENT_MARKS);
	vec_foreach(row, &events.rows)
		APPEND(list, TIME("time", row->event.time_ns),
		       TEXT("kind", event_kind_names[row->event.kind]),
		       TEXT("summary", row->summary), STRING("detail", query, row->event.detail));
	return 0;
}

static int mark(struct request *request, json_t **ret, struct error *error)
{
	int64_t time_ns;
	int r = machine_events_mark(request->services->collect,
				    json_text(request->parameters, "text"), request->peer.uid,
				    &time_ns, error);

	if (r < 0)
		return r;
	*ret = OBJECT(TIME("time", time_ns));
	return *ret ? 0 : -ENOMEM;
}

static const struct method methods[] = {
	{ "Figures", .query = method_figures },
	{ "Events", .query = method_events },
	{ "Mark", METHOD_COLLECTS, .call = mark },
	{ 0 },
};

const struct interface machine_interface = { "io.profd.machine", machine_description, methods };
