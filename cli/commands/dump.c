/* profctl dump: a window's stacks, in a format for another tool or for a person. */
#include "cli/cmdline/cli.h"
#include "cli/export/otlp.h"
#include "cli/export/svg.h"
#include "cli/web/saved.h"

/* The labels that json, pprof and otlp keep. */
#define EXPORT_LABELS (ALL_LABELS & ~LABEL_BIT(LABEL_DURING_BUCKETS))

/* The first is the default, and the first whose extension fits is implied. */
static const struct format {
	const char *name;
	int (*write)(struct profile *profile, FILE *stream); /* NULL for the HTML report. */
	label_mask labels;
	const char *extensions[4];
} formats[] = {
	{ "folded", folded_write, STACKS_LABELS, { NULL } },
	{ "speedscope", speedscope_write, STACKS_LABELS, { ".speedscope.json", ".speedscope" } },
	{ "json", json_profile_write, EXPORT_LABELS, { ".json" } },
	{ "otlp", otlp_write, EXPORT_LABELS, { ".otlp", ".otlp.pb" } },
	{ "pprof", pprof_write, EXPORT_LABELS, { ".pb.gz", ".pprof", ".pprof.gz", ".pb" } },
	{ "svg", svg_write, STACKS_LABELS, { ".svg" } },
	{ "html", NULL, 0, { ".html", ".htm" } },
};

struct dump {
	const struct format *format;
	struct profile profile;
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

static bool is_binary(const struct format *format)
{
	return format->write == pprof_write || format->write == otlp_write;
}

static int write_profile(void *data, FILE *stream)
{
	struct dump *dump = data;

	return dump->format->write(&dump->profile, stream);
}

static int dump_profile(struct cli *cli, const struct format *format, const char *path,
			struct error *error)
{
	const struct profile_request request = { cli->query, format->labels,
						 .offsets = is_binary(format) ||
							    format->write == speedscope_write,
						 .inlined = true };
	struct dump dump = { .format = format };
	int r = profile_fetch(cli->client, &request, &dump.profile, error);

	if (r == 0)
		r = export_to(path, write_profile, &dump, error);
	if (r == 0)
		r = export_print_notes(dump.profile.header);
	profile_free(&dump.profile);
	return r;
}

static int run_dump(struct cli *cli, struct error *error)
{
	const char *name = cli_value(cli, "format"), *path = cli_value(cli, "output");
	const struct format *format = pick_format(cli->json ? "json" : name, path);

	if (cli->json && name && !streq(name, "json"))
		return error_set(error, -EINVAL, "--json contradicts --format %s; give only one",
				 name);
	if (is_binary(format) && (!path || streq(path, "-")) && isatty(STDOUT_FILENO))
		return error_set(error, -EINVAL, "%s is not text; save it with -o FILE, or pipe it",
				 format->name);
	return format->write ? dump_profile(cli, format, path, error)
			     : saved_page_write(cli, cli->query, NULL, NULL, path, error);
}

static const struct option_spec dump_options[] = {
	{ "format", 0, "FORMAT",
	  .help = "folded, json, pprof, otlp, speedscope, svg or html (default: what the file's name implies, or folded)",
	  .choices = "folded json pprof otlp speedscope svg html" },
	{ "output", 'o', "FILE", .help = "write this file, atomically" },
	{ 0 },
};

const struct command dump_command = {
	.name = "dump",
	.summary = "Export stacks as folded text, JSON, pprof, OTLP, speedscope, SVG or HTML",
	.help = "Writes the stacks of a window to standard output, or to a file whose name implies the format: .json, .pb.gz or .pprof, .otlp, .speedscope.json, .svg, .html. Notes, such as on lost samples, go to standard error.\n\n"
		"A folded line is \"comm;outermost;...;innermost WEIGHT\", and kernel frames end in _[k] and inlined ones in _[i]. The weight of CPU time is samples at the configured frequency, and that of other time is microseconds. A signal that is not time keeps its own unit.\n\n"
		"The HTML report is one file that needs no network. It is the page of 'profctl web', with the data of one window.",
	.examples = "profctl dump --since 10m\n"
		    "# A report to attach to a ticket\n"
		    "profctl dump -S 03:00 -U 03:30 -o incident.html\n"
		    "# What one service waited for, as a flame graph\n"
		    "profctl dump --signal waits -u postgresql -o waits.svg\n"
		    "profctl dump -o cpu.pb.gz",
	.options = dump_options,
	.groups = OPTIONS_QUERY | OPTIONS_SIGNAL,
	.run = run_dump,
};
