/* The kinds of view, and the command lines that fill them. */
#include "cli/tui/view.h"

#include <inttypes.h>

/* Enough to scroll through. A search asks for every row. */
#define DEFAULT_LIMIT "1000"
#define MEMORY_LIMIT "30" /* The stacks come below the table, and must not be far. */

#define WINDOW_LEGEND "Left/Right move\t+/- width"

static const struct {
	const char *title, *legend;
	const char *groupings[8];
	const char *signal; /* The one that it always shows, or NULL. */
	bool filters;	    /* Is one table, which a search narrows. */
	bool by_code;	    /* Takes a signal, and the filters on code. */
} kinds[VIEW_KIND_COUNT] = {
	[VIEW_TOP] = { "CPU",
		       .legend =
			       "Enter callers\ta annotate\tk kernel\tu user\t/ search\ts sort\t" WINDOW_LEGEND,
		       { "dso,symbol", "comm", "dso", "unit", "pid,comm", "comm,dso,symbol" },
		       .filters = true,
		       .by_code = true },
	[VIEW_WAITS] = { "Waits",
			 .legend =
				 "Enter stacks\tB blockers\ti idle threads\ts group\t/ search\t" WINDOW_LEGEND,
			 { "comm", "pid", "unit", "during" },
			 .signal = "waits" },
	[VIEW_LOCKS] = { "Locks",
			 .legend = "Enter stacks\ts group\tu futexes\t/ search\t" WINDOW_LEGEND,
			 { "lock,type,caller", "class,type", "caller", "lock,owner", "comm",
			   "cgroup" },
			 .signal = "locks",
			 .filters = true },
	[VIEW_LATENCY] = { "Latency",
			   .legend =
				   "Enter why\th histogram\tw slowest calls\t/ search\t" WINDOW_LEGEND,
			   .filters = true },
	[VIEW_CGROUPS] = { "Cgroups",
			   .legend =
				   "Enter profile\ts group\t/ search\t</> sideways\t" WINDOW_LEGEND,
			   { "cgroup", "unit", "container" },
			   .filters = true },
	[VIEW_MEMORY] = { "Memory", .legend = "Enter stacks\t/ search\t" WINDOW_LEGEND,
			  .signal = "memory" },
	[VIEW_MACHINE] = { "Machine",
			   .legend = "s group\t/ search\t" WINDOW_LEGEND,
			   { "all", "cpu", "pressure", "memory", "disk", "filesystem",
			     "network" } },
	[VIEW_EVENTS] = { "Events", .legend = "Enter profile\t/ search\t" WINDOW_LEGEND },
	[VIEW_PROCESSES] = { "Processes",
			     .legend =
				     "Enter profile\ts group\t/ search\t</> sideways\t" WINDOW_LEGEND,
			     { "pid", "command", "tree", "parent", "unit" },
			     .filters = true },
	[VIEW_INCIDENTS] = { "Incidents",
			     .legend =
				     "Enter explain\t1 CPU\tTab next view\t/ search\t</> sideways" },
	[VIEW_EXPLAIN] = { "explain",
			   .legend =
				   "Esc back\tEnter profile of a cause\tTab next view\t" WINDOW_LEGEND },
	[VIEW_FUNCTION] = { "calls",
			    .legend =
				    "Esc back\tEnter follow\tc callers/callees\ta annotate\t/ search",
			    .by_code = true },
	[VIEW_ANNOTATE] = { "annotate",
			    .legend = "Esc back\tn/N next hot spot\tEnter callers\t/ search",
			    .by_code = true },
	[VIEW_STACKS] = { "stacks", .legend = "Esc back\tEnter follow\t/ search\t" WINDOW_LEGEND,
			  .by_code = true },
	[VIEW_WHY] = { "why", .legend = "Esc back\th histogram\tw slowest calls\t" WINDOW_LEGEND },
	[VIEW_BLOCKERS] = { "blockers",
			    .legend = "Esc back\tEnter stacks\ts group\t/ search\t" WINDOW_LEGEND,
			    { "thread", "process", "cgroup" },
			    .signal = "blockers" },
	[VIEW_HISTOGRAM] = { "histogram",
			     .legend = "Esc back\tEnter why\tw slowest calls\t" WINDOW_LEGEND },
	[VIEW_SLOWEST] = { "slowest",
			   .legend = "Esc back\tEnter why\th histogram\t" WINDOW_LEGEND },
	[VIEW_DIFF] = { "diff", .legend = "Esc back\tEnter callers\t/ search\t" WINDOW_LEGEND,
			.by_code = true },
	[VIEW_TIMELINE] = { "timeline", .legend = "Esc back\tEnter go there\t" WINDOW_LEGEND,
			    .by_code = true },
	[VIEW_HELP] = { "help", .legend = "Esc back\tUp/Down scroll" },
};

static int adapt_filter(enum view_kind kind, json_t *filter)
{
	static const char *const about_code[] = { "signal", "kernel", "user", "dso" };

	json_object_del(filter, "since_ns");
	json_object_del(filter, "until_ns");
	for (size_t i = 0; !kinds[kind].by_code && i < ARRAY_SIZE(about_code); i++)
		json_object_del(filter, about_code[i]);
	return kinds[kind].signal ? json_put(filter, "signal", json_string(kinds[kind].signal)) : 0;
}

struct view *view_new(enum view_kind kind, const json_t *filter, const char *name, const char *dso)
{
	struct view *view = calloc(1, sizeof(*view));

	if (!view)
		return NULL;
	view->kind = kind;
	view->stale = true;
	view->pager.filters = kinds[kind].filters;
	view->name = strdup(name);
	view->dso = strdup(dso);
	view->filter = json_deep_copy(filter);
	snprintf(view->grouping, sizeof(view->grouping), "%s", kinds[kind].groupings[0] ?: "");
	if (view->name && view->dso && view->filter && adapt_filter(kind, view->filter) == 0)
		return view;
	view_free(view);
	return NULL;
}

void view_free(struct view *view)
{
	for (struct view *under; view; view = under) {
		under = view->under;
		pager_free(&view->pager);
		json_decref(view->filter);
		free(view->name);
		free(view->dso);
		free(view);
	}
}

const char *view_kind_title(enum view_kind kind)
{
	return kinds[kind].title;
}

const char *view_legend(const struct view *view)
{
	return kinds[view->kind].legend;
}

bool view_follows_clock(const struct view *view)
{
	return view->kind != VIEW_ANNOTATE && view->kind != VIEW_HELP && view->kind != VIEW_DIFF;
}

const char *view_call(const struct view *view)
{
	bool of_call = view->kind == VIEW_WHY || view->kind == VIEW_HISTOGRAM ||
		       view->kind == VIEW_SLOWEST;

	return of_call || (view->kind == VIEW_TIMELINE && *view->name) ? view->name : NULL;
}

static json_t *function_command(const struct view *view, const char *command)
{
	bool known = *view->dso;

	return json_pack("[s s* s* s s]", command, known ? "--in" : NULL, known ? view->dso : NULL,
			 "--", view->name);
}

static json_t *first_command(const struct view *view, int64_t window_ns)
{
	const char *limit = view->pager.search[0] ? "0" : DEFAULT_LIMIT;
	char shift[32];

	snprintf(shift, sizeof(shift), "%" PRId64 "ms", window_ns / NS_PER_MS);
	switch (view->kind) {
	case VIEW_TOP:
		return json_pack("[s ss ss s*]", "top", "--sort", view->grouping, "--limit", limit,
				 view->children ? "--children" : NULL);
	case VIEW_WAITS:
		return json_pack("[s ss]", "waits", "--by", view->grouping);
	case VIEW_LOCKS:
		if (json_flag(view->filter, "user"))
			return json_pack("[ss ss]", "locks", "--user", "--limit", limit);
		return json_pack("[s ss ss]", "locks", "--by", view->grouping, "--limit", limit);
	case VIEW_LATENCY:
		return json_pack("[s ss]", "latency", "--limit", limit);
	case VIEW_CGROUPS:
		return json_pack("[s ss ss]", "cgroups", "--by", view->grouping, "--limit", limit);
	case VIEW_MACHINE:
		return json_pack("[s s*]", "machine",
				 streq(view->grouping, "all") ? NULL : view->grouping);
	case VIEW_EVENTS:
		return json_pack("[s ss]", "events", "--limit", limit);
	case VIEW_MEMORY:
		return json_pack("[s ss]", "memory", "--limit",
				 view->pager.search[0] ? limit : MEMORY_LIMIT);
	case VIEW_PROCESSES:
		if (streq(view->grouping, "pid") || streq(view->grouping, "tree"))
			return json_pack("[s ss s*]", "ps", "--limit", limit,
					 streq(view->grouping, "tree") ? "--tree" : NULL);
		return json_pack("[s ss ss]", "ps", "--by", view->grouping, "--limit", limit);
	case VIEW_INCIDENTS:
		return json_pack("[s ss]", "incidents", "--limit", limit);
	case VIEW_EXPLAIN:
		return json_pack("[s s s*]", "explain", "--", *view->name ? view->name : NULL);
	case VIEW_FUNCTION:
		return function_command(view, "callers");
	case VIEW_ANNOTATE:
		return function_command(view, "annotate");
	case VIEW_WHY:
		return json_pack("[sss]", "why", "--", view->name);
	case VIEW_BLOCKERS:
		return json_pack("[s ss]", "blockers", "--by", view->grouping);
	case VIEW_HISTOGRAM:
		return json_pack("[sss]", "latency", "--", view->name);
	case VIEW_SLOWEST:
		return json_pack("[ssss]", "latency", "--slowest", "--", view->name);
	case VIEW_DIFF:
		return json_pack("[s ss]", "diff", "--shift", shift);
	case VIEW_TIMELINE:
		return *view->name ? json_pack("[sss]", "timeline", "--", view->name)
				   : json_pack("[s]", "timeline");
	default:
		return NULL;
	}
}

json_t *view_commands(const struct view *view, int64_t window_ns)
{
	if (view->kind == VIEW_FUNCTION)
		return json_pack("[oo]", first_command(view, window_ns),
				 function_command(view, "callees"));
	return json_pack("[o]", first_command(view, window_ns));
}

bool view_next_grouping(struct view *view)
{
	const char *const *first = kinds[view->kind].groupings, *const *now = first;

	if (!*first)
		return false;
	while (*now && !streq(*now, view->grouping))
		now++;
	snprintf(view->grouping, sizeof(view->grouping), "%s", *now && now[1] ? now[1] : *first);
	view->pager.moved = false;
	view->pager.top = 0;
	return true;
}

bool view_zoom(struct view *view, const char *side)
{
	bool was = json_flag(view->filter, side);

	if (!kinds[view->kind].by_code && view->kind != VIEW_LOCKS)
		return false;
	json_object_del(view->filter, "kernel");
	json_object_del(view->filter, "user");
	view->pager.moved = false;
	view->pager.top = 0;
	return was || json_put(view->filter, side, json_true()) == 0;
}
