#include "lib/journal.h"

#include <sys/stat.h>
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

/* journalctl shows a field that is not UTF-8 as a blob, so one that was cut ends with a whole
 * character. */
static struct iovec whole_characters(char *text)
{
	size_t length = strlen(text);

	while (length && text[length - 1] & 0x80 && !text_is_clean(text, length))
		length--;
	return (struct iovec){ text, length };
}

bool journal_send(int priority, const char *message, const struct journal_field *fields,
		  size_t count)
{
	char texts[MOST_FIELDS][FIELD_SIZE];
	struct iovec parts[MOST_FIELDS];
	size_t used = 0;

	if (!stderr_is_journal())
		return false;
	snprintf(texts[used++], FIELD_SIZE, "MESSAGE=%s", message);
	snprintf(texts[used++], FIELD_SIZE, "PRIORITY=%d", priority);
	for (size_t i = 0; i < count && used < MOST_FIELDS; i++)
		if (*fields[i].value)
			snprintf(texts[used++], FIELD_SIZE, "%s=%s", fields[i].name,
				 fields[i].value);
	for (size_t i = 0; i < used; i++)
		parts[i] = whole_characters(texts[i]);
	return sd_journal_sendv(parts, (int)used) == 0;
}
