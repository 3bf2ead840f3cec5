/* A line is "ID PARENT MAJOR:MINOR ROOT POINT OPTIONS [TAG...] - TYPE SOURCE OPTIONS". */
#include "daemon/collect/mountinfo.h"

/* The kernel spells a space, a tab, a newline and a backslash in octal: "\040". */
static const char *unescape(char *text)
{
	char *to = text;

	for (const char *from = text; *from; to++) {
		if (from[0] == '\\' && strspn(from + 1, "01234567") >= 3) {
			*to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
			from += 4;
		} else {
			*to = *from++;
		}
	}
	*to = '\0';
	return text;
}

bool mountinfo_next(struct mountinfo *mounts)
{
	while (mounts->file && getline(&mounts->line, &mounts->capacity, mounts->file) > 0) {
		char *rest = mounts->line, *fields[5], *colon;

		for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
			fields[i] = strsep(&rest, " ");
		rest = rest ? strstr(rest, " - ") : NULL;
		if (!rest)
			continue;
		rest += strlen(" - ");
		mounts->major = (unsigned int)strtoul(fields[2], &colon, 10);
		mounts->minor = *colon ? (unsigned int)strtoul(colon + 1, NULL, 10) : 0;
		mounts->root = unescape(fields[3]);
		mounts->point = unescape(fields[4]);
		mounts->type = strsep(&rest, " ");
		mounts->source = rest ? unescape(strsep(&rest, " ")) : "";
		mounts->read_only = rest && skip_prefix(rest, "ro");
		return true;
	}
	return false;
}

void mountinfo_close(struct mountinfo *mounts)
{
	fclosep(&mounts->file);
	free(mounts->line);
}
