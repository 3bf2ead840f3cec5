#include "cli/fleet/cursor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/hash.h"
#include "lib/json.h"

/* As in the XDG specification, an empty or relative one counts as not set. */
static const char *directory_in(const char *variable)
{
	const char *path = getenv(variable);

	return path && *path == '/' ? path : NULL;
}

static int default_path(const char *key, char *path, size_t size, struct error *error)
{
	static const char *const homes[][2] = { { "STATE_DIRECTORY", "" },
						{ "XDG_STATE_HOME", "/profd" },
						{ "HOME", "/.local/state/profd" } };
	size_t i = 0;

	while (!directory_in(homes[i][0]))
		if (++i == ARRAY_SIZE(homes))
			return error_set(
				error, -EINVAL,
				"there is no home directory for the cursor; give --cursor FILE");
	snprintf(path, size, "%s%s/push-%016" PRIx64 ".json", directory_in(homes[i][0]),
		 homes[i][1], hash_bytes(key, strlen(key)));
	for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
	return 0;
}

static int load(struct cursor *cursor, struct error *error)
{
	__autofree char *text = NULL;
	json_auto_t *json = NULL;
	int r = file_read(cursor->path, 64 * KIB, &text, NULL);

	if (r == -ENOENT || (r == 0 && !*text))
		return 0;
	if (r < 0)
		return error_set(error, -EIO, "cannot read the cursor %s: %s", cursor->path,
				 strerror(-r));
	json = json_loads(text, 0, NULL);
	cursor->since_ns = json_i64(json, "since_ns");
	cursor->sent_ns = json_i64(json, "sent_ns");
	cursor->until_ns = json_i64(json, "until_ns");
	snprintf(cursor->unit, sizeof(cursor->unit), "%s", json_text(json, "unit"));
	if (cursor->since_ns <= 0 || cursor->since_ns > INT64_MAX / 2 ||
	    (cursor->until_ns && cursor->until_ns <= cursor->since_ns))
		return error_set(error, -EIO, "%s is not a cursor; remove it to start afresh",
				 cursor->path);
	return 0;
}

int cursor_open(struct cursor *cursor, const char *path, const char *key, struct error *error)
{
	char chosen[PATH_MAX], lock[PATH_MAX + 8];
	int r = path ? 0 : default_path(key, chosen, sizeof(chosen), error);

	if (r < 0)
		return r;
	cursor->path = strdup(path ? path : chosen);
	if (!cursor->path)
		return -ENOMEM;
	snprintf(lock, sizeof(lock), "%s.lock", cursor->path);
	cursor->lock_fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (cursor->lock_fd < 0)
		return error_set(error, -EIO,
				 "cannot keep a cursor at %s: %m; give another with --cursor",
				 cursor->path);
	if (flock(cursor->lock_fd, LOCK_EX | LOCK_NB) < 0)
		return error_set(error, -EBUSY,
				 "another push is using the cursor %s; stop it first",
				 cursor->path);
	return load(cursor, error);
}

int cursor_save(const struct cursor *cursor, struct error *error)
{
	__cleanup(output_discard) struct output output = { 0 };
	json_auto_t *json = NULL;
	int r;

	if (!cursor->path)
		return 0;
	json = json_pack("{sI sI sI ss}", "since_ns", (json_int_t)cursor->since_ns, "sent_ns",
			 (json_int_t)cursor->sent_ns, "until_ns", (json_int_t)cursor->until_ns,
			 "unit", cursor->until_ns ? cursor->unit : "");
	r = json ? output_open(&output, cursor->path) : -ENOMEM;
	if (r == 0)
		r = json_dumpf(json, output.stream, 0) < 0 ? -EIO : output_commit(&output);
	return r < 0 ? error_set(error, -EIO, "cannot save the cursor %s: %s", cursor->path,
				 strerror(-r))
		     : 0;
}

void cursor_close(struct cursor *cursor)
{
	if (cursor->path)
		closep(&cursor->lock_fd);
	free(TAKE(cursor->path));
}
