/* Keeps a container's name, and decides when to look for it again. */
#include "daemon/collect/cgroups/containers.h"

#include <stdatomic.h>

#include "daemon/collect/cgroups/paths.h"

#define SHORT_ID_LENGTH 12

struct container {
	struct container_lookup lookup; /* First, so that it leads back to the container. */
	atomic_uint references;
	char short_id[SHORT_ID_LENGTH + 1];
	int64_t first_seen_ns, next_try_ns;
	atomic_bool busy;
	struct container *pod; /* Its name serves while a container in it has none. */
	char *_Atomic name;    /* Set once, by the thread that looks. */
};

static void on_name(struct container_lookup *lookup, const char *name)
{
	struct container *container = (struct container *)lookup;

	if (name)
		container->name = strdup(name);
	container->busy = false;
	container_release(container);
}

static struct container *container_new(const struct container_ref *ref)
{
	struct container *container = malloc(sizeof(*container));

	if (!container)
		return NULL;
	*container = (struct container){ .references = 1,
					 .lookup = { *ref, on_name },
					 .first_seen_ns = clock_ns(CLOCK_MONOTONIC) };
	memcpy(container->short_id, ref->id[0] ? ref->id : ref->pod, SHORT_ID_LENGTH);
	if (ref->runtime == RUNTIME_NAMED)
		container->name = strdup(ref->id);
	return container;
}

struct container *container_of_cgroup(const char *path, struct container *parents)
{
	struct container *container;
	struct container_ref ref;

	if (!cgroup_path_container(path, &ref))
		return NULL;
	if (parents && memcmp(&parents->lookup.ref, &ref, sizeof(ref)) == 0) {
		parents->references++;
		return parents;
	}
	container = container_new(&ref);
	if (container && ref.runtime == RUNTIME_KUBERNETES && ref.id[0] && ref.pod[0]) {
		memset(ref.id, 0, sizeof(ref.id));
		container->pod = container_new(&ref);
	}
	return container;
}

void container_release(struct container *container)
{
	if (!container || --container->references)
		return;
	container_release(container->pod);
	free(container->name);
	free(container);
}

void container_look_up(struct container *container, const struct collect_hooks *hooks)
{
	int64_t now = clock_ns(CLOCK_MONOTONIC);

	if (!container || container->name || container->busy || now < container->next_try_ns)
		return;
	/* Each wait is half the container's age, so one that has no name costs next to nothing. */
	container->next_try_ns = now + (now - container->first_seen_ns) / 2;
	container_look_up(container->pod, hooks);
	container->busy = true;
	container->references++;
	if (!hooks->name_container(hooks->data, &container->lookup))
		on_name(&container->lookup, NULL);
}

const char *container_name(const struct container *container)
{
	const char *name = container->name;

	if (!name && container->pod)
		name = container->pod->name;
	return name ? name : container->short_id;
}
