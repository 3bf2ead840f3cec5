/* Whole-file reads and writes. All return 0 or a negative errno. */
#pragma once

#include "lib/util.h"

/* Reads to the end, and adds a NUL. -EFBIG past `limit` bytes. `ret_size` may be NULL. */
int file_read_at(int dir_fd, const char *path, size_t limit, char **ret, size_t *ret_size);
/* The same for an open file, from its start. */
int fd_read_all(int fd, size_t limit, char **ret, size_t *ret_size);
int file_read(const char *path, size_t limit, char **ret, size_t *ret_size);
/* The first line of a small file, such as one under /proc, without its newline. */
int file_read_line(const char *path, char *buffer, size_t size);
/* A file whose first line is a decimal number and nothing else. */
int file_read_u64(const char *path, uint64_t *ret);
int fd_write_all(int fd, const void *data, size_t size);

/*
 * Writes a file that appears whole or not at all. A pipe, a device or this process's own output is
 * written in place. Zero the struct and give it __cleanup(output_discard).
 */
struct output {
	FILE *stream;
	char *path, *temporary;
};

int output_open(struct output *output, const char *path);
int output_commit(struct output *output);
void output_discard(struct output *output);
