/* Turns the parts, causes and stacks of a Why reply into headings and call trees. */
#include "cli/latency/breakdown.h"

#include "cli/latency/causes.h"
#include "cli/latency/tree.h"
#include "cli/render/blockers.h"

#define LEAST_PORTION_PERCENT 2.0
#define LEAST_MAIN_PERCENT 10.0
#define MAX_PORTIONS 5
#define MAX_MAIN_PORTIONS 3
#define CALLER_PERCENT 15.0
#define TREE_INDENT 2
#define LINES_OF_A_BRANCH 3

/* A portion of the time: one cause, or a whole part (such as "on CPU") that has no causes. */
struct portion {
	const char *part, *cause;
	double percent, margin;
	uint64_t samples;
	bool enough;
	struct tree tree;
};

struct portions {
	VEC(struct portion) list;
};

static void portions_free(struct portions *portions)
{
	vec_foreach(portion, &portions->list)
		tree_free(&portion->tree);
	vec_free(&portions->list);
}

static int compare_portions(const void *left, const void *right)
{
	const struct portion *a = left, *b = right;

	return COMPARE(b->percent, a->percent);
}

static void add_portion(struct page *page, struct portions *portions, const json_t *row,
			bool enough)
{
	struct portion portion = {
		.part = json_text(row, "part"),
		.cause = json_text(row, "cause"),
		.percent = json_double(row, "percent"),
		.margin = json_double(row, "margin"),
		.samples = json_u64(row, "samples"),
		.enough = enough,
	};

	if (portion.percent > 0 && vec_push(&portions->list, portion) < 0)
		page->failed = true;
}

/* The largest first. */
static struct portions list_portions(struct page *page)
{
	struct portions portions = { 0 };
	const json_t *part, *cause;
	size_t i, j;

	json_array_foreach(json_object_get(page->json, "parts"), i, part) {
		size_t before = portions.list.count;

		json_array_foreach(json_object_get(page->json, "causes"), j, cause)
			if (streq(json_text(cause, "part"), json_text(part, "part")))
				add_portion(page, &portions, cause, json_flag(part, "enough"));
		if (portions.list.count == before && !streq(json_text(part, "part"), "unsplit"))
			add_portion(page, &portions, part, json_flag(part, "enough"));
	}
	vec_sort(&portions.list, compare_portions);
	return portions;
}

static const char *phrase_of(const struct portion *portion)
{
	if (*portion->cause)
		return cause_phrase(portion->cause) ?: portion->cause;
	if (streq(portion->part, "on_cpu"))
		return "running on a CPU";
	return streq(portion->part, "run_queue") ? cause_phrase("run queue") : "blocked";
}

static double part_percent(const json_t *reply, const char *name)
{
	const json_t *part;
	size_t i;

	json_array_foreach(json_object_get(reply, "parts"), i, part)
		if (streq(json_text(part, "part"), name))
			return json_double(part, "percent");
	return 0;
}

void page_main_causes(struct page *page)
{
	__cleanup(portions_free) struct portions portions = list_portions(page);
	size_t said = 0;
	bool said_blocked = false;
	char text[400] = "";

	vec_foreach(portion, &portions.list) {
		/* The blocked time is measured, but with so few samples its cause is a guess. */
		bool guess = !portion->enough && streq(portion->part, "blocked");
		size_t used = strlen(text);

		if (said == MAX_MAIN_PORTIONS || (said && portion->percent < LEAST_MAIN_PERCENT))
			break;
		if (guess && said_blocked)
			continue;
		said_blocked |= guess;
		snprintf(text + used, sizeof(text) - used, "%s%.0f%% %s%s", said ? ", " : "",
			 guess ? part_percent(page->json, "blocked") : portion->percent,
			 said ? "" : "of the time ", guess ? "blocked" : phrase_of(portion));
		said++;
	}
	if (!said)
		return;
	page_line(page, STYLE_BOLD, "It spent ");
	page_wrap(page, STYLE_BOLD, text, 0, page_text_width(page));
	page_append(page, STYLE_BOLD, ".");
}

static void add_stacks(struct page *page, struct portion *portion)
{
	const json_t *stack;
	size_t i;

	json_array_foreach(json_object_get(page->json, "stacks"), i, stack)
		if (streq(json_text(stack, "part"), portion->part) &&
		    streq(json_text(stack, "cause"), portion->cause))
			tree_add(page, &portion->tree, stack, json_u64(stack, "call_frame"),
				 SIZE_MAX);
}

/* Raises the threshold until the trees fit. A small portion still gets its main branches. */
static void prune_to_fit(struct page *page, struct portions *portions, size_t limit)
{
	static const double thresholds[] = { 2, 3, 5, 8, 12, 20, 35 };

	for (size_t i = 0; i < ARRAY_SIZE(thresholds); i++) {
		size_t lines = 0;

		vec_foreach(portion, &portions->list) {
			tree_prune(page, &portion->tree,
				   limit ? MIN(thresholds[i], portion->percent * 0.4) : 0);
			lines += portion->tree.lines.count;
		}
		if (!limit || lines <= limit)
			return;
	}
}

static void add_heading(struct page *page, const struct portion *portion)
{
	page_line(page, STYLE_BOLD, "%5.1f%%  ", portion->percent);
	if (*portion->cause)
		page_append(page, STYLE_BOLD, "%s: ", portion->cause);
	page_append(page, *portion->cause ? STYLE_PLAIN : STYLE_BOLD, "%s", phrase_of(portion));
	if (!portion->samples)
		page_append(page, STYLE_DIM, " (no samples)");
	else if (!portion->enough)
		page_append(page, STYLE_WARM, " (rough: only %s sample%s)",
			    format_count(portion->samples).text, plural(portion->samples));
	else if (portion->margin >= 1.5)
		page_append(page, STYLE_DIM, " (+/-%.0f, %s sample%s)", portion->margin,
			    format_count(portion->samples).text, plural(portion->samples));
	else
		page_append(page, STYLE_DIM, " (%s sample%s)", format_count(portion->samples).text,
			    plural(portion->samples));
}

void page_breakdown(struct page *page, size_t limit)
{
	__cleanup(portions_free) struct portions portions = list_portions(page);
	size_t all = portions.list.count, shown = 0;
	double rest = 0;

	if (!json_u64(page->json, "samples"))
		return;
	vec_foreach(portion, &portions.list) {
		if (!limit || (shown < MAX_PORTIONS && portion->percent >= LEAST_PORTION_PERCENT)) {
			add_stacks(page, portion);
			shown++;
		} else {
			rest += portion->percent;
		}
	}
	portions.list.count = shown;
	prune_to_fit(page, &portions, limit);
	page_blank(page);
	vec_foreach(portion, &portions.list) {
		add_heading(page, portion);
		page_blockers_of(page, portion->cause, TREE_INDENT);
		page_tree(page, &portion->tree, TREE_INDENT, limit ? LINES_OF_A_BRANCH : 0);
	}
	if (rest >= 1)
		page_line(page, STYLE_DIM, "%5.1f%%  in %zu smaller cause%s%s", rest, all - shown,
			  plural(all - shown), page_advice(page, " (--limit 0 shows all)", ""));
}

void page_callers(struct page *page, size_t limit)
{
	__cleanup(tree_free) struct tree tree = { 0 };
	const char *title = "Called from:";
	const json_t *stack;
	size_t i;

	json_array_foreach(json_object_get(page->json, "stacks"), i, stack)
		if (*json_text(stack, "part"))
			tree_add(page, &tree, stack, 0, json_u64(stack, "call_frame"));
	tree_prune(page, &tree, limit ? CALLER_PERCENT : 0);
	if (!tree.lines.count)
		return;
	page_line(page, STYLE_BOLD, "%s", title);
	if (tree.lines.count == 1 && tree.lines.items[0].percent > 0.95 * tree.percent) {
		page_append(page, STYLE_PLAIN, " ");
		page_chain(page, tree.lines.items[0].frames, tree.lines.items[0].count,
			   strlen(title) + 1, limit ? 2 : 0);
	} else {
		page_tree(page, &tree, 0, limit ? 2 : 0);
	}
}
