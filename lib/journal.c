#include "lib/journal.h"

#include <sys/stat.h>
#include <syslog.h>
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "lib/text.h"

#define MOST_FIELDS 16
#define FIELD_SIZE 1024

bool stderr_is_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat status;
	char ours[48];

	if (!stream || fstat(STDERR_FILENO, &status) < 0)
		return false;
	snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	return streq(stream, ours);
}

/* journalctl shows a field as a blob if it is not UTF-8, as one that was cut short may not be. */
static struct iovec part_of(const char *name, const char *value)
{
	char text[FIELD_SIZE], *clean;

	snprintf(text, sizeof(text), "%s=%s", name, value);
	clean = text_clean(text, strlen(text));
	return (struct iovec){ clean, clean ? strlen(clean) : 0 };
}

bool journal_send(int priority, const char *message, const struct journal_field *fields,
		  size_t count)
{
	struct iovec parts[MOST_FIELDS];
	size_t used = 0;
	int r;

	if (!stderr_is_journal())
		return false;
	parts[used++] = part_of("MESSAGE", message);
	parts[used++] = part_of("PRIORITY", (char[]){ (char)('0' + LOG_PRI(priority)), 0 });
	for (size_t i = 0; i < count && used < MOST_FIELDS; i++)
		if (*fields[i].value)
			parts[used++] = part_of(fields[i].name, fields[i].value);
	r = sd_journal_sendv(parts, (int)used);
	while (used)
		free(parts[--used].iov_base);
	return r == 0;
}
