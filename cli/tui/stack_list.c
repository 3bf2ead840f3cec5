/* Lists stacks by their value, each from its innermost frame outwards. */
#include "cli/tui/stack_list.h"

#include "cli/export/export.h"
#include "cli/export/stacks.h"
#include "cli/render/keys.h"

#define MOST_STACKS 50

static int compare_values(const void *a, const void *b, void *data)
{
	const uint64_t *values = data;

	return COMPARE(values[*(const uint32_t *)b], values[*(const uint32_t *)a]);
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
			   enum unit unit)
{
	size_t depth;
	const uint32_t *path = stacks_path(stacks, id, &depth);

	table_row(table, NULL);
	table_percent(table, percent_of(stacks->values[id], stacks->total));
	table_text(table, format_value(unit, stacks->values[id]).text);
	table_cell(table, STYLE_PLAIN, "%s", "");
	table_cell(table, STYLE_BOLD, "%s",
		   stacks_name(stacks, stacks_function(stacks, path[0])->name));
	while (--depth)
		describe_frame(table, stacks, path[depth]);
}

static int describe_stacks(struct page *page, const struct profile *profile)
{
	__cleanup(stacks_free) struct stacks stacks = { 0 };
	struct table *table;
	size_t count;

	if (stacks_add(&stacks, profile) < 0)
		return -ENOMEM;
	count = stacks_count(&stacks);
	qsort_r(stacks.order, count, sizeof(*stacks.order), compare_values, stacks.values);
	page_blank(page);
	table = page_table(page);
	table_column(table, "Share", COLUMN_RIGHT);
	table_column(table, unit_names[profile->signal->unit].title, COLUMN_RIGHT);
	table_column(table, "DSO", COLUMN_SHRINK | COLUMN_MINOR);
	table_column(table, "Process, then its stack, innermost first", COLUMN_SHRINK);
	for (size_t i = 0; i < MIN(count, MOST_STACKS); i++)
		describe_stack(table, &stacks, stacks.order[i], profile->signal->unit);
	if (count > MOST_STACKS)
		page_note(page, "The largest %d of %s stacks are shown; 'profctl dump' has all.",
			  MOST_STACKS, format_count(count).text);
	return 0;
}

int stack_list_fill(struct client *client, const json_t *query, struct page *page,
		    struct error *error)
{
	struct profile_request request = { .query = query,
					   .labels = STACKS_LABELS,
					   .inlined = true };
	__cleanup(profile_free) struct profile profile = { 0 };
	int r = profile_fetch(client, &request, &profile, error);

	if (r < 0)
		return r;
	page->json = json_incref(profile.header);
	if (page_header(page, "%s, by stack", export_subject(&profile)))
		r = describe_stacks(page, &profile);
	return r < 0 ? r : page_layout(page);
}
