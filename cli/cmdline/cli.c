/* Finds the command on a command line, runs it, and reports how that went. */
#include "cli/cmdline/cli.h"

#include <locale.h>

#include "cli/cmdline/help.h"
#include "cli/cmdline/query_options.h"
#include "lib/text.h"
#include "version.h"

#define EXIT_USAGE 2

/* Leaves the client, which may be borrowed. */
static void cli_done(struct cli *cli)
{
	arguments_free(&cli->arguments);
	json_decref(TAKE(cli->query));
}

static int check_operands(const struct cli *cli, struct error *error)
{
	const struct command *command = cli->command;
	const char *usage = command->usage ?: "";

	if ((int)cli->operand_count < command->min_operands)
		return error_set(error, -EINVAL, "an argument is missing; usage: profctl %s %.*s",
				 command->name, (int)strcspn(usage, "\n"), usage);
	if (command->max_operands >= 0 && (int)cli->operand_count > command->max_operands)
		return error_set(error, -EINVAL, "unexpected '%.64s'; see 'profctl %s --help'",
				 cli->operands[command->max_operands], command->name);
	return 0;
}

/* Reads the words that follow the command's name. `query` is where its Query starts from. */
static int cli_parse(struct cli *cli, char *const *words, const json_t *query, struct error *error)
{
	const struct grammar grammar = command_grammar(cli->command);
	uint64_t limit = cli->command->default_limit;
	int r = arguments_parse(&grammar, words, &cli->arguments, error);

	if (r < 0 || cli_flag(cli, "help"))
		return r;
	cli->operands = cli->arguments.operands.items;
	cli->operand_count = cli->arguments.operands.count;
	cli->json = cli_flag(cli, "json");
	cli->query = query ? json_deep_copy(query) : json_object();
	if (!cli->query)
		return -ENOMEM;
	r = check_operands(cli, error);
	if (r == 0)
		r = cli_number(cli, "limit", 0, UINT32_MAX, &limit, error);
	cli->limit = (uint32_t)limit;
	return r < 0 ? r : query_from_options(cli, "", cli->query, error);
}

int cli_query(struct cli *cli, const char *method, json_t *parameters, json_t **ret,
	      struct error *error)
{
	json_auto_t *owned = parameters;

	if (!owned || json_object_set(owned, "query", cli->query) < 0)
		return -ENOMEM;
	if (!cli->json && json_put(owned, "name_scripts", json_true()) < 0)
		return -ENOMEM;
	if ((cli->command->groups & OPTIONS_LIMIT) && !json_object_get(owned, "limit") &&
	    json_put(owned, "limit", json_integer(cli->limit)) < 0)
		return -ENOMEM;
	return client_call(cli->client, method, owned, ret, error);
}

static int finish_output(int r, struct error *error)
{
	if (r >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
		r = errno ? -errno : -EIO;
	if (r < 0)
		return error_set(error, r == -EPIPE ? r : -EIO, "cannot write the output: %s",
				 strerror(-r));
	return 0;
}

int cli_print(const struct cli *cli, struct page *page, struct error *error)
{
	size_t format = JSON_REAL_PRECISION(10) | (isatty(STDOUT_FILENO) ? JSON_INDENT(2) : 0);

	if (!cli->json || !page->json)
		return finish_output(page_print(page, stdout), error);
	if (json_dumpf(page->json, stdout, format) < 0 && !ferror(stdout))
		return -ENOMEM;
	putchar('\n');
	return finish_output(0, error);
}

int cli_show(struct cli *cli, struct error *error)
{
	__cleanup(page_free) struct page page = page_for(stdout);
	int r = cli->command->view(cli, &page, error);

	return r < 0 ? r : cli_print(cli, &page, error);
}

int cli_show_function(struct cli *cli, const char *remedy, struct error *error)
{
	__cleanup(page_free) struct page page = page_for(stdout);
	int r = cli->command->view(cli, &page, error);

	if (r == 0)
		r = cli_print(cli, &page, error);
	if (r == 0 && json_object_get(page.json, "candidates"))
		return error_set(error, -ENOTUNIQ, "'%.64s' is ambiguous; name one function, %s",
				 cli->operands[0], remedy);
	return r;
}

static int refuse_command(command_list commands, const char *name, struct error *error)
{
	struct nearest nearest = { .typed = name };

	for (command_list it = commands; *it; it++)
		nearest_offer(&nearest, (*it)->name);
	if (nearest.best)
		return error_set(error, -EINVAL, "unknown command '%.64s'; did you mean '%s'?",
				 name, nearest.best);
	return error_set(error, -EINVAL, "unknown command '%.64s'; see 'profctl --help'", name);
}

int cli_view(const struct cli *cli, const json_t *query, const char *const *words,
	     struct page *page, struct error *error)
{
	__cleanup(cli_done) struct cli inner = { cli->commands,
						 command_find(cli->commands, words[0]),
						 .client = cli->client };
	int r;

	if (!inner.command || !inner.command->view)
		return refuse_command(cli->commands, words[0], error);
	r = cli_parse(&inner, (char *const *)words + 1, query, error);
	if (r < 0)
		return r;
	if (!inner.query) {
		help_describe(inner.command, page);
		return 0;
	}
	return inner.command->view(&inner, page, error);
}

/* Whether an option that stands before the command takes the next word as its value. */
static bool takes_next_word(command_list commands, const char *word)
{
	for (command_list it = commands; *it; it++) {
		const struct grammar grammar = command_grammar(*it);
		const struct option_spec *spec = grammar_find(&grammar, word);

		if (spec && word[1] == '-')
			return spec->value && !strchr(word, '=');
		if (spec && (spec->value || !word[2]))
			return spec->value && !word[2];
		for (const char *at = word + 2; spec && !spec->value && *at; at++) {
			spec = grammar_find(&grammar, (char[]){ '-', *at, 0 });
			if (spec && spec->value)
				return !at[1];
		}
	}
	return false;
}

/* Takes the first operand out of the words. NULL if there is none. */
static const char *take_name(command_list commands, char **words)
{
	const char *name;

	while (*words && (*words)[0] == '-' && (*words)[1] && !streq(*words, "--"))
		words += takes_next_word(commands, *words) && words[1] ? 2 : 1;
	name = *words;
	if (!name || streq(name, "--"))
		return NULL;
	for (; *words; words++)
		words[0] = words[1];
	return name;
}

static bool has_word(char *const *words, const char *word)
{
	for (; *words; words++)
		if (streq(*words, word))
			return true;
	return false;
}

/* With no command, the overview. */
static int show_help(command_list commands, const struct command *command, struct error *error)
{
	__cleanup(page_free) struct page page = page_for(stdout);

	if (command)
		help_describe(command, &page);
	else
		help_overview(commands, &page);
	return finish_output(page_print(&page, stdout), error);
}

static int execute(command_list commands, const struct command *command, char *const *words,
		   struct error *error)
{
	__cleanup(client_freep) struct client *client = NULL;
	__cleanup(cli_done) struct cli cli = { commands, .command = command };
	const char *file;
	int r = cli_parse(&cli, words, NULL, error);

	if (r < 0)
		return r;
	if (cli_flag(&cli, "help"))
		return show_help(commands, command, error);
	file = options_find(command->options, "file") ? NULL : cli_value(&cli, "file");
	r = client_new(cli_value(&cli, "socket"), file, &client);
	if (r < 0)
		return r;
	cli.client = client;
	r = command->run ? command->run(&cli, error) : cli_show(&cli, error);
	return r == 0 ? finish_output(0, error) : r;
}

static int dispatch(command_list commands, char **words, struct error *error)
{
	const char *name = take_name(commands, words);
	bool help = name && streq(name, "help");
	const struct command *command;

	if (help)
		name = take_name(commands, words);
	if (!name && (help || has_word(words, "--help") || has_word(words, "-h")))
		return show_help(commands, NULL, error);
	if (!name && has_word(words, "--version")) {
		puts("profctl " PROFD_VERSION);
		return finish_output(0, error);
	}
	if (!name && !(isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)))
		return error_set(
			error, -EINVAL,
			"no command, and no terminal for the browser; try 'profctl top' or "
			"'profctl --help'");
	command = command_find(commands, name ?: "browse");
	if (!command)
		return refuse_command(commands, name, error);
	return help ? show_help(commands, command, error)
		    : execute(commands, command, words, error);
}

int cli_main(command_list commands, int argc, char **argv)
{
	struct error error = { 0 };
	__autofree char *message = NULL;
	int r;

	setlocale(LC_CTYPE, "");
	r = dispatch(commands, argv + (argc > 0), &error);
	if (r >= 0)
		return r;
	/* The reader closed the pipe, and SIGPIPE is ignored. That needs no message. */
	if (r == -EPIPE)
		return EXIT_FAILURE;
	message = text_clean(error_text(&error, r), strlen(error_text(&error, r)));
	fprintf(stderr, "profctl: %s\n", message ? message : strerror(ENOMEM));
	return r == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
}
