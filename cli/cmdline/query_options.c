/* Turns the window and filter options into a Query. */
#include "cli/cmdline/query_options.h"

#include <ctype.h>
#include <limits.h>
#include <linux/magic.h>
#include <pwd.h>
#include <sys/vfs.h>

#include "lib/runid.h"
#include "lib/timestamp.h"

#define LIST_MAX 8192

struct reading {
	const struct cli *cli;
	const char *prefix;
	json_t *query;
	struct error *error;
	char name[32]; /* Of the option that value_of() was last asked for. */
};

/* The value of a common option. NULL if the command has an option of its own by that name. */
static const char *value_of(struct reading *reading, const char *option)
{
	snprintf(reading->name, sizeof(reading->name), "%s%s", reading->prefix, option);
	if (options_find(reading->cli->command->options, reading->name))
		return NULL;
	return cli_value(reading->cli, reading->name);
}

static int read_time(struct reading *reading, const char *option, int64_t now_ns, int64_t *ret_ns)
{
	const char *text = value_of(reading, option);
	int r = text ? parse_time(text, now_ns, ret_ns) : 0;

	if (r == -ERANGE)
		return error_set(reading->error, -EINVAL,
				 "--%s: '%.64s' is not between the years 1970 and 2199",
				 reading->name, text);
	if (r < 0)
		return error_set(reading->error, -EINVAL,
				 "--%s: cannot read the time '%.64s'; try 10m, 03:15, yesterday or "
				 "\"2026-12-25 03:15:00\"",
				 reading->name, text);
	return text != NULL;
}

static bool is_bare_clock(const char *text)
{
	return strchr(text, ':') && !text[strspn(text, "0123456789:.")];
}

static int read_window(struct reading *reading)
{
	int64_t now = clock_ns(CLOCK_REALTIME), since = 0, until = 0;
	int has_since = read_time(reading, "since", now, &since);
	int has_until = has_since < 0 ? has_since : read_time(reading, "until", now, &until);

	if (has_until < 0)
		return has_until;
	/* At 03:17, "--since 03:15 --until 03:20" means today's 03:20, not the latest one past. */
	if (has_since && has_until && until <= since && is_bare_clock(value_of(reading, "until"))) {
		int64_t next = 0;

		read_time(reading, "until", now + NS_PER_DAY, &next);
		if (next - since < 12 * NS_PER_HOUR)
			until = next;
	}
	if (has_since && has_until && until <= since)
		return error_set(reading->error, -EINVAL,
				 "--%ssince (%s) must be earlier than --%suntil (%s)",
				 reading->prefix, format_time(since).text, reading->prefix,
				 format_time(until).text);
	if (has_since && json_put(reading->query, "since_ns", json_integer(since)) < 0)
		return -ENOMEM;
	return has_until ? json_put(reading->query, "until_ns", json_integer(until)) : 0;
}

/* "7", or if ranges are allowed "4-7". */
static bool parse_range(const char *text, bool ranges, uint64_t *ret_first, uint64_t *ret_last)
{
	char *end;

	if (!isdigit((uint8_t)*text))
		return false;
	*ret_first = *ret_last = strtoull(text, &end, 10);
	if (*end && (!ranges || *end != '-' || parse_u64(end + 1, ret_last) < 0))
		return false;
	return *ret_first <= *ret_last && *ret_last <= INT32_MAX;
}

static int read_numbers(struct reading *reading, const char *option, const char *field, bool ranges)
{
	json_auto_t *words = NULL;
	json_t *numbers, *word;
	size_t i;

	if (!value_of(reading, option))
		return 0;
	words = cli_list(reading->cli, reading->name, NULL);
	numbers = json_array();
	if (json_put(reading->query, field, numbers) < 0 || !words)
		return -ENOMEM;
	json_array_foreach(words, i, word) {
		uint64_t first, last;

		if (!parse_range(json_string_value(word), ranges, &first, &last))
			return error_set(reading->error, -EINVAL,
					 "--%s takes numbers such as %s, not '%.64s'",
					 reading->name, ranges ? "0,4-7" : "812,1034",
					 json_string_value(word));
		if (json_array_size(numbers) + last - first >= LIST_MAX)
			return error_set(reading->error, -EINVAL, "--%s takes at most %d numbers",
					 reading->name, LIST_MAX);
		for (; first <= last; first++)
			if (json_push(numbers, json_integer((json_int_t)first)) < 0)
				return -ENOMEM;
	}
	return 0;
}

static int read_under(struct reading *reading)
{
	const char *text = value_of(reading, "under");
	uint64_t pid;

	if (!text)
		return 0;
	if (parse_u64(text, &pid) < 0 || !pid || pid > INT32_MAX)
		return error_set(reading->error, -EINVAL,
				 "--%s takes one pid, such as 812, not '%.64s'", reading->name,
				 text);
	return json_put(reading->query, "under", json_integer((json_int_t)pid));
}

static int read_uid(struct reading *reading)
{
	const char *text = value_of(reading, "uid");
	struct passwd entry, *user = NULL;
	char texts[4 * KIB];
	uint64_t uid;

	if (!text)
		return 0;
	if (parse_u64(text, &uid) < 0 || uid > UINT32_MAX) {
		getpwnam_r(text, &entry, texts, sizeof(texts), &user);
		if (!user)
			return error_set(reading->error, -EINVAL,
					 "--%s: there is no user '%.64s'; give a name or a number",
					 reading->name, text);
		uid = user->pw_uid;
	}
	return json_put(reading->query, "uid", json_integer((json_int_t)uid));
}

int query_put_label(json_t *query, const char *label, json_t *pattern)
{
	json_auto_t *labels = json_pack("{s{so}}", "labels", label, pattern);

	return json_object_update_recursive(query, labels) < 0 ? -ENOMEM : 0;
}

int query_from_own_labels(struct cli *cli, const char *const *labels, struct page *page)
{
	page->own_labels = labels;
	for (; *labels; labels++) {
		const char *glob = cli_value(cli, *labels);

		if (glob && query_put_label(cli->query, *labels, json_clean_string(glob)) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int read_run(struct reading *reading)
{
	const char *text = value_of(reading, "run");
	uint64_t id;

	if (!text)
		return 0;
	if (parse_u64(text, &id) < 0 || id > RUN_ID_COUNT)
		return error_set(reading->error, -EINVAL,
				 "--%s takes the number that 'profctl run' printed, not '%.64s'",
				 reading->name, text);
	return json_put(reading->query, "run", json_sprintf("%u", (unsigned int)id));
}

static int add_label(struct reading *reading, const char *text)
{
	const char *equals = strchr(text, '=');
	char key[32];

	if (!equals || !isalpha((uint8_t)*text) ||
	    text + strspn(text, "abcdefghijklmnopqrstuvwxyz_") != equals)
		return error_set(reading->error, -EINVAL,
				 "--%s takes KEY=GLOB, such as cause=disk, not '%.64s'",
				 reading->name, text);
	snprintf(key, sizeof(key), "%.*s", (int)(equals - text), text);
	return query_put_label(reading->query, key, json_clean_string(equals + 1));
}

static int read_labels(struct reading *reading)
{
	if (!value_of(reading, "label"))
		return 0;
	vec_foreach(option, &reading->cli->arguments.options) {
		int r = streq(option->spec->name, reading->name) ? add_label(reading, option->value)
								 : 0;

		if (r < 0)
			return r;
	}
	return 0;
}

static bool in_cgroupfs(const char *path)
{
	struct statfs filesystem;

	return statfs(path, &filesystem) == 0 && filesystem.f_type == CGROUP2_SUPER_MAGIC;
}

/* A directory stands for its cgroup, wherever the hierarchy is mounted. */
static int read_cgroup(struct reading *reading)
{
	const char *text = value_of(reading, "cgroup");
	char path[PATH_MAX], above[PATH_MAX];

	if (!text)
		return 0;
	/* The cgroup may be gone, and with it the end of the path. */
	snprintf(path, sizeof(path), "%s", text);
	for (size_t length = 1; path[0] == '/' && path[length - 1]; length++) {
		if (path[length] && path[length] != '/')
			continue;
		snprintf(above, sizeof(above), "%.*s", (int)length, path);
		if (in_cgroupfs(above)) {
			text = path[length] ? path + length : "/";
			break;
		}
	}
	return json_put(reading->query, "cgroup", json_clean_string(text));
}

static int read_plain(struct reading *reading)
{
	static const char *const flags[] = { "kernel", "user", "all", "native" };
	static const char *const texts[] = { "signal",	  "comm",    "thread", "unit",
					     "container", "context", "during", "dso" };
	int64_t ns = 0;

	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		if (value_of(reading, flags[i]) &&
		    json_put(reading->query, flags[i], json_true()) < 0)
			return -ENOMEM;
	if (value_of(reading, "no-inline") &&
	    json_put(reading->query, "no_inline", json_true()) < 0)
		return -ENOMEM;
	if (value_of(reading, "kernel") && value_of(reading, "user"))
		return error_set(
			reading->error, -EINVAL,
			"--kernel and --user exclude each other; give neither to see both");
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		const char *text = value_of(reading, texts[i]);

		if (text && json_put(reading->query, texts[i], json_clean_string(text)) < 0)
			return -ENOMEM;
	}
	if (!value_of(reading, "slower-than"))
		return 0;
	if (cli_duration(reading->cli, reading->name, &ns, reading->error) < 0)
		return -EINVAL;
	return json_put(reading->query, "slower_than_ns", json_integer(ns));
}

int query_from_options(const struct cli *cli, const char *prefix, json_t *query,
		       struct error *error)
{
	struct reading reading = { .cli = cli, .prefix = prefix, .query = query, .error = error };
	int r = read_window(&reading);

	if (r == 0)
		r = read_plain(&reading);
	if (r == 0)
		r = read_numbers(&reading, "pid", "pids", false);
	if (r == 0)
		r = read_numbers(&reading, "tid", "tids", false);
	if (r == 0)
		r = read_under(&reading);
	if (r == 0)
		r = read_numbers(&reading, "cpu", "cpus", true);
	if (r == 0)
		r = read_cgroup(&reading);
	if (r == 0)
		r = read_uid(&reading);
	if (r == 0)
		r = read_run(&reading);
	return r < 0 ? r : read_labels(&reading);
}
