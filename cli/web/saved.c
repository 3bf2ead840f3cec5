#include "cli/web/saved.h"

#include "cli/web/answer.h"

#define MOST_INCIDENTS 10

/* What each view asks before the user has chosen anything. */
static const char *const usual_commands[][3] = {
	{ "incidents" }, { "events" },	 { "ps" },    { "memory" },	     { "machine" },
	{ "cgroups" },	 { "blockers" }, { "waits" }, { "locks", "--user" },
};

/* Only root may read the kernel's log, and the page is made to be passed on. */
static void forget_kernel_log(json_t *answer)
{
	json_t *row;
	size_t i;

	json_array_clear(json_object_get(answer, "lines"));
	json_array_foreach(json_object_get(json_object_get(answer, "json"), "rows"), i, row)
		json_object_del(row, "log");
}

/* A command that is refused must not cost the other views, so its reason is saved in its place. */
static int add_answer(const struct cli *cli, const struct report *report, const char *const *words,
		      json_t *answers, struct error *error)
{
	json_auto_t *list = json_array();
	__autofree char *key = NULL;
	struct error refusal = { 0 };
	json_t *answer = NULL;
	int r;

	for (const char *const *word = words; *word; word++)
		if (json_push(list, json_clean_string(*word)) < 0)
			return -ENOMEM;
	key = json_dumps(list, JSON_COMPACT);
	if (!key || json_object_get(answers, key))
		return key ? 0 : -ENOMEM;
	r = answer_command(cli, report->query, words, &answer, &refusal);
	if (r == -ENOMEM || r == -ENOTCONN || r == -ECANCELED) {
		*error = refusal;
		return r;
	}
	if (r < 0)
		answer = json_pack("{so}", "refused", json_clean_string(error_text(&refusal, r)));
	if (streq(words[0], "events"))
		forget_kernel_log(answer);
	return json_put(answers, key, answer);
}

static int explain_incidents(const struct cli *cli, const struct report *report, json_t *answers,
			     struct error *error)
{
	const json_t *list = json_object_get(json_object_get(answers, "[\"incidents\"]"), "json");
	const json_t *rows = json_object_get(list, "rows");
	int r = 0;

	for (size_t i = 0; r == 0 && i < MIN(json_array_size(rows), MOST_INCIDENTS); i++) {
		const char *id = json_text(json_array_get(rows, i), "id");

		r = add_answer(cli, report, (const char *[]){ "explain", id, NULL }, answers,
			       error);
	}
	return r;
}

int saved_page_fetch(const struct cli *cli, const json_t *query, const char *const *view_words,
		     const char *opening, struct report *ret, struct error *error)
{
	json_auto_t *answers = json_object();
	int r = report_fetch(cli->client, query, ret, error);

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(usual_commands); i++)
		r = add_answer(cli, ret, usual_commands[i], answers, error);
	if (r == 0 && view_words && view_words[0])
		r = add_answer(cli, ret, view_words, answers, error);
	if (r == 0)
		r = explain_incidents(cli, ret, answers, error);
	if (r == 0 &&
	    json_object_update_new(ret->data, json_pack("{sO so}", "answers", answers, "opening",
							json_clean_string(opening ?: ""))) < 0)
		return -ENOMEM;
	return r;
}

int saved_page_write(const struct cli *cli, const json_t *query, const char *const *view_words,
		     const char *opening, const char *path, struct error *error)
{
	__cleanup(report_free) struct report report = { 0 };
	int r = saved_page_fetch(cli, query, view_words, opening, &report, error);

	if (r == 0)
		r = export_to(path, html_write, &report, error);
	return r < 0 ? r : export_print_notes(report.header);
}
