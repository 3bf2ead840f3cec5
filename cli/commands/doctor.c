/* profctl doctor: what the machine lacks, and what to do about it. It changes nothing. */
#include <glob.h>
#include <mntent.h>
#include <sys/utsname.h>

#include "cli/client/deadline.h"
#include "cli/cmdline/cli.h"
#include "cli/render/runtimes.h"
#include "lib/file.h"
#include "lib/host.h"

#define TIMEOUT_NS (15 * NS_PER_SEC)
#define GOOD_SHARE 0.9

enum level {
	LEVEL_OK,
	LEVEL_NOTE,    /* An optional feature is missing. */
	LEVEL_WARNING, /* profd works, with less than it should. */
	LEVEL_PROBLEM, /* profd does not work. */
};

struct doctor {
	struct client *client;
	json_t *status;	  /* The daemon's, once it has answered. */
	json_t *findings; /* Each has check, level, finding and, unless all is well, remedy. */
	enum level worst;
	bool failed;
};

PRINTF(5, 6)
static void report(struct doctor *doctor, const char *check, enum level level, const char *remedy,
		   const char *format, ...)
{
	static const char *const levels[] = { "ok", "note", "warning", "problem" };
	va_list arguments;
	char text[640];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	doctor->worst = MAX(doctor->worst, level);
	doctor->failed |=
		json_push(doctor->findings,
			  json_pack("{ss ss so ss*}", "check", check, "level", levels[level],
				    "finding", json_clean_string(text), "remedy", remedy)) < 0;
}

static bool is_mounted(const char *type)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const struct mntent *mount = NULL;

	while (mounts && (mount = getmntent(mounts)) && !streq(mount->mnt_type, type))
		continue;
	if (mounts)
		endmntent(mounts);
	return mount;
}

static bool has_file_system(const char *type)
{
	__autofree char *text = NULL;
	char line[32];

	snprintf(line, sizeof(line), "\t%s\n", type);
	return file_read("/proc/filesystems", MIB, &text, NULL) == 0 && strstr(text, line);
}

static bool exists(const char *pattern)
{
	glob_t found;
	bool any = glob(pattern, GLOB_NOSORT | GLOB_BRACE, NULL, &found) == 0;

	globfree(&found);
	return any;
}

static void check_kernel(struct doctor *doctor)
{
	const char *upgrade = "boot Linux " HOST_ADVISED_KERNEL " or later";
	const struct kernel_features kernel = host_kernel_features();
	struct utsname names = { 0 };

	uname(&names);
	if (kernel.missing_helper)
		report(doctor, "kernel", LEVEL_PROBLEM, upgrade, "Linux %s lacks the BPF helper %s",
		       names.release, kernel.missing_helper);
	else if (kernel.has_btf && !kernel.has_maple_tree)
		report(doctor, "kernel", LEVEL_WARNING, upgrade,
		       "Linux %s keeps no maple tree of mappings, so stacks have only kernel frames",
		       names.release);
	else
		report(doctor, "kernel", LEVEL_OK, NULL, "Linux %s on %s", names.release,
		       names.machine);
	if (streq(names.machine, "aarch64"))
		report(doctor, "kernel", LEVEL_NOTE, "use 64-bit programs, and Java 17 or 21",
		       "on arm64, the stack of a 32-bit program has only its innermost frame, and other versions of Java have only native frames");
	if (kernel.has_btf)
		report(doctor, "BTF", LEVEL_OK, NULL, "at " HOST_BTF);
	else
		report(doctor, "BTF", LEVEL_PROBLEM,
		       "mount /sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y",
		       "there is no " HOST_BTF);
}

/* With a daemon running, the privileges of this process do not matter. */
static void check_privileges(struct doctor *doctor)
{
	if (json_flag(doctor->status, "collecting"))
		report(doctor, "privileges", LEVEL_OK, NULL,
		       "the daemon has what it needs to load BPF");
	else if (host_in_pid_namespace())
		report(doctor, "privileges", LEVEL_PROBLEM,
		       "run profd on the host, or in a container with the host's pid namespace",
		       "this process is in a pid namespace other than the host's");
	else if (host_may_load_bpf())
		report(doctor, "privileges", LEVEL_OK, NULL,
		       "profd could load BPF if started from here");
	else
		report(doctor, "privileges", geteuid() ? LEVEL_NOTE : LEVEL_PROBLEM,
		       geteuid() ? "start profd as root or through systemd"
				 : "give this container CAP_SYS_ADMIN, or run profd on the host",
		       "this user cannot load BPF");
}

static void check_lockdown(struct doctor *doctor)
{
	enum lockdown lockdown = host_lockdown();

	if (lockdown == LOCKDOWN_CONFIDENTIALITY)
		report(doctor, "lockdown", LEVEL_PROBLEM, "boot with lockdown=integrity",
		       "confidentiality, which forbids BPF to read kernel memory");
	else if (lockdown == LOCKDOWN_UNKNOWN)
		report(doctor, "lockdown", LEVEL_OK, NULL,
		       "not reported; securityfs may not be mounted");
	else
		report(doctor, "lockdown", LEVEL_OK, NULL,
		       lockdown == LOCKDOWN_NONE ? "none"
						 : "integrity, which allows all that profd does");
}

static void check_sources(struct doctor *doctor)
{
	if (exists("/sys/bus/event_source/devices/{cpu,*/cpus}"))
		report(doctor, "PMU", LEVEL_OK, NULL,
		       "present, so hardware events such as cycles can be used");
	else
		report(doctor, "PMU", LEVEL_NOTE,
		       "the default, cpu-clock, needs none; for hardware events, have the hypervisor expose the PMU",
		       "there are no hardware counters");
	if (!has_file_system("tracefs"))
		report(doctor, "tracefs", LEVEL_WARNING, "boot a kernel built with CONFIG_FTRACE=y",
		       "the kernel has no tracefs, so no tracepoint can be watched");
	else
		report(doctor, "tracefs", LEVEL_OK, NULL,
		       is_mounted("tracefs") ? "mounted"
					     : "not mounted, so profd uses a private mount");
	if (!is_mounted("cgroup2"))
		report(doctor, "cgroups", LEVEL_WARNING,
		       "boot with systemd.unified_cgroup_hierarchy=1",
		       "cgroup v2 is not mounted, so samples have no cgroup, unit or container");
	else if (is_mounted("cgroup"))
		report(doctor, "cgroups", LEVEL_NOTE,
		       "boot with systemd.unified_cgroup_hierarchy=1",
		       "v1 holds some controllers, so memory and throttling may be missing");
	else
		report(doctor, "cgroups", LEVEL_OK, NULL, "v2");
}

static void check_kernel_symbols(struct doctor *doctor)
{
	char restriction[8] = "";

	file_read_line("/proc/sys/kernel/kptr_restrict", restriction, sizeof(restriction));
	if (access("/proc/kallsyms", F_OK) < 0)
		report(doctor, "symbols", LEVEL_WARNING,
		       "boot a kernel built with CONFIG_KALLSYMS=y",
		       "there is no /proc/kallsyms, so kernel frames have no names");
	else if (streq(restriction, "2"))
		report(doctor, "symbols", LEVEL_WARNING, "sysctl kernel.kptr_restrict=1",
		       "kptr_restrict is 2, so kernel frames have no names");
	else
		report(doctor, "symbols", LEVEL_OK, NULL, "root can read the kernel's symbols");
}

static void check_socket(struct doctor *doctor)
{
	int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + TIMEOUT_NS;
	const char *path = client_socket(doctor->client);
	struct error error = { 0 };
	char *remedy;
	int r;

	client_on_wait(doctor->client, past_deadline, &deadline_ns);
	r = client_call(doctor->client, "io.profd.daemon.Status", NULL, &doctor->status, &error);
	client_on_wait(doctor->client, NULL, NULL);
	if (r == 0) {
		report(doctor, "socket", LEVEL_OK, NULL, "profd %s answers on %s",
		       json_text(doctor->status, "version"), path);
		return;
	}
	if (r == -ETIMEDOUT)
		error_format(&error, "the daemon on %s does not answer; see 'journalctl -u profd'",
			     path);
	remedy = strstr(error.message, "; "); /* Every message is a cause, then a remedy. */
	if (remedy)
		*remedy = '\0';
	report(doctor, "socket", LEVEL_PROBLEM, remedy ? remedy + 2 : "see 'journalctl -u profd'",
	       "%s", error_text(&error, r));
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
	report(doctor, "symbols", share < GOOD_SHARE ? LEVEL_NOTE : LEVEL_OK,
	       share < GOOD_SHARE
		       ? "'profctl symbols' lists the files that lack symbols, and how to get them"
		       : NULL,
	       "%.1f%% of samples have names", 100 * share);
}

static void check_runtimes(struct doctor *doctor)
{
	const json_t *counts = json_object_get(json_object_get(doctor->status, "tallies"),
					       "languages"),
		     *runtime;
	uint64_t unnamed = json_u64(counts, "unnamed"), total = unnamed + json_u64(counts, "named");
	bool many = percent_of(unnamed, total) > 100 * (1 - GOOD_SHARE);
	size_t i;

	json_array_foreach(status_runtimes(doctor->status), i, runtime)
		report(doctor, "runtimes", runtime_is_read(runtime) ? LEVEL_OK : LEVEL_WARNING,
		       runtime_is_read(runtime)
			       ? NULL
			       : "upgrade profd, or have the runtime write a perf map",
		       "%s", describe_runtime(runtime).text);
	if (total)
		report(doctor, "runtimes", many ? LEVEL_NOTE : LEVEL_OK,
		       many ? "such a function was freed, or its process ended, before it could be named; 'profctl callers \"[unnamed function]\"' shows where"
			    : NULL,
		       "%.1f%% of their samples have an [unnamed function]",
		       percent_of(unnamed, total));
}

static void check_memory_samples(struct doctor *doctor)
{
	const json_t *tallies =
		json_object_get(json_object_get(doctor->status, "tallies"), "memory");

	if (json_u64(tallies, "unchecked_exits"))
		report(doctor, "memory", LEVEL_NOTE,
		       "use a kernel with kprobes, or Linux 6.16 or later",
		       "%s processes could not be checked as they ended, so 'profctl memory' may overstate what they held",
		       format_count(json_u64(tallies, "unchecked_exits")).text);
	if (json_u64(tallies, "forgotten"))
		report(doctor, "memory", LEVEL_NOTE, "raise 'memory' in profd.conf",
		       "%s sampled pages are no longer followed, so 'profctl memory' will miss their release",
		       format_count(json_u64(tallies, "forgotten")).text);
}

static void check_daemon(struct doctor *doctor)
{
	const json_t *status = doctor->status;
	json_t *collector;
	size_t i;

	check_names(doctor);
	check_runtimes(doctor);
	check_memory_samples(doctor);
	json_array_foreach(json_object_get(status, "collectors"), i, collector)
		if (streq(json_text(collector, "state"), "failed"))
			report(doctor, "daemon", LEVEL_WARNING, "fix that, then restart profd",
			       "%s did not start: %s", json_text(collector, "name"),
			       json_text(collector, "summary"));
		else if (*json_text(collector, "problem"))
			report(doctor, "daemon", LEVEL_WARNING, json_text(collector, "remedy"),
			       "%s", json_text(collector, "problem"));
	if (json_u64(json_object_get(status, "incidents"), "unfollowed"))
		report(doctor, "daemon", LEVEL_NOTE, "raise 'memory' in profd.conf",
		       "there are more services than it has room to follow, so it may miss their incidents");
	if (*json_text(status, "write_error"))
		report(doctor, "daemon", LEVEL_PROBLEM,
		       "free some space on that disk, or lower 'store' in profd.conf",
		       "it cannot write history: %s", json_text(status, "write_error"));
	if (json_array_size(json_object_get(json_object_get(status, "governor"), "slowed")))
		report(doctor, "daemon", LEVEL_NOTE,
		       "remove the probe that 'profctl status' names, or raise 'budget' in profd.conf",
		       "it is over its CPU budget, so it collects less than configured");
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
	check_kernel(&doctor);
	check_privileges(&doctor);
	check_lockdown(&doctor);
	check_sources(&doctor);
	check_kernel_symbols(&doctor);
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
	.summary = "Check what this machine lacks, and say how to fix it",
	.help = "Checks the socket, the kernel, BTF, privileges, lockdown, the PMU, tracefs, cgroups, symbols and the language runtimes that the daemon has met. It needs no daemon and no privilege. It exits with 1 if it finds a problem, which is something that stops profd from working; a warning or a note does not.",
	.examples = "profctl doctor",
	.groups = OPTIONS_JSON,
	.run = run_doctor,
};
