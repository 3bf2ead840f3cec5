/* Draws and removes the progress line. */
#include "cli/client/progress.h"

#include <stdarg.h>

#define QUIET_NS (500 * NS_PER_MS)
#define REDRAW_NS (100 * NS_PER_MS)

static bool may_draw(void)
{
	const char *terminal = getenv("TERM");

	return terminal && !streq(terminal, "dumb") && tcgetpgrp(STDERR_FILENO) == getpgrp();
}

void progress_show(struct progress *progress, const char *format, ...)
{
	int64_t now = clock_ns(CLOCK_MONOTONIC);
	va_list arguments;
	char text[64];

	if (!progress->started_ns)
		progress->started_ns = now;
	if (now - progress->started_ns < QUIET_NS || now - progress->drawn_ns < REDRAW_NS ||
	    !may_draw())
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	fprintf(stderr, "\r%s (%.0f s)\033[K", text, (double)(now - progress->started_ns) / 1e9);
	progress->drawn_ns = now;
}

void progress_clear(struct progress *progress)
{
	if (progress->drawn_ns)
		fputs("\r\033[K", stderr);
	*progress = (struct progress){ 0 };
}
