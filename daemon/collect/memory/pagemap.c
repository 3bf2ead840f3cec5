#include "daemon/collect/memory/pagemap.h"

#include <fcntl.h>
#include <inttypes.h>

#include "lib/worker.h"

/* The bits of an entry of /proc/PID/pagemap. */
#define ENTRY_PRESENT (UINT64_C(1) << 63)
#define ENTRY_SWAPPED (UINT64_C(1) << 62)
#define ENTRY_FILE_OR_SHARED (UINT64_C(1) << 61)

struct pagemap {
	struct worker *worker;
	page_questions batch; /* The worker's, until it is idle. */
};

static int compare_pids(const void *left, const void *right)
{
	return COMPARE(((const struct page_question *)left)->pid,
		       ((const struct page_question *)right)->pid);
}

static enum presence presence_at(int fd, uint64_t page)
{
	uint64_t entry;

	if (fd < 0 ||
	    pread(fd, &entry, sizeof(entry), (off_t)(page * sizeof(entry))) != sizeof(entry))
		return PRESENCE_UNKNOWN;
	return (entry & (ENTRY_PRESENT | ENTRY_SWAPPED)) && !(entry & ENTRY_FILE_OR_SHARED)
		       ? PRESENCE_HELD
		       : PRESENCE_ABSENT;
}

static void answer(void *argument)
{
	page_questions *batch = argument;
	__cleanup(closep) int fd = -1;

	vec_sort(batch, compare_pids);
	vec_foreach(question, batch) {
		char path[32];

		if (question == batch->items || question[-1].pid != question->pid) {
			closep(&fd);
			snprintf(path, sizeof(path), "/proc/%" PRIu32 "/pagemap", question->pid);
			fd = open(path, O_RDONLY | O_CLOEXEC);
		}
		question->answer = presence_at(fd, question->page);
	}
}

int pagemap_ask(struct pagemap *pagemap, page_questions *questions)
{
	int r;

	if (pagemap->batch.count)
		return -EBUSY;
	if (!questions->count)
		return 0;
	pagemap->batch = *questions;
	*questions = (page_questions){ 0 };
	r = worker_post(pagemap->worker, answer, &pagemap->batch);
	if (r < 0)
		vec_free(&pagemap->batch);
	return r;
}

page_questions pagemap_collect(struct pagemap *pagemap, int64_t timeout_ns)
{
	page_questions batch = { 0 };

	if (pagemap->batch.count && worker_wait(pagemap->worker, timeout_ns)) {
		batch = pagemap->batch;
		pagemap->batch = (page_questions){ 0 };
	}
	return batch;
}

int pagemap_new(struct pagemap **ret)
{
	__autofree struct pagemap *pagemap = calloc(1, sizeof(*pagemap));
	int r = pagemap ? worker_new("profd-pagemap", &pagemap->worker) : -ENOMEM;

	if (r == 0)
		*ret = TAKE(pagemap);
	return r;
}

void pagemap_free(struct pagemap *pagemap)
{
	/* A thread that is left behind still uses the batch. */
	if (!pagemap || !worker_free_unless_stuck(pagemap->worker))
		return;
	vec_free(&pagemap->batch);
	free(pagemap);
}
