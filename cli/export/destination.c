/* Sends an export to standard output, or to a file that appears whole or not at all. */
#include <signal.h>

#include "cli/export/export.h"
#include "lib/file.h"

static int write_stream(export_fn write, void *data, FILE *stream)
{
	int r;

	errno = 0;
	r = write(data, stream);
	if (r == 0 && (fflush(stream) != 0 || ferror(stream)))
		return errno ? -errno : -EIO;
	return r;
}

/* While the temporary file exists, a signal that would end the program waits until it has gone. */
static int write_file(export_fn write, void *data, const char *path)
{
	struct output output = { 0 };
	sigset_t fatal, before;
	int r;

	sigemptyset(&fatal);
	sigaddset(&fatal, SIGINT);
	sigaddset(&fatal, SIGTERM);
	sigaddset(&fatal, SIGHUP);
	sigaddset(&fatal, SIGQUIT);
	signal(SIGXFSZ, SIG_IGN);
	r = output_open(&output, path);
	sigprocmask(SIG_BLOCK, output.temporary ? &fatal : NULL, &before);
	if (r == 0)
		r = write_stream(write, data, output.stream);
	if (r == 0)
		r = output_commit(&output);
	output_discard(&output);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return r;
}

int export_to(const char *path, export_fn write, void *data, struct error *error)
{
	bool to_file = path && !streq(path, "-");
	int r = to_file ? write_file(write, data, path) : write_stream(write, data, stdout);

	if (r < 0)
		return error_set(error, r == -EINVAL ? -EIO : r, "cannot write %s: %s",
				 to_file ? path : "the output", strerror(-r));
	return 0;
}
