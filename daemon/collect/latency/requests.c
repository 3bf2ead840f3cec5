#include "daemon/collect/latency/requests.h"

#include "daemon/collect/latency/target/syscalls.h"

void requests_free(struct probe_requests *requests)
{
	vec_foreach(request, &requests->list)
		free(request->spec);
	vec_free(&requests->list);
}

struct probe_request *requests_find(const struct probe_requests *requests, const char *name)
{
	vec_foreach(request, &requests->list)
		if (streq(request->name, name))
			return request;
	return NULL;
}

/* The SPEC is `prefix`, a colon if that is not "", and `rest`. */
static int add(struct probe_requests *requests, const char *name, const char *prefix,
	       const char *rest)
{
	struct probe_request request = { 0 };

	snprintf(request.name, sizeof(request.name), "%s", name);
	if (vec_reserve(&requests->list, 1) < 0 ||
	    asprintf(&request.spec, "%s%s%s", prefix, *prefix ? ":" : "", rest) < 0)
		return -ENOMEM;
	return vec_push(&requests->list, request);
}

static bool glob_selects(const struct spec *spec, const char *system, const char *item)
{
	return (!*spec->system || name_matches(spec->system, system)) &&
	       name_matches(spec->item, item) && !tracepoint_is_unsafe(system, item);
}

static int expand(struct probe_requests *requests, const struct spec *spec,
		  const struct catalog *catalog)
{
	const struct pair *known = catalog_pair(catalog, spec->system, spec->item);
	int r = 0;

	if (spec->kind == SPEC_NAMED_PAIR && known)
		return add(requests, spec->name, known->system, known->name);
	if (!spec->is_glob)
		return add(requests, spec->name, "", spec->text);
	if (spec->kind == SPEC_NAMED_PAIR) {
		vec_foreach(pair, &catalog->pairs)
			if (r == 0 && glob_selects(spec, pair->system, pair->name))
				r = add(requests, pair->name, pair->system, pair->name);
	} else if (spec->kind == SPEC_SYSCALL) {
		for (int number = 0; r == 0 && number < SYSCALL_NUMBERS; number++)
			if (syscall_name(number) && name_matches(spec->item, syscall_name(number)))
				r = add(requests, syscall_name(number), "syscall",
					syscall_name(number));
	} else {
		for (size_t i = 0; r == 0 && i < intern_count(&catalog->events); i++) {
			const char *whole = intern_data(&catalog->events, i);
			const char *event = strchr(whole, ':') + 1;
			char system[EVENT_NAME_SIZE];

			snprintf(system, sizeof(system), "%.*s", (int)(event - whole - 1), whole);
			if (glob_selects(spec, system, event))
				r = add(requests, event, "count", whole);
		}
	}
	return r;
}

int requests_expand(struct probe_requests *requests, const char *text,
		    const struct catalog *catalog)
{
	size_t before = requests->list.count;
	struct spec spec;
	int r = spec_parse(text, &spec, &(struct error){ 0 }) == 0
			? expand(requests, &spec, catalog)
			: 0;

	if (r < 0 || requests->list.count > before)
		return r;
	r = add(requests, text, "", text);
	if (r == 0)
		requests->list.items[before].matches_nothing = true;
	return r;
}

static void apply_removal(struct rule *rule, struct probe_requests *requests)
{
	size_t kept = 0;

	vec_foreach(request, &requests->list) {
		if (probe_matches(rule->text, request->name, request->spec))
			free(request->spec);
		else
			requests->list.items[kept++] = *request;
	}
	rule->removed = requests->list.count - kept;
	requests->list.count = kept;
}

static int apply_addition(const struct rule *rule, const struct catalog *catalog,
			  struct probe_requests *requests)
{
	__cleanup(requests_free) struct probe_requests added = { 0 };

	if (requests_expand(&added, rule->text, catalog) < 0 ||
	    vec_reserve(&requests->list, added.list.count) < 0)
		return -ENOMEM;
	vec_foreach(request, &added.list) {
		struct probe_request *same = requests_find(requests, request->name);

		if (request->matches_nothing && rule->source == SOURCE_DEFAULT)
			continue;
		if (!same) {
			same = &requests->list.items[requests->list.count++];
			*same = *request;
			request->spec = NULL;
		} else if (!streq(same->spec, request->spec) ||
			   (!same->until_ns && rule->source != SOURCE_SAVED)) {
			continue;
		}
		same->source = rule->source;
		same->until_ns = rule->until_ns ? MAX(rule->until_ns, same->until_ns) : 0;
	}
	return 0;
}

int requests_of_rules(struct rules *rules, const struct catalog *catalog,
		      struct probe_requests *ret)
{
	vec_foreach(rule, &rules->list) {
		if (rule->removes)
			apply_removal(rule, ret);
		else if (apply_addition(rule, catalog, ret) < 0)
			return -ENOMEM;
	}
	return 0;
}

int request_resolve(const struct probe_request *request, const struct catalog *catalog,
		    struct spec *ret_spec, struct target *ret, struct error *error)
{
	char text[PROBE_NAME_SIZE + SPEC_SIZE];
	int r;

	snprintf(text, sizeof(text), "%s=%s", request->name, request->spec);
	r = spec_parse(request->matches_nothing ? request->spec : text, ret_spec, error);
	if (r < 0 || !request->matches_nothing)
		return r < 0 ? r : target_resolve(ret_spec, catalog, ret, error);
	if (ret_spec->kind != SPEC_SYSCALL)
		r = catalog_check_module(catalog, ret_spec->system, ret_spec->item, error);
	if (r < 0)
		return r;
	return error_set(
		error, -ENOENT,
		"nothing that is safe to probe matches '%s'; `profctl probe list PATTERN` shows what there is",
		request->spec);
}
