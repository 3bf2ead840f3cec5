/* opendir() with cleanup by scope: `__cleanup(closedirp) DIR *folder = ...`. */
#pragma once

#include <dirent.h>
#include <fcntl.h>

#include "lib/util.h"

DEFINE_CLEANUP(DIR *, closedir)

/* opendir() of a path below `at_fd`. */
static inline DIR *opendir_at(int at_fd, const char *path)
{
	__autoclose int fd = openat(at_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);

	if (folder)
		take_fd(&fd);
	return folder;
}
