/* profctl browse. On a terminal, profctl with no command runs it too. */
#include "cli/tui/browser.h"

const struct command browse_command = {
	.name = "browse",
	.summary = "Explore the profile in the terminal, live or at any past time",
	.help = "Opens on the incidents of the last day, if there were any, or else on the flat profile of the last five minutes, and keeps it up to date. 'profctl' alone on a terminal does the same, and so does 'top --live'.\n\n"
		"k shows only the kernel and u only user code, Enter shows callers and callees, a annotates and / searches. Left and Right move the window along the timeline, and + and - change its width. Tab switches to waits, locks, latency and the other views. ? lists every key, and q quits.",
	.examples = "profctl\n"
		    "# Last night's incident, for one service\n"
		    "profctl browse --since 03:10 --until 03:15 --unit postgresql\n"
		    "profctl --file incident.profd",
	.groups = (OPTIONS_QUERY & ~OPTIONS_JSON) | OPTIONS_SIGNAL,
	.run = browser_run,
};
