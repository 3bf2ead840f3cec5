/* Structured entries, for a daemon whose standard error is the journal. */
#pragma once

#include "lib/util.h"

bool stderr_is_journal(void);

struct journal_field {
	const char *name, *value; /* A field with an empty value is left out. */
};

/* Sends one entry of clean texts. False if standard error is not the journal, or that failed. */
bool journal_send(int priority, const char *message, const struct journal_field *fields,
		  size_t count);
