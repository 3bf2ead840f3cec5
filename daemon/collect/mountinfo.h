/* Reads the lines of /proc/PID/mountinfo. */
#pragma once

#include "lib/util.h"

/* Set `file`, zero the rest, and give it __cleanup(mountinfo_close). */
struct mountinfo {
	FILE *file; /* May be NULL, and then there are no mounts. */
	char *line;
	size_t capacity;

	/* The mount last read. Its strings hold until the next. */
	unsigned int major, minor;
	const char *root;  /* What part of the file system is mounted, */
	const char *point; /* and where. */
	const char *type, *source;
	bool read_only; /* The file system is, and not only this mount of it. */
};

bool mountinfo_next(struct mountinfo *mounts);
void mountinfo_close(struct mountinfo *mounts);
