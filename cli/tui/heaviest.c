/* Lists stacks by their time, each from its innermost frame outwards. */
#include "cli/tui/heaviest.h"

#include "cli/render/keys.h"
#include "cli/export/stacks.h"

#define MOST_STACKS 50

static int compare_heaviest(const void *a, const void *b, void *data)
{
	const uint64_t *ns = data;

	return COMPARE(ns[*(const uint32_t *)b], ns[*(const uint32_t *)a]);
}

static void describe_frame(struct table *table, const struct stacks *stacks, uint32_t id)
{
	const struct function *function = stacks_function(stacks, id);
	const char *name = stacks_name(stacks, function->name);
	const char *dso = stacks_name(stacks, function->dso);
	json_auto_t *row = json_pack("{ss ss sb}", "symbol", name, "dso", dso, "kernel",
				     code_is_kernel(function->kind));

	table_row(table, function->kind == CODE_PSEUDO ? NULL : row);
	table_cell(table, STYLE_PLAIN, "%s", "");
	table_cell(table, STYLE_PLAIN, "%s", "");
	table_cell(table, STYLE_DIM, "%s", dso);
	table_symbol(table, "", row);
}

static void describe_stack(struct table *table, const struct stacks *stacks, uint32_t id,
			   uint64_t ns, uint64_t total_ns)
{
	size_t depth;
	const uint32_t *path = stacks_path(stacks, id, &depth);

	table_row(table, NULL);
	table_percent(table, 100 * (double)ns / (double)MAX(total_ns, 1));
	table_duration(table, ns);
	table_cell(table, STYLE_PLAIN, "%s", "");
	table_cell(table, STYLE_BOLD, "%s",
		   stacks_name(stacks, stacks_function(stacks, path[0])->name));
	while (--depth)
		describe_frame(table, stacks, path[depth]);
}

static int describe_stacks(struct page *page, const struct profile *profile)
{
	__cleanup(stacks_free) struct stacks stacks = { 0 };
	__autofree uint32_t *order = NULL;
	__autofree uint64_t *ns = NULL;
	uint64_t total_ns = 0;
	struct table *table;
	size_t count;

	if (stacks_sum_sorted(&stacks, profile, &ns, &order) < 0)
		return -ENOMEM;
	count = stacks_count(&stacks);
	qsort_r(order, count, sizeof(*order), compare_heaviest, ns);
	for (size_t i = 0; i < count; i++)
		total_ns += ns[i];
	page_blank(page);
	table = page_table(page);
	table_column(table, "Share", COLUMN_RIGHT);
	table_column(table, "Time", COLUMN_RIGHT);
	table_column(table, "DSO", COLUMN_SHRINK | COLUMN_MINOR);
	table_column(table, "Process, then its stack from the inside", COLUMN_SHRINK);
	for (size_t i = 0; i < MIN(count, MOST_STACKS); i++)
		describe_stack(table, &stacks, order[i], ns[order[i]], total_ns);
	if (count > MOST_STACKS)
		page_note(page, "The heaviest %d of %s stacks are shown; 'profctl dump' has all.",
			  MOST_STACKS, format_count(count).text);
	return 0;
}

int heaviest_fill(struct client *client, const json_t *query, struct page *page,
		  struct error *error)
{
	struct profile_request request = { .query = query, .labels = STACKS_LABELS };
	__cleanup(profile_free) struct profile profile = { 0 };
	int r = profile_fetch(client, &request, &profile, error);

	if (r < 0)
		return r;
	page->json = json_incref(profile.header);
	if (page_header(page, "Stacks by %s", signal_time(query)))
		r = describe_stacks(page, &profile);
	return r < 0 ? r : page_layout(page);
}
