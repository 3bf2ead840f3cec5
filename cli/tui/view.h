/* One screen of the browser: which command fills it, and where its rows lead. */
#pragma once

#include "cli/tui/pager.h"

enum view_kind {
	/* The tabs, in order. */
	VIEW_TOP,
	VIEW_WAITS,
	VIEW_LOCKS,
	VIEW_LATENCY,
	VIEW_CGROUPS,
	VIEW_MEMORY,
	VIEW_MACHINE,
	VIEW_EVENTS,
	VIEW_PROCESSES,
	VIEW_INCIDENTS,
	TAB_COUNT,

	VIEW_FUNCTION = TAB_COUNT, /* Its callers, then its callees. */
	VIEW_ANNOTATE,
	VIEW_STACKS, /* The largest that the filter leaves. It has no command. */
	VIEW_WHY,
	VIEW_BLOCKERS,
	VIEW_HISTOGRAM,
	VIEW_SLOWEST,
	VIEW_DIFF,
	VIEW_TIMELINE,
	VIEW_EXPLAIN, /* The incident that it names, or else the window. */
	VIEW_HELP,
	VIEW_KIND_COUNT
};

struct view {
	enum view_kind kind;
	struct view *under; /* Where Escape leads. */
	char *name;	    /* The function or call that it is about, or what it is narrowed to. */
	char *dso;
	json_t *filter;	    /* A Query with no window. */
	char grouping[128]; /* Keys between commas. */
	bool children;

	struct pager pager;
	bool stale;
	int64_t loaded_ns, took_ns; /* Monotonic; zero until it is first loaded. */
};

/* Copies the filter, less what does not apply. NULL: out of memory. */
struct view *view_new(enum view_kind kind, const json_t *filter, const char *name, const char *dso);
/* Frees those under it too. */
void view_free(struct view *view);

/* "CPU", "why"... */
const char *view_kind_title(enum view_kind kind);
/* Its most useful keys, as "key action" between tabs. */
const char *view_legend(const struct view *view);
/* Whether it is loaded again as time passes. */
bool view_follows_clock(const struct view *view);
/* For `struct load`. */
json_t *view_commands(const struct view *view, int64_t window_ns);

/* Each of these is false, and does nothing, where it does not apply. */
bool view_next_grouping(struct view *view);
/* `side` is "kernel" or "user". The same again zooms out. */
bool view_zoom(struct view *view, const char *side);

/* The watched call that the view is about, or NULL. */
const char *view_call(const struct view *view);
