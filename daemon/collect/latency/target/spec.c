#include "daemon/collect/latency/target/spec.h"

#include <fnmatch.h>

#include "lib/text.h"

#define WORD_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define GLOB_CHARS "*?[]!^"

static bool is_glob(const char *text)
{
	return strpbrk(text, "*?[") != NULL;
}

bool name_matches(const char *pattern, const char *text)
{
	return streq(pattern, text) || fnmatch(pattern, text, 0) == 0;
}

bool matches_any(const char *globs, const char *text)
{
	char glob[PROBE_NAME_SIZE];

	for (int length; sscanf(globs, "%63s%n", glob, &length) == 1; globs += length)
		if (name_matches(glob, text))
			return true;
	return false;
}

bool probe_matches(const char *pattern, const char *name, const char *spec)
{
	if (streq(pattern, "syscall:all"))
		pattern = "syscall:*";
	return name_matches(pattern, name) || name_matches(pattern, spec);
}

/* Takes the next part, which must be made of `allowed`. */
static bool take_part(char **rest, const char *allowed, const char **ret)
{
	const char *part = strsep(rest, ":");

	if (!part || !*part || part[strspn(part, allowed)] || strlen(part) >= PROBE_NAME_SIZE * 2)
		return false;
	*ret = part;
	return true;
}

static bool take_list(char **rest, const char **ret)
{
	const char *part = strsep(rest, ":");

	*ret = part ?: "";
	return !(*ret)[strspn(*ret, WORD_CHARS ",=")];
}

/* Each of these returns the form that was expected, or NULL if all is well. */

static const char *parse_any_pair(char *rest, struct spec *spec)
{
	spec->kind = SPEC_ANY_PAIR;
	if (take_part(&rest, WORD_CHARS, &spec->system) &&
	    take_part(&rest, WORD_CHARS, &spec->item) &&
	    take_part(&rest, WORD_CHARS, &spec->exit_system) &&
	    take_part(&rest, WORD_CHARS, &spec->exit_item) && take_list(&rest, &spec->keys) &&
	    take_list(&rest, &spec->fields) && !rest)
		return NULL;
	return "--enter SUB:EVENT --exit SUB:EVENT [--key FIELD[=FIELD],...]";
}

static const char *parse_count(char *rest, struct spec *spec)
{
	spec->kind = SPEC_COUNT;
	if (take_part(&rest, WORD_CHARS GLOB_CHARS, &spec->system) &&
	    take_part(&rest, WORD_CHARS GLOB_CHARS, &spec->item) && !rest)
		return NULL;
	return "count:SUB:EVENT";
}

static const char *parse_syscall(char *rest, struct spec *spec)
{
	spec->kind = SPEC_SYSCALL;
	if (!take_part(&rest, WORD_CHARS GLOB_CHARS, &spec->item) || rest)
		return "syscall:NAME or syscall:all";
	if (streq(spec->item, "all"))
		spec->item = "*";
	return NULL;
}

static const char *parse_function(char *rest, struct spec *spec)
{
	const char *form = "func:KERNEL_FUNCTION or func:/PATH:FUNCTION, with no glob";

	if (*rest != '/') {
		spec->kind = SPEC_KERNEL_FUNCTION;
		return take_part(&rest, WORD_CHARS ".", &spec->item) && !rest ? NULL : form;
	}
	spec->kind = SPEC_USER_FUNCTION;
	spec->path = strsep(&rest, ":");
	if (!rest || !*rest)
		return form;
	spec->item = rest;
	return NULL;
}

static const char *parse_named_pair(char *rest, struct spec *spec)
{
	spec->kind = SPEC_NAMED_PAIR;
	if ((!strchr(rest, ':') || take_part(&rest, WORD_CHARS GLOB_CHARS, &spec->system)) &&
	    take_part(&rest, WORD_CHARS GLOB_CHARS, &spec->item) && !rest)
		return NULL;
	return "PAIR, syscall:NAME, count:SUB:EVENT, func:FUNCTION or func:/PATH:FUNCTION";
}

static const char *parse_body(char *body, struct spec *spec)
{
	if (skip_prefix(body, "pair:"))
		return parse_any_pair(body + strlen("pair:"), spec);
	if (skip_prefix(body, "count:"))
		return parse_count(body + strlen("count:"), spec);
	if (skip_prefix(body, "syscall:"))
		return parse_syscall(body + strlen("syscall:"), spec);
	if (skip_prefix(body, "func:"))
		return parse_function(body + strlen("func:"), spec);
	return parse_named_pair(body, spec);
}

static int check_name(const struct spec *spec, struct error *error)
{
	if (spec->named && spec->is_glob)
		return error_set(
			error, -EINVAL,
			"'%s' may match several probes, so it cannot take a name; leave out --name",
			spec->text);
	if (!spec->named && spec->kind == SPEC_ANY_PAIR)
		return error_set(error, -EINVAL, "a pair of tracepoints needs a name; give --name");
	if (spec->is_glob)
		return 0;
	if (!*spec->name || strlen(spec->name) >= PROBE_NAME_SIZE || strpbrk(spec->name, " ;=*?["))
		return error_set(
			error, -EINVAL,
			"'%.100s' cannot name a probe; give a --name of 1 to %d bytes with no space and none of ;=*?[",
			spec->name, PROBE_NAME_SIZE - 1);
	return 0;
}

int spec_parse(const char *text, struct spec *spec, struct error *error)
{
	size_t length = strlen(text), name_length = strcspn(text, "=:");
	const char *expected;
	char *body = spec->buffer;

	*spec = (struct spec){ .system = "",
			       .item = "",
			       .exit_system = "",
			       .exit_item = "",
			       .keys = "",
			       .fields = "",
			       .path = "" };
	if (length >= sizeof(spec->buffer))
		return error_set(error, -EINVAL, "a SPEC may be at most %d bytes long",
				 SPEC_SIZE - 1);
	if (!text_is_clean(text, length))
		return error_set(error, -EINVAL,
				 "a SPEC and its name must be UTF-8 with no control character");
	memcpy(spec->buffer, text, length);
	spec->named = text[name_length] == '=';
	if (spec->named)
		spec->name = strsep(&body, "=");
	spec->text = text + (body - spec->buffer);
	expected = parse_body(body, spec);
	if (expected)
		return error_set(error, -EINVAL, "'%.200s' is not a SPEC; write %s", spec->text,
				 expected);
	spec->is_glob =
		spec->kind != SPEC_USER_FUNCTION && (is_glob(spec->system) || is_glob(spec->item));
	if (!spec->named)
		spec->name = spec->item;
	return check_name(spec, error);
}
