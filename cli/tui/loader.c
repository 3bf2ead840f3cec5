/* The browser's thread for queries. */
#include "cli/tui/loader.h"

#include <signal.h>
#include <sys/eventfd.h>

#define MOST_WORDS 16

static int run_view(struct loader *loader, const json_t *command, struct page *page)
{
	const char *words[MOST_WORDS + 1] = { 0 };
	int r;

	for (size_t i = 0; i < MOST_WORDS; i++)
		words[i] = json_string_value(json_array_get(command, i));
	r = cli_view(loader->cli, loader->load.query, words, page, &loader->load.error);
	return r < 0 ? r : page_layout(page);
}

static size_t first_of_kind(const struct page *page, enum line_kind kind)
{
	size_t i = 0;

	while (i < page->lines.count && page->lines.items[i].kind != kind)
		i++;
	return i;
}

/* Moves over all from the first table on. Both pages have the same notes, so one set goes. */
static int join_pages(struct page *page, struct page *more)
{
	size_t from = first_of_kind(more, LINE_HEADING), keep = first_of_kind(page, LINE_NOTE);

	if (from == more->lines.count)
		return 0;
	for (; page->lines.count > keep; page->lines.count--)
		line_clear(page_last_line(page));
	page_blank(page);
	if (vec_reserve(&page->lines, more->lines.count - from) < 0)
		return -ENOMEM;
	for (size_t i = from; i < more->lines.count; i++)
		page->lines.items[page->lines.count++] = more->lines.items[i];
	more->lines.count = from;
	return 0;
}

static int run_commands(struct loader *loader)
{
	struct load *load = &loader->load;
	int r = run_view(loader, json_array_get(load->commands, 0), &load->page);

	for (size_t i = 1; r == 0 && i < json_array_size(load->commands); i++) {
		__cleanup(page_free) struct page more = { .width = load->page.width,
							  .unicode = load->page.unicode,
							  .audience = load->page.audience };

		if (json_object_get(load->page.json, "candidates"))
			break;
		r = run_view(loader, json_array_get(load->commands, i), &more);
		if (r == 0)
			r = join_pages(&load->page, &more);
	}
	return r;
}

static void run_load(void *data)
{
	struct loader *loader = data;
	struct load *load = &loader->load;

	if (load->fill)
		load->result =
			load->fill(loader->cli->client, load->query, &load->page, &load->error);
	else
		load->result = run_commands(loader);
	eventfd_write(loader->done_fd, 1);
}

static int still_wanted(void *data)
{
	const struct loader *loader = data;

	return atomic_load(&loader->cancelled) ? -ECANCELED : 0;
}

int loader_open(struct loader *loader, const struct cli *cli)
{
	sigset_t suspend, before;
	int r;

	loader->cli = cli;
	loader->done_fd = eventfd(0, EFD_CLOEXEC);
	if (loader->done_fd < 0)
		return -errno;
	client_on_wait(cli->client, still_wanted, loader);
	/* The handler that ncurses has for this must run on the thread that draws. */
	sigemptyset(&suspend);
	sigaddset(&suspend, SIGTSTP);
	pthread_sigmask(SIG_BLOCK, &suspend, &before);
	r = worker_new("profctl-query", &loader->worker);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return r;
}

void loader_close(struct loader *loader)
{
	if (!loader->cli)
		return;
	loader_cancel(loader);
	worker_free(TAKE(loader->worker));
	client_on_wait(loader->cli->client, NULL, NULL);
	load_free(&loader->load);
	closep(&loader->done_fd);
}

int loader_start(struct loader *loader, struct load *load)
{
	loader->load = *load;
	*load = (struct load){ 0 };
	atomic_store(&loader->cancelled, false);
	if ((!loader->load.commands && !loader->load.fill) || !loader->load.query ||
	    worker_post(loader->worker, run_load, loader) < 0)
		return -ENOMEM;
	loader->started_ns = clock_ns(CLOCK_MONOTONIC);
	loader->busy = true;
	return 0;
}

void loader_cancel(struct loader *loader)
{
	atomic_store(&loader->cancelled, true);
}

struct load loader_finish(struct loader *loader)
{
	struct load load;
	eventfd_t count;

	eventfd_read(loader->done_fd, &count);
	load = loader->load;
	loader->load = (struct load){ 0 };
	loader->busy = false;
	if (atomic_load(&loader->cancelled))
		load.result = -ECANCELED;
	return load;
}

void load_free(struct load *load)
{
	json_decref(TAKE(load->commands));
	json_decref(TAKE(load->query));
	page_free(&load->page);
}
