/* Scrolling, selecting, searching and drawing the lines of a page. */
#include "cli/tui/pager.h"

#include "lib/hash.h"

/* A step jumps to a row that is at most this far off the screen. */
#define STEP_REACH 3
#define HOT_PERCENT 1
#define LINE_BYTES 2048

static int count_of(const struct pager *pager)
{
	return (int)pager->lines.count;
}

static const json_t *row_at(const struct pager *pager, int index)
{
	return index >= 0 && index < count_of(pager) ? pager->lines.items[index]->row : NULL;
}

static bool on_screen(const struct pager *pager, int index)
{
	return index >= pager->top && index < pager->top + pager->height;
}

/* The first row from `index` on in that direction, or -1. */
static int find_row(const struct pager *pager, int index, int direction)
{
	for (; index >= 0 && index < count_of(pager); index += direction)
		if (row_at(pager, index))
			return index;
	return -1;
}

static void set_top(struct pager *pager, int top)
{
	pager->top = MAX(MIN(top, count_of(pager) - pager->height), 0);
}

/* The top line may be covered by a table's heading, so the cursor stays below it. */
static void go_to(struct pager *pager, int index)
{
	bool first = find_row(pager, index - 1, -1) < 0;

	pager->cursor = index;
	set_top(pager, MAX(MIN(first ? 0 : pager->top, index - 1), index - pager->height + 1));
}

static void join_spans(const struct line *line, char text[LINE_BYTES])
{
	size_t length = 0;

	text[0] = '\0';
	vec_foreach(span, &line->spans)
		if (length < LINE_BYTES)
			length += (size_t)snprintf(text + length, LINE_BYTES - length, "%s",
						   span->text);
}

/* A name that its column cuts short is searched whole. */
static bool line_matches(const struct line *line, const char *search)
{
	char text[LINE_BYTES];

	join_spans(line, text);
	return strcasestr(text, search) || strcasestr(json_text(line->row, "symbol"), search) ||
	       strcasestr(json_text(line->row, "cgroup"), search);
}

/* There is always room for every line of the page. */
static void filter_lines(struct pager *pager)
{
	bool filtering = pager->filters && pager->search[0], hidden = false;

	pager->lines.count = 0;
	vec_foreach(line, &pager->page.lines) {
		if (line->kind != LINE_DETAIL)
			hidden = filtering && line->row && !line_matches(line, pager->search);
		if (!hidden)
			pager->lines.items[pager->lines.count++] = line;
	}
}

/* What a row stands for, without its figures. */
static uint64_t identity_of(const json_t *row)
{
	static const char *const keys[] = { "symbol",  "dso",	 "srcline", "name",   "comm",
					    "thread",  "cgroup", "unit",    "cause",  "lock",
					    "class",   "type",	 "caller",  "owner",  "context",
					    "pid",     "uid",	 "depth",   "offset", "container",
					    "command", "parent", "id" };
	uint64_t hash = 0;

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		const char *text = json_text(row, keys[i]);

		hash = hash_u64(hash + hash_bytes(text, strlen(text)) + json_u64(row, keys[i]));
	}
	return hash;
}

/* The row nearest to the cursor that has this identity, or failing that the nearest of all. */
static int find_again(const struct pager *pager, uint64_t identity)
{
	int from = MIN(pager->cursor, count_of(pager) - 1), near;

	for (int distance = 0; distance < count_of(pager); distance++)
		for (int index = from - distance; index <= from + distance;
		     index += MAX(2 * distance, 1))
			if (row_at(pager, index) && identity_of(row_at(pager, index)) == identity)
				return index;
	near = find_row(pager, from, -1);
	return near >= 0 ? near : MAX(find_row(pager, 0, 1), 0);
}

int pager_set_page(struct pager *pager, struct page *page)
{
	uint64_t identity = identity_of(row_at(pager, pager->cursor));
	bool following = pager_row(pager);

	pager->lines.count = 0;
	page_free(&pager->page);
	if (vec_reserve(&pager->lines, page->lines.count) < 0)
		return -ENOMEM;
	pager->page = *page;
	*page = (struct page){ 0 };
	filter_lines(pager);
	pager->cursor = pager->moved ? find_again(pager, identity) : MAX(find_row(pager, 0, 1), 0);
	if (following && pager->moved && !on_screen(pager, pager->cursor))
		go_to(pager, pager->cursor);
	return 0;
}

void pager_free(struct pager *pager)
{
	page_free(&pager->page);
	vec_free(&pager->lines);
}

const json_t *pager_row(const struct pager *pager)
{
	return on_screen(pager, pager->cursor) ? row_at(pager, pager->cursor) : NULL;
}

void pager_step(struct pager *pager, int direction)
{
	int from = CLAMP(pager->cursor + direction, pager->top - 1, pager->top + pager->height);
	int next = find_row(pager, MIN(from, count_of(pager)), direction);

	pager->moved = true;
	if (next >= 0 && next >= pager->top - STEP_REACH &&
	    next < pager->top + pager->height + STEP_REACH)
		go_to(pager, next);
	else
		set_top(pager, pager->top + direction);
}

void pager_scroll(struct pager *pager, int lines)
{
	int wanted, row;

	pager->moved = true;
	set_top(pager, pager->top + lines);
	wanted = CLAMP(pager->cursor + lines, pager->top + (pager->top > 0),
		       MIN(pager->top + pager->height, count_of(pager)) - 1);
	row = find_row(pager, wanted, 1);
	if (!on_screen(pager, row))
		row = find_row(pager, wanted, -1);
	if (row >= 0)
		pager->cursor = row;
}

void pager_next_table(struct pager *pager)
{
	for (int distance = 1; distance <= count_of(pager); distance++) {
		int index = (pager->cursor + distance) % count_of(pager);

		if (pager->lines.items[index]->kind != LINE_HEADING)
			continue;
		pager->moved = true;
		set_top(pager, index);
		go_to(pager, index + 1);
		return;
	}
}

/* A line that is out of sight comes to the middle of the screen. */
static void jump_to(struct pager *pager, int index)
{
	if (!on_screen(pager, index))
		set_top(pager, index - pager->height / 2);
	go_to(pager, index);
}

static double percent_at(const struct pager *pager, int index)
{
	return json_double(row_at(pager, index), "percent");
}

void pager_go_to_hottest(struct pager *pager)
{
	int hottest = pager->cursor;

	for (int index = 0; index < count_of(pager); index++)
		if (percent_at(pager, index) > percent_at(pager, hottest))
			hottest = index;
	pager->moved = true;
	jump_to(pager, hottest);
}

/* With no search, the rows that are hot match. */
static bool seek_match(struct pager *pager, int from, int direction)
{
	for (int distance = 0; distance < count_of(pager); distance++) {
		int index = (from + direction * distance + 2 * count_of(pager)) % count_of(pager);
		const struct line *line = pager->lines.items[index];

		if (!pager->search[0]
			    ? percent_at(pager, index) < HOT_PERCENT
			    : (pager->filters && !line->row) || !line_matches(line, pager->search))
			continue;
		jump_to(pager, index);
		return true;
	}
	return false;
}

bool pager_search(struct pager *pager, const char *text)
{
	uint64_t identity = identity_of(row_at(pager, pager->cursor));

	snprintf(pager->search, sizeof(pager->search), "%s", text);
	filter_lines(pager);
	if (!*text) {
		go_to(pager, pager->filters ? find_again(pager, identity) : pager->cursor);
		return true;
	}
	pager->moved = !pager->filters;
	return seek_match(pager, pager->filters ? 0 : pager->cursor, 1);
}

bool pager_next_match(struct pager *pager, int direction)
{
	pager->moved = true;
	return seek_match(pager, pager->cursor + direction, direction);
}

static void mark_matches(const struct pager *pager, const struct line *line, int y, attr_t base)
{
	size_t length = strlen(pager->search);
	char text[LINE_BYTES];

	join_spans(line, text);
	for (char *at = strcasestr(text, pager->search); at;
	     at = strcasestr(at + length, pager->search)) {
		char first = *at;
		int x;

		*at = '\0';
		x = (int)text_width(text) - pager->shift;
		*at = first;
		if (x >= 0 && x < COLS)
			mvchgat(y, x, (int)text_width(pager->search), base | A_BOLD | A_UNDERLINE,
				0, NULL);
	}
}

static void draw_line(const struct pager *pager, const struct terminal *terminal, int index, int y)
{
	const struct line *line = pager->lines.items[index];
	attr_t selected = index == pager->cursor && line->row ? A_REVERSE : A_NORMAL;
	struct pen pen = { terminal, y, -pager->shift };

	vec_foreach(span, &line->spans)
		pen_write(&pen, selected ?: terminal_style(terminal, span->style), span->text);
	pen_fill(&pen, selected, COLS);
	if (pager->search[0])
		mark_matches(pager, line, y, selected);
}

/* The heading of the table that the top line is in, so that it stays in sight; or that line. */
static int first_to_draw(const struct pager *pager)
{
	int index = pager->top;

	while (index > 0 && (pager->lines.items[index]->kind == LINE_ROW ||
			     pager->lines.items[index]->kind == LINE_DETAIL))
		index--;
	return pager->lines.items[index]->kind == LINE_HEADING && pager->cursor != pager->top
		       ? index
		       : pager->top;
}

void pager_draw(struct pager *pager, const struct terminal *terminal, int y, int height)
{
	bool following = pager_row(pager);

	pager->height = MAX(height, 1);
	set_top(pager, pager->top);
	if (following && !on_screen(pager, pager->cursor))
		go_to(pager, pager->cursor);
	for (int i = 0; i < height && pager->top + i < count_of(pager); i++)
		draw_line(pager, terminal, i ? pager->top + i : first_to_draw(pager), y + i);
}
