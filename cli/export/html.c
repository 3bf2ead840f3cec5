/* Writes the page: its style and its scripts, and for a saved one its data. */
#include "cli/export/report.h"

EMBED(html_body, "cli/web/report/body.html");
EMBED(style_page, "cli/web/report/style.css");
EMBED(style_views, "cli/web/report/views.css");
EMBED(script_search, "cli/web/search.js");
EMBED(script_data, "cli/web/report/data.js");
EMBED(script_format, "cli/web/report/format.js");
EMBED(script_dom, "cli/web/report/dom.js");
EMBED(script_state, "cli/web/report/state.js");
EMBED(script_window, "cli/web/report/window.js");
EMBED(script_command, "cli/web/report/command.js");
EMBED(script_panel, "cli/web/report/panel.js");
EMBED(script_source, "cli/web/report/source.js");
EMBED(script_model, "cli/web/report/model.js");
EMBED(script_compare, "cli/web/report/compare.js");
EMBED(script_histogram, "cli/web/report/histogram.js");
EMBED(script_charts, "cli/web/report/charts.js");
EMBED(script_saved, "cli/web/report/saved.js");
EMBED(script_requests, "cli/web/report/requests.js");
EMBED(script_live, "cli/web/report/live.js");
EMBED(script_links, "cli/web/report/links.js");
EMBED(script_flame, "cli/web/report/flame.js");
EMBED(script_table, "cli/web/report/table.js");
EMBED(script_timeline, "cli/web/report/timeline.js");
EMBED(script_answer, "cli/web/report/answer.js");
EMBED(script_latency, "cli/web/report/latency.js");
EMBED(script_summaries, "cli/web/report/summaries.js");
EMBED(script_profile, "cli/web/report/profile.js");
EMBED(script_incidents, "cli/web/report/incidents.js");
EMBED(script_overview, "cli/web/report/overview.js");
EMBED(script_machine, "cli/web/report/machine.js");
EMBED(script_tabs, "cli/web/report/tabs.js");
EMBED(script_toolbar, "cli/web/report/toolbar.js");
EMBED(script_app, "cli/web/report/app.js");

static const char *const scripts[] = {
	script_search,	 script_data,	   script_format,    script_dom,     script_state,
	script_window,	 script_command,   script_panel,     script_source,  script_model,
	script_compare,	 script_histogram, script_charts,    script_saved,   script_requests,
	script_live,	 script_links,	   script_flame,     script_table,   script_timeline,
	script_answer,	 script_latency,   script_summaries, script_profile, script_incidents,
	script_overview, script_machine,   script_tabs,	     script_toolbar, script_app,
};

#define HEAD                                                                                       \
	"<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"                  \
	"<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"               \
	"<link rel=\"icon\" href=\"data:,\">\n"

void html_write_style(FILE *stream)
{
	fputs(style_page, stream);
	fputs(style_views, stream);
}

void html_write_script(FILE *stream)
{
	for (size_t i = 0; i < ARRAY_SIZE(scripts); i++)
		fputs(scripts[i], stream);
}

void html_write_live(FILE *stream)
{
	fprintf(stream,
		HEAD "<title>profd</title>\n<link rel=\"stylesheet\" href=\"/page.css\">\n"
		     "</head>\n<body>\n%s<script src=\"/page.js\"></script>\n</body>\n</html>\n",
		html_body);
}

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

	fputs(HEAD
	      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
	      "style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:\">\n<title>",
	      stream);
	export_markup(stream, report->title.text, strlen(report->title.text));
	fprintf(stream, ", %s</title>\n<style>\n", report->window.text);
	html_write_style(stream);
	fprintf(stream, "</style>\n</head>\n<body>\n%s", html_body);
	fputs("<script id=\"data\" type=\"application/json\">", stream);
	if (json_dump_callback(report->data, write_escaped, stream, JSON_COMPACT) < 0)
		return -ENOMEM;
	fputs("</script>\n<script>\n", stream);
	html_write_script(stream);
	fputs("</script>\n</body>\n</html>\n", stream);
	return 0;
}
