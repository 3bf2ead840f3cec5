/* A page to scroll through and search, with a cursor on its rows. A zeroed one is empty. */
#pragma once

#include "cli/tui/terminal.h"

#define SEARCH_MAX 128

struct pager {
	struct page page;
	VEC(const struct line *) lines; /* Those that the search leaves. */
	int height;
	int top, cursor; /* Indexes of `lines`. The cursor need not be on a row. */
	int shift;	 /* The columns that are scrolled out to the left. */
	bool moved;	 /* By the user. Until then the cursor stays on the first row. */
	bool filters;	 /* A search hides the rows that do not match. */
	char search[SEARCH_MAX];
};

/* Takes over a page that is laid out, and keeps the cursor on the row that it was on. */
int pager_set_page(struct pager *pager, struct page *page);
void pager_free(struct pager *pager);

/* The row under the cursor, if that is on the screen. */
const json_t *pager_row(const struct pager *pager);
/* To the next row up (-1) or down (1), or if none is near, by a line. */
void pager_step(struct pager *pager, int direction);
void pager_scroll(struct pager *pager, int lines);
/* To the next table, round the end. */
void pager_next_table(struct pager *pager);

/* For rows with a "percent": to the largest. */
void pager_go_to_hottest(struct pager *pager);

/* Sets the search and goes to its first match. False if there is none. */
bool pager_search(struct pager *pager, const char *text);
/* With no search, it goes to the next row whose "percent" is not small. */
bool pager_next_match(struct pager *pager, int direction);

void pager_draw(struct pager *pager, const struct terminal *terminal, int y, int height);
