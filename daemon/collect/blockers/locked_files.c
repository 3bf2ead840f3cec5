#include "daemon/collect/blockers/locked_files.h"

#include <inttypes.h>
#include <limits.h>

#define MINOR_BITS 20

struct locked_file_id locked_file_id(const struct locked_file *file)
{
	struct locked_file_id id;

	snprintf(id.text, sizeof(id.text), "%02x:%02x:%" PRIu64, file->device >> MINOR_BITS,
		 file->device & ((1U << MINOR_BITS) - 1), (uint64_t)file->inode);
	return id;
}

struct locked_file_entry *locked_files_find(struct locked_files *files, const char *id)
{
	for (size_t i = 0; i < MIN(files->added, MOST_LOCKED_FILES); i++)
		if (streq(files->entries[i].id.text, id))
			return &files->entries[i];
	return NULL;
}

/* The wait may have ended since the pass, and its descriptor have gone to another file. */
static bool is_still_open(const struct seen_thread *seen)
{
	char name[64], line[128];
	__cleanup(fclosep) FILE *info = NULL;

	snprintf(name, sizeof(name), "/proc/%u/fdinfo/%u", seen->tid, seen->target.file.fd);
	info = fopen(name, "re");
	while (info && fgets(line, sizeof(line), info))
		if (skip_prefix(line, "ino:"))
			return strtoull(line + strlen("ino:"), NULL, 10) == seen->target.file.inode;
	return false;
}

/* Neither file under /proc asks the file system anything, so a dead mount cannot hang this. */
void locked_files_note(struct locked_files *files, const struct seen_thread *seen)
{
	struct locked_file_id id = locked_file_id(&seen->target.file);
	struct locked_file_entry *entry = locked_files_find(files, id.text);
	char name[64], path[PATH_MAX], *copy;
	ssize_t length;

	snprintf(name, sizeof(name), "/proc/%u/fd/%u", seen->tid, seen->target.file.fd);
	length = readlink(name, path, sizeof(path) - 1);
	copy = length > 0 && is_still_open(seen) ? strndup(path, (size_t)length) : NULL;
	if (!copy)
		return;
	entry = entry ?: &files->entries[files->added++ % MOST_LOCKED_FILES];
	free(entry->path);
	*entry = (struct locked_file_entry){ id, copy };
}

void locked_files_free(struct locked_files *files)
{
	for (size_t i = 0; i < MOST_LOCKED_FILES; i++)
		free(files->entries[i].path);
}
