/* A container, shared by its cgroups, whose name is looked up in the background. */
#pragma once

#include "daemon/collect/collector.h"

struct container;

/* The container of a cgroup: `parents` again if it is the same one, or a new one, or NULL. */
struct container *container_of_cgroup(const char *path, struct container *parents);
/* Accepts NULL. */
void container_release(struct container *container);

/*
 * Accepts NULL. Starts to look for the name, unless it is known or was looked for lately: a runtime
 * may write it after it makes the cgroup.
 */
void container_look_up(struct container *container, const struct collect_hooks *hooks);
/* The name, or else the short id that the runtime's own tools accept. */
const char *container_name(const struct container *container);
