/* Writes --help for profctl and for each command. */
#include "cli/cmdline/help.h"

#define HELP_WIDTH 80
#define HELP_COLUMN 28

static int line_length(const char *text)
{
	return (int)strcspn(text, "\n");
}

/* NULL after the last line. */
static const char *next_line(const char *text)
{
	text += line_length(text);
	return *text && text[1] ? text + 1 : NULL;
}

static void show_paragraphs(struct page *page, const char *text)
{
	for (; text; text = next_line(text)) {
		__autofree char *line = strndup(text, line_length(text));

		page->failed |= !line;
		page_line(page, STYLE_PLAIN, "%s", "");
		page_wrap(page, STYLE_PLAIN, line ?: "", strspn(text, " "), HELP_WIDTH);
	}
}

static void show_title(struct page *page, const char *title)
{
	page_blank(page);
	page_line(page, STYLE_BOLD, "%s:", title);
}

static void show_examples(struct page *page, const char *text)
{
	if (text)
		show_title(page, "Examples");
	for (; text; text = next_line(text))
		page_line(page, *text == '#' ? STYLE_DIM : STYLE_PLAIN, "  %.*s", line_length(text),
			  text);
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

void help_overview(command_list commands, struct page *page)
{
	const struct grammar general = { .groups = OPTIONS_FILE | OPTIONS_ALWAYS };

	page_line(page, STYLE_BOLD, "Usage:");
	page_append(page, STYLE_PLAIN, " profctl [COMMAND] [OPTION...]");
	page_blank(page);
	show_paragraphs(
		page,
		"Asks profd where the CPU went, what threads waited for, which calls were slow "
		"and why. With no command, on a terminal, it opens the browser.");
	show_title(page, "Commands");
	for (command_list it = commands; *it; it++)
		page_line(page, STYLE_PLAIN, "  %-10s %s", (*it)->name, (*it)->summary);
	show_options(page, &general);
	show_option(page, &general, &(struct option_spec){ "version", .help = "show the version" });
	show_examples(
		page,
		"profctl top --kernel\nprofctl latency nfs_fsync\n"
		"profctl diff --since 03:10 --until 03:15\nprofctl dump --since 10m -o cpu.html");
	page_blank(page);
	page_line(page, STYLE_PLAIN, "'profctl COMMAND --help' lists a command's options.");
}

void help_describe(const struct command *command, struct page *page)
{
	const struct grammar grammar = command_grammar(command);
	const char *title = "Usage:";

	for (const char *form = command->usage ?: ""; form; form = next_line(form), title = "") {
		page_line(page, STYLE_BOLD, "%6s", title);
		page_append(page, STYLE_PLAIN, " profctl %s [OPTION...] %.*s", command->name,
			    line_length(form), form);
	}
	page_blank(page);
	page_line(page, STYLE_PLAIN, "%s.", command->summary);
	page_blank(page);
	show_paragraphs(page, command->help);
	show_options(page, &grammar);
	show_examples(page, command->examples);
}
