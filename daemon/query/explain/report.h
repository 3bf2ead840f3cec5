/* The query that the daemon asks itself when an incident opens or ends. */
#pragma once

#include "daemon/incidents/monitor.h"
#include "daemon/recent/recent.h"

/* The `report` of `struct monitor_hooks`. If the cause cannot be looked for, it is left empty. */
void report_incident(const struct config *config, struct store *store, struct recent *recent,
		     const struct symptom_rows *symptoms, bool explain,
		     const atomic_bool *cancelled, struct incident_report *ret);
