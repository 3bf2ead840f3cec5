/*
 * Serves one file as /program, and misbehaves on request. Usage: names_faultyfs FILE CONTROL MOUNT
 *
 * While the file CONTROL holds "hang OFFSET", reads that start at OFFSET or later get no answer,
 * and with 0 nor does anything else. While it holds "fail OFFSET", those reads fail.
 */
#define FUSE_USE_VERSION 31

#include <errno.h>
#include <fcntl.h>
#include <fuse3/fuse.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct served {
	int fd;
	const char *control;
};

static const struct served *served(void)
{
	return fuse_get_context()->private_data;
}

static int misbehave(off_t offset)
{
	for (;; usleep(20000)) {
		FILE *control = fopen(served()->control, "r");
		char order[32] = "";

		if (control) {
			if (!fgets(order, sizeof(order), control))
				order[0] = '\0';
			fclose(control);
		}
		if (strlen(order) < 6 || offset < strtol(order + 5, NULL, 10))
			return 0;
		if (order[0] == 'f')
			return -EIO;
	}
}

static int get_attributes(const char *path, struct stat *status, struct fuse_file_info *file)
{
	if (strcmp(path, "/") == 0) {
		*status = (struct stat){ .st_mode = S_IFDIR | 0755, .st_nlink = 2 };
		return 0;
	}
	if (strcmp(path, "/program") != 0)
		return -ENOENT;
	int r = misbehave(0);
	return r < 0 ? r : fstat(served()->fd, status);
}

static int open_file(const char *path, struct fuse_file_info *file)
{
	file->keep_cache = 1;
	return misbehave(0);
}

static int read_file(const char *path, char *buffer, size_t size, off_t offset,
		     struct fuse_file_info *file)
{
	int r = misbehave(offset);

	return r < 0 ? r : (int)pread(served()->fd, buffer, size, offset);
}

int main(int argc, char **argv)
{
	static const struct fuse_operations operations = {
		.getattr = get_attributes,
		.open = open_file,
		.read = read_file,
	};
	struct served file;

	if (argc != 4)
		return 2;
	file = (struct served){ open(argv[1], O_RDONLY), argv[2] };
	return fuse_main(3, ((char *[]){ argv[0], "-f", argv[3], NULL }), &operations, &file);
}
