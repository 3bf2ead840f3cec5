/* The terminal: taking it over, writing on it, and giving it back however the program ends. */
#pragma once

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <signal.h>

#include "cli/render/print.h"
#include "lib/error.h"

struct terminal {
	SCREEN *screen;
	int signal_fd; /* Readable when terminal_signals() has work. */
	sigset_t old_mask;
	bool colour, unicode;
};

/* Call terminal_close() after it, whatever the result. */
int terminal_open(struct terminal *terminal, struct error *error);
void terminal_close(struct terminal *terminal);
/* Follows a change of size. Returns the number of a signal that asks the program to end, or 0. */
int terminal_signals(struct terminal *terminal);

attr_t terminal_style(const struct terminal *terminal, enum style style);

/* A place to write at. What falls left or right of the screen is left out. */
struct pen {
	const struct terminal *terminal;
	int y, x;
};

/* Writes clean text, and moves the pen past it. */
void pen_write(struct pen *pen, attr_t attributes, const char *text);
/* Writes spaces up to a column. */
void pen_fill(struct pen *pen, attr_t attributes, int x);
