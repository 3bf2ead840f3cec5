/* Reads the conventions by which systemd and the container runtimes name their cgroups. */
#include "daemon/collect/cgroups/paths.h"

#include <limits.h>

#define HEX "0123456789abcdef"

struct component {
	const char *start;
	size_t length;
	char text[NAME_MAX + 1]; /* Empty if it is too long to be anyone's convention. */
};

/* Start with `start` at the path, and the rest zero. */
static bool next_component(struct component *part)
{
	part->start += part->length;
	part->start += strspn(part->start, "/");
	part->length = strcspn(part->start, "/");
	snprintf(part->text, sizeof(part->text), "%.*s",
		 part->length < sizeof(part->text) ? (int)part->length : 0, part->start);
	return part->length > 0;
}

static bool runs_processes(const char *name)
{
	static const char *const suffixes[] = { ".service", ".scope", ".socket", ".mount",
						".swap" };

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
		if (has_suffix(name, suffixes[i]))
			return true;
	return false;
}

const char *cgroup_path_unit(const char *path, size_t *ret_length)
{
	struct component part = { .start = path };
	const char *unit = NULL;

	while (next_component(&part)) {
		bool final = runs_processes(part.text);
		/* systemd's escape for a name that the kernel might use. */
		size_t escape = part.text[0] == '_';

		if (!final && !has_suffix(part.text, ".slice"))
			continue;
		unit = part.start + escape;
		*ret_length = part.length - escape;
		/* Cgroups below a unit belong to that unit, except below a user's manager. */
		if (final && !skip_prefix(part.text, "user@"))
			break;
	}
	return unit;
}

/* Matches PREFIX, a container id, and perhaps ".scope". */
static bool take_id(const char *name, const char *prefix, struct container_ref *ref)
{
	const char *id = skip_prefix(name, prefix);

	if (!id || strspn(id, HEX) != CONTAINER_ID_LENGTH)
		return false;
	if (id[CONTAINER_ID_LENGTH] && !streq(id + CONTAINER_ID_LENGTH, ".scope"))
		return false;
	memcpy(ref->id, id, CONTAINER_ID_LENGTH);
	return true;
}

/* "podUID", or under systemd "kubepods-burstable-podUID.slice" with underscores for dashes. */
static bool take_pod(const char *name, struct container_ref *ref)
{
	const char *last = has_suffix(name, ".slice") ? strrchr(name, '-') : NULL;
	const char *uid = skip_prefix(last ? last + 1 : name, "pod");
	size_t length = uid ? strspn(uid, HEX "-_") : 0;

	/* A static pod has a hash of 32 digits. */
	if (length != POD_UID_LENGTH && length != 32)
		return false;
	memset(ref->pod, 0, sizeof(ref->pod));
	for (size_t i = 0; i < length; i++)
		ref->pod[i] = (char)(uid[i] == '_' ? '-' : uid[i]);
	return true;
}

/* Matches PREFIX, a name, SUFFIX. systemd spells a dash in the name "\x2d". */
static bool take_name(const char *name, const char *prefix, const char *suffix,
		      struct container_ref *ref)
{
	const char *from = skip_prefix(name, prefix), *end;

	if (!from || !has_suffix(from, suffix) || streq(from, suffix))
		return false;
	end = from + strlen(from) - strlen(suffix);
	for (size_t i = 0; from < end && i < CONTAINER_ID_LENGTH; i++) {
		bool dash = skip_prefix(from, "\\x2d");

		ref->id[i] = (char)(dash ? '-' : *from);
		from += dash ? 4 : 1;
	}
	return true;
}

static bool take_container(const char *name, struct container_ref *ref)
{
	if (take_id(name, "cri-containerd-", ref) || take_id(name, "crio-", ref))
		ref->runtime = RUNTIME_KUBERNETES;
	else if (take_id(name, "docker-", ref) || take_id(name, "nerdctl-", ref) ||
		 take_id(name, "", ref))
		ref->runtime = ref->pod[0] ? RUNTIME_KUBERNETES : RUNTIME_DOCKER;
	else if (take_id(name, "libpod-", ref) || take_id(name, "libpod-payload-", ref))
		ref->runtime = RUNTIME_PODMAN;
	else if (take_name(name, "lxc.payload.", "", ref) ||
		 take_name(name, "systemd-nspawn@", ".service", ref) ||
		 take_name(name, "machine-", ".scope", ref))
		ref->runtime = RUNTIME_NAMED;
	else
		return false;
	return true;
}

/* containerd makes systemd's "SLICE:PREFIX:ID" one folder when it does not use systemd itself. */
static bool take_pod_and_container(char *name, struct container_ref *ref)
{
	char *prefix = strstr(name, ":cri-containerd:");

	if (!prefix || !take_id(prefix, ":cri-containerd:", ref))
		return false;
	*prefix = '\0';
	take_pod(name, ref);
	ref->runtime = RUNTIME_KUBERNETES;
	return true;
}

/* containerd's ctr makes "/NAMESPACE/NAME", which can be told only in its usual namespace. */
static bool take_ctr_name(const char *path, struct container_ref *ref)
{
	struct component part = { .start = skip_prefix(path, "/default/") };

	if (!part.start || !next_component(&part) || !take_name(part.text, "", "", ref))
		return false;
	ref->runtime = RUNTIME_NAMED;
	return true;
}

bool cgroup_path_container(const char *path, struct container_ref *ret)
{
	struct component part = { .start = path };

	memset(ret, 0, sizeof(*ret));
	while (next_component(&part)) {
		const char *uid = skip_prefix(part.text, "user-");

		if (uid && !ret->uid && has_suffix(uid, ".slice"))
			ret->uid = (uint32_t)strtoul(uid, NULL, 10);
		else if (take_pod_and_container(part.text, ret))
			return true;
		else if (take_pod(part.text, ret))
			ret->runtime = RUNTIME_KUBERNETES;
		else if (take_container(part.text, ret))
			return true;
	}
	return ret->pod[0] || take_ctr_name(path, ret);
}
