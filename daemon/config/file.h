/* Reads the configuration file. inih parses it, from lines tidied of what editors leave in them. */
#pragma once

#include "daemon/config/config.h"

/* `path` may be missing unless `must_exist`. On failure the configuration is of no use. */
int config_load(const char *path, bool must_exist, struct config *config, struct error *error);
