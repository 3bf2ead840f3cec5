/* profd's command line. */
#pragma once

#include "daemon/config/config.h"

enum flag {
	FLAG_SOCKET,
	FLAG_STATE_DIR,
	FLAG_ONLY_CGROUP,
	FLAG_FREQUENCY,
	FLAG_EVENT,
	FLAG_INTERVAL,
	FLAG_CONFIG, /* Those before this one set the key of the same name. */
	FLAG_NO_COLLECT,
	FLAG_CHECK_CONFIG,
	FLAG_HELP,
	FLAG_VERSION,
	FLAG_COUNT
};

struct flags {
	const char *value[FLAG_COUNT]; /* NULL if it was not given; "" if it takes no value. */
};

/* Returns 1 if it has printed the help or the version, and there is nothing more to do. */
int flags_parse(int argc, char **argv, struct flags *flags, struct error *error);
/* Reads the configuration file, and lets the flags override it. */
int flags_load_config(const struct flags *flags, struct config *config, struct error *error);
