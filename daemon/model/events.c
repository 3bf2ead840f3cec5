#include "daemon/model/events.h"

const char *const event_kind_names[EVENT_KIND_COUNT] = {
	[EVENT_MARK] = "mark",		 [EVENT_OOM_KILL] = "oom-kill",
	[EVENT_CRASH] = "crash",	 [EVENT_UNIT_START] = "unit-start",
	[EVENT_UNIT_STOP] = "unit-stop", [EVENT_RESTART_LOOP] = "restart-loop",
	[EVENT_NEW_BUILD] = "new-build", [EVENT_REBOOT] = "reboot",
	[EVENT_HUNG_TASK] = "hung-task", [EVENT_KERNEL_WARNING] = "kernel-warning",
};
