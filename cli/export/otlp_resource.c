#include "cli/export/otlp_resource.h"

#define CONTAINER_ID_DIGITS 64

/* Sets a resource's attribute to the first `length` bytes of a text, if there are any. */
static int set(json_t *attributes, const char *key, const char *text, size_t length)
{
	__autofree char *part = strndup(text, length);

	if (!part)
		return -ENOMEM;
	return *part ? json_put(attributes, key, json_clean_string(part)) : 0;
}

/* Container runtimes name a cgroup, and its unit if it has one, after the container's id. */
static const char *container_id_in(const char *text)
{
	for (size_t digits; *text; text += digits ?: 1) {
		digits = strspn(text, "0123456789abcdef");
		if (digits == CONTAINER_ID_DIGITS)
			return text;
	}
	return NULL;
}

static int describe_container(json_t *attributes, struct origin origin, const char *cgroup)
{
	/* The name of a container under Kubernetes has these parts, and that of a pod two. */
	static const char *const keys[] = { "k8s.namespace.name", "k8s.pod.name",
					    "k8s.container.name" };
	const char *name = origin.container;
	const char *id = container_id_in(cgroup) ?: container_id_in(origin.unit);
	int r = id ? set(attributes, "container.id", id, CONTAINER_ID_DIGITS) : 0;

	if (!strchr(name, '/'))
		return r | set(attributes, "container.name", name, SIZE_MAX);
	for (size_t i = 0, length; i < ARRAY_SIZE(keys); i++, name += length + !!name[length]) {
		length = strcspn(name, "/");
		r |= set(attributes, keys[i], name, length);
	}
	return r | set(attributes, "container.name", json_text(attributes, keys[2]), SIZE_MAX);
}

json_t *otlp_resource(const struct profile *profile, const struct sample *sample,
		      const char *service, const json_t *given)
{
	json_auto_t *attributes = json_pack("{ss}", "os.type", "linux");
	const struct origin origin = origin_of(profile, sample);
	__autofree char *own_service = origin_service(origin);
	const json_t *item;
	size_t i;
	int r = own_service ? set(attributes, "service.name", service ?: own_service, SIZE_MAX)
			    : -ENOMEM;

	r |= set(attributes, "host.name", json_text(profile->header, "host"), SIZE_MAX);
	r |= set(attributes, "profd.unit", origin.unit, SIZE_MAX);
	if (*origin.container)
		r |= describe_container(attributes, origin,
					dict_label(profile->dict, sample->labels, LABEL_CGROUP));
	json_array_foreach(given, i, item) {
		const char *text = json_string_value(item), *value = strchr(text, '=');
		__autofree char *key = value ? strndup(text, (size_t)(value - text)) : NULL;

		r |= key ? set(attributes, key, value + 1, SIZE_MAX) : -ENOMEM;
	}
	return r < 0 ? NULL : TAKE(attributes);
}
