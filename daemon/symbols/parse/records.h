/*
 * Questions about many frames of one piece of code, and a parser's answers. Each list goes through
 * a file, in which a record is its numbers and then its two strings, each with a NUL.
 */
#pragma once

#include "lib/bytes.h"

#define RECORDS_MAX_BYTES (32 * MIB)

struct record {
	uint32_t index;		/* Of the question. Questions are in order of offset. */
	uint32_t number;	/* In an answer: a line, or a generation. */
	uint64_t offset, start; /* As in a frame. */
	const char *name, *file;
};

/* Zero it and give it __cleanup(records_free). */
struct records {
	VEC(struct record) list;
	char *text; /* Holds the strings. */
};

/* A NULL string is written as "". */
void record_put(struct bytes *out, const struct record *record);
int records_write(const struct bytes *out, int fd);
/* Reads a file up to the first record that is not whole. -EFBIG past `limit` bytes. */
int records_read(int fd, size_t limit, struct records *ret);
void records_free(struct records *records);
