/* profctl snapshot: saves a window in a file, which --file reads on any machine. */
#include "cli/client/snapshot.h"
#include "cli/cmdline/cli.h"
#include "cli/export/export.h"

struct download {
	struct cli *cli;
	json_t **reply;
	struct error *error;
};

static int fetch(void *data, FILE *stream)
{
	const struct download *download = data;

	return snapshot_fetch(download->cli->client, download->cli->query, stream, download->reply,
			      download->error);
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

static int take_window_of(struct cli *cli, const char *id, struct error *error)
{
	json_auto_t *reply = NULL;
	json_t *window;
	int r;

	if (cli_value(cli, "since") || cli_value(cli, "until"))
		return error_set(error, -EINVAL, "give an incident's id or a window, not both");
	r = cli_query(cli, "io.profd.incidents.Incidents",
		      json_pack("{so}", "id", json_clean_string(id)), &reply, error);
	window = json_object_get(json_array_get(json_object_get(reply, "rows"), 0), "window");
	return r < 0 || json_object_update(cli->query, window) == 0 ? MIN(r, 0) : -ENOMEM;
}

static int run_snapshot(struct cli *cli, struct error *error)
{
	__cleanup(page_free) struct page page = page_for(stdout);
	struct download download = { cli, &page.json, .error = error };
	const char *path = cli_value(cli, "output");
	bool to_stdout = path && (streq(path, "-") || streq(path, "/dev/stdout"));
	int r;

	if (!path)
		return error_set(error, -EINVAL, "say where to save the snapshot, with -o FILE");
	if (to_stdout && (isatty(STDOUT_FILENO) || cli->json))
		return error_set(error, -EINVAL,
				 "a snapshot is not text; save it with -o FILE, or pipe it");
	r = cli->operands[0] ? take_window_of(cli, cli->operands[0], error) : 0;
	if (r == 0)
		r = export_to(to_stdout ? NULL : path, fetch, &download, error);
	if (r == 0 && to_stdout && *json_text(page.json, "empty"))
		fprintf(stderr, "%s\n", json_text(page.json, "empty"));
	if (r < 0 || to_stdout)
		return r;
	describe(&page, path);
	return cli_print(cli, &page, error);
}

static const struct option_spec snapshot_options[] = {
	{ "output", 'o', "FILE", .help = "write this file, atomically; - is standard output" },
	{ 0 },
};

const struct command snapshot_command = {
	.name = "snapshot",
	.summary = "Save a window or an incident, to be read elsewhere with --file",
	.usage = "[ID]",
	.help = "Saves all that is stored about a window of time, or about an incident and the five minutes before it: every signal, the watched calls, the cgroups and the names. Collection goes on meanwhile.\n\n"
		"With --file, any query reads the snapshot, on any machine, with no daemon and no privilege. It holds the names of processes, files, functions and cgroups, but no code and no kernel addresses.",
	.examples = "profctl snapshot -S 03:00 -U 03:30 -o incident.profd\n"
		    "profctl --file incident.profd top --kernel\n"
		    "# Fetch the last day from another machine\n"
		    "ssh db1 profctl snapshot -S 1d -o - > db1.profd",
	.options = snapshot_options,
	.max_operands = 1,
	.groups = OPTIONS_WINDOW | OPTIONS_JSON | OPTIONS_FILE,
	.run = run_snapshot,
};
