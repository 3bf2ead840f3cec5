#include "cli/render/blockers.h"

void page_blockers_of(struct page *page, const char *cause, size_t indent)
{
	const json_t *row;
	size_t i;

	json_array_foreach(json_object_get(page->json, "blockers"), i, row) {
		if (!streq(json_text(row, "cause"), cause))
			continue;
		page_line(page, STYLE_PLAIN, "%*s%s behind ", (int)indent, "",
			  format_duration(json_u64(row, "wait_ns")).text);
		page_mark_row(page, row);
		page_append(page, STYLE_BOLD, "%s", json_text(row, "name"));
		if (json_i64(row, "pid"))
			page_append(page, STYLE_DIM, " (pid %lld%s%s)",
				    (long long)json_i64(row, "pid"),
				    *json_text(row, "container") ? " in " : "",
				    json_text(row, "container"));
		if (*json_text(row, "activity"))
			page_append(page, STYLE_PLAIN, ", %s", json_text(row, "activity"));
	}
}
