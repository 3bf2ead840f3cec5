#include "daemon/symbols/runtimes/v8/outline.h"

#define NESTING_MAX 1024

/* A bracket that is open. That of a substitution in a template is closed by '`'. */
struct bracket {
	uint8_t closer;
	bool is_condition;	    /* A statement follows it, as after "if (". */
	struct class_name body;	    /* The class whose body it is. */
	struct class_name declared; /* The class whose body the next brace inside it opens. */
};

struct scanner {
	const uint8_t *text, *at, *end;
	struct outline *outline;
	bool wants_operand; /* So a slash starts a regular expression, and is no division. */
	bool after_dot, after_condition_word, after_class;
	bool failed;
	size_t depth;
	struct bracket open[NESTING_MAX];
};

static bool is_word_character(uint8_t c)
{
	return (uint8_t)((c | 0x20) - 'a') < 26 || (uint8_t)(c - '0') < 10 || c == '_' ||
	       c == '$' || c == '#' || c == '\\' || c >= 0x80;
}

#define IS_WORD(word, length, literal)                                                             \
	((length) == sizeof(literal) - 1 && memcmp(word, literal, sizeof(literal) - 1) == 0)

static bool precedes_operand(const uint8_t *word, size_t length)
{
	return IS_WORD(word, length, "return") || IS_WORD(word, length, "typeof") ||
	       IS_WORD(word, length, "case") || IS_WORD(word, length, "else") ||
	       IS_WORD(word, length, "do") || IS_WORD(word, length, "in") ||
	       IS_WORD(word, length, "of") || IS_WORD(word, length, "void") ||
	       IS_WORD(word, length, "throw") || IS_WORD(word, length, "yield") ||
	       IS_WORD(word, length, "await") || IS_WORD(word, length, "default");
}

static void scan_word(struct scanner *scanner)
{
	struct class_name *declared = &scanner->open[scanner->depth].declared;
	const uint8_t *word = scanner->at;
	size_t length;

	while (is_word_character(*scanner->at))
		scanner->at++;
	length = (size_t)(scanner->at - word);
	if (scanner->after_dot)
		length = 0; /* A property may be named like a keyword. */
	if (IS_WORD(word, length, "class") || IS_WORD(word, length, "function"))
		*declared = (struct class_name){ 0 };
	else if (scanner->after_class && !IS_WORD(word, length, "extends"))
		*declared =
			(struct class_name){ (uint32_t)(word - scanner->text), (uint32_t)length };
	scanner->after_class = IS_WORD(word, length, "class");
	scanner->after_condition_word = IS_WORD(word, length, "if") ||
					IS_WORD(word, length, "while") ||
					IS_WORD(word, length, "for");
	scanner->wants_operand = precedes_operand(word, length);
	scanner->after_dot = false;
}

/* Called after a bracket, to record whose body the text is now in. */
static void note_class(struct scanner *scanner, struct class_name before)
{
	struct class_span span = { (uint32_t)(scanner->at - scanner->text),
				   scanner->open[scanner->depth].body };

	if (before.length || span.name.length)
		scanner->failed |= vec_push(&scanner->outline->spans, span) < 0;
}

static void open_bracket(struct scanner *scanner, uint8_t closer)
{
	struct bracket *outer = &scanner->open[scanner->depth];

	scanner->wants_operand = true;
	if (scanner->depth + 1 == NESTING_MAX) {
		scanner->failed = true;
		return;
	}
	scanner->open[++scanner->depth] =
		(struct bracket){ .closer = closer, .is_condition = scanner->after_condition_word };
	if (closer == '}') {
		scanner->open[scanner->depth].body = outer->declared;
		outer->declared = (struct class_name){ 0 };
	}
	note_class(scanner, outer->body);
}

/* Skips a template's text, up to its end or its next substitution. */
static void scan_template(struct scanner *scanner)
{
	while (scanner->at < scanner->end) {
		uint8_t c = *scanner->at++;

		if (c == '`') {
			scanner->wants_operand = false;
			return;
		}
		if (c == '$' && *scanner->at == '{') {
			scanner->at++;
			open_bracket(scanner, '`');
			return;
		}
		scanner->at += c == '\\' && scanner->at < scanner->end;
	}
	scanner->failed = true;
}

static void close_bracket(struct scanner *scanner, uint8_t closer)
{
	const struct bracket *inner = &scanner->open[scanner->depth];
	bool in_template = closer == '}' && inner->closer == '`';

	if (inner->closer != closer && !in_template) {
		scanner->failed = true;
		return;
	}
	scanner->depth--;
	scanner->wants_operand = closer == '}' || inner->is_condition;
	note_class(scanner, inner->body);
	if (in_template)
		scan_template(scanner);
}

/* Skips the rest of a string, or of a regular expression if `quote` is a slash. */
static void scan_quoted(struct scanner *scanner, uint8_t quote)
{
	bool in_set = false;

	scanner->wants_operand = false;
	while (scanner->at < scanner->end && *scanner->at != '\n') {
		uint8_t c = *scanner->at++;

		if (c == quote && !in_set)
			return;
		if (c == '\\' && scanner->at < scanner->end)
			scanner->at += scanner->at[0] == '\r' && scanner->at[1] == '\n' ? 2 : 1;
		else if (quote == '/' && (c == '[' || c == ']'))
			in_set = c == '[';
	}
	scanner->failed = true;
}

static void scan_punctuation(struct scanner *scanner)
{
	uint8_t c = *scanner->at++;

	if (c == '(' || c == '[' || c == '{')
		open_bracket(scanner, c == '(' ? ')' : c + 2);
	else if (c == ')' || c == ']' || c == '}')
		close_bracket(scanner, c);
	else if (c == '`')
		scan_template(scanner);
	else if (c == '"' || c == '\'' || (c == '/' && scanner->wants_operand))
		scan_quoted(scanner, c);
	else if ((c == '+' || c == '-') && *scanner->at == c)
		scanner->at++; /* It changes nothing about what may come next. */
	else
		scanner->wants_operand = true;
	scanner->after_dot = c == '.';
	scanner->after_class = scanner->after_condition_word = false;
}

static void skip_past(struct scanner *scanner, const char *ending)
{
	const uint8_t *from = scanner->at + 2;
	const uint8_t *found = memmem(from, (size_t)(scanner->end - from), ending, strlen(ending));

	scanner->at = found ? found + strlen(ending) : scanner->end;
}

static void find_classes(const uint8_t *text, uint32_t length, struct outline *outline)
{
	struct scanner scanner = { text, text, text + length, outline, .wants_operand = true };

	while (scanner.at < scanner.end && !scanner.failed) {
		const uint8_t *at = scanner.at;

		if (*at <= ' ')
			scanner.at++;
		else if ((at[0] == '/' && at[1] == '/') || (at[0] == '#' && at[1] == '!'))
			skip_past(&scanner, "\n");
		else if (at[0] == '/' && at[1] == '*')
			skip_past(&scanner, "*/");
		else if (is_word_character(*at))
			scan_word(&scanner);
		else
			scan_punctuation(&scanner);
	}
	if (scanner.failed || scanner.depth)
		vec_free(&outline->spans);
}

int outline_parse(const uint8_t *text, uint32_t length, struct outline *ret)
{
	struct outline outline = { 0 };

	for (const uint8_t *at = text; (at = memchr(at, '\n', length - (size_t)(at - text)));) {
		if (vec_push(&outline.line_starts, (uint32_t)(++at - text)) < 0) {
			outline_free(&outline);
			return -ENOMEM;
		}
	}
	find_classes(text, length, &outline);
	*ret = outline;
	return 0;
}

void outline_free(struct outline *outline)
{
	vec_free(&outline->line_starts);
	vec_free(&outline->spans);
}

/* How many items start at or before a position. Each item begins with its start. */
static size_t count_started(const void *items, size_t count, size_t size, uint32_t position)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = (low + count) / 2;
		uint32_t start;

		memcpy(&start, (const char *)items + middle * size, sizeof(start));
		if (start <= position)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

uint32_t outline_line(const struct outline *outline, uint32_t position)
{
	return 1 + (uint32_t)count_started(outline->line_starts.items, outline->line_starts.count,
					   sizeof(uint32_t), position);
}

struct class_name outline_class(const struct outline *outline, uint32_t position)
{
	size_t count = count_started(outline->spans.items, outline->spans.count,
				     sizeof(struct class_span), position);

	return count ? outline->spans.items[count - 1].name : (struct class_name){ 0 };
}
