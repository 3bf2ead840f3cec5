#include "daemon/flags.h"

#include <getopt.h>

#include "daemon/config/file.h"
#include "daemon/config/keys.h"
#include "lib/text.h"
#include "version.h"

static const struct {
	const char *flag, *value, *help;
} table[FLAG_COUNT] = {
	{ "--socket", "PATH", "listen here, not on /run/profd/profd.sock" },
	{ "--state-dir", "DIR", "keep history here, not in /var/lib/profd" },
	{ "--only-cgroup", "DIR", "observe only this cgroup v2 directory and below" },
	{ "--frequency", "HZ", "CPU samples a second on each CPU (99)" },
	{ "--event", "NAME", "cpu-clock (the default) or cycles" },
	{ "--interval", "DURATION", "how finely history is divided (10s)" },
	{ "--config", "FILE", "read this, not /etc/profd/profd.conf; flags win" },
	{ "--no-collect", "", "load no BPF; only serve the store" },
	{ "--check-config", "", "check the configuration and exit" },
	{ "--help", "", "show this" },
	{ "--version", "", "show the version" },
};

static void print_help(void)
{
	printf("Usage: profd [FLAG...]\n\n"
	       "Profiles this machine without pause and keeps the history; profctl asks about it.\n"
	       "Stops on SIGTERM, and reads its configuration again on SIGHUP.\n\n");
	for (size_t i = 0; i < FLAG_COUNT; i++)
		printf("  %s %-*s %s\n", table[i].flag, 20 - (int)strlen(table[i].flag),
		       table[i].value, table[i].help);
	printf("\nExamples:\n"
	       "  systemctl enable --now profd\n"
	       "  profd --check-config\n"
	       "  profd --no-collect --state-dir ./copied-store --socket /tmp/profd.sock\n");
}

static int unknown_flag(const char *word, struct error *error)
{
	struct nearest nearest = { .typed = word };

	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		nearest_offer(&nearest, table[i].flag);
	if (nearest.best)
		return error_set(error, -EINVAL, "unknown flag '%s'; did you mean %s?", word,
				 nearest.best);
	return error_set(error, -EINVAL, "unknown flag '%s'; see profd --help", word);
}

static int apply(const struct flags *flags, struct config *config, struct error *error)
{
	for (size_t i = 0; i < FLAG_CONFIG; i++) {
		const struct key *key = NULL;

		if (flags->value[i] &&
		    (key_find(MAIN_SECTION, table[i].flag + 2, &key, error) < 0 ||
		     key_set(key, config, flags->value[i], error) < 0))
			return error_set(error, -EINVAL, "%s: %s", table[i].flag, error->message);
	}
	config->no_collect = flags->value[FLAG_NO_COLLECT];
	return 0;
}

int flags_parse(int argc, char **argv, struct flags *flags, struct error *error)
{
	struct option options[FLAG_COUNT + 1] = { 0 };
	struct config trial = { 0 };
	int found;

	for (int i = 0; i < FLAG_COUNT; i++)
		options[i] = (struct option){ table[i].flag + 2, table[i].value[0] != 0, NULL, i };
	opterr = 0;
	while ((found = getopt_long(argc, argv, ":h", options, NULL)) >= 0) {
		if (found == ':')
			return error_set(error, -EINVAL, "%s needs a value; see profd --help",
					 argv[optind - 1]);
		if (found == '?')
			return unknown_flag(optopt > ' ' ? (char[]){ '-', (char)optopt, 0 }
							 : argv[optind - 1],
					    error);
		flags->value[found == 'h' ? FLAG_HELP : found] = optarg ?: "";
	}
	if (flags->value[FLAG_HELP])
		print_help();
	else if (flags->value[FLAG_VERSION])
		puts("profd " PROFD_VERSION);
	else if (optind < argc)
		return error_set(
			error, -EINVAL,
			"unexpected '%s'; profd takes only flags, and questions go to profctl",
			argv[optind]);
	else
		return apply(flags, &trial, error);
	return 1;
}

int flags_load_config(const struct flags *flags, struct config *config, struct error *error)
{
	/* A store that is only being read does not depend on this machine's settings. */
	const char *usual = flags->value[FLAG_NO_COLLECT] ? "/dev/null" : "/etc/profd/profd.conf";
	const char *named = flags->value[FLAG_CONFIG];
	int r = config_load(named ?: usual, named && flags->value[FLAG_CHECK_CONFIG], config,
			    error);

	return r < 0 ? r : apply(flags, config, error);
}
