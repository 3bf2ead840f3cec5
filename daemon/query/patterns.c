/* What a pattern means for each kind of name. */
#include "daemon/query/patterns.h"

#include <fnmatch.h>

#include "include/bpf/common.h"
#include "lib/text.h"

size_t label_part_length(const char *text)
{
	return (size_t)(strchrnul(text, LABEL_SEPARATOR) - text);
}

const char *label_skip_parts(const char *text, int parts)
{
	for (; parts > 0 && *text; parts--) {
		text += label_part_length(text);
		text += *text != '\0';
	}
	return text;
}

bool glob_matches(const char *pattern, const char *text)
{
	if (streq(pattern, text))
		return true;
	if (pattern[0] == '[' && streq(pattern + 1 + strcspn(pattern + 1, "]"), "]"))
		return false;
	return fnmatch(pattern, text, FNM_NOESCAPE) == 0;
}

bool piece_matches(const char *pattern, const char *text, size_t length)
{
	char piece[512];

	snprintf(piece, sizeof(piece), "%.*s", (int)length, text);
	return glob_matches(pattern, piece);
}

bool object_matches(const struct dict *dict, uint32_t object, const char *pattern)
{
	const struct object *it = dict_object(dict, object);
	const char *name = dict_string(dict, it->name);

	if (glob_matches(pattern, name))
		return true;
	if (name[0] == '[' && has_suffix(name, "]"))
		return piece_matches(pattern, name + 1, strlen(name) - 2);
	return strchr(pattern, '/') && glob_matches(pattern, dict_string(dict, it->path));
}

/* The kernel keeps only the start of a long name. */
static bool comm_matches(const char *pattern, const char *comm)
{
	return glob_matches(pattern, comm) ||
	       (strlen(comm) == COMM_SIZE - 1 && skip_prefix(pattern, comm));
}

/* A cgroup and those below it, from the root or as a directory under /sys/fs/cgroup. */
static bool cgroup_matches(const char *pattern, const char *cgroup)
{
	const char *below = skip_prefix(pattern, "/sys/fs/cgroup");
	char path[PATTERN_MAX + 1];
	size_t length;

	if (below && (!*below || *below == '/'))
		pattern = below;
	length = (size_t)snprintf(path, sizeof(path), "/%s", pattern + strspn(pattern, "/"));
	while (length && path[length - 1] == '/')
		path[--length] = '\0';
	below = skip_prefix(cgroup, path);
	return (below && (!*below || *below == '/')) ||
	       fnmatch(path, cgroup, FNM_NOESCAPE | FNM_LEADING_DIR) == 0;
}

static bool any_part_matches(const char *pattern, const char *text, char separator)
{
	for (const char *end; *text; text = end + !!*end) {
		end = strchrnul(text, separator);
		if (piece_matches(pattern, text, (size_t)(end - text)))
			return true;
	}
	return false;
}

static bool unit_matches(const char *pattern, const char *unit, const char *cgroup)
{
	if (has_suffix(pattern, ".slice") && any_part_matches(pattern, cgroup, '/'))
		return true;
	if (has_suffix(unit, ".service") &&
	    piece_matches(pattern, unit, strlen(unit) - strlen(".service")))
		return true;
	return *unit && glob_matches(pattern, unit);
}

/* By name, by part of "namespace/pod/container", or by the id that its cgroup is named after. */
static bool container_matches(const char *pattern, const char *container, const char *cgroup)
{
	const char *below = skip_prefix(container, pattern);
	size_t digits = strspn(pattern, "0123456789abcdef");

	return glob_matches(pattern, container) || any_part_matches(pattern, container, '/') ||
	       (below && *below == '/') ||
	       (digits >= 12 && !pattern[digits] && strstr(cgroup, pattern));
}

bool label_matches(const struct dict *dict, uint32_t labels, enum label label, const char *pattern)
{
	const char *text = dict_label(dict, labels, label);
	const char *cgroup = dict_label(dict, labels, LABEL_CGROUP);

	if (label == LABEL_UNIT)
		return unit_matches(pattern, text, cgroup);
	if (!*text)
		return false;
	switch (label) {
	case LABEL_COMM: /* Views show a runtime by its command, so that can be pasted too. */
		if (strchr(pattern, ' ') &&
		    glob_matches(pattern, dict_label(dict, labels, LABEL_COMMAND)))
			return true;
		return comm_matches(pattern, text);
	case LABEL_THREAD:
		return comm_matches(pattern, text);
	case LABEL_CGROUP:
		return cgroup_matches(pattern, text);
	case LABEL_CONTAINER:
		return container_matches(pattern, text, cgroup);
	case LABEL_DURING:
		return any_part_matches(pattern, text, LABEL_SEPARATOR);
	default:
		return glob_matches(pattern, text);
	}
}

const char *nearest_label(const struct dict *dict, enum label label, const char *pattern)
{
	struct nearest nearest = { .typed = pattern };
	uint32_t last = 0;

	for (uint32_t labels = 0; labels < intern_count(&dict->label_sets); labels++) {
		uint32_t value = dict_labels(dict, labels)->value[label];

		if (!value || value == last)
			continue;
		if (label_matches(dict, labels, label, pattern))
			return NULL;
		nearest_offer(&nearest, dict_string(dict, last = value));
	}
	return nearest.best;
}

const char *nearest_dso(const struct dict *dict, const char *pattern)
{
	struct nearest nearest = { .typed = pattern };

	for (uint32_t object = 0; object < dict->objects.count; object++) {
		if (object_matches(dict, object, pattern))
			return NULL;
		nearest_offer(&nearest, dict_string(dict, dict_object(dict, object)->name));
	}
	return nearest.best;
}
