/* Finds what went wrong in a window for which no incident was raised. */
#pragma once

#include "daemon/incidents/detector.h"
#include "daemon/query/explain/incidents.h"

struct window_check {
	struct incidents found;
	size_t services;     /* That had any activity in the window. */
	uint64_t history_ns; /* That there was to compare with, in the window and before it. */
	/* What the record has. Release 0.1.0 kept no processes, events or file systems. */
	bool has_waits, has_processes, has_machine;
};

/*
 * First the detector goes over the window. If that finds nothing, the window as a whole is compared
 * with the time before it, which needs less history and lets shorter harm count.
 */
int check_window(struct query *query, const struct detector_options *options,
		 struct window_check *ret, struct error *error);
