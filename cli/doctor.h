/* What profd needs of a machine, checked without the daemon's help and without changing anything.
 */
#pragma once

#include "cli/client/client.h"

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

void doctor_report(struct doctor *doctor, const char *check, enum level level, const char *remedy,
		   const char *format, ...) PRINTF(5, 6);
void doctor_check_machine(struct doctor *doctor);
