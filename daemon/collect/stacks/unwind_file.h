/*
 * Reads a file of unwind pages (include/bpf/unwind.h), which is not trusted. The pages are followed
 * by their digest.
 */
#pragma once

#include "include/bpf/unwind.h"
#include "lib/hash.h"
#include "lib/util.h"

struct unwind_file {
	int fd;
	uint32_t pages;
};

/* The digest of some pages and one more. That of no pages is 0. */
static inline uint64_t unwind_digest_add(uint64_t digest, const struct unwind_page *page)
{
	return hash_u64(digest ^ hash_bytes(page, sizeof(*page)));
}

/* Checks the header and the size. -EBADMSG if they are wrong. The descriptor is borrowed. */
int unwind_file_open(int fd, struct unwind_file *ret);
/* Reads one page, and checks that it refers to nothing outside the table. */
int unwind_file_page(const struct unwind_file *file, uint32_t number, struct unwind_page *ret);
/* Checks every page, and the digest that follows them. Equal tables have equal digests. */
int unwind_file_digest(const struct unwind_file *file, uint64_t *ret);
