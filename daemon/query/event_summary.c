#include "daemon/query/event_summary.h"

static const char *label_of(const struct query *query, const struct event *event, enum label label)
{
	return dict_label(query->dict, event->labels, label);
}

static const char *service_of(const struct query *query, const struct event *event)
{
	static const enum label names[] = { LABEL_CONTAINER, LABEL_UNIT, LABEL_COMMAND,
					    LABEL_COMM };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (*label_of(query, event, names[i]))
			return label_of(query, event, names[i]);
	return "various units";
}

/* "python3 app.py (812) in shop.service" */
static const char *process_of(struct query *query, const struct event *event)
{
	const char *name = label_of(query, event, LABEL_COMMAND),
		   *pid = label_of(query, event, LABEL_PID);
	const char *unit = label_of(query, event, LABEL_UNIT);

	name = *name ? name : label_of(query, event, LABEL_COMM);
	if (!*name)
		return "various processes";
	if (*pid && event->count == 1)
		name = query_text(query, "%s (%s)", name, pid);
	if (*label_of(query, event, LABEL_CONTAINER) || has_suffix(unit, ".service"))
		return query_text(query, "%s in %s", name, service_of(query, event));
	return name;
}

static const char *describe_oom_kill(struct query *query, const struct event *event,
				     const char *cgroup)
{
	const char *victim = process_of(query, event);
	struct figure limit = format_size(event->limit_bytes);

	if (event->rss_bytes)
		victim = query_text(query, "%s, holding %s,", victim,
				    format_size(event->rss_bytes).text);
	if (*cgroup)
		return query_text(query, "%s was killed: %s reached its memory limit of %s", victim,
				  cgroup, limit.text);
	return query_text(query, "%s was killed: the machine ran out of its %s of memory and swap",
			  victim, limit.text);
}

/* The user's own language if the stack has it, and else the innermost function. */
static const char *describe_crash(struct query *query, const struct event *event,
				  const char *signal)
{
	size_t depth;
	const uint32_t *frames = dict_stack(query->dict, event->stack, &depth);
	uint32_t frame = dict_managed_frame(query->dict, frames, depth);
	const char *text = query_text(query, "%s crashed with %s", process_of(query, event),
				      *signal ? signal : "a signal");

	/* abort() ends in the C library, whose frames say nothing of the cause. */
	for (size_t i = 0; !frame && i < depth; i++) {
		const struct frame *it = dict_frame(query->dict, frames[i]);

		if (it->object && it->symbol &&
		    !skip_prefix(
			    dict_string(query->dict, dict_object(query->dict, it->object)->name),
			    "libc."))
			frame = frames[i];
	}
	return frame ? query_text(query, "%s in %s", text,
				  dict_string(query->dict, dict_frame_name(query->dict, frame)))
		     : text;
}

static const char *describe(struct query *query, const struct event *event)
{
	const char *detail = dict_string(query->dict, event->detail),
		   *service = service_of(query, event);
	struct figure duration = format_duration(event->duration_ns);
	const char *after = event->duration_ns && event->count == 1
				    ? query_text(query, " after %s", duration.text)
				    : "";

	switch (event->kind) {
	case EVENT_OOM_KILL:
		return describe_oom_kill(query, event, detail);
	case EVENT_CRASH:
		return describe_crash(query, event, detail);
	case EVENT_UNIT_START:
		return query_text(query, "%s started", service);
	case EVENT_UNIT_STOP:
		return *detail ? query_text(query, "%s failed with %s%s", service, detail, after)
			       : query_text(query, "%s stopped%s", service, after);
	case EVENT_RESTART_LOOP:
		return query_text(query, "%s keeps %s%s and restarting", service,
				  *detail ? "failing with " : "stopping", detail);
	case EVENT_NEW_BUILD:
		return query_text(query, "%s runs a new build", process_of(query, event));
	case EVENT_REBOOT:
		return query_text(query, "the machine had booted %s earlier, into Linux %s",
				  duration.text, detail);
	case EVENT_HUNG_TASK:
		return query_text(query, "%s had hung in the kernel for more than %s",
				  process_of(query, event), duration.text);
	case EVENT_KERNEL_WARNING:
		return query_text(query, "the kernel reported %s", *detail ? detail : "problems");
	default:
		return detail;
	}
}

const char *event_summary(struct query *query, const struct event *event)
{
	const char *text = describe(query, event);

	if (event->count <= 1)
		return text;
	return query_text(query, "%s (%s times in %s)", text, format_count(event->count).text,
			  format_duration((uint64_t)MAX(event->last_ns - event->time_ns, 0)).text);
}
