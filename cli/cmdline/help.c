/* Words --help for profctl and for each command. */
#include "cli/cmdline/help.h"

#define HELP_WIDTH 80
#define HELP_COLUMN 28

/* Calls `show` on each line of a text. */
static void each_line(struct page *page, const struct command *command, const char *text,
		      void (*show)(struct page *, const struct command *, const char *, bool first))
{
	__autofree char *copy = strdup(text);
	char *rest = copy;

	page->failed |= !copy;
	for (const char *line; (line = strsep(&rest, "\n"));)
		if (*line || rest || line == copy)
			show(page, command, line, line == copy);
}

static void show_usage(struct page *page, const struct command *command, const char *line,
		       bool first)
{
	page_line(page, STYLE_BOLD, "%s", first ? "Usage:" : "      ");
	page_append(page, STYLE_PLAIN, " profctl %s [OPTION...]%s%s", command->name,
		    *line ? " " : "", line);
}

static void show_paragraph(struct page *page, const struct command *command, const char *line,
			   bool first)
{
	page_line(page, STYLE_PLAIN, "%s", "");
	page_wrap(page, STYLE_PLAIN, line, strspn(line, " "), HELP_WIDTH);
}

static void show_example(struct page *page, const struct command *command, const char *line,
			 bool first)
{
	page_line(page, *line == '#' ? STYLE_DIM : STYLE_PLAIN, "%s%s", *line ? "  " : "", line);
}

static void show_title(struct page *page, const char *title)
{
	page_blank(page);
	page_line(page, STYLE_BOLD, "%s:", title);
}

static void show_option(struct page *page, const struct grammar *grammar,
			const struct option_spec *spec)
{
	char letter[] = { '-', spec->letter, 0 }, left[96];
	bool has_letter = spec->letter && grammar_find(grammar, letter) == spec;
	int length = snprintf(left, sizeof(left), "  %2s%c --%s%s%s", has_letter ? letter : "",
			      has_letter ? ',' : ' ', spec->name, spec->value ? " " : "",
			      spec->value ? spec->value : "");

	if (length >= HELP_COLUMN) {
		page_line(page, STYLE_PLAIN, "%s", left);
		left[0] = '\0';
	}
	page_line(page, STYLE_PLAIN, "%-*s", HELP_COLUMN, left);
	page_wrap(page, STYLE_PLAIN, spec->help, HELP_COLUMN, HELP_WIDTH);
}

static void show_options(struct page *page, const struct grammar *grammar)
{
	const struct option_spec *spec = NULL;
	const char *shown = "";

	while ((spec = grammar_next(grammar, spec))) {
		const char *title = "Options";

		for (const struct option_group *group = option_groups; group->bit; group++)
			if (options_find(group->options, spec->name) == spec)
				title = group->title;
		if (!streq(title, shown))
			show_title(page, title);
		shown = title;
		show_option(page, grammar, spec);
	}
}

static void describe_all(struct page *page)
{
	const struct grammar general = { .groups = OPTIONS_FILE | OPTIONS_ALWAYS };

	page_line(page, STYLE_BOLD, "Usage:");
	page_append(page, STYLE_PLAIN, " profctl [COMMAND] [OPTION...]");
	page_blank(page);
	show_paragraph(
		page, NULL,
		"Asks profd where the CPU went, what threads waited for, which calls were slow "
		"and why. With no command, on a terminal, it opens the browser.",
		true);
	show_title(page, "Commands");
	for (const struct command *it = command_next(NULL); it; it = command_next(it))
		page_line(page, STYLE_PLAIN, "  %-10s %s", it->name, it->summary);
	show_options(page, &general);
	show_option(page, &general, &(struct option_spec){ "version", .help = "show the version" });
	show_title(page, "Examples");
	each_line(page, NULL,
		  "profctl top --kernel\nprofctl latency nfs_fsync\n"
		  "profctl diff --since 03:10 --until 03:15\nprofctl dump --since 10m -o cpu.html",
		  show_example);
	page_blank(page);
	page_line(page, STYLE_PLAIN, "'profctl COMMAND --help' has each command's options.");
}

void help_describe(const struct command *command, struct page *page)
{
	struct grammar grammar;

	if (!command) {
		describe_all(page);
		return;
	}
	grammar = command_grammar(command);
	each_line(page, command, command->usage ? command->usage : "", show_usage);
	page_blank(page);
	page_line(page, STYLE_PLAIN, "%s.", command->summary);
	page_blank(page);
	if (command->help)
		each_line(page, command, command->help, show_paragraph);
	show_options(page, &grammar);
	if (command->examples) {
		show_title(page, "Examples");
		each_line(page, command, command->examples, show_example);
	}
}
