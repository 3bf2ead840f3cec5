/* profctl explain: who suffered in an incident or a window, why, and the evidence. */
#include "cli/cmdline/cli.h"
#include "cli/latency/chain.h"
#include "cli/web/saved.h"
#include "lib/text.h"
#include "lib/timestamp.h"

#define DEFAULT_FINDINGS 3
#define INDENT 11 /* After "Ruled out: ". */
#define LINES_OF_A_STACK 2

static int64_t time_of(const json_t *object, const char *key)
{
	return time_from_rfc3339(json_text(object, key));
}

static struct figure clock_of(int64_t ns)
{
	return format_time_as(ns, "%H:%M:%S");
}

static void show_paragraph(struct page *page, const char *title, enum style style, const char *text)
{
	page_line(page, STYLE_BOLD, "%-*s", INDENT, title);
	page_wrap(page, style, text, INDENT, page_text_width(page));
}

static void show_sentences(struct page *page, const char *title, const json_t *sentences)
{
	const json_t *sentence;
	size_t i;

	json_array_foreach(sentences, i, sentence)
		show_paragraph(page, i ? "" : title, STYLE_PLAIN,
			       json_string_value(sentence) ?: "");
}

static void show_harm(struct page *page, const json_t *finding)
{
	const char *id = json_text(finding, "id"), *state = json_text(finding, "state");
	int64_t since_ns = time_of(finding, "since"), until_ns = time_of(finding, "until");
	bool ongoing = json_flag(finding, "ongoing");

	page_line(page, STYLE_BOLD, "%s", clock_of(since_ns).text);
	if (json_flag(finding, "momentary")) {
		page_append(page, STYLE_DIM, "  %s", json_text(finding, "kind"));
	} else {
		page_append(page, STYLE_BOLD, " to %s", ongoing ? "now" : clock_of(until_ns).text);
		page_append(page, STYLE_DIM, "  %s%s, %s",
			    format_duration((uint64_t)MAX(until_ns - since_ns, 0)).text,
			    ongoing ? " so far" : "", json_text(finding, "kind"));
	}
	if (*id)
		page_append(page, STYLE_DIM, ", %s%sincident %s",
			    streq(state, "raised") ? "" : state, streq(state, "raised") ? "" : " ",
			    id);
	page_mark_row(page, finding);
	page_line(page, STYLE_PLAIN, "%s", "");
	page_wrap(page, STYLE_HOT, json_text(finding, "summary"), 0, page_text_width(page));
}

static void show_causes(struct page *page, const json_t *finding)
{
	const char *confidence = json_text(finding, "confidence");
	struct sentence sure;
	const json_t *cause;
	size_t i;

	snprintf(sure.text, sizeof(sure.text), "%s: %s.",
		 streq(confidence, "high")     ? "Sure"
		 : streq(confidence, "medium") ? "Likely"
					       : "Not sure, the evidence is thin",
		 json_text(finding, "confidence_reason"));
	json_array_foreach(json_object_get(finding, "causes"), i, cause) {
		__cleanup(chain_free) struct chain chain = chain_of(page, cause, 0, SIZE_MAX);

		show_paragraph(page, i ? "Also:" : "Cause:", i ? STYLE_PLAIN : STYLE_BOLD,
			       json_text(cause, "summary"));
		page_mark_row(page, cause);
		if (i)
			continue;
		if (chain.frames.count) {
			page_line(page, STYLE_PLAIN, "%*s", INDENT, "");
			page_chain(page, chain.frames.items, chain.frames.count, INDENT,
				   LINES_OF_A_STACK);
		}
		show_paragraph(page,
			       "How sure:", streq(confidence, "low") ? STYLE_WARM : STYLE_PLAIN,
			       sure.text);
	}
}

/* One line of bars, and under it the times at its ends. */
static void show_chart(struct page *page, const json_t *finding)
{
	static const char *const blocks[] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	static const char *const plain[] = { "_", ".", ":", "-", "=", "+", "*", "#" };
	const json_t *chart = json_object_get(finding, "chart"),
		     *values = json_object_get(chart, "values"), *value;
	int64_t since_ns = time_of(chart, "since"), step_ns = json_i64(chart, "step_ns");
	size_t count = json_array_size(values), i;
	double peak = 0;

	json_array_foreach(values, i, value)
		peak = MAX(peak, json_number_value(value));
	if (peak <= 0)
		return;
	page_blank(page);
	page_line(page, STYLE_DIM, "%*s%s, up to %s", INDENT, "", json_text(chart, "title"),
		  json_text(chart, "peak"));
	page_line(page, STYLE_DIM, "%*s ", INDENT - 1, clock_of(since_ns).text);
	json_array_foreach(values, i, value) {
		int64_t middle_ns = since_ns + (int64_t)i * step_ns + step_ns / 2;
		bool inside = middle_ns >= time_of(finding, "since") &&
			      middle_ns < time_of(finding, "until");
		size_t height = (size_t)(CLAMP(json_number_value(value) / peak, 0, 1) * 7 + 0.5);

		page_append(page, inside ? STYLE_HOT : STYLE_PLAIN, "%s",
			    json_is_null(value) ? " " : (page->unicode ? blocks : plain)[height]);
	}
	page_append(page, STYLE_DIM, " %s", clock_of(since_ns + (int64_t)count * step_ns).text);
}

static void show_finding(struct page *page, const json_t *finding)
{
	const json_t *command;
	size_t i;

	page_blank(page);
	show_harm(page, finding);
	show_causes(page, finding);
	show_sentences(page, "Changed:", json_object_get(finding, "changes"));
	show_chart(page, finding);
	page_blank(page);
	show_sentences(page, "Evidence:", json_object_get(finding, "evidence"));
	show_sentences(page, "Ruled out:", json_object_get(finding, "ruled_out"));
	/* A command is not wrapped, so that it can be copied. */
	json_array_foreach(json_object_get(finding, "next"), i, command) {
		page_line(page, STYLE_BOLD, "%-*s", INDENT, i ? "" : "Next:");
		page_append(page, STYLE_PLAIN, "%s", json_string_value(command) ?: "");
	}
}

/* The daemon does not know that it was reached through --file. */
static void aim_commands_at(const char *file, const json_t *findings)
{
	const char *quote = file[strcspn(file, " \t\"$&()*;<>?[\\`|!#~{")] ? "'" : "";
	const json_t *finding;
	json_t *command;
	size_t i, j;

	if (strchr(file, '\'') || !text_is_clean(file, strlen(file)))
		file = "FILE";
	json_array_foreach(findings, i, finding)
		json_array_foreach(json_object_get(finding, "next"), j, command)
			json_array_set_new(json_object_get(finding, "next"), j,
					   json_sprintf("%s --file %s%s%s",
							json_string_value(command) ?: "", quote,
							file, quote));
}

static int ask(struct cli *cli, json_t **ret, struct error *error)
{
	const char *id = cli->operands[0];
	int r = cli_query(cli, "io.profd.incidents.Explain",
			  json_pack("{so*}", "id", id ? json_clean_string(id) : NULL), ret, error);

	if (r >= 0 && cli_value(cli, "file"))
		aim_commands_at(cli_value(cli, "file"), json_object_get(*ret, "findings"));
	return r;
}

static int view_explain(struct cli *cli, struct page *page, struct error *error)
{
	int r = ask(cli, &page->json, error);
	const json_t *findings = json_object_get(page->json, "findings"), *finding;
	size_t i;

	if (r < 0 || !page_header(page, "Explanation"))
		return r;
	json_array_foreach(findings, i, finding)
		show_finding(page, finding);
	page_note_limit(page, json_array_size(findings), json_u64(page->json, "finding_count"));
	if (!json_array_size(findings)) {
		page_blank(page);
		page_line(page, STYLE_GOOD, "%s", json_text(page->json, "verdict"));
		show_sentences(page, "Checked:", json_object_get(page->json, "ruled_out"));
	}
	return 0;
}

/* The page has the first finding with the minutes before it, and everybody, since the cause may be
 * anyone. */
static int write_page(struct cli *cli, const char *path, struct error *error)
{
	json_auto_t *reply = NULL;
	int r = ask(cli, &reply, error);
	const json_t *first = json_array_get(json_object_get(reply, "findings"), 0);
	const char *id = json_text(first, "id");
	char opening[64];

	if (r < 0)
		return r;
	snprintf(opening, sizeof(opening), "tab=Explain%s%.16s", *id ? "&incident=" : "", id);
	return saved_page_write(cli, *id ? json_object_get(first, "window") : cli->query,
				(const char *[]){ "explain", *id ? id : NULL, NULL }, opening, path,
				error);
}

static int run_explain(struct cli *cli, struct error *error)
{
	const char *path = cli_value(cli, "output");

	if (cli->operands[0] && (cli_value(cli, "since") || cli_value(cli, "until")))
		return error_set(error, -EINVAL, "give an incident's id or a window, not both");
	if (path && cli->json)
		return error_set(error, -EINVAL,
				 "-o writes a page; for JSON, redirect the output of --json");
	return path ? write_page(cli, path, error) : cli_show(cli, error);
}

const struct command explain_command = {
	.name = "explain",
	.summary = "Say who suffered, why, and on what evidence",
	.usage = "[ID]",
	.help = "Explains an incident that 'profctl incidents' lists, or any window, whether or not one was "
		"raised in it. With neither, it takes the latest incident of the last day, or else the last five "
		"minutes. Filters choose who suffered; the cause may be anyone.\n\n"
		"It names the cause down to the process and the function, and says how sure it is, what changed "
		"just before, what it ruled out, and which commands dig further.",
	.examples = "profctl explain\n"
		    "# Why was this service slow last night?\n"
		    "profctl explain --unit api --since 03:10 --until 03:15\n"
		    "# A page for the ticket\n"
		    "profctl explain 35d8a2 -o incident.html",
	.options =
		(const struct option_spec[]){
			{ "output", 'o', "FILE",
			  .help = "write a web page, with the finding first and every view behind it" },
			{ 0 },
		},
	.groups = OPTIONS_WINDOW | OPTIONS_WHO | OPTIONS_JSON | OPTIONS_FILE | OPTIONS_LIMIT,
	.default_limit = DEFAULT_FINDINGS,
	.max_operands = 1,
	.view = view_explain,
	.run = run_explain,
};
