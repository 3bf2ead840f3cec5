/* Lays a page out, and writes it to a terminal or a pipe. */
#include "cli/render/print.h"

#include <langinfo.h>
#include <sys/ioctl.h>

#include "cli/render/table.h"

#define NOTE_WIDTH 100

int page_layout(struct page *page)
{
	vec_foreach(table, &page->tables)
		table_layout(*table);
	if (page->notes.count)
		page_blank(page);
	vec_foreach(note, &page->notes) {
		line_add(page, page_new_line(page, LINE_NOTE), STYLE_WARM, strdup("Note: "));
		/* A pipe gets each note on one line, for grep. */
		page_wrap(page, STYLE_PLAIN, *note, strlen("Note: "),
			  page->width ? MIN(page->width, NOTE_WIDTH) : SIZE_MAX);
		free(*note);
	}
	vec_free(&page->notes);
	return page->failed ? -ENOMEM : 0;
}

static bool takes_colour(FILE *stream)
{
	const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");

	return isatty(fileno(stream)) && !(refusal && *refusal) && terminal &&
	       !streq(terminal, "dumb");
}

static void print_line(const struct line *line, bool colour, FILE *stream)
{
	static const char *const codes[STYLE_COUNT] = {
		NULL, "1", "2", "31", "33", "32", "36", "34", "33", "32", "35", "36", "31",
	};
	size_t blanks = 0; /* Held back, so that no line ends with any. */

	vec_foreach(span, &line->spans) {
		size_t length = strlen(span->text), shown = length;
		const char *code = colour && span->style < STYLE_COUNT ? codes[span->style] : NULL;

		while (shown && span->text[shown - 1] == ' ')
			shown--;
		if (shown && code)
			fprintf(stream, "%*s\033[%sm%.*s\033[0m", (int)blanks, "", code, (int)shown,
				span->text);
		else if (shown)
			fprintf(stream, "%*s%.*s", (int)blanks, "", (int)shown, span->text);
		blanks = (shown ? 0 : blanks) + length - shown;
	}
	fputc('\n', stream);
}

int page_print(struct page *page, FILE *stream)
{
	bool colour = takes_colour(stream);
	int r = page_layout(page);

	if (r < 0)
		return r;
	while (page->lines.count && !page_last_line(page)->spans.count &&
	       !page_last_line(page)->row)
		page->lines.count--;
	vec_foreach(line, &page->lines)
		print_line(line, colour, stream);
	return fflush(stream) == 0 ? 0 : -errno;
}

struct page page_for(FILE *stream)
{
	struct winsize size = { 0 };

	if (ioctl(fileno(stream), TIOCGWINSZ, &size) < 0)
		return (struct page){ 0 };
	return (struct page){ .width = size.ws_col ? size.ws_col : 80,
			      .unicode = streq(nl_langinfo(CODESET), "UTF-8") };
}
