#include "cli/cmdline/complete.h"

#include "cli/client/deadline.h"

#define MAX_ROWS 2000
#define TIMEOUT_NS (2 * NS_PER_SEC)
/* Names are untrusted and end up on a command line, so only these are ever offered. */
#define SAFE_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:/@+,="

struct completion {
	command_list commands;
	const struct command *command;
	const struct option_spec *pending; /* The option whose value is being typed. */
	const char *socket, *verb;
	size_t operands;
	const char *word, *typed; /* `typed` is the part of the word that candidates replace. */
};

static void offer(const struct completion *completion, const char *prefix, const char *text,
		  size_t length)
{
	char candidate[512];

	if (snprintf(candidate, sizeof(candidate), "%s%.*s", prefix, (int)length, text) <
		    (int)sizeof(candidate) &&
	    length && !candidate[strspn(candidate, SAFE_CHARACTERS)] &&
	    skip_prefix(candidate, completion->typed))
		printf("%.*s%s\n", (int)(completion->typed - completion->word), completion->word,
		       candidate);
}

static void offer_words(const struct completion *completion, const char *words)
{
	for (; *(words += strspn(words, " ")); words += strcspn(words, " "))
		offer(completion, "", words, strcspn(words, " "));
}

/* Offers one field of each row of a method's reply. Takes over `parameters`. */
static void offer_live(const struct completion *completion, const char *method, json_t *parameters,
		       const char *field)
{
	int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + TIMEOUT_NS;
	__cleanup(client_freep) struct client *client = NULL;
	json_auto_t *owned = parameters, *reply = NULL;
	struct error ignored;
	json_t *rows, *row;
	size_t i;

	if (client_new(completion->socket, NULL, &client) < 0)
		return;
	client_on_wait(client, past_deadline, &deadline_ns);
	client_call(client, method, owned, &reply, &ignored);
	rows = json_object_get(reply, "rows") ?: json_object_get(reply, "probes");
	json_array_foreach(rows, i, row)
		offer(completion, "", json_text(row, field), strlen(json_text(row, field)));
}

static void offer_calls(const struct completion *completion)
{
	offer_live(completion, "io.profd.probes.List", NULL, "name");
}

static void offer_sampled(const struct completion *completion, const char *key, bool children)
{
	offer_live(completion, "io.profd.profile.Top",
		   json_pack("{s[s] sb si}", "sort", key, "children", children, "limit", MAX_ROWS),
		   key);
}

static void complete_value(struct completion *completion)
{
	const struct option_spec *spec = completion->pending;
	const char *name = skip_prefix(spec->name, "base-") ?: spec->name;
	const char *comma = spec->list ? strrchr(completion->typed, ',') : NULL;

	if (comma)
		completion->typed = comma + 1;
	if (spec->choices)
		offer_words(completion, spec->choices);
	else if (streq(name, "unit") || streq(name, "cgroup") || streq(name, "container"))
		offer_live(completion, "io.profd.cgroups.List", json_pack("{ss}", "by", name),
			   name);
	else if (streq(name, "comm") || streq(name, "thread") || streq(name, "dso"))
		offer_sampled(completion, name, false);
	else if (streq(name, "during"))
		offer_calls(completion);
	else if (streq(name, "since") || streq(name, "until"))
		offer_words(completion, "5m 10m 1h today yesterday now");
	else if (streq(spec->value, "FILE") || streq(name, "socket"))
		puts(":files");
}

static void complete_operand(const struct completion *completion)
{
	const struct command *command = completion->command;
	const char *verb = completion->verb ?: "";

	if (command->stop_at_operand)
		puts(completion->operands ? ":files" : ":command");
	else if (command->verbs && !completion->operands)
		offer_words(completion, command->verbs);
	else if (streq(command->name, "probe") && streq(verb, "add"))
		offer_live(completion, "io.profd.probes.List", json_pack("{ss}", "pattern", "*"),
			   "spec");
	else if (streq(command->name, "latency") || streq(command->name, "why") ||
		 streq(command->name, "probe"))
		offer_calls(completion);
	else if (command->usage && streq(command->usage, "SYMBOL") && !completion->operands)
		offer_sampled(completion, "symbol", true);
}

static struct grammar grammar_of(const struct completion *completion)
{
	if (completion->command)
		return command_grammar(completion->command);
	return (struct grammar){ .groups = OPTIONS_FILE | OPTIONS_ALWAYS };
}

static bool takes_options(const struct completion *completion)
{
	return !(completion->operands && completion->command->stop_at_operand);
}

static void read_word(struct completion *completion, const char *word)
{
	const struct grammar grammar = grammar_of(completion);
	const struct option_spec *spec;

	if (completion->pending) {
		if (streq(completion->pending->name, "socket"))
			completion->socket = word;
		completion->pending = NULL;
	} else if (word[0] == '-' && word[1] && takes_options(completion)) {
		spec = grammar_find(&grammar, word);
		if (spec && spec->value && !strchr(word, '=') && (word[1] == '-' || !word[2]))
			completion->pending = spec;
		completion->socket = skip_prefix(word, "--socket=") ?: completion->socket;
	} else if (!completion->command) {
		completion->command = command_find(completion->commands, word);
	} else if (completion->operands++ == 0) {
		completion->verb = word;
	}
}

void complete(command_list commands, char *const *words)
{
	struct completion completion = { .commands = commands };
	const struct option_spec *spec = NULL;
	struct grammar grammar;
	const char *word;

	for (; words[0] && words[1]; words++)
		read_word(&completion, words[0]);
	word = completion.word = completion.typed = words[0] ? words[0] : "";
	grammar = grammar_of(&completion);
	if (!completion.pending && skip_prefix(word, "--") && strchr(word, '=')) {
		completion.pending = grammar_find(&grammar, word);
		completion.typed = strchr(word, '=') + 1;
	}
	if (completion.pending && completion.pending->value)
		complete_value(&completion);
	else if (word[0] == '-' && takes_options(&completion))
		while ((spec = grammar_next(&grammar, spec)))
			offer(&completion, "--", spec->name, strlen(spec->name));
	else if (completion.command)
		complete_operand(&completion);
	else
		for (command_list it = commands; *it; it++)
			offer_words(&completion, (*it)->name);
}
