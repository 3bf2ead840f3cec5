/* Any words, one on each line, either give a Query or are refused with a message. */
#include <assert.h>

#include "cli/cmdline/query_options.h"
#include "cli/commands/commands.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__autofree char *text = strndup((const char *)data, size);
	struct cli cli = { .command = command_find(all_commands, "diff") };
	const struct grammar grammar = command_grammar(cli.command);
	json_auto_t *query = json_object();
	struct error error = { 0 };
	char *words[64] = { 0 }, *rest = text;
	int r;

	for (size_t i = 0; i < ARRAY_SIZE(words) - 1; i++)
		words[i] = strsep(&rest, "\n");
	r = arguments_parse(&grammar, words, &cli.arguments, &error);
	if (r == 0)
		r = query_from_options(&cli, "", query, &error);
	if (r == 0)
		r = query_from_options(&cli, "base-", query, &error);
	assert(r == 0 || (r == -EINVAL && error.message[0]));
	arguments_free(&cli.arguments);
	return 0;
}
