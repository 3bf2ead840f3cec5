/* profctl doctor: what the machine lacks, and what to do about it. */
#include "cli/doctor.h"

#include "cli/cmdline/cli.h"
#include "cli/client/deadline.h"

#define PATIENCE_NS (15 * NS_PER_SEC)
#define GOOD_SHARE 0.9

static void check_socket(struct doctor *doctor)
{
	int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
	const char *path = client_socket(doctor->client);
	struct error error = { 0 };
	char *remedy;
	int r;

	client_on_wait(doctor->client, past_deadline, &deadline_ns);
	r = client_call(doctor->client, "io.profd.daemon.Status", NULL, &doctor->status, &error);
	client_on_wait(doctor->client, NULL, NULL);
	if (r == 0) {
		doctor_report(doctor, "socket", LEVEL_OK, NULL, "profd %s answers on %s",
			      json_text(doctor->status, "version"), path);
		return;
	}
	if (r == -ETIMEDOUT)
		error_format(&error, "the daemon on %s does not answer; see 'journalctl -u profd'",
			     path);
	remedy = strstr(error.message, "; "); /* Every message is a cause, then a remedy. */
	if (remedy)
		*remedy = '\0';
	doctor_report(doctor, "socket", LEVEL_PROBLEM,
		      remedy ? remedy + 2 : "see 'journalctl -u profd'", "%s",
		      error_text(&error, r));
}

static void check_names(struct doctor *doctor)
{
	json_t *counts = json_object_get(json_object_get(doctor->status, "tallies"), "names"),
	       *count;
	const char *cause;
	double total = 0, share;

	json_object_foreach(counts, cause, count)
		total += json_number_value(count);
	if (total == 0)
		return;
	share = json_double(counts, "named") / total;
	doctor_report(doctor, "symbols", share < GOOD_SHARE ? LEVEL_NOTE : LEVEL_OK,
		      share < GOOD_SHARE
			      ? "'profctl symbols' lists the files, and what would name each"
			      : NULL,
		      "%.1f%% of samples have names", 100 * share);
}

static void check_daemon(struct doctor *doctor)
{
	const json_t *status = doctor->status;
	json_t *collector;
	size_t i;

	check_names(doctor);
	json_array_foreach(json_object_get(status, "collectors"), i, collector)
		if (streq(json_text(collector, "state"), "failed"))
			doctor_report(doctor, "daemon", LEVEL_WARNING,
				      "mend that, then restart profd", "%s did not start: %s",
				      json_text(collector, "name"),
				      json_text(collector, "summary"));
	if (*json_text(status, "write_error"))
		doctor_report(doctor, "daemon", LEVEL_PROBLEM,
			      "make room on that disk, or lower the key store",
			      "it cannot write history: %s", json_text(status, "write_error"));
	if (json_array_size(json_object_get(json_object_get(status, "governor"), "slowed")))
		doctor_report(
			doctor, "daemon", LEVEL_NOTE,
			"remove the probe that 'profctl status' names, or raise the key budget",
			"the governor is holding it back");
}

static void describe(struct page *page, const json_t *findings)
{
	struct table *table = page_table(page);
	json_t *finding;
	size_t i;

	for (i = 0; i < 3; i++)
		table_column(table, "", COLUMN_LEFT);
	json_array_foreach(findings, i, finding) {
		const char *level = json_text(finding, "level");

		table_row(table, finding);
		table_cell(table,
			   streq(level, "ok")	     ? STYLE_GOOD
			   : streq(level, "problem") ? STYLE_HOT
						     : STYLE_WARM,
			   "%s", level);
		table_field(table, "check");
		table_field(table, "finding");
		if (!json_object_get(finding, "remedy"))
			continue;
		table_row(table, NULL);
		table_cell(table, STYLE_PLAIN, "%s", "");
		table_cell(table, STYLE_PLAIN, "%s", "");
		table_cell(table, STYLE_BOLD, "Remedy: %s", json_text(finding, "remedy"));
	}
}

static int run_doctor(struct cli *cli, struct error *error)
{
	__cleanup(page_free) struct page page = page_for(stdout);
	struct doctor doctor = { .client = cli->client, .findings = json_array() };
	int r;

	check_socket(&doctor);
	doctor_check_machine(&doctor);
	check_daemon(&doctor);
	json_decref(doctor.status);
	describe(&page, doctor.findings);
	page.json = json_pack("{sb so}", "ok", doctor.worst < LEVEL_PROBLEM, "findings",
			      doctor.findings);
	r = doctor.failed || !page.json ? -ENOMEM : cli_print(cli, &page, error);
	return r < 0 ? r : doctor.worst == LEVEL_PROBLEM;
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "Check what this machine lacks, and say how to mend it",
	.help = "Checks the socket, the kernel, BTF, privileges, lockdown, the PMU, tracefs, cgroups and symbols. It needs no daemon and no privilege. It exits with 1 if it finds a problem, which is something that stops profd from working; a warning or a note does not.",
	.examples = "profctl doctor",
	.groups = OPTIONS_JSON,
	.run = run_doctor,
};
