/* profctl snapshot: saves a window in a file, which --file reads on any machine. */
#include <signal.h>

#include "cli/cmdline/cli.h"
#include "lib/base64.h"
#include "lib/file.h"

static const int fatal_signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };

struct download {
	const char *path;
	FILE *stream;
	uint64_t bytes;
};

static int cannot_write(const char *path, int code, struct error *error)
{
	return error_set(error, -EIO, "cannot write %s: %s", path, strerror(-code));
}

static int check_signals(void *data)
{
	sigset_t pending;

	sigpending(&pending);
	for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
		if (sigismember(&pending, fatal_signals[i]))
			return -EINTR;
	return 0;
}

static int save_piece(void *data, const json_t *reply, struct error *error)
{
	const char *text = json_text(reply, "data");
	size_t length = strlen(text);
	__autofree uint8_t *bytes = malloc(length + 1);
	ssize_t size = bytes ? base64_decode(text, length, bytes) : -ENOMEM;
	struct download *download = data;

	if (size < 0)
		return size == -ENOMEM
			       ? -ENOMEM
			       : error_set(error, -EIO, "the daemon sent a garbled snapshot");
	if (fwrite(bytes, 1, (size_t)size, download->stream) != (size_t)size)
		return cannot_write(download->path, -errno, error);
	download->bytes += (uint64_t)size;
	return check_signals(NULL);
}

static int fetch(struct cli *cli, struct download *download, json_t **ret, struct error *error)
{
	json_auto_t *parameters = json_pack("{sO}", "query", cli->query);
	int r = parameters ? client_stream(cli->client, "io.profd.store.Snapshot", parameters,
					   save_piece, download, ret, error)
			   : -ENOMEM;

	if (r < 0)
		return r;
	if (download->bytes != json_u64(*ret, "bytes"))
		return error_set(error, -EIO,
				 "the daemon sent only part of the snapshot; try again");
	return fflush(download->stream) == 0 ? 0 : cannot_write(download->path, -errno, error);
}

/* While the temporary file exists, a signal that would end the program waits for its removal. */
static int fetch_to_file(struct cli *cli, const char *path, json_t **ret, struct error *error)
{
	struct output output = { 0 };
	sigset_t fatal, before;
	int r;

	sigemptyset(&fatal);
	for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++) {
		struct sigaction action;

		if (sigaction(fatal_signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(&fatal, fatal_signals[i]);
	}
	signal(SIGXFSZ, SIG_IGN);
	r = output_open(&output, path);
	sigprocmask(SIG_BLOCK, output.temporary ? &fatal : NULL, &before);
	client_on_wait(cli->client, check_signals, NULL);
	if (r < 0)
		r = cannot_write(path, r, error);
	else
		r = fetch(cli, &(struct download){ path, output.stream, 0 }, ret, error);
	if (r == 0) {
		r = output_commit(&output);
		r = r < 0 ? cannot_write(path, r, error) : 0;
	}
	output_discard(&output);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return r;
}

static void describe(struct page *page, const char *path)
{
	if (!page_header(page, "Snapshot"))
		page_line(page, STYLE_PLAIN, "Saved an empty snapshot as %s.", path);
	else
		page_line(page, STYLE_PLAIN,
			  "Saved %s, with %s CPU samples. Read it with: profctl --file %s top",
			  format_size(json_u64(page->json, "bytes")).text,
			  format_count(json_u64(page->json, "samples")).text, path);
}

/* Whether the path leads to where the summary would be printed. */
static bool is_standard_output(const char *path)
{
	return streq(path, "-") || streq(path, "/dev/stdout");
}

static int run_snapshot(struct cli *cli, struct error *error)
{
	__cleanup(page_free) struct page page = page_for(stdout);
	const char *path = cli_value(cli, "output");
	int r;

	if (!path || !*path)
		return error_set(error, -EINVAL, "say where to save the snapshot, with -o FILE");
	if (is_standard_output(path)) {
		if (isatty(STDOUT_FILENO) || cli->json)
			return error_set(
				error, -EINVAL,
				"a snapshot is not text; save it with -o FILE, or pipe it");
		r = fetch(cli, &(struct download){ "the output", stdout, 0 }, &page.json, error);
		if (r == 0 && *json_text(page.json, "empty"))
			fprintf(stderr, "%s\n", json_text(page.json, "empty"));
		return r;
	}
	r = fetch_to_file(cli, path, &page.json, error);
	if (r < 0)
		return r;
	describe(&page, path);
	return cli_print(cli, &page, error);
}

static const struct option_spec snapshot_options[] = {
	{ .name = "output",
	  .letter = 'o',
	  .value = "FILE",
	  .help = "write this file, whole or not at all; - is standard output" },
	{ 0 },
};

const struct command snapshot_command = {
	.name = "snapshot",
	.summary = "Save a window, to be read elsewhere with --file",
	.help = "Saves all that is stored about a window of time: every signal, the watched calls, the cgroups and the names. Collection goes on meanwhile.\n\n"
		"With --file, any query reads the snapshot, on any machine, with no daemon and no privilege. It holds the names of processes, files, functions and cgroups, but no code and no kernel addresses.",
	.examples = "profctl snapshot -S 03:00 -U 03:30 -o incident.profd\n"
		    "profctl --file incident.profd top --kernel\n"
		    "# Fetch the last day from another machine\n"
		    "ssh db1 profctl snapshot -S 1d -o - > db1.profd",
	.options = snapshot_options,
	.groups = OPTIONS_WINDOW | OPTIONS_JSON | OPTIONS_FILE,
	.run = run_snapshot,
};
