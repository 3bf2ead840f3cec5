/* The table of configuration keys, and the reading and writing of their values. */
#pragma once

#include "daemon/config/config.h"

#define MAIN_SECTION "profd"

enum key_type {
	KEY_BOOL,
	KEY_NUMBER,
	KEY_RATE, /* A number that may end in "Hz". */
	KEY_PERCENT,
	KEY_DURATION,
	KEY_SIZE,
	KEY_CHOICE,
	KEY_TEXT,
	KEY_PATH,
	KEY_LIST, /* Each line adds to it. */
};

struct key {
	const char *section, *name;
	size_t offset, size;
	enum key_type type;
	bool fixed; /* Only a restart changes it. */
	uint64_t least, most;
	const char *choices[3];
	const char *words; /* All that a list may hold, between spaces. NULL: any. */
};

/* Ignores letter case, and takes '-' or ' ' for '_'. */
int key_find(const char *section, const char *name, const struct key **ret, struct error *error);
/* The message does not name the key. */
int key_set(const struct key *key, struct config *config, const char *value, struct error *error);

/*
 * Puts back the running values of keys that only a restart can change, and names in `names`
 * those that differed. False if none did.
 */
bool config_keep_fixed(const struct config *running, struct config *fresh, char *names,
		       size_t size);
/* Writes a configuration as a file that means the same. */
void config_print(const struct config *config, FILE *stream);
