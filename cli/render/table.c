/* Collects a table's cells, and fits its columns to them and to the terminal. */
#include "cli/render/table.h"

#define COLUMN_GAP 2
#define MINOR_WIDTH 14
#define NARROWEST 12
/* In a pipe nothing is cut, so one very long cell pushes its own row out and not every row. */
#define WIDEST_PADDED 60
#define ELLIPSIS ".."

static void start_line(struct table *table, enum line_kind kind)
{
	struct line *line = page_new_line(table->page, kind);

	if (!line)
		return;
	line->table = table;
	table->current = table->page->lines.count - 1;
}

struct table *page_table(struct page *page)
{
	struct table *table = calloc(1, sizeof(*table));

	if (!table || vec_push(&page->tables, table) < 0) {
		page->failed = true;
		free(table);
		return NULL;
	}
	table->page = page;
	table->first = page->lines.count;
	start_line(table, LINE_HEADING);
	return table;
}

static bool usable(const struct table *table)
{
	return table && !table->page->failed;
}

void table_column(struct table *table, const char *title, unsigned int flags)
{
	if (!usable(table))
		return;
	if (vec_push(&table->columns, (struct column){ .flags = flags }) < 0)
		table->page->failed = true;
	table->titled |= *title != '\0';
	table_cell(table, STYLE_BOLD, "%s", title);
}

void table_row(struct table *table, const json_t *row)
{
	if (!usable(table))
		return;
	/* The first row of a table with no titles takes the place of the heading. */
	if (!table->titled && table->page->lines.items[table->current].kind == LINE_HEADING &&
	    table->current == table->page->lines.count - 1) {
		line_clear(page_last_line(table->page));
		table->page->lines.count--;
	}
	start_line(table, LINE_ROW);
	if (usable(table))
		page_mark_row(table->page, row);
}

void table_cell(struct table *table, enum style style, const char *format, ...)
{
	if (usable(table))
		line_add(table->page, &table->page->lines.items[table->current], style,
			 CLEAN_FORMAT(format));
}

void table_text(struct table *table, const char *text)
{
	table_cell(table, STYLE_PLAIN, "%s", *text ? text : "-");
}

void table_field(struct table *table, const char *key)
{
	const json_t *row = usable(table) ? table->page->lines.items[table->current].row : NULL;

	if (json_is_integer(json_object_get(row, key)))
		table_cell(table, STYLE_PLAIN, "%lld", (long long)json_i64(row, key));
	else if (json_is_real(json_object_get(row, key)))
		table_cell(table, STYLE_PLAIN, "%.2f", json_double(row, key));
	else
		table_text(table, json_text(row, key));
}

void table_percent(struct table *table, double percent)
{
	table_cell(table, share_style(percent), "%.2f%%", percent);
}

void table_count(struct table *table, uint64_t count)
{
	table_text(table, format_count(count).text);
}

void table_duration(struct table *table, uint64_t ns)
{
	table_text(table, format_duration(ns).text);
}

bool any_row_has(const json_t *rows, const char *key)
{
	json_t *row;
	size_t i;

	json_array_foreach(rows, i, row)
		if (json_i64(row, key) || json_flag(row, key) || json_text(row, key)[0])
			return true;
	return false;
}

void table_detail(struct table *table, enum style style, const char *format, ...)
{
	if (usable(table))
		line_add(table->page, page_new_line(table->page, LINE_DETAIL), style,
			 CLEAN_FORMAT(format));
}

void page_note_limit(struct page *page, size_t shown, size_t total)
{
	if (shown < total)
		page_note(page, "%s of %s rows are shown%s.", format_count(shown).text,
			  format_count(total).text, page_advice(page, "; --limit 0 shows all", ""));
}

static void measure(struct table *table)
{
	const struct page *page = table->page;

	for (size_t i = table->first; i <= table->current; i++) {
		const struct line *line = &page->lines.items[i];

		if (line->table != table)
			continue;
		for (size_t j = 0; j < MIN(line->spans.count, table->columns.count); j++) {
			struct column *column = &table->columns.items[j];
			size_t width = text_width(line->spans.items[j].text);

			if (!page->width && (column->flags & COLUMN_SHRINK))
				width = MIN(width, WIDEST_PADDED);
			column->width = MAX(column->width, width);
		}
	}
}

/* Takes from the widest column that can give, until the table fits. */
static void shrink(struct table *table)
{
	size_t total = 0;

	vec_foreach(column, &table->columns)
		total += column->width ? column->width + (total ? COLUMN_GAP : 0) : 0;
	vec_foreach(column, &table->columns)
		for (; (column->flags & COLUMN_MINOR) && column->width > MINOR_WIDTH &&
		       total > table->page->width;
		     total--)
			column->width--;
	for (; total > table->page->width; total--) {
		struct column *widest = NULL;

		vec_foreach(column, &table->columns)
			if ((column->flags & COLUMN_SHRINK) && column->width > NARROWEST &&
			    (!widest || column->width > widest->width))
				widest = column;
		if (!widest)
			return;
		widest->width--;
	}
}

/* The last part of a name such as "Table<Key, Value>::insert", or "" if that is not short. */
static const char *method_name(const char *text, size_t room)
{
	const char *found = "";

	for (const char *at = text; (at = strstr(at, ">::")); at++)
		found = at;
	return text_width(found) <= room * 2 / 3 ? found : "";
}

static char *cut(const char *text, const struct column *column)
{
	size_t room = column->width - strlen(ELLIPSIS), excess = text_width(text) - room;
	char *short_text;
	int r;

	if (column->flags & COLUMN_KEEP_TAIL) {
		const char *tail = text + text_fit(text, excess);

		if (text_width(tail) > room) /* The cut fell inside a wide character. */
			tail = text + text_fit(text, excess + 1);
		r = asprintf(&short_text, ELLIPSIS "%s", tail);
	} else {
		const char *tail = method_name(text, room);

		r = asprintf(&short_text, "%.*s" ELLIPSIS "%s",
			     (int)text_fit(text, room - text_width(tail)), text, tail);
	}
	return r < 0 ? NULL : short_text;
}

static char *pad(const char *text, const struct column *column, bool may_cut, size_t gap)
{
	__autofree char *short_text = NULL;
	size_t width = text_width(text), room, before;
	char *padded;

	if (may_cut && width > column->width) {
		text = short_text = cut(text, column);
		if (!text)
			return NULL;
		width = text_width(text);
	}
	room = column->width - MIN(width, column->width);
	before = column->flags & COLUMN_RIGHT ? room : 0;
	if (asprintf(&padded, "%*s%s%*s", (int)(gap + before), "", text, (int)(room - before), "") <
	    0)
		return NULL;
	return padded;
}

static void lay_out_line(struct table *table, struct line *line)
{
	size_t gap = 0;

	for (size_t i = 0; i < MIN(line->spans.count, table->columns.count); i++) {
		const struct column *column = &table->columns.items[i];
		struct span *span = &line->spans.items[i];
		char *padded;

		if (!column->width)
			continue;
		padded = pad(span->text, column, table->page->width, gap);
		if (!padded) {
			table->page->failed = true;
			return;
		}
		free(span->text);
		span->text = padded;
		gap = COLUMN_GAP;
	}
}

void table_layout(struct table *table)
{
	if (!usable(table))
		return;
	measure(table);
	if (table->page->width)
		shrink(table);
	for (size_t i = table->first; i <= table->current; i++) {
		struct line *line = &table->page->lines.items[i];

		if (line->table != table)
			continue;
		lay_out_line(table, line);
		line->table = NULL;
	}
}
