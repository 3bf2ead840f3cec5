#include "daemon/query/events.h"

#include "daemon/query/event_summary.h"

/* A unit is in a restart loop once it has started again this often, each time soon after it ended.
 */
#define LOOP_RESTARTS 3
#define LONGEST_LOOP_RUN_NS (10 * NS_PER_MIN)
#define LONGEST_GAP_AFTER_FAILURE_NS (10 * NS_PER_MIN)
#define LONGEST_GAP_NS (5 * NS_PER_SEC) /* Any longer, and it is a job that a timer starts. */
/* More like events than this are listed as one. */
#define MOST_LIKE_EVENTS 5

struct lister {
	struct query *query;
	struct events *events;
	ARRAY(struct kernel_log_line) log;
};

/* Events of the whole machine, which no filter leaves out. */
static bool concerns_everyone(const struct event *event)
{
	return event->kind == EVENT_MARK || event->kind == EVENT_REBOOT ||
	       event->kind == EVENT_KERNEL_WARNING;
}

static int add_interval(void *data, const struct interval *interval)
{
	struct lister *lister = data;
	struct query *query = lister->query;

	vec_foreach(event, &interval->events) {
		bool inside = event->last_ns >= query->since_ns &&
			      (event->time_ns <= query->until_ns || query->reaches_now);

		if (inside && event->kind < EVENT_KIND_COUNT && event->count &&
		    (concerns_everyone(event) || query_match_labels(query, event->labels)) &&
		    array_push(query->pool, &lister->events->rows,
			       (struct listed_event){ .event = *event }) < 0)
			return -ENOMEM;
	}
	vec_foreach(line, &interval->kernel_log)
		if (array_push(query->pool, &lister->log, *line) < 0)
			return -ENOMEM;
	return 0;
}

static int compare_times(const void *left, const void *right)
{
	const struct event *a = left, *b = right;

	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
					: COMPARE(a->kind, b->kind);
}

/* Adds `from` to `into`, and leaves it with no count. The row shows the latest of its events. */
static void absorb(struct event *into, struct event *from)
{
	struct event first = *into;

	*into = *from;
	into->time_ns = first.time_ns;
	into->last_ns = MAX(first.last_ns, from->last_ns);
	into->count += first.count;
	into->stack = from->stack ?: first.stack;
	from->count = 0;
}

/* A unit's starts and stops that follow each other closely, as indexes of rows. */
struct restarts {
	uint32_t cgroup;
	ARRAY(size_t) rows;
	uint64_t count;
	uint32_t failure; /* The latest. */
};

static void end_restarts(struct events *events, struct restarts *restarts)
{
	if (restarts->count >= LOOP_RESTARTS) {
		struct event *loop = &events->rows.items[restarts->rows.items[0]].event;

		for (size_t i = 1; i < restarts->rows.count; i++)
			absorb(loop, &events->rows.items[restarts->rows.items[i]].event);
		loop->kind = EVENT_RESTART_LOOP;
		loop->count = restarts->count;
		loop->detail = restarts->failure;
		loop->duration_ns = 0;
	}
	restarts->rows.count = restarts->count = restarts->failure = 0;
}

static bool follows_closely(const struct event *before, const struct event *event)
{
	int64_t gap = event->time_ns - before->last_ns;

	if (event->kind == EVENT_UNIT_STOP)
		return gap <= LONGEST_LOOP_RUN_NS;
	return gap <= (before->detail ? LONGEST_GAP_AFTER_FAILURE_NS : LONGEST_GAP_NS);
}

/* A loop runs from the first stop to the last start or stop. */
static int find_restart_loops(struct query *query, struct events *events)
{
	TABLE(struct restarts) units = { 0 };

	for (size_t row = 0; row < events->rows.count; row++) {
		const struct event *event = &events->rows.items[row].event;
		uint32_t cgroup = dict_labels(query->dict, event->labels)->value[LABEL_CGROUP];
		bool start = event->kind == EVENT_UNIT_START;
		struct restarts *unit;

		if ((!start && event->kind != EVENT_UNIT_STOP) || !cgroup)
			continue;
		unit = table_find(query->pool, &units, cgroup);
		if (!unit)
			return -ENOMEM;
		if (unit->rows.count &&
		    !follows_closely(
			    &events->rows.items[unit->rows.items[unit->rows.count - 1]].event,
			    event))
			end_restarts(events, unit);
		if (start && !unit->rows.count)
			continue;
		/* A roll-up's sum of many starts has lost their gaps, so only failures make it a
		 * loop. */
		unit->count += !start ? 0 : unit->failure ? event->count : 1;
		unit->failure = event->detail ?: unit->failure;
		if (array_push(query->pool, &unit->rows, row) < 0)
			return -ENOMEM;
	}
	vec_foreach(unit, &units)
		end_restarts(events, unit);
	return 0;
}

struct like_events {
	struct likeness {
		uint32_t kind, cgroup, comm, detail, stack;
	} key;
	size_t rows;
	struct event *first;
};

static struct likeness likeness_of(const struct dict *dict, const struct event *event)
{
	const uint32_t *labels = dict_labels(dict, event->labels)->value;

	return (struct likeness){ event->kind, labels[LABEL_CGROUP], labels[LABEL_COMM],
				  event->detail, event->stack };
}

static int sum_like_events(struct query *query, struct events *events)
{
	TABLE(struct like_events) groups = { 0 };

	vec_foreach(row, &events->rows) {
		struct like_events *group =
			table_find(query->pool, &groups, likeness_of(query->dict, &row->event));

		if (!group)
			return -ENOMEM;
		group->rows += row->event.count && row->event.kind != EVENT_MARK &&
			       row->event.kind != EVENT_REBOOT;
	}
	vec_foreach(row, &events->rows) {
		struct like_events *group =
			table_get(&groups, likeness_of(query->dict, &row->event));

		if (!group || group->rows <= MOST_LIKE_EVENTS || !row->event.count)
			continue;
		if (group->first)
			absorb(group->first, &row->event);
		else
			group->first = &row->event;
	}
	return 0;
}

static int compare_lines(const void *left, const void *right)
{
	const struct kernel_log_line *a = left, *b = right;

	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
					: COMPARE(a->number, b->number);
}

/* Both lists are in order of time. */
static int add_log(struct lister *lister)
{
	const struct kernel_log_line *lines = lister->log.items;
	size_t at = 0;

	vec_foreach(row, &lister->events->rows) {
		while (at < lister->log.count && lines[at].time_ns < row->event.time_ns)
			at++;
		if (row->event.kind != EVENT_HUNG_TASK && row->event.kind != EVENT_KERNEL_WARNING)
			continue;
		for (; at < lister->log.count && lines[at].time_ns == row->event.time_ns; at++)
			if (array_push(lister->query->pool, &row->log, lines[at].text) < 0)
				return -ENOMEM;
	}
	return 0;
}

int query_events(struct query *query, const struct events_request *request, struct events *events,
		 struct error *error)
{
	struct lister lister = { query, .events = events };
	struct scan scan = { .parts = PART_EVENTS | (request->kernel_log ? PART_KERNEL_LOG : 0),
			     .detail = DETAIL_FUNCTIONS,
			     .each = add_interval,
			     .data = &lister };
	size_t kept = 0;
	int r;

	*events = (struct events){ 0 };
	r = query_scan(query, &scan, error);
	vec_sort(&events->rows, compare_times);
	if (r == 0)
		r = find_restart_loops(query, events);
	if (r == 0)
		r = sum_like_events(query, events);
	if (r < 0)
		return r;
	vec_foreach(row, &events->rows) {
		if (!row->event.count ||
		    (request->kinds && !(request->kinds & EVENT_BIT(row->event.kind))))
			continue;
		row->summary = event_summary(query, &row->event);
		events->rows.items[kept++] = *row;
	}
	events->rows.count = kept;
	vec_sort(&lister.log, compare_lines);
	return add_log(&lister);
}
