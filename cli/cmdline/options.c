/* The options that several commands share, and how to find the ones that a command takes. */
#include "cli/cmdline/options.h"

#include "lib/signals.h"

#define CONTEXTS "user kernel softirq hardirq"

static const struct option_spec window_options[] = {
	{ "since", 'S', "TIME",
	  .help = "the start: 10m, 03:15, yesterday, \"2 hours ago\"... (default: 5m)" },
	{ "until", 'U', "TIME", .help = "the end (default: now)" },
	{ 0 },
};

static char signal_choices[SIGNAL_COUNT * 16], signal_help[SIGNAL_COUNT * 16 + 32];

__attribute__((constructor)) static void list_signals(void)
{
	char *end = signal_choices;

	for (size_t i = 0; i < SIGNAL_COUNT; i++)
		end = stpcpy(stpcpy(end, i ? " " : ""), signals[i].name);
	snprintf(signal_help, sizeof(signal_help), "the kind of profile, one of: %s",
		 signal_choices);
}

static const struct option_spec signal_options[] = {
	{ "signal", 0, "SIGNAL", .help = signal_help, .choices = signal_choices },
	{ "all", 0, NULL, .help = "include the waits of idle threads" },
	{ 0 },
};

static const struct option_spec who_options[] = {
	{ "pid", 'p', "PID,...", .help = "only these processes", .list = true },
	{ "under", 0, "PID", .help = "only this process and all its descendants" },
	{ "tid", 0, "TID,...", .help = "only these threads", .list = true },
	{ "comm", 0, "GLOB", .help = "only processes with this name" },
	{ "thread", 0, "GLOB", .help = "only threads with this name" },
	{ "uid", 0, "USER", .help = "only this user, by number or name" },
	{ "cgroup", 0, "PATH", .help = "only this cgroup and those below it" },
	{ "unit", 'u', "GLOB", .help = "only this systemd unit; .service is implied" },
	{ "container", 0, "NAME", .help = "only this container" },
	{ "context", 0, "CONTEXT", .help = "only this context: user, kernel, softirq or hardirq",
	  .choices = CONTEXTS },
	{ "cpu", 0, "LIST", .help = "only interrupt work on these CPUs, such as 0,4-7",
	  .list = true },
	{ "run", 0, "ID", .help = "only this run of 'profctl run'" },
	{ "during", 0, "CALL", .help = "only samples taken inside this watched call" },
	{ "label", 0, "KEY=GLOB",
	  .help = "only where this label, such as command or cause, matches" },
	{ "native", 0, NULL,
	  .help = "keep a language runtime's own frames, such as its interpreter's" },
	{ "no-inline", 0, NULL, .help = "do not show inlined functions as frames of their own" },
	{ 0 },
};

static const struct option_spec code_options[] = {
	{ "kernel", 'k', NULL, .help = "only samples taken in the kernel" },
	{ "user", 0, NULL, .help = "only samples taken in user code" },
	{ "dso", 0, "GLOB", .help = "only samples taken in this program, library or module" },
	{ "slower-than", 0, "DURATION",
	  .help = "only samples taken inside watched calls that took longer than this" },
	{ 0 },
};

static const struct option_spec baseline_options[] = {
	{ "shift", 0, "DURATION", .help = "the same window this much earlier, such as 1d" },
	{ "base-since", 0, "TIME", .help = "the start of the baseline" },
	{ "base-until", 0, "TIME", .help = "the end of the baseline" },
	{ "base-pid", 0, "PID,...", .help = "the baseline's --pid", .list = true },
	{ "base-under", 0, "PID", .help = "the baseline's --under" },
	{ "base-tid", 0, "TID,...", .help = "the baseline's --tid", .list = true },
	{ "base-comm", 0, "GLOB", .help = "the baseline's --comm" },
	{ "base-thread", 0, "GLOB", .help = "the baseline's --thread" },
	{ "base-uid", 0, "USER", .help = "the baseline's --uid" },
	{ "base-cgroup", 0, "PATH", .help = "the baseline's --cgroup" },
	{ "base-unit", 0, "GLOB", .help = "the baseline's --unit" },
	{ "base-container", 0, "NAME", .help = "the baseline's --container" },
	{ "base-context", 0, "CONTEXT", .help = "the baseline's --context", .choices = CONTEXTS },
	{ "base-cpu", 0, "LIST", .help = "the baseline's --cpu", .list = true },
	{ "base-run", 0, "ID", .help = "the baseline's --run" },
	{ "base-during", 0, "CALL", .help = "the baseline's --during" },
	{ "base-label", 0, "KEY=GLOB", .help = "the baseline's --label" },
	{ "base-dso", 0, "GLOB", .help = "the baseline's --dso" },
	{ 0 },
};

static const struct option_spec json_options[] = {
	{ "json", 0, NULL, .help = "print one JSON object" },
	{ 0 },
};

static const struct option_spec limit_options[] = {
	{ "limit", 'n', "N", .help = "show at most N rows; 0 for all" },
	{ 0 },
};

static const struct option_spec file_options[] = {
	{ "file", 0, "FILE", .help = "read a snapshot instead of asking the daemon" },
	{ 0 },
};

static const struct option_spec always_options[] = {
	{ "socket", 0, "PATH",
	  .help = "the daemon's socket (default: $PROFD_SOCKET, or /run/profd/profd.sock)" },
	{ "help", 'h', NULL, .help = "show this help" },
	{ 0 },
};

const struct option_group option_groups[] = {
	{ OPTIONS_WINDOW, "Window", window_options },
	{ OPTIONS_BASELINE, "Baseline", baseline_options },
	{ OPTIONS_SIGNAL, "Filters", signal_options },
	{ OPTIONS_CODE, "Filters", code_options },
	{ OPTIONS_WHO, "Filters", who_options },
	{ OPTIONS_LIMIT, "General", limit_options },
	{ OPTIONS_JSON, "General", json_options },
	{ OPTIONS_FILE, "General", file_options },
	{ OPTIONS_ALWAYS, "General", always_options },
	{ 0 },
};

const struct option_spec *options_find(const struct option_spec *table, const char *name)
{
	for (; table && table->name; table++)
		if (streq(table->name, name))
			return table;
	return NULL;
}

const struct option_spec *grammar_next(const struct grammar *grammar,
				       const struct option_spec *after)
{
	bool passed = !after;

	for (const struct option_spec *spec = grammar->own; spec && spec->name; spec++) {
		if (passed)
			return spec;
		passed = spec == after;
	}
	for (const struct option_group *group = option_groups; group->bit; group++) {
		if (!(grammar->groups & group->bit))
			continue;
		for (const struct option_spec *spec = group->options; spec->name; spec++) {
			if (passed && !options_find(grammar->own, spec->name))
				return spec;
			passed |= spec == after;
		}
	}
	return NULL;
}

const struct option_spec *grammar_find(const struct grammar *grammar, const char *word)
{
	size_t length = strcspn(word, "=");
	const struct option_spec *spec = NULL;

	while ((spec = grammar_next(grammar, spec))) {
		if (word[1] != '-' ? spec->letter == word[1]
				   : strlen(spec->name) == length - 2 &&
					     strncmp(spec->name, word + 2, length - 2) == 0)
			break;
	}
	return spec;
}
