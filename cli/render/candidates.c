/* Lists the functions that an ambiguous SYMBOL matches. */
#include "cli/render/candidates.h"

#include "cli/render/keys.h"

bool page_candidates(struct page *page)
{
	const json_t *rows = json_object_get(page->json, "candidates");
	uint64_t count = json_u64(page->json, "candidate_count");
	struct table *table;
	json_t *row;
	size_t i;

	if (!rows)
		return false;
	page_blank(page);
	page_line(page, STYLE_WARM, "%s functions match:", format_count(count).text);
	page_blank(page);
	table = page_table(page);
	table_column(table, "Share", COLUMN_RIGHT);
	table_column(table, value_title(page->json), COLUMN_RIGHT);
	table_column(table, "DSO", COLUMN_SHRINK | COLUMN_MINOR);
	table_column(table, "Symbol", COLUMN_SHRINK);
	json_array_foreach(rows, i, row) {
		table_row(table, row);
		table_percent(table, json_double(row, "percent"));
		table_text(table, format_reply_value(page->json, row, "").text);
		table_field(table, "dso");
		table_symbol(table, "", row);
	}
	if (count > json_array_size(rows))
		page_note(page, "only the heaviest %zu are listed.", json_array_size(rows));
	return true;
}
