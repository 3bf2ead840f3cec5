#include "cli/tui/links.h"

#include "cli/cmdline/query_options.h"

static int opened(struct view *view, struct view **ret)
{
	*ret = view;
	return view ? 0 : -ENOMEM;
}

/* Adds one of a row's keys to a filter. */
static int narrow(json_t *filter, const json_t *row, const char *key)
{
	static const char *const own_fields[] = { "comm", "thread",    "cgroup", "unit",
						  "dso",  "container", "context" };
	json_t *value = json_object_get(row, key);

	if (json_is_integer(value) && streq(key, "uid"))
		return json_put(filter, key, json_incref(value));
	if (json_is_integer(value) && (streq(key, "pid") || streq(key, "cpu")))
		return json_put(filter, streq(key, "pid") ? "pids" : "cpus",
				json_pack("[O]", value));
	if (!json_is_string(value) || streq(key, "symbol") || streq(key, "srcline"))
		return 0;
	for (size_t i = 0; *json_text(row, key) && i < ARRAY_SIZE(own_fields); i++)
		if (streq(key, own_fields[i]))
			return json_put(filter, key, json_incref(value));
	return query_put_label(filter, key, json_incref(value));
}

/*
 * Opens a view whose filter is also limited to the row's value of each key ("pid,comm"). If `name`
 * is empty, the first of those values names it.
 */
static int open_narrowed(enum view_kind kind, const struct view *view, const char *keys,
			 const char *name, const char *dso, struct view **ret)
{
	json_auto_t *filter = json_deep_copy(view->filter);
	const json_t *row = pager_row(&view->pager);
	char copy[sizeof(view->grouping)], *rest = copy;

	snprintf(copy, sizeof(copy), "%s", keys);
	for (const char *key; (key = strsep(&rest, ","));) {
		/* A function's file says which function it is, and must not hide its callees. */
		if (streq(key, "dso") && json_object_get(row, "symbol"))
			continue;
		if (narrow(filter, row, key) < 0)
			return -ENOMEM;
		if (!*name)
			name = json_text(row, key);
	}
	return opened(view_new(kind, filter, name, dso), ret);
}

static int open_function(enum view_kind kind, const struct view *view, const json_t *row,
			 struct view **ret)
{
	if (*json_text(row, "symbol"))
		return open_narrowed(kind, view, view->grouping, json_text(row, "symbol"),
				     json_text(row, "dso"), ret);
	if (view->kind == VIEW_FUNCTION || view->kind == VIEW_ANNOTATE)
		return opened(view_new(kind, view->filter, view->name, view->dso), ret);
	return 0;
}

/* A caller may be shown as a source line, which no filter takes; the stacks tell callers apart. */
static int open_lock(const struct view *view, struct view **ret)
{
	bool futex = json_flag(view->filter, "user");
	int r = open_narrowed(VIEW_STACKS, view, "lock,class,type,owner,comm,cgroup", "", "", ret);

	if (r < 0)
		return r;
	json_object_del((*ret)->filter, "kernel");
	json_object_del((*ret)->filter, "user");
	if (json_put((*ret)->filter, "signal", json_string(futex ? "waits" : "locks")) == 0)
		return r;
	view_free(TAKE(*ret));
	return -ENOMEM;
}

/* A row of a tree stands for its descendants too, and one with no pid for several processes. */
static int open_process(const struct view *view, const json_t *row, struct view **ret)
{
	json_auto_t *filter = json_deep_copy(view->filter);
	json_t *pid = json_object_get(row, "pid");

	if (!json_is_integer(pid))
		return open_narrowed(VIEW_TOP, view, pid ? "command,parent" : view->grouping, "",
				     "", ret);
	if (!streq(view->grouping, "tree"))
		return open_narrowed(VIEW_TOP, view, "pid", json_text(row, "command"), "", ret);
	if (json_put(filter, "under", json_incref(pid)) < 0)
		return -ENOMEM;
	return opened(view_new(VIEW_TOP, filter, json_text(row, "command"), ""), ret);
}

static int open_call(const struct view *view, enum view_kind kind, struct view **ret)
{
	const char *name = json_text(pager_row(&view->pager), "name");

	if (view->kind != VIEW_LATENCY && !view_call(view))
		return 0;
	if (view_call(view) && (!*name || view->kind != kind))
		name = view_call(view);
	if (!*name || (view->kind == kind && streq(name, view->name)))
		return 0;
	return opened(view_new(kind, view->filter, name, ""), ret);
}

/* A row that names a blocker under a cause has the blocker's labels, which are not the victims'. */
static int open_blockers(const struct view *view, struct view **ret)
{
	const json_t *row = pager_row(&view->pager);
	const char *call = view->kind == VIEW_LATENCY ? json_text(row, "name") : view_call(view);
	const char *keys = "comm,cause,pid,unit,container,cgroup,during";
	int r;

	if (view->kind == VIEW_BLOCKERS)
		return 0;
	if (json_object_get(row, "activity"))
		keys = "cause";
	else if (call)
		keys = "";
	r = open_narrowed(VIEW_BLOCKERS, view, keys, "", "", ret);
	if (r < 0 || !call || !*call || json_put((*ret)->filter, "during", json_string(call)) == 0)
		return r;
	view_free(TAKE(*ret));
	return -ENOMEM;
}

static int open_blocker(const struct view *view, const json_t *row, struct view **ret)
{
	json_auto_t *filter = json_deep_copy(view->filter);
	const char *kind = json_text(row, "kind");
	bool thread = streq(kind, "thread");
	int r = query_put_label(filter, "blocker_kind", json_string(kind));

	if (r == 0 && thread && json_i64(row, "pid"))
		r = query_put_label(filter, "blocker_pid",
				    json_sprintf("%lld", (long long)json_i64(row, "pid")));
	if (r == 0 && thread && *json_text(row, "thread"))
		r = query_put_label(filter, "blocker_thread",
				    json_string(json_text(row, "thread")));
	if (r == 0 && thread && *json_text(row, "cgroup"))
		r = query_put_label(filter, "blocker_cgroup",
				    json_string(json_text(row, "cgroup")));
	if (r == 0 && !thread && !streq(kind, "deadlock"))
		r = query_put_label(
			filter, "blocker",
			json_string(json_text(row, streq(kind, "quota") ? "cgroup" : "comm")));
	return r < 0 ? r : opened(view_new(VIEW_STACKS, filter, json_text(row, "name"), ""), ret);
}

/* The view's filter chose the victims, and the cause may be anyone. */
static int open_cause(const json_t *row, struct view **ret)
{
	const json_t *who = json_object_get(row, "victim") ?: row;
	bool memory =
		streq(json_text(row, "kind"), "leak") || streq(json_text(row, "kind"), "memory");
	json_auto_t *filter = json_pack("{ss*}", "signal", memory ? "memory" : NULL);

	if (!json_is_integer(json_object_get(who, "pid")))
		return 0;
	if (narrow(filter, who, "pid") < 0)
		return -ENOMEM;
	return opened(view_new(VIEW_TOP, filter, json_text(who, "comm"), ""), ret);
}

int link_follow(const struct view *view, enum view_kind kind, struct view **ret)
{
	const json_t *row = pager_row(&view->pager);

	if (kind == VIEW_ANNOTATE)
		return view->kind == kind ? 0 : open_function(kind, view, row, ret);
	if (kind == LINK_ENTER && view->kind == VIEW_BLOCKERS)
		return row ? open_blocker(view, row, ret) : 0;
	if (kind == VIEW_BLOCKERS || (kind == LINK_ENTER && json_object_get(row, "activity")))
		return open_blockers(view, ret);
	if (kind != LINK_ENTER)
		return open_call(view, kind, ret);
	if (view->kind == VIEW_LATENCY || view_call(view))
		return open_call(view, VIEW_WHY, ret);
	if (*json_text(row, "symbol") || view->kind == VIEW_ANNOTATE)
		return open_function(VIEW_FUNCTION, view, row, ret);
	if (!row)
		return 0;
	switch (view->kind) {
	case VIEW_TOP:
	case VIEW_CGROUPS:
		return open_narrowed(VIEW_TOP, view, view->grouping, "", "", ret);
	case VIEW_WAITS:
		return open_narrowed(VIEW_STACKS, view, "comm,cause,state,pid,unit,during", "", "",
				     ret);
	case VIEW_INCIDENTS:
		return opened(view_new(VIEW_EXPLAIN, view->filter, json_text(row, "id"), ""), ret);
	case VIEW_EXPLAIN:
		return open_cause(row, ret);
	case VIEW_EVENTS:
		if (json_is_integer(json_object_get(row, "pid")))
			return open_narrowed(VIEW_TOP, view, "pid", json_text(row, "comm"), "",
					     ret);
		return *json_text(row, "cgroup")
			       ? open_narrowed(VIEW_TOP, view, "cgroup", "", "", ret)
			       : 0;
	case VIEW_MEMORY:
		return open_narrowed(VIEW_STACKS, view, "pid", json_text(row, "comm"), "", ret);
	case VIEW_PROCESSES:
		return open_process(view, row, ret);
	case VIEW_LOCKS:
		return open_lock(view, ret);
	default:
		return 0;
	}
}
