#include "cli/render/source.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/openat2.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "lib/credentials.h"
#include "lib/file.h"
#include "lib/timestamp.h"

#define MAX_SOURCE_BYTES (8 * MIB)
#define STAT_START_TIME_FIELD 22

static int64_t ns_of(struct timespec time)
{
	return time.tv_sec * NS_PER_SEC + time.tv_nsec;
}

static void credentials_of_user(uid_t uid, struct credentials *ret)
{
	struct passwd entry, *user = NULL;
	char texts[4 * KIB];

	getpwuid_r(uid, &entry, texts, sizeof(texts), &user);
	*ret = (struct credentials){ uid, user ? user->pw_gid : credentials_anybody.gid,
				     .group_count = CREDENTIALS_MAX_GROUPS };
	if (!user || getgrouplist(user->pw_name, ret->gid, ret->groups, &ret->group_count) < 0)
		ret->group_count = 0;
}

/* Reads a regular file, with links resolved as if `root` were the root folder. */
static char *read_as(uid_t uid, int root, const char *path, struct stat *ret_status)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	__cleanup(credentials_restore) struct saved_credentials saved = { 0 };
	__autoclose int handle = -1;
	struct credentials owner;
	char link[32], *text = NULL;

	credentials_of_user(uid, &owner);
	if (path[0] != '/' || credentials_assume(geteuid() == 0 ? &owner : NULL, &saved) < 0)
		return NULL;
	handle = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
	if (handle < 0 || fstat(handle, ret_status) < 0 || !S_ISREG(ret_status->st_mode) ||
	    !ret_status->st_size)
		return NULL;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
	return file_read(link, MAX_SOURCE_BYTES, &text, NULL) < 0 ? NULL : text;
}

char *source_of_binary(const char *binary, uid_t owner, const char *path)
{
	__autoclose int root = open("/", O_PATH | O_CLOEXEC);
	__autofree char *text = NULL;
	struct stat built, file;

	if (stat(binary, &built) == 0)
		text = read_as(owner, root, path, &file);
	return text && ns_of(file.st_mtim) <= ns_of(built.st_mtim) ? TAKE(text) : NULL;
}

/* The wall time at which a process began, rounded up. 0 if there is no such process. */
static int64_t started_ns(int64_t pid)
{
	__autofree char *text = NULL;
	const char *field;
	char path[48];

	snprintf(path, sizeof(path), "/proc/%lld/stat", (long long)pid);
	field = file_read(path, 4 * KIB, &text, NULL) < 0 ? NULL : strrchr(text, ')');
	for (int number = 2; field && number < STAT_START_TIME_FIELD; number++)
		field = strchr(field + 1, ' ');
	if (!field)
		return 0;
	return clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME) +
	       (strtoll(field, NULL, 10) + 1) * (NS_PER_SEC / sysconf(_SC_CLK_TCK));
}

/* The root folder of a sampled process, if that still runs and the user may look into it. */
static int open_root(const json_t *reply, const json_t *process, int64_t *ret_started_ns)
{
	char path[48];

	*ret_started_ns = started_ns(json_i64(process, "pid"));
	if (!*ret_started_ns || *ret_started_ns > time_from_rfc3339(json_text(reply, "until")))
		return -1;
	snprintf(path, sizeof(path), "/proc/%lld/root", (long long)json_i64(process, "pid"));
	return open(path, O_PATH | O_CLOEXEC);
}

static bool is_one_container(const json_t *processes)
{
	const json_t *process;
	size_t i;

	json_array_foreach(processes, i, process)
		if (!streq(json_text(process, "container"),
			   json_text(json_array_get(processes, 0), "container")))
			return false;
	return true;
}

static char *left_out(const char **ret_note, const char *why)
{
	*ret_note = why;
	return NULL;
}

char *source_of_function(const json_t *reply, const char **ret_note)
{
	const json_t *processes = json_object_get(reply, "processes");
	const json_t *process = json_array_get(processes, 0),
		     *uid = json_object_get(process, "uid");
	int64_t unchanged_since = json_i64(reply, "first_ns"), started;
	__autoclose int root = -1;
	__autofree char *text = NULL;
	struct utsname names;
	struct stat file;

	*ret_note = NULL;
	if (uname(&names) < 0 || !streq(names.nodename, json_text(reply, "host")))
		return left_out(
			ret_note,
			"The text is not shown, because the samples are from another machine.");
	if (!is_one_container(processes))
		return left_out(
			ret_note,
			"The text is not shown, because containers may have different files at this path; pick one with --container.");
	root = open_root(reply, process, &started);
	if (root >= 0) {
		unchanged_since =
			json_array_size(processes) > 1 ? MIN(unchanged_since, started) : started;
		for (size_t i = 1; i < json_array_size(processes); i++) {
			__autoclose int other =
				open_root(reply, json_array_get(processes, i), &started);

			if (other >= 0)
				unchanged_since = MIN(unchanged_since, started);
		}
	} else if (*json_text(process, "container")) {
		return left_out(
			ret_note,
			"The text is not shown, because the file is in a container whose process has ended, or is not yours.");
	} else {
		root = open("/", O_PATH | O_CLOEXEC);
		*ret_note =
			"The text is that of the file here now. The process has ended, or is not yours, so it may have run another.";
	}
	text = read_as(json_is_integer(uid) ? (uid_t)json_integer_value(uid)
					    : credentials_anybody.uid,
		       root, json_text(reply, "path"), &file);
	if (!text)
		return left_out(
			ret_note,
			"The text is not shown, because the file cannot be found, or you or the program's user may not read it.");
	if (ns_of(file.st_ctim) > unchanged_since)
		return left_out(
			ret_note,
			"The text is not shown, because the file may have changed since the program read it.");
	return TAKE(text);
}

const char *source_skip_lines(const char *text, uint64_t count)
{
	for (; text && count; count--)
		text = (text = strchr(text, '\n')) ? text + 1 : NULL;
	return text && *text ? text : NULL;
}

void source_copy_line(char *buffer, size_t size, const char *line)
{
	snprintf(buffer, size, "%.*s", line ? (int)strcspn(line, "\r\n") : 0, line ?: "");
	for (char *tab = buffer; (tab = strchr(tab, '\t'));)
		*tab = ' ';
}
