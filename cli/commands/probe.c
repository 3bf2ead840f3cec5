/* profctl probe: what is timed, what could be, and changes to that. */
#include <limits.h>

#include "cli/cmdline/cli.h"

#define SPEC_TEXT_SIZE (2 * PATH_MAX)
#define NAMED_AT_MOST 8 /* More probes than this are counted, not named. */

static bool has_state(const json_t *probe, const char *state)
{
	return streq(json_text(probe, "state"), state);
}

static int refuse_options(const struct cli *cli, const char *verb, const char *const *names,
			  struct error *error)
{
	for (; *names; names++)
		if (cli_flag(cli, *names))
			return error_set(error, -EINVAL, "--%s does not apply to `probe %s`",
					 *names, verb);
	return 0;
}

static void add_remark(struct table *table, const json_t *probe)
{
	char fields[256] = "";

	json_join(fields, sizeof(fields), json_object_get(probe, "fields"));
	if (*json_text(probe, "reason"))
		table_cell(table, STYLE_PLAIN, "%s", json_text(probe, "reason"));
	else if (json_i64(probe, "divisor") > 1)
		table_cell(table, STYLE_WARM, "the governor times 1 call in %d",
			   (int)json_i64(probe, "divisor"));
	else
		table_cell(table, STYLE_DIM, "%s%s", *fields ? "--by " : "", fields);
}

static void add_row(struct table *table, const json_t *probe)
{
	enum style style = has_state(probe, "watched")	   ? STYLE_GOOD
			   : has_state(probe, "available") ? STYLE_DIM
							   : STYLE_WARM;

	table_row(table, probe);
	table_field(table, "name");
	table_cell(table, style, "%s", json_text(probe, "state"));
	if (json_object_get(probe, "remaining_ns"))
		table_cell(table, STYLE_PLAIN, "%s more",
			   format_duration(json_u64(probe, "remaining_ns")).text);
	else
		table_field(table, "source");
	table_field(table, "spec");
	add_remark(table, probe);
}

/* Without a pattern, the many probes that are only available would hide the rest. */
static bool is_shown(const json_t *probe, bool everything)
{
	return everything || !has_state(probe, "available") || *json_text(probe, "reason");
}

static void name_available_pairs(struct page *page, const json_t *probes)
{
	size_t width = page_text_width(page), length = width;

	page_blank(page);
	page_line(page, STYLE_BOLD, "Other pairs that can be added");
	for (size_t i = 0; i < json_array_size(probes); i++) {
		const json_t *probe = json_array_get(probes, i);
		const char *name = json_text(probe, "name");

		if (is_shown(probe, false) || skip_prefix(json_text(probe, "spec"), "syscall:"))
			continue;
		if (length + strlen(name) + 2 > width) {
			page_line(page, STYLE_PLAIN, "%s", "");
			length = 0;
		}
		page_append(page, STYLE_PLAIN, "  %s", name);
		length += strlen(name) + 2;
	}
}

static void show_list(struct page *page, const json_t *probes, bool everything, size_t limit)
{
	static const char *const order[] = { "watched", "paused", "waiting", "available" };
	struct table *table = page_table(page);
	size_t total = 0;

	table_column(table, "Name", COLUMN_LEFT);
	table_column(table, "State", COLUMN_LEFT);
	table_column(table, "From", COLUMN_LEFT);
	table_column(table, "SPEC", COLUMN_SHRINK | COLUMN_KEEP_TAIL);
	table_column(table, "Notes", COLUMN_LEFT);
	for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
		for (size_t j = 0; j < json_array_size(probes); j++) {
			const json_t *probe = json_array_get(probes, j);

			if (has_state(probe, order[i]) && is_shown(probe, everything) &&
			    (++total <= limit || !limit))
				add_row(table, probe);
		}
	}
	page_note_limit(page, limit ? MIN(limit, total) : total, total);
}

static size_t count_state(const json_t *probes, const char *state)
{
	size_t count = 0;

	for (size_t i = 0; i < json_array_size(probes); i++)
		count += has_state(json_array_get(probes, i), state);
	return count;
}

static int list(struct cli *cli, struct page *page, struct error *error)
{
	static const char *const foreign[] = { "name", "enter", "exit", "key", "field",
					       "save", "for",	"wait", NULL };
	const char *pattern = cli->operand_count > 1 ? cli->operands[1] : "";
	json_auto_t *parameters = json_pack("{so}", "pattern", json_clean_string(pattern));
	int r = refuse_options(cli, "list", foreign, error);
	const json_t *probes;

	if (r == 0 && cli->operand_count > 2)
		return error_set(
			error, -EINVAL,
			"`probe list` takes one pattern; quote it, so that the shell leaves it alone");
	if (r == 0)
		r = client_call(cli->client, "io.profd.probes.List", parameters, &page->json,
				error);
	if (r < 0)
		return r;
	probes = json_object_get(page->json, "probes");
	if (!json_array_size(probes)) {
		page_line(page, STYLE_PLAIN,
			  "No probe, pair, system call or tracepoint matches '%s'.", pattern);
		return 0;
	}
	page_line(page, STYLE_BOLD, "Probes: %zu watched, %zu waiting, of at most %d",
		  count_state(probes, "watched"), count_state(probes, "waiting"),
		  (int)json_i64(page->json, "limit"));
	page_blank(page);
	show_list(page, probes, *pattern, cli->limit);
	if (*pattern)
		return 0;
	name_available_pairs(page, probes);
	page_note(
		page,
		"`probe list 'syscall:*'` lists system calls, and `probe list 'count:*'` single tracepoints. func:NAME and func:PATH:NAME time functions.");
	return 0;
}

static int pair_spec(const struct cli *cli, char *spec, struct error *error)
{
	json_auto_t *keys = cli_list(cli, "key", "");
	json_auto_t *fields = cli_list(cli, "field", "");
	const char *enter = cli_value(cli, "enter"), *exit = cli_value(cli, "exit");

	if (!keys || !fields)
		return -ENOMEM;
	if (!enter || !exit || cli->operand_count > 1)
		return error_set(error, -EINVAL,
				 "two tracepoints take --name, --enter and --exit, and no SPEC");
	if (!strchr(enter, ':') || strchr(enter, ':') != strrchr(enter, ':') ||
	    !strchr(exit, ':') || strchr(exit, ':') != strrchr(exit, ':'))
		return error_set(
			error, -EINVAL,
			"--enter and --exit each take SUB:EVENT, such as block:block_rq_issue");
	snprintf(spec, SPEC_TEXT_SIZE, "pair:%s:%s:", enter, exit);
	json_join(spec, SPEC_TEXT_SIZE - 1, keys);
	spec[strlen(spec) + 1] = '\0';
	spec[strlen(spec)] = ':';
	json_join(spec, SPEC_TEXT_SIZE, fields);
	while (has_suffix(spec, ":"))
		spec[strlen(spec) - 1] = '\0';
	return 0;
}

/* Links stay as they are, since a probe follows its path when a deploy switches one. */
static bool try_path(const char *folder, int length, const char *file, const char *function,
		     char *spec)
{
	__autofree char *here = get_current_dir_name();
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s%s%.*s%s%s", *folder == '/' ? "" : here ?: "",
		 *folder == '/' ? "" : "/", length, folder, length ? "/" : "", file);
	snprintf(spec, SPEC_TEXT_SIZE, "func:%s%s", path, function);
	return access(path, length ? X_OK : F_OK) == 0;
}

/* The daemon has another working directory, so func:./a.out:main needs its whole path. */
static int absolute_spec(const char *given, char *spec, struct error *error)
{
	const char *rest = skip_prefix(given, "func:"), *colon = rest ? strchr(rest, ':') : NULL;
	char file[PATH_MAX];

	snprintf(spec, SPEC_TEXT_SIZE, "%s", given);
	if (!colon || *rest == '/')
		return 0;
	snprintf(file, sizeof(file), "%.*s", (int)(colon - rest), rest);
	if (try_path("", 0, skip_prefix(file, "./") ?: file, colon, spec))
		return 0;
	for (const char *folders = getenv("PATH") ?: ""; *folders && !strchr(file, '/');) {
		size_t length = strcspn(folders, ":");

		if (try_path(folders, (int)length, file, colon, spec))
			return 0;
		folders += length + (folders[length] == ':');
	}
	return error_set(error, -ENOENT, "no file '%s' here or on PATH; write func:/PATH:FUNCTION",
			 file);
}

/* Calls Add or Remove, and appends the probes of its answer to the page's JSON. */
static int change(struct cli *cli, const char *method, const char *key, const char *text,
		  struct page *page, struct error *error)
{
	json_auto_t *parameters = NULL, *reply = NULL;
	const char *name = cli_value(cli, "name");
	int64_t duration = 0;
	int r = cli_duration(cli, "for", &duration, error);

	if (r < 0)
		return r;
	if (cli_flag(cli, "for") && !duration)
		return error_set(error, -EINVAL, "--for takes a time above zero, such as 10m");
	if (name && !*name)
		return error_set(error, -EINVAL, "--name may not be empty");
	parameters = json_pack("{ss ss* sb sI}", key, text, "name", name, "save",
			       cli_flag(cli, "save"), "duration_ns", (json_int_t)duration);
	if (!parameters)
		return error_set(error, -EINVAL, "a SPEC and a name must be UTF-8");
	if (cli_flag(cli, "wait") && json_put(parameters, "wait", json_true()) < 0)
		return -ENOMEM;
	r = client_call(cli->client, method, parameters, &reply, error);
	if (r == 0 && json_array_extend(json_object_get(page->json, "probes"),
					json_object_get(reply, "probes")) < 0)
		return -ENOMEM;
	return r;
}

static void tell_state(struct page *page, const json_t *probes, const char *state, const char *verb,
		       const char *ending)
{
	size_t count = count_state(probes, state), named = 0;

	if (!count)
		return;
	page_line(page, STYLE_PLAIN, "%s ", verb);
	if (count > NAMED_AT_MOST)
		page_append(page, STYLE_PLAIN, "%zu probes", count);
	for (size_t i = 0; count <= NAMED_AT_MOST && i < json_array_size(probes); i++)
		if (has_state(json_array_get(probes, i), state))
			page_append(page, STYLE_PLAIN, "%s%s", named++ ? ", " : "",
				    json_text(json_array_get(probes, i), "name"));
	page_append(page, STYLE_PLAIN, "%s.", ending);
}

static void tell_changes(const struct cli *cli, struct page *page)
{
	const json_t *probes = json_object_get(page->json, "probes");
	const json_t *first = json_array_get(probes, 0);
	char ending[128] = "";

	/* --for does not shorten a probe that was already watched without a limit. */
	if (cli_flag(cli, "for") &&
	    (has_state(first, "removed") || json_object_get(first, "remaining_ns")))
		snprintf(ending, sizeof(ending), " for %s", cli_value(cli, "for"));
	else if (cli_flag(cli, "save"))
		snprintf(ending, sizeof(ending), ", also after a restart");
	else if (streq(json_text(first, "source"), "added"))
		snprintf(ending, sizeof(ending), " until profd restarts");
	tell_state(page, probes, "watched", "Watching", ending);
	tell_state(page, probes, "removed", "Removed", ending);
	for (size_t i = 0; i < json_array_size(probes); i++) {
		const json_t *probe = json_array_get(probes, i);

		if (*json_text(probe, "reason"))
			page_line(page, STYLE_WARM, "%s is %s: %s.", json_text(probe, "name"),
				  json_text(probe, "state"), json_text(probe, "reason"));
	}
	if (!json_array_size(probes) && cli_flag(cli, "save"))
		page_line(page, STYLE_PLAIN, "Saved.");
}

static int add(struct cli *cli, struct page *page, struct error *error)
{
	bool is_pair = cli_flag(cli, "enter") || cli_flag(cli, "exit") || cli_flag(cli, "key") ||
		       cli_flag(cli, "field");
	size_t count = is_pair ? 1 : cli->operand_count - 1;
	char spec[SPEC_TEXT_SIZE];
	int r = 0;

	if (!count)
		return error_set(
			error, -EINVAL,
			"say what to watch, such as syscall:fsync; `profctl probe list` shows more");
	if (!is_pair && count > 1 && cli_flag(cli, "name"))
		return error_set(error, -EINVAL, "--name fits one SPEC; add the others separately");
	for (size_t i = 1; r == 0 && i <= count; i++) {
		r = is_pair ? pair_spec(cli, spec, error)
			    : absolute_spec(cli->operands[i], spec, error);
		if (r == 0)
			r = change(cli, "io.profd.probes.Add", "spec", spec, page, error);
	}
	return r;
}

static int remove_probes(struct cli *cli, struct page *page, struct error *error)
{
	static const char *const foreign[] = {
		"name", "enter", "exit", "key", "field", "wait", NULL
	};
	int r = refuse_options(cli, "remove", foreign, error);

	if (r == 0 && cli->operand_count < 2)
		return error_set(error, -EINVAL,
				 "say which probe to remove; `profctl probe list` shows them");
	for (size_t i = 1; r == 0 && i < cli->operand_count; i++)
		r = change(cli, "io.profd.probes.Remove", "pattern", cli->operands[i], page, error);
	return r;
}

static int run(struct cli *cli, struct error *error)
{
	__cleanup(page_free) struct page page = page_for(stdout);
	const char *verb = cli->operand_count ? cli->operands[0] : "list";
	int r, printed;

	if (streq(verb, "list")) {
		r = list(cli, &page, error);
		return r < 0 ? r : cli_print(cli, &page, error);
	}
	if (!streq(verb, "add") && !streq(verb, "remove"))
		return error_set(error, -EINVAL, "`probe` takes list, add or remove, not '%s'",
				 verb);
	page.json = json_pack("{s[]}", "probes");
	if (!page.json)
		return -ENOMEM;
	r = streq(verb, "add") ? add(cli, &page, error) : remove_probes(cli, &page, error);
	if (r < 0 && !json_array_size(json_object_get(page.json, "probes")))
		return r;
	tell_changes(cli, &page); /* The changes before a failure have been made. */
	printed = cli_print(cli, &page, error);
	return printed < 0 ? printed : r;
}

const struct command probe_command = {
	.name = "probe",
	.summary = "List, add and remove the calls that are timed",
	.usage = "list [PATTERN]\nadd SPEC...\nadd --name NAME --enter SUB:EVENT --exit SUB:EVENT\n"
		 "remove PATTERN...",
	.help = "A SPEC is a pair of tracepoints that `probe list` shows (ext4_sync_file, nfs:*), "
		"syscall:NAME, syscall:all, func:KERNEL_FUNCTION, func:PATH:FUNCTION, or "
		"count:SUB:EVENT, which counts one tracepoint by error and stack. The names of pairs, "
		"events and system calls may be globs. A probe is named after the last part of its "
		"SPEC.\n\n"
		"Between any two tracepoints, a call ends on the thread that began it. With --key it "
		"may end anywhere, and the fields alone match its end to its start; add `thread` to "
		"the key to keep it on one thread.\n\n"
		"A PATTERN is a glob of names or SPECs. A probe holds its module: remove 'nfs*' "
		"before `rmmod nfs`. Only root may add and remove.",
	.examples = "profctl probe list 'nfs*'\n"
		    "profctl probe add syscall:fsync --for 10m\n"
		    "profctl probe add func:/usr/lib/postgresql/15/bin/postgres:XLogFlush --save\n"
		    "profctl probe add 'count:nfs4:*'\n"
		    "profctl probe add --name work --enter workqueue:workqueue_queue_work "
		    "--exit workqueue:workqueue_execute_start --key work\n"
		    "profctl probe remove 'nfs*'",
	.verbs = "list add remove",
	.options =
		(const struct option_spec[]){
			{ "name", .value = "NAME", .help = "call the probe this" },
			{ "enter", .value = "SUB:EVENT",
			  .help = "the tracepoint that begins a call" },
			{ "exit", .value = "SUB:EVENT", .help = "the tracepoint that ends it" },
			{ "key", .value = "FIELD[=FIELD]", .list = true,
			  .help = "fields that are equal at both, by their name at each" },
			{ "field", .value = "FIELD", .list = true,
			  .help = "fields with few values, to keep for `latency --by`" },
			{ "save", .help = "keep the change over a restart" },
			{ "for", .value = "DURATION", .help = "undo the change after this long" },
			{ "wait", .help = "accept a target that does not exist yet" },
			{ 0 },
		},
	.groups = OPTIONS_JSON | OPTIONS_LIMIT,
	.max_operands = -1,
	.run = run,
};
