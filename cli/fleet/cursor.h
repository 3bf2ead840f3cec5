/* How far a push has got, kept in a small JSON file that is replaced whole after each request. */
#pragma once

#include "lib/error.h"

struct cursor {
	int64_t since_ns; /* All before this has been dealt with. 0: nothing yet. */
	int64_t sent_ns;  /* The end of the last step that was sent. */
	/* If not 0, the step that ends here is partly sent: origins up to `unit`, by strcmp(). */
	int64_t until_ns;
	char unit[1024]; /* For a container, a tab and its name follow. */

	char *path; /* NULL: kept in memory alone. */
	int lock_fd;
};

/*
 * Reads the file, if there is one, and keeps other pushes off it. With no `path`, the file is
 * named after `key`, under $STATE_DIRECTORY or the user's state directory.
 */
int cursor_open(struct cursor *cursor, const char *path, const char *key, struct error *error);
int cursor_save(const struct cursor *cursor, struct error *error);
void cursor_close(struct cursor *cursor);
