/* profctl symbols: the files whose samples lack names, and fetching their debug files. */
#include "cli/cmdline/cli.h"
#include "cli/client/debuginfod.h"
#include "cli/render/keys.h"
#include "cli/render/runtimes.h"

#define INTERFACE "io.profd.symbols."
#define RECHECK_BATCH 256

static const struct option_spec options[] = {
	{ "server", 0, "URL", .help = "with fetch: ask this debuginfod, not $DEBUGINFOD_URLS" },
	{ 0 },
};

static const char *file_label(const json_t *row)
{
	return json_text(row, json_text(row, "path")[0] ? "path" : "dso");
}

static bool lacks_debug_file(const json_t *row)
{
	return streq(json_text(row, "problem"), "stripped");
}

/* Each remedy once, in the order of the rows. */
static void describe_remedies(struct page *page, const json_t *rows)
{
	json_auto_t *said = json_object();
	json_t *row;
	size_t i;

	page_blank(page);
	json_array_foreach(rows, i, row) {
		const char *remedy = json_text(row, "remedy");

		if (json_object_get(said, remedy))
			continue;
		json_put(said, remedy, json_true());
		page_line(page, STYLE_BOLD, "%s: ", json_text(row, "problem"));
		page_wrap(page, STYLE_PLAIN, remedy, 2, page_text_width(page));
	}
}

static void describe_rows(struct page *page, const json_t *rows)
{
	struct table *table = page_table(page);
	json_t *row;
	size_t i;

	table_column(table, "Self", COLUMN_RIGHT);
	table_column(table, "In stacks", COLUMN_RIGHT);
	table_column(table, "Samples", COLUMN_RIGHT);
	table_column(table, "Problem", COLUMN_LEFT);
	table_column(table, "File", COLUMN_SHRINK | COLUMN_KEEP_TAIL);
	table_column(table, "Build id", COLUMN_SHRINK);
	json_array_foreach(rows, i, row) {
		table_row(table, row);
		table_percent(table, json_double(row, "self_percent"));
		table_percent(table, json_double(row, "stacks_percent"));
		table_count(table, json_u64(row, "samples"));
		table_field(table, "problem");
		table_text(table, file_label(row));
		table_field(table, "build_id");
	}
}

static void describe_runtimes(struct page *page)
{
	const json_t *reply = page->json, *runtime;
	double unnamed = reply_value(reply, reply, "unnamed_functions");
	size_t i;

	json_array_foreach(json_object_get(reply, "runtimes"), i, runtime)
		page_line(page, runtime_is_read(runtime) ? STYLE_PLAIN : STYLE_WARM, "Runtime: %s.",
			  describe_runtime(runtime).text);
	if (unnamed > 0)
		page_line(
			page, STYLE_PLAIN,
			"%.1f%% has an [unnamed function], which was freed, or whose process ended, too soon.",
			100 * unnamed / MAX(reply_value(reply, reply, "total"), 1));
}

static int symbols_view(struct cli *cli, struct page *page, struct error *error)
{
	int r = cli_query(cli, INTERFACE "Unnamed", json_object(), &page->json, error);
	const json_t *rows = json_object_get(page->json, "rows");

	if (r < 0 || !page_header(page, "Code without names"))
		return r;
	page_totals(page, page->json);
	if (!json_array_size(rows)) {
		page_line(page, STYLE_GOOD, "Every %sframe has a name.",
			  reply_value(page->json, page->json, "unnamed_functions") > 0 ? "native "
										       : "");
		describe_runtimes(page);
		return 0;
	}
	page_line(page, STYLE_PLAIN, "%.1f%% of that is in code with no name.",
		  100 * reply_value(page->json, page->json, "unnamed") /
			  MAX(reply_value(page->json, page->json, "total"), 1));
	describe_runtimes(page);
	page_blank(page);
	describe_rows(page, rows);
	describe_remedies(page, rows);
	page_note_limit(page, json_array_size(rows), json_u64(page->json, "row_count"));
	return 0;
}

static int recheck(struct cli *cli, const json_t *rows, struct error *error)
{
	json_auto_t *files = json_array();
	json_auto_t *parameters = json_pack("{sO}", "files", files);
	int r = parameters ? 0 : -ENOMEM;

	for (size_t i = 0, count = json_array_size(rows); r == 0 && i < count; i++) {
		const json_t *row = json_array_get(rows, i);

		if (lacks_debug_file(row))
			r = json_push(files, json_pack("{ss ss}", "key", json_text(row, "key"),
						       "path", json_text(row, "path")));
		if (r == 0 && json_array_size(files) >= (i + 1 == count ? 1 : RECHECK_BATCH)) {
			r = client_call(cli->client, INTERFACE "Recheck", parameters, NULL, error);
			json_array_clear(files);
		}
	}
	return r;
}

struct fetch {
	struct cli *cli;
	struct debuginfod_client *servers;
	json_t *directory, *unnamed, *results;
	size_t installed, failed;
	struct error failure; /* The first, other than a file that no server has. */
};

static void fetch_free(struct fetch *fetch)
{
	debuginfod_closep(&fetch->servers);
	json_decref(fetch->directory);
	json_decref(fetch->unnamed);
	json_decref(fetch->results);
}

static int fetch_one(struct fetch *fetch, const char *build_id, const char *label)
{
	struct error error = { 0 };
	uint64_t bytes = 0;
	json_t *result;
	size_t i;
	int r;

	json_array_foreach(fetch->results, i, result)
		if (streq(json_text(result, "build_id"), build_id))
			return 0;
	r = debuginfod_install(fetch->servers, build_id, label, json_text(fetch->directory, "path"),
			       &bytes, &error);
	fetch->installed += r == 0;
	if (r < 0 && r != -ENOENT && !fetch->failed++)
		error_format(&fetch->failure, "%s: %s", label, error.message);
	return json_push(fetch->results,
			 json_pack("{so so sb sI so*}", "path", json_clean_string(label),
				   "build_id", json_clean_string(build_id), "installed", r == 0,
				   "bytes", (json_int_t)bytes, "error",
				   r < 0 ? json_clean_string(error.message) : NULL));
}

static int fetch_all(struct fetch *fetch, struct error *error)
{
	struct cli *cli = fetch->cli;
	const json_t *rows;
	int r = 0;

	for (size_t i = 1; r == 0 && i < cli->operand_count; i++)
		r = fetch_one(fetch, cli->operands[i], cli->operands[i]);
	if (r == 0)
		r = cli_query(cli, INTERFACE "Unnamed", json_object(), &fetch->unnamed, error);
	rows = json_object_get(fetch->unnamed, "rows");
	for (size_t i = 0; r == 0 && cli->operand_count == 1 && i < json_array_size(rows); i++) {
		const json_t *row = json_array_get(rows, i);

		if (lacks_debug_file(row) && json_text(row, "build_id")[0])
			r = fetch_one(fetch, json_text(row, "build_id"), file_label(row));
	}
	return r < 0 ? r : recheck(cli, rows, error);
}

static void describe_fetch(struct page *page, const struct fetch *fetch)
{
	struct table *table;
	json_t *result;
	size_t i;

	if (!json_array_size(fetch->results)) {
		page_line(
			page, STYLE_PLAIN,
			"Nothing to fetch: no stripped file with a build id lacks names in this window.");
		return;
	}
	table = page_table(page);
	table_column(table, "File", COLUMN_SHRINK | COLUMN_KEEP_TAIL);
	table_column(table, "Debug file", COLUMN_LEFT);
	json_array_foreach(fetch->results, i, result) {
		table_row(table, result);
		table_field(table, "path");
		if (json_flag(result, "installed"))
			table_cell(table, STYLE_GOOD, "installed, %s",
				   format_size(json_u64(result, "bytes")).text);
		else
			table_cell(table, STYLE_WARM, "%s", json_text(result, "error"));
	}
	page_blank(page);
	page_line(page, STYLE_PLAIN, "%zu of %zu installed in %s.%s", fetch->installed,
		  json_array_size(fetch->results), json_text(fetch->directory, "path"),
		  fetch->installed ? " Past samples get their names too." : "");
}

static int run_fetch(struct cli *cli, struct error *error)
{
	__cleanup(fetch_free) struct fetch fetch = { .cli = cli, .results = json_array() };
	__cleanup(page_free) struct page page = page_for(stdout);
	const char *server = cli_value(cli, "server");
	int r = client_call(cli->client, INTERFACE "DebugDirectory", NULL, &fetch.directory, error);

	if (r == -EPERM)
		return error_set(
			error, r,
			"only root may install debug files; run 'sudo profctl symbols fetch'");
	if (r == 0 && server && setenv("DEBUGINFOD_URLS", server, true) < 0)
		r = -errno;
	if (r == 0)
		r = debuginfod_open(&fetch.servers, error);
	if (r == 0)
		r = fetch_all(&fetch, error);
	if (r < 0)
		return r;
	page.json = json_pack("{sO sO}", "directory", json_object_get(fetch.directory, "path"),
			      "files", fetch.results);
	describe_fetch(&page, &fetch);
	r = page.json ? cli_print(cli, &page, error) : -ENOMEM;
	return r == 0 && fetch.failed ? error_set(error, -EIO, "%s", fetch.failure.message) : r;
}

static int symbols_run(struct cli *cli, struct error *error)
{
	if (cli->operand_count && !streq(cli->operands[0], "fetch"))
		return error_set(error, -EINVAL,
				 "'%s' is not something that symbols does; try 'fetch'",
				 cli->operands[0]);
	for (size_t i = 1; i < cli->operand_count; i++) {
		const char *id = cli->operands[i];

		if (strlen(id) < 4 || strlen(id) % 2 || id[strspn(id, "0123456789abcdef")])
			return error_set(error, -EINVAL,
					 "'%s' is not a build id; 'readelf -n FILE' prints one",
					 id);
	}
	if (cli->operand_count)
		return run_fetch(cli, error);
	if (cli_value(cli, "server"))
		return error_set(error, -EINVAL, "--server goes with 'profctl symbols fetch'");
	return cli_show(cli, error);
}

const struct command symbols_command = {
	.name = "symbols",
	.summary = "List the files whose samples lack names, or fetch their debug files",
	.usage = "\nfetch [BUILD_ID...]",
	.verbs = "fetch",
	.help = "Self is the time sampled in a file's unnamed code; In stacks also counts the time of "
		"all that this code called.\n\n"
		"fetch downloads debug files from debuginfod and installs them for the daemon, which "
		"then names past samples too. It takes the stripped files that the same options "
		"list, or else the build ids given, such as the kernel's for its source lines. Only "
		"root may fetch. The servers learn which builds this machine runs.",
	.examples = "profctl symbols --since 1d\n"
		    "# Name the three files that matter most\n"
		    "sudo profctl symbols fetch -n 3 --server https://debuginfod.debian.net",
	.options = options,
	.groups = OPTIONS_QUERY | OPTIONS_SIGNAL | OPTIONS_LIMIT,
	.max_operands = -1,
	.default_limit = 30,
	.view = symbols_view,
	.run = symbols_run,
};
