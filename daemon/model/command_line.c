#include "daemon/model/command_line.h"

#include "lib/util.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

/*
 * How a runtime reads its options. Lists have a space round each word. A letter that is in no list
 * ends the search, since it may take a value or bring code.
 */
struct syntax {
	const char *flags;	   /* Letters that take no value. */
	const char *valued;	   /* Their value is the rest of the word, or else the next word. */
	const char *attached;	   /* Their value is the rest of the word, which may be empty. */
	char module, script;	   /* Like `valued`, and the value is what runs. */
	const char *long_flags;	   /* These take no value, and */
	const char *long_valued;   /* these take the next word, unless they have a '='. */
	const char *long_code;	   /* No script follows these. */
	const char *extensions;	   /* After any other long option, only such a file is taken. */
	bool is_shell;		   /* Options may begin with '+', and values are never attached. */
	bool dashes_end_arguments; /* What follows "--" is for a script on standard input. */
};

static const struct syntax shell = {
	.flags = "abefhiklmnprtuvxBCDEHPT",
	.valued = "oO",
	.long_flags = " --login --noprofile --norc --posix --restricted --verbose --noediting ",
	.long_valued = " --rcfile --init-file --emulate ",
	.long_code = " --command --init-command --stdin ",
	.extensions = " .sh .bash .zsh ",
	.is_shell = true,
};

static const struct syntax python = {
	.flags = "bBdEiIOPqRsStuvx3",
	.valued = "WXQ",
	.module = 'm',
	.long_valued = " --check-hash-based-pycs --jit ",
};

static const struct syntax node = {
	.valued = "rC",
	.long_flags =
		" --inspect --inspect-brk --enable-source-maps --no-warnings --expose-gc --watch --trace-warnings --no-deprecation ",
	.long_valued =
		" --require --import --loader --experimental-loader --conditions --title --env-file --env-file-if-exists --inspect-port --watch-path --test-reporter --test-reporter-destination --test-global-setup --test-name-pattern --test-skip-pattern --test-coverage-include --test-coverage-exclude --allow-fs-read --allow-fs-write --openssl-config --icu-data-dir --redirect-warnings --input-type --disable-warning --unhandled-rejections --snapshot-blob ",
	.long_code = " --eval --print --check --run --interactive --test ",
	.extensions = " .js .mjs .cjs .ts .mts ",
};

static const struct syntax ruby = {
	.flags = "adlnpsSvwy",
	.valued = "rICE",
	.attached = "0FiKTWx",
	.long_flags = " --yjit --jit --verbose --disable-gems ",
	.long_valued = " --enable --disable --encoding --external-encoding --internal-encoding ",
	.extensions = " .rb ",
};

static const struct syntax perl = {
	.flags = "aflnpsStTuUwWX" DIGITS,
	.valued = "I",
	.attached = "CDFimMx",
};

static const struct syntax php = {
	.flags = "nqCH",
	.valued = "dz",
	.script = 'f',
	.long_flags = " --no-php-ini ",
	.long_valued = " --define --zend-extension ",
	.dashes_end_arguments = true,
};

static const struct syntax lua = { .flags = "ivEW", .valued = "lj", .attached = "O" };
static const struct syntax no_options = { 0 };

static const struct {
	const char *name;
	const struct syntax *syntax; /* NULL for Java. */
} runtimes[] = {
	{ "sh", &shell },	   { "bash", &shell },	    { "dash", &shell },
	{ "ash", &shell },	   { "ksh", &shell },	    { "mksh", &shell },
	{ "zsh", &shell },	   { "fish", &no_options }, { "python", &python },
	{ "pypy", &python },	   { "node", &node },	    { "nodejs", &node },
	{ "ruby", &ruby },	   { "perl", &perl },	    { "php", &php },
	{ "lua", &lua },	   { "luajit", &lua },	    { "tclsh", &no_options },
	{ "dotnet", &no_options }, { "bun", &no_options },  { "java", NULL },
};

const char *runtime_program(size_t index)
{
	return index < ARRAY_SIZE(runtimes) ? runtimes[index].name : NULL;
}

/* A name may end in a version, and that in a letter for the kind of build: "python3.13t". */
static int find_runtime(const char *program)
{
	for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++) {
		const char *rest = skip_prefix(program, runtimes[i].name);
		size_t digits = rest ? strspn(rest, DIGITS ".") : 0;

		if (rest &&
		    (!rest[digits] || (digits && strchr("tdm", rest[digits]) && !rest[digits + 1])))
			return (int)i;
	}
	return -ENOENT;
}

bool program_is_runtime(const char *program)
{
	return find_runtime(program) >= 0;
}

struct words {
	const char *at, *end;
};

/* NULL after the last whole one. */
static const char *next_word(struct words *words)
{
	const char *word = words->at, *nul = memchr(word, '\0', (size_t)(words->end - word));

	words->at = nul ? nul + 1 : words->end;
	return nul ? word : NULL;
}

/* An option is compared without its "=value". */
static bool is_listed(const char *list, const char *word)
{
	size_t length = strcspn(word, "=");

	for (const char *at = list; at && (at = strchr(at, ' ')); at++)
		if (length && strncmp(at + 1, word, length) == 0 && at[1 + length] == ' ')
			return true;
	return false;
}

static bool has_letter(const char *letters, char letter)
{
	return letters && strchr(letters, letter);
}

/* These bring code, or have it read from standard input, in one runtime or another. */
static bool ends_search(const char *word)
{
	return streq(word, "-c") || streq(word, "-e") || streq(word, "-s") || streq(word, "-");
}

static const struct argument nothing = { ARGUMENT_NONE, NULL }, cut = { ARGUMENT_CUT, NULL };

static struct argument as_file(const char *word)
{
	const char *name = word ? basename(word) : NULL;

	if (!word)
		return cut;
	return name[strspn(name, ".")] && !ends_search(word)
		       ? (struct argument){ ARGUMENT_FILE, word }
		       : nothing;
}

/* No file vouches for a name, so it must at least be spelled like one. */
static struct argument as_name(const char *word, const char *spelling)
{
	if (!word)
		return cut;
	return word[0] && !strchr(DIGITS ".-/", word[0]) && !word[strspn(word, spelling)]
		       ? (struct argument){ ARGUMENT_NAME, word }
		       : nothing;
}

/* Skips an option's value. False if the search ends there. */
static bool skip_value(struct words *words)
{
	const char *value = next_word(words);

	return !value || !ends_search(value);
}

/* Reads a word of letters, such as "-uW". Returns false, and sets `ret`, if the search ends. */
static bool read_letters(const struct syntax *syntax, const char *word, struct words *words,
			 struct argument *ret)
{
	*ret = nothing;
	for (const char *letter = word + 1; *letter; letter++) {
		if (has_letter(syntax->attached, *letter))
			return true;
		if (has_letter(syntax->valued, *letter))
			return letter[1] ? !syntax->is_shell : skip_value(words);
		if (*letter == syntax->module)
			*ret = as_name(letter[1] ? letter + 1 : next_word(words),
				       LETTERS DIGITS "_.-");
		else if (*letter == syntax->script)
			*ret = as_file(letter[1] ? letter + 1 : next_word(words));
		if (!has_letter(syntax->flags, *letter))
			return false;
	}
	return true;
}

static struct argument find_script(const struct syntax *syntax, struct words *words)
{
	bool in_doubt = false; /* An option that is not known may have taken this word. */
	struct argument found;

	for (const char *word; (word = next_word(words));) {
		if (ends_search(word) || is_listed(syntax->long_code, word))
			return nothing;
		if (streq(word, "--"))
			return syntax->dashes_end_arguments || in_doubt ? nothing
									: as_file(next_word(words));
		if (skip_prefix(word, "--")) {
			bool whole = strchr(word, '=') || is_listed(syntax->long_flags, word);

			if (!whole && is_listed(syntax->long_valued, word)) {
				if (!skip_value(words))
					return nothing;
			} else if (!syntax->extensions && !is_listed(syntax->long_valued, word) &&
				   !is_listed(syntax->long_flags, word)) {
				return nothing;
			} else {
				in_doubt = !whole;
			}
		} else if (word[0] == '-' || (word[0] == '+' && syntax->is_shell)) {
			if (!read_letters(syntax, word, words, &found))
				return found;
		} else {
			return !in_doubt || is_listed(syntax->extensions, strrchr(word, '.') ?: "")
				       ? as_file(word)
				       : nothing;
		}
	}
	return cut;
}

/* A value with a space that was not quoted looks like a class, but seldom like one of these. */
static struct argument as_class(const char *word)
{
	return word && !strchr(word, '.') && !(word[0] >= 'A' && word[0] <= 'Z')
		       ? nothing
		       : as_name(word, LETTERS DIGITS "_.$");
}

static struct argument find_java_main(struct words *words)
{
	static const char valued[] =
		" -cp -classpath --class-path -p --module-path --upgrade-module-path --add-modules --add-opens --add-exports --add-reads --patch-module --limit-modules --enable-native-access --source ";
	static const char flags[] = " --enable-preview --show-version --disable-@files ";
	static const char no_main[] = " -d --describe-module -version --version -help --help -h ";
	bool jar = false, in_doubt = false;

	for (const char *word; (word = next_word(words));) {
		const char *module = skip_prefix(word, "--module=");

		if (ends_search(word) || is_listed(no_main, word))
			return nothing;
		if (module || streq(word, "-m") || streq(word, "--module"))
			return in_doubt
				       ? nothing
				       : as_name(module ?: next_word(words), LETTERS DIGITS "_.$/");
		if (streq(word, "-jar")) {
			jar = true;
		} else if (word[0] == '@') {
			/* That file may name the class, and its arguments follow. */
			in_doubt = true;
		} else if (word[0] != '-') {
			if (in_doubt)
				return jar && has_suffix(word, ".jar") ? as_file(word) : nothing;
			return jar || has_suffix(word, ".java") ? as_file(word) : as_class(word);
		} else if (!strchr(word, '=') && is_listed(valued, word)) {
			/* A value can be such a file too. */
			in_doubt |= words->at < words->end && *words->at == '@';
			if (!skip_value(words))
				return nothing;
		} else if (word[1] == '-' && !strchr(word, '=') && !is_listed(flags, word)) {
			in_doubt = true;
		}
	}
	return cut;
}

struct argument command_line_argument(const char *program, const char *arguments, size_t size)
{
	struct words words = { arguments, arguments + size };
	int runtime = find_runtime(program);

	if (runtime < 0)
		return nothing;
	next_word(&words);
	return runtimes[runtime].syntax ? find_script(runtimes[runtime].syntax, &words)
					: find_java_main(&words);
}

void command_format(char command[static COMMAND_SIZE], const char *program,
		    struct argument argument)
{
	if (argument.kind == ARGUMENT_FILE || argument.kind == ARGUMENT_NAME)
		snprintf(command, COMMAND_SIZE, "%s %s", program,
			 argument.kind == ARGUMENT_FILE ? basename(argument.text) : argument.text);
	else
		snprintf(command, COMMAND_SIZE, "%s", program);
}
