#include "lib/log.h"

#include <stdarg.h>

#include "lib/journal.h"
#include "lib/text.h"

bool log_debugging(void)
{
	return getenv("PROFD_DEBUG") != NULL;
}

void log_line(int priority, const char *format, ...)
{
	__autofree char *clean = NULL;
	va_list arguments;
	char line[1024];

	if (priority == LOG_DEBUG && !log_debugging())
		return;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	clean = text_clean(line, strlen(line));
	if (stderr_is_journal())
		fprintf(stderr, "<%d>%s\n", priority, clean ? clean : format);
	else
		fprintf(stderr, "%s: %s\n", program_invocation_short_name, clean ? clean : format);
}
