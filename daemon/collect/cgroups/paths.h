/* What a cgroup's path alone tells: its systemd unit, and the container that it belongs to. */
#pragma once

#include "daemon/model/container.h"
#include "lib/util.h"

/* The unit's name, as a piece of `path`. NULL if there is none. */
const char *cgroup_path_unit(const char *path, size_t *ret_length);

/* False if the cgroup is in no container. Of nested ones this finds the outermost. */
bool cgroup_path_container(const char *path, struct container_ref *ret);
