/* profctl dump: a window's stacks, in a format for another tool or for a person. */
#include "cli/cmdline/cli.h"
#include "cli/export/export.h"
#include "cli/export/html.h"
#include "cli/export/pprof.h"
#include "cli/export/svg.h"

struct dump {
	struct cli *cli;
	const struct format *format;
	struct profile profile;
	struct report report; /* For html, in place of the profile. */
	size_t faint;
};

struct format {
	const char *name;
	const char *extensions[4];
	struct profile_request request;
	bool binary, whole_report;
	int (*write)(struct dump *dump, FILE *stream);
};

static int write_folded(struct dump *dump, FILE *stream)
{
	return folded_write(&dump->profile, stream, &dump->faint);
}

static int write_json(struct dump *dump, FILE *stream)
{
	return json_profile_write(&dump->profile, stream);
}

static int write_pprof(struct dump *dump, FILE *stream)
{
	return pprof_write(&dump->profile, 0, stream);
}

static int write_speedscope(struct dump *dump, FILE *stream)
{
	return speedscope_write(&dump->profile, stream);
}

static int write_svg(struct dump *dump, FILE *stream)
{
	return svg_write(&dump->profile, stream);
}

static int write_html(struct dump *dump, FILE *stream)
{
	return html_write(&dump->report, stream);
}

/* The first is the default, and the first whose extension fits is implied. */
static const struct format formats[] = {
	{ .name = "folded", .request.labels = STACKS_LABELS, .write = write_folded },
	{ .name = "speedscope",
	  .extensions = { ".speedscope.json", ".speedscope" },
	  .request.labels = STACKS_LABELS,
	  .write = write_speedscope },
	{ .name = "json",
	  .extensions = { ".json" },
	  .request.labels = EXPORT_LABELS,
	  .write = write_json },
	{ .name = "pprof",
	  .extensions = { ".pb.gz", ".pprof", ".pprof.gz", ".pb" },
	  .request = { .labels = EXPORT_LABELS, .offsets = true },
	  .binary = true,
	  .write = write_pprof },
	{ .name = "svg",
	  .extensions = { ".svg" },
	  .request.labels = STACKS_LABELS,
	  .write = write_svg },
	{ .name = "html",
	  .extensions = { ".html", ".htm" },
	  .whole_report = true,
	  .write = write_html },
};

static bool implies(const char *path, const struct format *format)
{
	for (size_t i = 0; i < ARRAY_SIZE(format->extensions) && format->extensions[i]; i++) {
		size_t length = strlen(path), tail = strlen(format->extensions[i]);

		if (length >= tail && strcasecmp(path + length - tail, format->extensions[i]) == 0)
			return true;
	}
	return false;
}

static const struct format *pick_format(const char *name, const char *path)
{
	for (const struct format *format = formats; format < formats + ARRAY_SIZE(formats);
	     format++)
		if (name ? streq(name, format->name) : path && implies(path, format))
			return format;
	return formats;
}

static int fetch(struct dump *dump, struct error *error)
{
	struct profile_request request = dump->format->request;

	if (dump->format->whole_report)
		return report_fetch(dump->cli->client, dump->cli->query, &dump->report, error);
	request.query = dump->cli->query;
	return profile_fetch(dump->cli->client, &request, &dump->profile, error);
}

static int write_format(void *data, FILE *stream)
{
	struct dump *dump = data;

	return dump->format->write(dump, stream);
}

static int print_notes(const struct dump *dump)
{
	int r = export_print_notes(dump->profile.header
					   ?: dump->report.profiles[dump->report.first].header);

	if (dump->faint)
		fprintf(stderr,
			"Note: stacks that weigh less than 1 (%s of them) are counted with their neighbours; the other formats keep them apart.\n",
			format_count(dump->faint).text);
	return r;
}

static int write_dump(struct dump *dump, const char *path, struct error *error)
{
	int r = fetch(dump, error);

	if (r == 0)
		r = export_to(path, write_format, dump, error);
	return r < 0 ? r : print_notes(dump);
}

static int run_dump(struct cli *cli, struct error *error)
{
	const char *name = cli_value(cli, "format"), *path = cli_value(cli, "output");
	struct dump dump = { .cli = cli };
	int r;

	if (path && streq(path, "-"))
		path = NULL;
	if (cli->json && name && !streq(name, "json"))
		return error_set(error, -EINVAL, "--json contradicts --format %s; give only one",
				 name);
	dump.format = pick_format(cli->json ? "json" : name, path);
	if (dump.format->binary && !path && isatty(STDOUT_FILENO))
		return error_set(error, -EINVAL, "%s is not text; save it with -o FILE, or pipe it",
				 name);
	r = write_dump(&dump, path, error);
	profile_free(&dump.profile);
	report_free(&dump.report);
	return r;
}

static const struct option_spec dump_options[] = {
	{ .name = "format",
	  .value = "FORMAT",
	  .help = "folded, json, pprof, speedscope, svg or html (default: folded, or what the file's name implies)",
	  .choices = "folded json pprof speedscope svg html" },
	{ .name = "output",
	  .letter = 'o',
	  .value = "FILE",
	  .help = "write this file, whole or not at all" },
	{ 0 },
};

const struct command dump_command = {
	.name = "dump",
	.summary = "Export stacks: folded, JSON, pprof, speedscope, a flame graph or a web page",
	.help = "Writes the stacks of a window to standard output, or to a file whose name implies the format: .json, .pb.gz or .pprof, .speedscope.json, .svg, .html. Losses and notices go to standard error.\n\n"
		"A folded line is \"comm;outermost;...;innermost WEIGHT\", and kernel frames end in _[k]. The weight is samples at the configured frequency for cpu, and microseconds for waits and locks.\n\n"
		"The html page needs no network. It holds every signal, a timeline, and the watched calls with the reasons for their time.",
	.examples = "profctl dump --since 10m\n"
		    "# A page to attach to a ticket\n"
		    "profctl dump -S 03:00 -U 03:30 -o incident.html\n"
		    "# What one service waited for, as a flame graph\n"
		    "profctl dump --signal waits -u postgresql -o waits.svg\n"
		    "profctl dump -o cpu.pb.gz",
	.options = dump_options,
	.groups = OPTIONS_QUERY | OPTIONS_SIGNAL,
	.run = run_dump,
};
