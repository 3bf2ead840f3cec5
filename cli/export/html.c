/* Writes the HTML report: its style, its data and its scripts. */
#include "cli/export/report.h"

EMBED(html_body, "cli/web/report/body.html");
EMBED(html_style, "cli/web/report/style.css");
EMBED(script_search, "cli/web/search.js");
EMBED(script_data, "cli/web/report/data.js");
EMBED(script_format, "cli/web/report/format.js");
EMBED(script_dom, "cli/web/report/dom.js");
EMBED(script_state, "cli/web/report/state.js");
EMBED(script_model, "cli/web/report/model.js");
EMBED(script_flame, "cli/web/report/flame.js");
EMBED(script_table, "cli/web/report/table.js");
EMBED(script_timeline, "cli/web/report/timeline.js");
EMBED(script_histogram, "cli/web/report/histogram.js");
EMBED(script_latency, "cli/web/report/latency.js");
EMBED(script_profile, "cli/web/report/profile.js");
EMBED(script_app, "cli/web/report/app.js");

static const char *const scripts[] = {
	script_search,	script_data,	script_format, script_dom,	script_state,
	script_model,	script_flame,	script_table,  script_timeline, script_histogram,
	script_latency, script_profile, script_app,
};

/* "<" occurs only inside strings, where it could end the script element. */
static int write_escaped(const char *text, size_t size, void *stream)
{
	for (size_t i = 0; i < size; i++) {
		if (text[i] == '<')
			fputs("\\u003c", stream);
		else
			putc_unlocked(text[i], stream);
	}
	return 0;
}

int html_write(void *data, FILE *stream)
{
	const struct report *report = data;

	fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
	      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
	      "style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:\">\n"
	      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
	      "<link rel=\"icon\" href=\"data:,\">\n<title>",
	      stream);
	export_markup(stream, report->title.text, strlen(report->title.text));
	fprintf(stream, ", %s</title>\n<style>\n%s</style>\n</head>\n<body>\n%s",
		report->window.text, html_style, html_body);
	fputs("<script id=\"data\" type=\"application/json\">", stream);
	if (json_dump_callback(report->data, write_escaped, stream, JSON_COMPACT) < 0)
		return -ENOMEM;
	fputs("</script>\n<script>\n", stream);
	for (size_t i = 0; i < ARRAY_SIZE(scripts); i++)
		fputs(scripts[i], stream);
	fputs("</script>\n</body>\n</html>\n", stream);
	return 0;
}
