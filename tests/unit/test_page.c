/* Pages and tables: alignment, wide characters, narrow terminals, and rows for the browser. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>

#include "cli/render/print.h"
#include "cli/render/table.h"

static void expect_text(struct page *page, const char *wanted)
{
	__autofree char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	assert_int_equal(page_print(page, stream), 0);
	fclose(stream);
	assert_string_equal(text, wanted);
}

static void add_table(struct page *page, unsigned int flags, const char *first, const char *second)
{
	struct table *table = page_table(page);

	table_column(table, "Name", flags);
	table_column(table, "N", COLUMN_RIGHT);
	table_row(table, NULL);
	table_text(table, first);
	table_count(table, 1234);
	table_row(table, NULL);
	table_text(table, second);
	table_count(table, 5);
}

static void wide_and_combining_characters_line_up_in_any_locale(void **state)
{
	__cleanup(page_free) struct page page = { 0 };

	add_table(&page, COLUMN_LEFT, "日本語", "cafe\u0301");
	expect_text(&page, "Name        N\n"
			   "日本語  1,234\n"
			   "cafe\u0301        5\n");
}

static void a_narrow_terminal_cuts_names_and_never_numbers(void **state)
{
	__cleanup(page_free) struct page ends = { .width = 20 };
	__cleanup(page_free) struct page starts = { .width = 20 };

	add_table(&ends, COLUMN_SHRINK, "a_very_long_function_name", "日本語日本語日本語");
	expect_text(&ends, "Name               N\n"
			   "a_very_long..  1,234\n"
			   "日本語日本..       5\n");
	add_table(&starts, COLUMN_SHRINK | COLUMN_KEEP_TAIL, "/system.slice/web.service",
		  "日本語日本語日本語");
	expect_text(&starts, "Name               N\n"
			     "..web.service  1,234\n"
			     "..本語日本語       5\n");
}

static void a_pipe_gets_every_name_whole(void **state)
{
	__cleanup(page_free) struct page page = { 0 };
	char name[301] = "";

	memset(name, 'x', 300);
	add_table(&page, COLUMN_SHRINK, name, "short");
	assert_int_equal(page_layout(&page), 0);
	assert_string_equal(page.lines.items[1].spans.items[0].text, name);
	assert_in_range(strlen(page.lines.items[2].spans.items[0].text), 5, 80);
}

static void control_characters_stay_text(void **state)
{
	__cleanup(page_free) struct page page = { 0 };

	page_line(&page, STYLE_BOLD, "%s", "a\033[2Jb\n");
	add_table(&page, COLUMN_LEFT, "x\ty", "\xff");
	page_note(&page, "%s", "\r");
	expect_text(&page, "a\\x1b[2Jb\\x0a\n"
			   "Name        N\n"
			   "x\\x09y  1,234\n"
			   "\\xff        5\n"
			   "\n"
			   "Note: \\x0d\n");
}

static void notes_wrap_and_follow_the_rest(void **state)
{
	__cleanup(page_free) struct page page = { .width = 20 };

	page_note(&page, "one two three four five a_word_that_fits_nowhere six");
	page_line(&page, STYLE_PLAIN, "body   ");
	expect_text(&page, "body\n\n"
			   "Note: one two three\n"
			   "      four five\n"
			   "      a_word_that_fits_nowhere\n"
			   "      six\n");
}

static void rows_keep_their_json(void **state)
{
	__cleanup(page_free) struct page page = { 0 };
	json_auto_t *row = json_pack("{si sn}", "pid", 7, "cpu");
	struct table *table = page_table(&page);

	table_column(table, "", COLUMN_LEFT);
	table_column(table, "", COLUMN_LEFT);
	table_row(table, row);
	table_field(table, "pid");
	table_field(table, "cpu");
	table_detail(table, STYLE_DIM, "    a frame");
	expect_text(&page, "7  -\n    a frame\n");
	assert_int_equal(page.lines.items[0].kind, LINE_ROW);
	assert_ptr_equal(page.lines.items[0].row, row);
	assert_int_equal(page.lines.items[1].kind, LINE_DETAIL);
}

static void a_bar_shows_anything_above_zero(void **state)
{
	const struct page plain = { 0 }, unicode = { .unicode = true };

	assert_string_equal(page_bar(&plain, 0, 10).text, "");
	assert_string_equal(page_bar(&plain, 0.001, 10).text, "#");
	assert_string_equal(page_bar(&plain, 7, 4).text, "####");
	assert_string_equal(page_bar(&unicode, 0.25, 10).text, "██▌");
	assert_int_equal(text_width(page_bar(&unicode, 1, 1000).text), BAR_MAX_WIDTH);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(wide_and_combining_characters_line_up_in_any_locale),
		cmocka_unit_test(a_narrow_terminal_cuts_names_and_never_numbers),
		cmocka_unit_test(a_pipe_gets_every_name_whole),
		cmocka_unit_test(control_characters_stay_text),
		cmocka_unit_test(notes_wrap_and_follow_the_rest),
		cmocka_unit_test(rows_keep_their_json),
		cmocka_unit_test(a_bar_shows_anything_above_zero),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
