#include "daemon/collect/latency/changes.h"

#include "daemon/collect/latency/collector.h"
#include "daemon/collect/latency/list.h"
#include "daemon/collect/latency/registry.h"
#include "lib/text.h"

#define RULES_MAX 2048

struct job {
	struct registry *registry;
	const struct probe_change *change;
	json_t *probes;
	struct error *error;
};

static int append_rule(const struct job *job)
{
	const struct probe_change *change = job->change;

	if (job->registry->rules.list.count >= RULES_MAX)
		return error_set(job->error, -E2BIG,
				 "more than %d changes to the probes are in force; restart profd",
				 RULES_MAX);
	return rules_append(&job->registry->rules, change->text, change->removes,
			    change->save ? SOURCE_SAVED : SOURCE_ADDED,
			    change->for_ns ? clock_ns(CLOCK_MONOTONIC) + change->for_ns : 0);
}

/* Refuses, before anything is touched, a name that is taken and more probes than the limit. */
static int check_room(const struct job *job, const struct spec *spec,
		      const struct probe_requests *requests)
{
	struct registry *registry = job->registry;
	size_t fresh = 0, count = registry->table.list.count;

	vec_foreach(request, &requests->list) {
		const struct probe *probe = registry_find(registry, request->name);

		if (probe && !streq(probe->request.spec, request->spec) && !spec->is_glob)
			return error_set(job->error, -EEXIST,
					 "the name '%s' is taken by %s; choose another with --name",
					 request->name, probe->request.spec);
		fresh += !probe;
		registry->retry |= probe && probe->failure;
	}
	if (fresh && count + fresh > registry_limit(registry))
		return error_set(
			job->error, -E2BIG,
			"too many probes: %s would add %zu to the %zu there are, and the limit is %u; narrow it or remove some",
			spec->text, fresh, count, registry_limit(registry));
	return 0;
}

/* Lists the outcome of each request. If all of them failed, it returns the first failure. */
static int report_results(const struct job *job, const struct probe_requests *requests)
{
	LOCKED(&job->registry->table.lock);
	const struct probe *failed = NULL;
	bool any_kept = false;

	vec_foreach(request, &requests->list) {
		const struct probe *probe = registry_find(job->registry, request->name);

		if (!probe || !streq(probe->request.spec, request->spec)) {
			json_push(job->probes, probe_entry(request->name, request->spec, "skipped",
							   "another probe has this name"));
			continue;
		}
		json_push(job->probes, probe_describe(probe));
		if (!probe->failure || probe->failure == -ENODEV ||
		    (job->change->wait && probe->failure == -ENOENT))
			any_kept = true;
		else if (!failed || probe->failure == -EAGAIN)
			failed = probe;
	}
	if (failed && (!any_kept || failed->failure == -EAGAIN))
		return error_set(job->error, failed->failure, "%s", failed->reason ?: "");
	if (!any_kept)
		return error_set(job->error, -EEXIST,
				 "other probes have all these names; add each with its own --name");
	return 0;
}

static int add(const struct job *job)
{
	__cleanup(requests_free) struct probe_requests requests = { 0 };
	__cleanup(catalog_free) struct catalog catalog = { 0 };
	struct registry *registry = job->registry;
	struct spec spec;
	int r = spec_parse(job->change->text, &spec, job->error);

	if (r == 0)
		r = registry_load_catalog(registry, &catalog);
	if (r == 0)
		r = requests_expand(&requests, job->change->text, &catalog);
	if (r == 0)
		r = check_room(job, &spec, &requests);
	if (r == 0)
		r = append_rule(job);
	if (r < 0)
		return r;
	registry->adding = true;
	r = registry_sync(registry, &catalog);
	registry->adding = false;
	if (r == 0)
		r = report_results(job, &requests);
	if (r == 0) {
		rules_simplify(&registry->rules);
	} else {
		rules_delete(&registry->rules, registry->rules.list.count - 1);
		registry_sync(registry, &catalog);
	}
	return r;
}

static int no_such_probe(const struct job *job)
{
	struct nearest nearest = { .typed = job->change->text };

	vec_foreach(probe, &job->registry->table.list)
		nearest_offer(&nearest, (*probe)->request.name);
	if (nearest.best)
		return error_set(job->error, -ENOENT, "no probe is named '%s'; did you mean %s?",
				 nearest.typed, nearest.best);
	return error_set(job->error, -ENOENT,
			 "no probe matches '%.200s'; `profctl probe list` shows them",
			 nearest.typed);
}

static int remove_matches(const struct job *job)
{
	struct rules *rules = &job->registry->rules;
	const char *pattern = job->change->text;
	size_t changed_rules;
	int r;

	if (strlen(pattern) >= SPEC_SIZE || !text_is_clean(pattern, strlen(pattern)))
		return error_set(job->error, -EINVAL, "that is not the name of a probe");
	vec_foreach(probe, &job->registry->table.list) {
		const struct probe_request *request = &(*probe)->request;

		if (probe_matches(pattern, request->name, request->spec))
			json_push(job->probes,
				  probe_entry(request->name, request->spec, "removed", ""));
	}
	r = append_rule(job);
	if (r < 0)
		return r;
	changed_rules = rules_simplify(rules);
	registry_refresh(job->registry);
	/* With the rules that it undid gone, a removal may have nothing left to do. */
	if (rules->list.items[rules->list.count - 1].removed)
		changed_rules++;
	else
		rules_delete(rules, rules->list.count - 1);
	if (!json_array_size(job->probes) && !(changed_rules && job->change->save))
		return no_such_probe(job);
	return 0;
}

static int run(void *argument)
{
	const struct job *job = argument;
	int r = job->change->removes ? remove_matches(job) : add(job);

	if (r == 0 && job->change->save)
		r = rules_save(&job->registry->rules, job->registry->state_dir, job->error);
	return r;
}

int latency_change(struct collect *collect, const struct probe_change *change, json_t *probes,
		   struct error *error)
{
	struct job job = { latency_registry(collect, error), change, probes, error };

	if (!job.registry)
		return -ENOTSUP;
	if (change->save && change->for_ns)
		return error_set(error, -EINVAL,
				 "--save and --for contradict each other; give one of them");
	return worker_call(job.registry->worker, run, &job);
}
