#include "daemon/collect/latency/list.h"

#include "daemon/collect/latency/collector.h"
#include "daemon/collect/latency/registry.h"

json_t *probe_entry(const char *name, const char *spec, const char *state, const char *reason)
{
	return json_pack("{so so ss so}", "name", json_clean_string(name), "spec",
			 json_clean_string(spec), "state", state, "reason",
			 json_clean_string(reason));
}

static const char *reason_of(const struct probe *probe)
{
	if (probe->state == PROBE_PAUSED)
		return "it cost more than the budget; the governor will resume it";
	if (probe->reason || probe->state != PROBE_WATCHED || probe_divisor(probe) != 1)
		return probe->reason ?: "";
	return probe->target.caveat ?: "";
}

json_t *probe_describe(const struct probe *probe)
{
	static const char *const states[] = { "waiting", "watched", "paused", "removed" };
	static const char *const sources[] = { "default", "config", "saved", "added" };
	const struct probe_request *request = &probe->request;
	const struct value_names *values = &probe->target.values;
	json_auto_t *entry =
		probe_entry(request->name, request->spec, states[probe->state], reason_of(probe));
	json_t *fields = json_array();

	for (size_t i = 0; i < ARRAY_SIZE(values->value); i++)
		if (values->labels >> i & 1)
			json_push(fields, json_string(values->value[i].name));
	json_object_update_new(entry,
			       json_pack("{ss si so}", "source", sources[request->source],
					 "divisor", (int)probe_divisor(probe), "fields", fields));
	if (request->until_ns)
		json_put(entry, "remaining_ns",
			 json_integer(MAX(request->until_ns - clock_ns(CLOCK_MONOTONIC), 0)));
	return TAKE(entry);
}

static json_t *describe_available(const struct probe_table *table, const struct catalog *catalog,
				  const struct probe_request *request)
{
	const struct pair *pair = catalog_pair(catalog, "", request->name);

	vec_foreach(probe, &table->list)
		if (streq((*probe)->request.spec, request->spec))
			return NULL;
	if (!pair || !pair->about || !skip_prefix(request->spec, pair->system))
		return probe_entry(request->name, request->spec, "available", "");
	return probe_entry(request->name, request->spec, "available", pair->about);
}

static int by_name(const void *a, const void *b)
{
	const json_t *left = *(json_t *const *)a, *right = *(json_t *const *)b;
	int order = strcmp(json_text(left, "name"), json_text(right, "name"));

	return order ? order : strcmp(json_text(left, "spec"), json_text(right, "spec"));
}

/* A failed allocation of JSON is counted (lib/json.h), and the server then refuses the reply. */
static int list_sorted(struct probe_table *table, const struct catalog *catalog,
		       const struct probe_requests *available, const char *pattern, json_t **ret)
{
	LOCKED(&table->lock);
	__autofree json_t **entries =
		calloc(table->list.count + available->list.count + 1, sizeof(json_t *));
	size_t count = 0;

	if (!entries)
		return -ENOMEM;
	vec_foreach(probe, &table->list)
		if (probe_matches(pattern, (*probe)->request.name, (*probe)->request.spec))
			entries[count++] = probe_describe(*probe);
	vec_foreach(request, &available->list)
		if (!request->matches_nothing &&
		    probe_matches(pattern, request->name, request->spec))
			entries[count++] = describe_available(table, catalog, request);
	qsort(entries, count, sizeof(json_t *), by_name);
	*ret = json_array();
	for (size_t i = 0; i < count; i++)
		if (entries[i])
			json_push(*ret, entries[i]);
	return *ret ? 0 : -ENOMEM;
}

int latency_list(struct collect *collect, const char *pattern, json_t **ret, struct error *error)
{
	/* Single events are so many that they are listed only when asked for. */
	const char *const everything[] = { "*", "syscall:*", pattern ? "count:*:*" : NULL, NULL };
	struct registry *registry = latency_registry(collect, error);
	__cleanup(requests_free) struct probe_requests available = { 0 };
	__cleanup(catalog_free) struct catalog catalog = { 0 };
	int r = registry ? catalog_load(registry->tracefs, &catalog) : -ENOTSUP;

	for (const char *const *glob = everything; r == 0 && *glob; glob++)
		r = requests_expand(&available, *glob, &catalog);
	return r < 0 ? r : list_sorted(&registry->table, &catalog, &available, pattern ?: "*", ret);
}

uint32_t latency_probe_limit(struct collect *collect)
{
	const struct registry *registry = latency_registry(collect, NULL);

	return registry ? registry_limit(registry) : 0;
}
