/* Prints the COMMANDS and OPTIONS of profctl(1) as roff, from the tables that --help reads. */
#include "cli/commands/commands.h"

static void put_text(const char *text, size_t length)
{
	fputs("\\&", stdout);
	for (size_t i = 0; i < length; i++) {
		if (text[i] == '\\')
			fputs("\\e", stdout);
		else if (text[i] == '\'')
			fputs("\\(aq", stdout);
		else if (text[i] == '-')
			fputs("\\-", stdout);
		else
			putchar(text[i]);
	}
}

/* Each line between `before` and `after`; an empty one starts a paragraph. */
static void put_lines(const char *text, const char *before, const char *after)
{
	do {
		size_t length = strcspn(text, "\n");

		if (length || *before) {
			fputs(before, stdout);
			put_text(text, length);
			puts(after);
		} else {
			puts(".PP");
		}
		text += length + (text[length] != '\0');
	} while (*text);
}

static void put_options(const struct option_spec *spec)
{
	for (; spec && spec->name; spec++) {
		fputs(".TP\n\\fB", stdout);
		if (spec->letter)
			printf("\\-%c, ", spec->letter);
		fputs("\\-\\-", stdout);
		put_text(spec->name, strlen(spec->name));
		printf("\\fR \\fI%s\\fR\n", spec->value ? spec->value : "");
		put_lines(spec->help, "", "");
	}
}

static void put_command(const struct command *command)
{
	const char *separator = ".PP\nAlso takes:";
	char usage[64];

	printf(".SS %s\n", command->name);
	snprintf(usage, sizeof(usage), "\\fBprofctl %s\\fR ", command->name);
	put_lines(command->usage ? command->usage : "", usage, "\n.br");
	puts(".PP");
	put_lines(command->summary, "", ".");
	if (command->help)
		put_lines(command->help, "", "\n.br");
	put_options(command->options);
	for (const struct option_group *group = option_groups; group->bit; group++) {
		if (!(command->groups & group->bit))
			continue;
		for (const struct option_spec *spec = group->options; spec->name; spec++) {
			printf("%s\n\\%%\\-\\-", separator);
			put_text(spec->name, strlen(spec->name));
			separator = ",";
		}
	}
	puts(*separator == ',' ? ".\n.PP\n.nf\n.RS 4" : ".PP\n.nf\n.RS 4");
	put_lines(command->examples ? command->examples : "", "", "");
	puts(".RE\n.fi");
}

int main(void)
{
	for (command_list it = all_commands; *it; it++)
		put_command(*it);
	puts(".SH COMMON OPTIONS");
	for (const struct option_group *group = option_groups; group->bit; group++)
		put_options(group->options);
	return fflush(stdout) != 0;
}
