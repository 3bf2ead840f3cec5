/*
 * The paths of the files whose locks were last waited for. They are kept in memory only, because
 * every member may read all that is stored. A zeroed one is empty.
 */
#pragma once

#include "include/bpf/blockers.h"
#include "lib/util.h"

#define MOST_LOCKED_FILES 256

struct locked_file_id {
	char text[48];
};

struct locked_files {
	struct locked_file_entry {
		struct locked_file_id id;
		char *path;
	} entries[MOST_LOCKED_FILES];
	size_t added;
};

/* "MAJOR:MINOR:INODE", as /proc/locks shows it to everybody. */
struct locked_file_id locked_file_id(const struct locked_file *file);
/* For a thread that waits for a file lock. */
void locked_files_note(struct locked_files *files, const struct seen_thread *seen);
/* NULL if it is not known. */
struct locked_file_entry *locked_files_find(struct locked_files *files, const char *id);
void locked_files_free(struct locked_files *files);
