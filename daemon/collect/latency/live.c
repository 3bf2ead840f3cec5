#include "daemon/collect/latency/live.h"

#include "daemon/collect/latency/ready_made.h"
#include "daemon/collect/latency/state.h"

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
	if (probe->state == PROBE_WATCHED && probe->divisor == 1 && !probe->reason)
		return probe->caveat ?: "";
	return probe->reason ?: "";
}

json_t *probe_describe(const struct probe *probe)
{
	static const char *const states[] = { "waiting", "watched", "paused", "removed" };
	static const char *const sources[] = { "default", "config", "saved", "added" };
	json_auto_t *entry =
		probe_entry(probe->name, probe->spec, states[probe->state], reason_of(probe));
	json_auto_t *fields = json_array();
	int r = 0;

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(probe->values.value); i++)
		if (probe->values.bounded >> i & 1)
			r = json_push(fields, json_string(probe->values.value[i].name));
	if (r == 0)
		r = json_object_update_new(entry, json_pack("{ss si sO}", "source",
							    sources[probe->source], "divisor",
							    (int)probe->divisor, "fields", fields));
	if (r == 0 && probe->until_ns)
		r = json_put(entry, "remaining_ns",
			     json_integer(MAX(probe->until_ns - clock_ns(CLOCK_MONOTONIC), 0)));
	return r == 0 ? TAKE(entry) : NULL;
}

/* All that could be watched. Single events are so many that they come only when asked for. */
static int gather_available(const struct catalog *catalog, const char *pattern,
			    struct wishes *wishes)
{
	const char *const specs[] = { "*", "syscall:*", pattern ? "count:*:*" : NULL };
	int r = 0;

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(specs) && specs[i]; i++) {
		struct error ignored;
		struct spec spec;

		r = spec_parse(specs[i], &spec, &ignored);
		if (r == 0)
			r = wishes_expand(wishes, &spec, catalog);
	}
	return r;
}

static bool is_asked_for(const struct latency *latency, const char *spec)
{
	vec_foreach(probe, &latency->probes)
		if (streq((*probe)->spec, spec))
			return true;
	return false;
}

static const char *about(const struct wish *wish)
{
	for (const struct ready_made *made = ready_made_probes; made->name; made++)
		if (streq(made->name, wish->name) && skip_prefix(wish->spec, made->system))
			return made->about;
	return "";
}

static int list_locked(const struct latency *latency, const char *pattern,
		       const struct wishes *available, json_t *list)
{
	int r = 0;

	vec_foreach(probe, &latency->probes)
		if (r == 0 && (!pattern || probe_matches(pattern, (*probe)->name, (*probe)->spec)))
			r = json_push(list, probe_describe(*probe));
	vec_foreach(wish, &available->list)
		if (r == 0 && (!pattern || probe_matches(pattern, wish->name, wish->spec)) &&
		    !is_asked_for(latency, wish->spec))
			r = json_push(list, probe_entry(wish->name, wish->spec, "available",
							about(wish)));
	return r;
}

static int compare_entries(const void *a, const void *b)
{
	const json_t *left = *(json_t *const *)a, *right = *(json_t *const *)b;

	return strcmp(json_text(left, "name"), json_text(right, "name"))
		       ?: strcmp(json_text(left, "spec"), json_text(right, "spec"));
}

static int sort_by_name(const json_t *list, json_t **ret)
{
	__cleanup(vec_free) VEC(json_t *) entries = { 0 };
	json_auto_t *sorted = json_array();

	for (size_t i = 0; i < json_array_size(list); i++)
		if (vec_push(&entries, json_array_get(list, i)) < 0)
			return -ENOMEM;
	vec_sort(&entries, compare_entries);
	vec_foreach(entry, &entries)
		if (json_array_append(sorted, *entry) < 0)
			return -ENOMEM;
	*ret = TAKE(sorted);
	return *ret ? 0 : -ENOMEM;
}

int latency_list(struct collect *collect, const char *pattern, json_t **ret, struct error *error)
{
	struct latency *latency = collect_state(collect, &latency_collector, error);
	__cleanup(catalog_free) struct catalog catalog = { 0 };
	__cleanup(wishes_free) struct wishes available = { 0 };
	json_auto_t *list = json_array();
	int r;

	if (!latency)
		return -ENOTSUP;
	r = catalog_load(latency->tracefs, &catalog);
	if (r == 0)
		r = gather_available(&catalog, pattern, &available);
	if (r < 0)
		return r;
	pthread_mutex_lock(&latency->lock);
	r = list_locked(latency, pattern, &available, list);
	pthread_mutex_unlock(&latency->lock);
	return r < 0 ? r : sort_by_name(list, ret);
}

uint32_t latency_probe_limit(struct collect *collect)
{
	const struct latency *latency = collect_state(collect, &latency_collector, NULL);

	return latency ? registry_limit(latency) : 0;
}
