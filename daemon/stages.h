/* Makes the stages, and wires each to the next and the few requests that go back. */
#pragma once

#include "daemon/model/resting.h"
#include "daemon/server/server.h"

struct stages {
	struct config config; /* As it was at start-up. */
	struct listener listener;
	struct services services;
	struct resting_sites resting;
	struct server *server;
	uint64_t charged_cpu_ns; /* What the governor has been told of. */
};

/* On failure too, stages_stop() must follow. */
int stages_start(struct stages *stages, const struct config *config, sd_event *event,
		 struct error *error);
void stages_reconfigure(struct stages *stages, const struct config *config);
/* Stores the open interval, and frees everything. */
void stages_stop(struct stages *stages);
