#include "daemon/collect/stacks/unwind_file.h"

#define MAX_PAGES (UNWIND_PAGE_WORDS * (UNWIND_PAGE_WORDS + 1) + 1)

static int read_at(int fd, void *buffer, size_t size, uint64_t offset)
{
	ssize_t got = pread(fd, buffer, size, (off_t)offset);

	if (got < 0)
		return -errno;
	return (size_t)got == size ? 0 : -EBADMSG;
}

int unwind_file_open(int fd, struct unwind_file *ret)
{
	char magic[UNWIND_FILE_MAGIC_SIZE];
	uint64_t size = lseek(fd, 0, SEEK_END) - sizeof(magic) - sizeof(uint64_t);
	int r = read_at(fd, magic, sizeof(magic), 0);

	if (r < 0)
		return r;
	if (memcmp(magic, UNWIND_FILE_MAGIC, sizeof(magic)) != 0 || !size ||
	    size % sizeof(struct unwind_page) || size / sizeof(struct unwind_page) > MAX_PAGES)
		return -EBADMSG;
	*ret = (struct unwind_file){ fd, (uint32_t)(size / sizeof(struct unwind_page)) };
	return 0;
}

static bool page_is_sound(const struct unwind_page *page, uint32_t number)
{
	if (!page->count || page->count > UNWIND_PAGE_WORDS || page->level >= UNWIND_LEVELS)
		return false;
	if (page->level)
		return (uint64_t)page->base + page->count <= number;
	for (size_t i = 0; i < page->count; i++)
		if (page->words[i] % (1 << UNWIND_RULE_BITS) >= ARRAY_SIZE(page->rules))
			return false;
	return true;
}

int unwind_file_page(const struct unwind_file *file, uint32_t number, struct unwind_page *ret)
{
	int r = read_at(file->fd, ret, sizeof(*ret),
			UNWIND_FILE_MAGIC_SIZE + number * sizeof(*ret));

	if (r < 0)
		return r;
	return page_is_sound(ret, number) ? 0 : -EBADMSG;
}

int unwind_file_digest(const struct unwind_file *file, uint64_t *ret)
{
	struct unwind_page page;
	uint64_t digest = 0;
	int r = read_at(file->fd, ret, sizeof(*ret),
			UNWIND_FILE_MAGIC_SIZE + file->pages * sizeof(page));

	for (uint32_t i = 0; r == 0 && i < file->pages; i++) {
		r = unwind_file_page(file, i, &page);
		digest = unwind_digest_add(digest, &page);
	}
	return r == 0 && digest != *ret ? -EBADMSG : r;
}
