/* What a cgroup's path tells of a container. The symbols stage finds the name that goes with it. */
#pragma once

#include <stdint.h>

enum runtime {
	RUNTIME_DOCKER,
	RUNTIME_PODMAN,
	RUNTIME_KUBERNETES, /* A pod, or a container in one, whatever runs it. */
	RUNTIME_NAMED,	    /* LXC, systemd-nspawn and ctr, whose `id` is the name. */
};

#define CONTAINER_ID_LENGTH 64
#define CONTAINER_NAME_SIZE 256
#define POD_UID_LENGTH 36

/* Zero past the end of each string, so that two compare with memcmp(). */
struct container_ref {
	enum runtime runtime;
	uint32_t uid;			  /* Of the user whose slice holds it; else 0. */
	char id[CONTAINER_ID_LENGTH + 4]; /* Empty for a pod's own cgroup. */
	char pod[POD_UID_LENGTH + 4];
};

/* A request for a name. Whoever takes it calls `done` once, from any thread. */
struct container_lookup {
	struct container_ref ref;
	/* "web" for Docker and Podman, "namespace/pod/container" for Kubernetes, or NULL. */
	void (*done)(struct container_lookup *lookup, const char *name);
};
