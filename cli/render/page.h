/*
 * What a command has to show: lines, tables (cli/render/table.h) and notes. A page is printed to a
 * terminal or a pipe, or laid out as lines for the browser. A zeroed one is empty. Adding never
 * fails: running out of memory sets `failed`, which printing reports. All text is cleaned on its
 * way in (lib/text.h), so it holds no newline, tab or escape code.
 */
#pragma once

#include <stdarg.h>

#include "lib/json.h"
#include "lib/units.h"
#include "lib/vec.h"

#define STYLE_SERIES_COUNT 6

/* Colour is for emphasis only: the text must say the same without it. */
enum style {
	STYLE_PLAIN,
	STYLE_BOLD,
	STYLE_DIM,
	STYLE_HOT,    /* Red: a large share, an error, a change for the worse. */
	STYLE_WARM,   /* Yellow: a middling share, a warning. */
	STYLE_GOOD,   /* Green. */
	STYLE_KERNEL, /* Cyan. */
	STYLE_SERIES, /* And the next STYLE_SERIES_COUNT - 1: the parts of a chart. */
	STYLE_COUNT = STYLE_SERIES + STYLE_SERIES_COUNT
};

struct span {
	char *text;
	enum style style;
};

enum line_kind {
	LINE_TEXT,
	LINE_HEADING, /* A table's column titles. */
	LINE_ROW,
	LINE_DETAIL, /* Belongs to the row above. */
	LINE_NOTE,
};

struct line {
	enum line_kind kind;
	VEC(struct span) spans;
	json_t *row; /* What a LINE_ROW stands for. May be NULL. */
	struct table *table;
};

struct column {
	unsigned int flags;
	size_t width;
};

/* Until it is laid out, each span of a table's line is one cell. */
struct table {
	struct page *page;
	VEC(struct column) columns;
	size_t first, current; /* Indexes of lines: the heading, and the row being filled. */
	bool titled;
};

/* Who reads the page, and so what they can be told to do. */
enum audience {
	AUDIENCE_SHELL,	  /* Can give options. */
	AUDIENCE_BROWSER, /* Can press keys. */
	AUDIENCE_FILE,	  /* Reads an export, maybe far from the machine. */
};

struct page {
	json_t *json; /* The whole answer: what --json prints. The page owns it. */
	size_t width; /* Of the terminal; 0 for a pipe, where nothing is cut short. */
	bool unicode; /* Bars may use block characters. Only ever on a terminal. */
	bool failed;
	enum audience audience;
	/* The labels for which the command has options of their own. Ends with NULL. Optional. */
	const char *const *own_labels;
	VEC(struct line) lines;
	VEC(char *) notes;
	VEC(struct table *) tables;
};

void page_free(struct page *page);

/* Where to wrap. For a pipe, a width that suits an e-mail. */
static inline size_t page_text_width(const struct page *page)
{
	return page->width ?: 100;
}

/* The end of a sentence that names an option, or a key in its place. A file gets neither. */
static inline const char *page_advice(const struct page *page, const char *option, const char *key)
{
	return page->audience == AUDIENCE_SHELL	    ? option
	       : page->audience == AUDIENCE_BROWSER ? key
						    : "";
}

/* Starts a line. */
void page_line(struct page *page, enum style style, const char *format, ...) PRINTF(3, 4);
/* Adds to the last line. */
void page_append(struct page *page, enum style style, const char *format, ...) PRINTF(3, 4);
/* An empty line, unless the page is empty or ends with one. */
void page_blank(struct page *page);
/* Adds text to the last line, and goes on in new lines, indented, to keep within `width`. */
void page_wrap(struct page *page, enum style style, const char *text, size_t indent, size_t width);
/* Makes the last line a row that the browser can select. Takes a reference of its own. */
void page_mark_row(struct page *page, const json_t *row);
/* A sentence for the foot of the page. It gets wrapped. */
void page_note(struct page *page, const char *format, ...) PRINTF(2, 3);

/*
 * Opens the page of any query, from the common header in `page->json`: the title, host, kernel,
 * window and filter, and notes for losses, notices and hidden waits. If the header says why the
 * result is empty, it adds that line too and returns false.
 */
bool page_header(struct page *page, const char *format, ...) PRINTF(2, 3);
/* The notes alone, from any header. For exports, which print them on standard error. */
void page_header_notes(struct page *page, const json_t *header);
/* The other parts of the header, for a command that builds its own. */
void page_append_machine(struct page *page, const json_t *header);
void page_append_span(struct page *page, const json_t *header);
void page_append_filter(struct page *page, const json_t *filter);
/* " --comm cc1 --kernel", as clean text that the caller frees. NULL: out of memory. */
char *filter_as_options(const json_t *filter, const char *const *own_labels);
/* A line that names the cgroup, if the daemon observed only one. */
void page_scope(struct page *page, const json_t *header);

struct sentence {
	char text[1024];
};

/* Why the result is empty; "" if it is not. */
struct sentence page_why_empty(const struct page *page, const json_t *header);
/* False, and nothing is added, unless the result is empty. */
bool page_explain_empty(struct page *page, const json_t *header);

/* The columns that clean text takes on a terminal. */
size_t text_width(const char *text);
/* The bytes at its start that fit in `width` columns. */
size_t text_fit(const char *text, size_t width);

/* Hot from 5% and warm from 0.5%. */
enum style share_style(double percent);

#define BAR_MAX_WIDTH 80

struct bar {
	char text[BAR_MAX_WIDTH * 3 + 1];
};

/* A bar `fraction` of `width` columns long, not padded. Anything above zero shows. */
struct bar page_bar(const struct page *page, double fraction, size_t width);

/* The rest is for the code that builds and lays out pages, not for commands. */

/* Formats and cleans. NULL: out of memory. */
char *clean_vformat(const char *format, va_list arguments) PRINTF(1, 0);

/* The same, for the arguments of the function that it stands in. */
#define CLEAN_FORMAT(format)                                                                       \
	({                                                                                         \
		va_list arguments_;                                                                \
		char *text_;                                                                       \
		va_start(arguments_, format);                                                      \
		text_ = clean_vformat(format, arguments_);                                         \
		va_end(arguments_);                                                                \
		text_;                                                                             \
	})

/* NULL: out of memory. A line moves when another is added. */
struct line *page_new_line(struct page *page, enum line_kind kind);
/* Takes over `text`. If that or `line` is NULL, the page has failed. */
void line_add(struct page *page, struct line *line, enum style style, char *text);
void line_clear(struct line *line);

static inline struct line *page_last_line(const struct page *page)
{
	return page->lines.count ? &page->lines.items[page->lines.count - 1] : NULL;
}
