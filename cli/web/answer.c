#include "cli/web/answer.h"

/* A command's `view` writes no file and ignores --file and --socket. These also change nothing. */
static const char *const reading_commands[] = {
	"annotate", "blockers", "callees",   "callers", "cgroups", "diff",
	"events",   "explain",	"incidents", "latency", "locks",   "machine",
	"memory",   "ps",	"timeline",  "top",	"waits",   "why",
};

static const struct command *find_reading(command_list commands, const char *name)
{
	for (size_t i = 0; name && i < ARRAY_SIZE(reading_commands); i++)
		if (streq(name, reading_commands[i]))
			return command_find(commands, name);
	return NULL;
}

static json_t *spans_json(struct page *page, const struct line *line)
{
	static const char *const styles[STYLE_COUNT] = {
		[STYLE_BOLD] = "bold", [STYLE_DIM] = "dim",   [STYLE_HOT] = "hot",
		[STYLE_WARM] = "warm", [STYLE_GOOD] = "good", [STYLE_KERNEL] = "kernel",
	};
	json_t *spans = json_array();

	vec_foreach(span, &line->spans)
		page->failed |= json_push(spans, json_pack("[ss]", span->text,
							   styles[span->style] ?: "")) < 0;
	return spans;
}

static json_t *columns_json(struct page *page, const struct table *table)
{
	json_t *columns = json_array();

	vec_foreach(column, &table->columns) {
		const char *kind = column->flags & COLUMN_SHRINK ? "name" : "word";

		page->failed |=
			json_push(columns,
				  json_string(column->flags & COLUMN_RIGHT ? "number" : kind)) < 0;
	}
	return columns;
}

/* The page before it is laid out, when each span of a table's line is still one cell. */
static json_t *page_json(struct page *page, const char *filter)
{
	static const char *const kinds[] = {
		[LINE_TEXT] = "text",	  [LINE_HEADING] = "heading", [LINE_ROW] = "row",
		[LINE_DETAIL] = "detail", [LINE_NOTE] = "text",
	};
	json_auto_t *lines = json_array(), *notes = json_array();
	const struct table *table = NULL;

	vec_foreach(line, &page->lines) {
		bool opens = line->table && line->table != table;

		table = line->table ?: table;
		page->failed |=
			json_push(lines,
				  json_pack("{ss so sO* so* so*}", "kind", kinds[line->kind],
					    "spans", spans_json(page, line), "row", line->row,
					    "cells", line->table ? json_true() : NULL, "columns",
					    opens ? columns_json(page, table) : NULL)) < 0;
	}
	vec_foreach(note, &page->notes)
		page->failed |= json_push(notes, json_sprintf("Note: %s", *note)) < 0;
	/* The page shows this sentence, so it must lack the advice that only a shell can take. */
	if (*json_text(page->json, "empty"))
		page->failed |=
			json_put(page->json, "empty",
				 json_clean_string(page_why_empty(page, page->json).text)) < 0;
	if (page->failed)
		return NULL;
	return json_pack("{sO? sO sO ss}", "json", page->json, "lines", lines, "notes", notes,
			 "filter", filter);
}

/* The part of a query that a command has options for. */
static json_t *query_for(const struct command *command, const json_t *query)
{
	static const char *const of_code[] = { "kernel", "user", "dso", "slower_than_ns" };
	json_t *kept;

	if (!query || !(command->groups & OPTIONS_WHO))
		return json_pack("{sO* sO*}", "since_ns", json_object_get(query, "since_ns"),
				 "until_ns", json_object_get(query, "until_ns"));
	kept = json_deep_copy(query);
	json_object_del(kept, "signal");
	for (size_t i = 0; !(command->groups & OPTIONS_CODE) && i < ARRAY_SIZE(of_code); i++)
		json_object_del(kept, of_code[i]);
	return kept;
}

int answer_command(const struct cli *cli, const json_t *query, const char *const *words,
		   json_t **ret, struct error *error)
{
	__cleanup(page_free) struct page page = { .audience = AUDIENCE_FILE, .unicode = true };
	const struct command *command = find_reading(cli->commands, words[0]);
	__autofree char *filter = NULL;
	json_auto_t *kept = NULL;
	int r;

	if (!command)
		return error_set(error, -EPERM, "the page only reads, and does not run '%.64s'",
				 words[0] ?: "");
	kept = query_for(command, query);
	r = kept ? cli_view(cli, kept, words, &page, error) : -ENOMEM;
	if (r < 0)
		return r;
	json_object_del(kept, "since_ns");
	json_object_del(kept, "until_ns");
	filter = filter_as_options(kept, NULL);
	*ret = page_json(&page, filter);
	return *ret ? 0 : -ENOMEM;
}

static int keep_query(struct cli *cli, struct page *page, struct error *error)
{
	page->json = json_incref(cli->query);
	return 0;
}

int answer_query(const char *const *options, json_t **ret, struct error *error)
{
	static const struct command dump = {
		.name = "dump",
		.summary = "",
		.groups = OPTIONS_WINDOW | OPTIONS_FILTER | OPTIONS_SIGNAL,
		.view = keep_query,
	};
	const struct cli cli = { .commands = (const struct command *const[]){ &dump, NULL } };
	const char *words[ANSWER_MAX_WORDS + 2] = { dump.name };
	__cleanup(page_free) struct page page = { 0 };
	int r;

	for (size_t i = 0; i < ANSWER_MAX_WORDS && options[i]; i++)
		words[i + 1] = options[i];
	r = cli_view(&cli, NULL, words, &page, error);
	if (r < 0)
		return r;
	*ret = TAKE(page.json);
	return *ret ? 0 : error_set(error, -EINVAL, "--help is no window or filter");
}

json_t *answer_options(command_list commands)
{
	json_auto_t *options = json_object();

	for (command_list it = commands; *it; it++) {
		const struct grammar grammar = command_grammar(*it);
		const struct option_spec *spec = NULL;
		json_t *names;

		if (!find_reading(commands, (*it)->name))
			continue;
		names = json_object();
		if (json_put(options, (*it)->name, names) < 0)
			return NULL;
		while ((spec = grammar_next(&grammar, spec)))
			if (json_put(names, spec->name, json_string(spec->choices ?: "")) < 0)
				return NULL;
	}
	return TAKE(options);
}
