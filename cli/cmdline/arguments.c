/* Parses a command line against option tables. */
#include "cli/cmdline/arguments.h"

#include "lib/text.h"

static int refuse_option(const struct grammar *grammar, const char *word, struct error *error)
{
	const struct grammar common = { .groups = ~0U };
	const struct option_spec *spec = NULL;
	const char *name = word + strspn(word, "-");
	char typed[64];
	struct nearest nearest = { .typed = typed };
	int shown = (int)MIN(strcspn(word, "="), sizeof(typed));

	if (grammar_find(&common, word) && word[1] == '-')
		return error_set(error, -EINVAL,
				 "%.*s does not apply to %s; see 'profctl %s --help'", shown, word,
				 grammar->command, grammar->command);
	snprintf(typed, sizeof(typed), "%.*s", (int)strcspn(name, "="), name);
	while (strlen(typed) > 1 && (spec = grammar_next(grammar, spec)))
		nearest_offer(&nearest, spec->name);
	if (nearest.best)
		return error_set(error, -EINVAL, "unknown option %.*s; did you mean --%s?", shown,
				 word, nearest.best);
	return error_set(error, -EINVAL, "unknown option %.*s; see 'profctl %s --help'", shown,
			 word, grammar->command);
}

static int check_choice(const struct option_spec *spec, const char *value, size_t length,
			struct error *error)
{
	__autofree char *choices = strdup(spec->choices), *typed = strndup(value, length);
	struct nearest nearest = { .typed = typed };
	char *rest = choices;

	if (!choices || !typed)
		return -ENOMEM;
	for (const char *choice; (choice = strsep(&rest, " "));) {
		if (streq(choice, typed))
			return 0;
		nearest_offer(&nearest, choice);
	}
	if (nearest.best)
		return error_set(error, -EINVAL, "--%s does not take '%.64s'; did you mean '%s'?",
				 spec->name, typed, nearest.best);
	return error_set(error, -EINVAL, "--%s does not take '%.64s'; choose from: %s", spec->name,
			 typed, spec->choices);
}

/* Returns `used`, or a negative errno. */
static int add_option(struct arguments *arguments, const struct option_spec *spec,
		      const char *value, int used, struct error *error)
{
	if (spec->value && !*value)
		return error_set(error, -EINVAL, "--%s needs a value: --%s %s", spec->name,
				 spec->name, spec->value);
	for (const char *at = value; spec->choices && at;) {
		size_t length = strcspn(at, spec->list ? "," : "");
		int r = check_choice(spec, at, length, error);

		if (r < 0)
			return r;
		at = at[length] ? at + length + 1 + strspn(at + length + 1, " ") : NULL;
	}
	return vec_push(&arguments->options, (struct given_option){ spec, value }) < 0 ? -ENOMEM
										       : used;
}

/* Reads "--name", "--name=VALUE" or "--name VALUE". Returns how many words it used. */
static int parse_long(const struct grammar *grammar, char *const *words,
		      struct arguments *arguments, struct error *error)
{
	const struct option_spec *spec = grammar_find(grammar, words[0]);
	const char *value = strchr(words[0], '=');

	if (!spec)
		return refuse_option(grammar, words[0], error);
	if (value && !spec->value)
		return error_set(error, -EINVAL, "--%s takes no value", spec->name);
	if (value || !spec->value)
		return add_option(arguments, spec, value ? value + 1 : "", 1, error);
	/* "--comm --json" has forgotten its value; "--since -10m" has not. */
	return add_option(arguments, spec, words[1] && !skip_prefix(words[1], "--") ? words[1] : "",
			  2, error);
}

/* The same for "-k", "-kn5" and "-n 5". */
static int parse_letters(const struct grammar *grammar, char *const *words,
			 struct arguments *arguments, struct error *error)
{
	for (const char *at = words[0] + 1; *at; at++) {
		const struct option_spec *spec = grammar_find(grammar, (char[]){ '-', *at, 0 });

		if (!spec || *at == '-')
			return refuse_option(grammar, words[0], error);
		if (spec->value && at[1])
			return add_option(arguments, spec, at + 1, 1, error);
		if (spec->value)
			return add_option(arguments, spec, words[1] ?: "", 2, error);
		if (add_option(arguments, spec, "", 1, error) < 0)
			return -ENOMEM;
	}
	return 1;
}

/* "-since 10m" would otherwise pass for -s with the value "ince". */
static bool is_long_with_one_dash(const struct grammar *grammar, const char *word)
{
	char doubled[64];

	snprintf(doubled, sizeof(doubled), "-%s", word);
	return strlen(word) > 2 && grammar_find(grammar, doubled);
}

int arguments_parse(const struct grammar *grammar, char *const *words, struct arguments *ret,
		    struct error *error)
{
	__cleanup(arguments_free) struct arguments arguments = { 0 };
	bool operands_only = false;

	while (*words) {
		const char *word = *words;
		int used = 1;

		if (operands_only || word[0] != '-' || !word[1]) {
			operands_only |= grammar->stop_at_operand;
			if (vec_push(&arguments.operands, *words) < 0)
				return -ENOMEM;
		} else if (streq(word, "--")) {
			operands_only = true;
		} else if (word[1] == '-') {
			used = parse_long(grammar, words, &arguments, error);
		} else if (is_long_with_one_dash(grammar, word)) {
			used = refuse_option(grammar, word, error);
		} else {
			used = parse_letters(grammar, words, &arguments, error);
		}
		if (used < 0)
			return used;
		words += used;
	}
	if (vec_push(&arguments.operands, NULL) < 0)
		return -ENOMEM;
	arguments.operands.count--;
	*ret = arguments;
	arguments = (struct arguments){ 0 };
	return 0;
}

void arguments_free(struct arguments *arguments)
{
	vec_free(&arguments->options);
	vec_free(&arguments->operands);
}
