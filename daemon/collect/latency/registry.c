/* Keeps the probes in step with the rules, the kernel's modules and the governor. */
#include "daemon/collect/latency/state.h"
#include "daemon/collect/loop.h"
#include "lib/log.h"

#define MODULE_CHECK_LEAST_NS (100 * NS_PER_MS)
#define PATH_CHECK_NS NS_PER_SEC

void probe_free(struct probe *probe)
{
	loaded_set_close(&probe->own);
	uprobes_free(probe->uprobes);
	free(probe->spec);
	free(probe->reason);
	free(probe);
}

struct probe *registry_find(const struct latency *latency, const char *name)
{
	vec_foreach(probe, &latency->probes)
		if (streq((*probe)->name, name))
			return *probe;
	return NULL;
}

/* The other ids are for probes that have just gone. */
uint32_t registry_limit(const struct latency *latency)
{
	return latency->programs.slots / 2;
}

static void set_routes(struct latency *latency, const struct probe *probe, uint16_t id)
{
	for (size_t i = 0; i < ARRAY_SIZE(probe->route); i++)
		if (probe->route[i])
			latency->programs.routes[probe->route[i]] = id;
}

/* These two need the lock. */

static void switch_on(struct latency *latency, struct probe *probe, const struct recipe *recipe)
{
	volatile struct probe_plan *plan = &latency->programs.plans[probe->id];

	probe->hook = recipe->hook;
	probe->values = recipe->values;
	probe->caveat = recipe->caveat;
	probe->uneven = recipe->uneven;
	memcpy(probe->route, recipe->route, sizeof(probe->route));
	probe->state = PROBE_WATCHED;
	probe->watched_since_ns = clock_ns(CLOCK_MONOTONIC);
	plan->divisor = probe->divisor;
	plan->since_ns = (uint64_t)probe->watched_since_ns;
	atomic_thread_fence(memory_order_release);
	plan->flags |= PLAN_ACTIVE;
	set_routes(latency, probe, probe->id);
}

static void switch_off(struct latency *latency, struct probe *probe, enum probe_state state)
{
	if (probe->state == PROBE_WATCHED) {
		set_routes(latency, probe, 0);
		latency->programs.plans[probe->id].flags &= ~PLAN_ACTIVE;
		probe->watched_ns +=
			(uint64_t)MAX(clock_ns(CLOCK_MONOTONIC) - probe->watched_since_ns, 0);
		probe->watched_since_ns = 0;
		latency->threads_in_calls = true; /* The next pass over them voids its calls. */
	}
	latency->misses += loaded_set_misses(&probe->own);
	loaded_set_close(&probe->own); /* A program for a module's function pins the module. */
	probe->state = state;
}

/* Ids go round, so that one is reused as late as can be. */
static int take_id(struct latency *latency, struct probe *probe, struct error *error)
{
	size_t holders = 0;

	vec_foreach(other, &latency->probes)
		holders += (*other)->id != 0;
	if (holders >= registry_limit(latency))
		return error_set(error, -E2BIG,
				 "too many probes: at most %u can be watched at once; remove some",
				 registry_limit(latency));
	pthread_mutex_lock(&latency->lock);
	for (uint32_t tries = 1; !probe->id && tries < latency->programs.slots; tries++) {
		latency->last_id = latency->last_id % (latency->programs.slots - 1) + 1;
		if (latency->by_id[latency->last_id])
			continue;
		probe->id = (uint16_t)latency->last_id;
		latency->by_id[probe->id] = probe;
		probe->totals = probe_read_totals(latency, probe->id);
	}
	pthread_mutex_unlock(&latency->lock);
	if (!probe->id)
		return error_set(
			error, -EAGAIN,
			"too many probes were removed a moment ago; try again in a minute");
	return 0;
}

static int start_probe(struct latency *latency, struct probe *probe, const struct catalog *catalog,
		       struct error *error)
{
	char text[PROBE_NAME_SIZE + SPEC_SIZE];
	struct recipe recipe;
	struct spec spec;
	int r = spec_parse(probe->spec, &spec, error);

	if (r == 0 && spec.is_glob)
		return wishes_explain_none(&spec, catalog, error);
	/* Some SPECs are whole only with their name. */
	snprintf(text, sizeof(text), "%s=%s", probe->name, probe->spec);
	if (r < 0 && !skip_prefix(probe->spec, probe->name) && spec_parse(text, &spec, error) == 0)
		r = 0;
	if (r < 0)
		return r;
	*error = (struct error){ 0 };
	r = recipe_make(&spec, catalog, &recipe, error);
	if (r == 0 && !probe->id)
		r = take_id(latency, probe, error);
	if (r == 0)
		r = probe_attach(latency, probe, &recipe, error);
	if (r < 0) {
		links_close(&probe->links, NULL);
		return r;
	}
	pthread_mutex_lock(&latency->lock);
	switch_on(latency, probe, &recipe);
	pthread_mutex_unlock(&latency->lock);
	return 0;
}

static void try_probe(struct latency *latency, struct probe *probe, const struct catalog *catalog)
{
	struct error error = { 0 };
	int r = probe->state == PROBE_WATCHED ? probe_attach_uprobes(latency, probe, &error)
					      : start_probe(latency, probe, catalog, &error);
	const char *reason = error_text(&error, r);

	if (r < 0 && r != probe->failure &&
	    (probe->source == SOURCE_CONFIG || probe->source == SOURCE_SAVED) && !latency->adding)
		log_warning("the probe %s waits: %s", probe->name, reason);
	pthread_mutex_lock(&latency->lock);
	if (probe->uprobes)
		probe->caveat = uprobes_caveat(probe->uprobes);
	if (r < 0 && !(probe->uprobes && uprobes_are_attached(probe->uprobes)))
		switch_off(latency, probe, PROBE_WAITING);
	probe->failure = r;
	free(probe->reason);
	probe->reason = r < 0 ? strdup(reason) : NULL;
	pthread_mutex_unlock(&latency->lock);
}

/* These two need the lock. */

static void retire_unwanted(struct latency *latency, const struct wishes *wishes,
			    struct links *closing)
{
	size_t kept = 0;

	vec_foreach(slot, &latency->probes) {
		struct probe *probe = *slot;
		const struct wish *wish = wishes_find(wishes, probe->name);
		bool wanted = wish && streq(wish->spec, probe->spec);

		if (!wanted || !probe->divisor) {
			switch_off(latency, probe, wanted ? PROBE_PAUSED : PROBE_RETIRED);
			links_take(closing, &probe->links);
			if (probe->uprobes)
				uprobes_detach(probe->uprobes, closing);
		}
		probe->drains_left = RETIRED_DRAINS;
		if (wanted)
			latency->probes.items[kept++] = probe;
		else if (!probe->id)
			probe_free(probe);
	}
	latency->probes.count = kept;
}

static int admit_wanted(struct latency *latency, struct wishes *wishes)
{
	vec_foreach(wish, &wishes->list) {
		struct probe *probe = registry_find(latency, wish->name);

		if (!probe) {
			if (vec_reserve(&latency->probes, 1) < 0 ||
			    !(probe = calloc(1, sizeof(*probe))))
				return -ENOMEM;
			memcpy(probe->name, wish->name, sizeof(probe->name));
			probe->spec = TAKE(wish->spec);
			probe->divisor = probe->own_divisor = probe->shared_divisor = 1;
			latency->probes.items[latency->probes.count++] = probe;
		}
		probe->source = wish->source;
		probe->until_ns = wish->until_ns;
	}
	return 0;
}

/* Trying again can take seconds, so it needs a reason to hope. */
static bool is_due(struct latency *latency, const struct probe *probe)
{
	bool lacks_room =
		probe->failure == -E2BIG || probe->failure == -EEXIST || probe->failure == -EAGAIN;
	bool due;

	if (probe->failure && !lacks_room && !latency->retry)
		return false;
	pthread_mutex_lock(&latency->lock);
	due = probe->state != PROBE_WATCHED && probe->divisor;
	pthread_mutex_unlock(&latency->lock);
	return due && !latency->stopping;
}

int registry_sync(struct latency *latency, const struct catalog *catalog)
{
	__cleanup(wishes_free) struct wishes wishes = { 0 };
	struct links closing = { 0 };
	int r = wishes_of_rules(&latency->rules, catalog, &wishes);

	if (r < 0)
		return r;
	pthread_mutex_lock(&latency->lock);
	retire_unwanted(latency, &wishes, &closing);
	r = admit_wanted(latency, &wishes);
	pthread_mutex_unlock(&latency->lock);
	vec_foreach(probe, &latency->probes)
		if (is_due(latency, *probe))
			try_probe(latency, *probe, catalog);
	latency->retry = false;
	latency->refused_sets = 0;
	latency_release_shared(latency, &closing);
	registry_schedule(latency);
	links_close(&closing, &latency->stopping);
	return r;
}

int registry_load_catalog(struct latency *latency, struct catalog *catalog)
{
	uint64_t modules = modules_fingerprint();

	latency->retry |= modules != latency->modules;
	latency->modules = modules;
	return catalog_load(latency->tracefs, catalog);
}

void registry_refresh(struct latency *latency)
{
	__cleanup(catalog_free) struct catalog catalog = { 0 };
	int r = registry_load_catalog(latency, &catalog);

	if (r == 0)
		r = registry_sync(latency, &catalog);
	if (r < 0)
		log_warning("cannot update the probes: %s", strerror(-r));
}

/* Looking twice in each interval leaves time to attach to a module within one. */
void registry_schedule(struct latency *latency)
{
	int64_t expiry = rules_next_expiry(&latency->rules);
	int64_t delay =
		latency->modules ? MAX(latency->interval_ns / 2, MODULE_CHECK_LEAST_NS) : -1;

	vec_foreach(probe, &latency->probes)
		if ((*probe)->uprobes)
			delay = delay < 0 ? PATH_CHECK_NS : MIN(delay, PATH_CHECK_NS);
	if (expiry) {
		expiry = MAX(expiry - clock_ns(CLOCK_MONOTONIC), 0);
		delay = delay < 0 ? expiry : MIN(delay, expiry);
	}
	timer_set(latency->timer, delay);
}

void registry_upkeep(struct latency *latency)
{
	bool changed = atomic_exchange(&latency->throttled, false);

	vec_foreach(probe, &latency->probes)
		if ((*probe)->uprobes && (*probe)->state != PROBE_PAUSED &&
		    uprobes_are_stale((*probe)->uprobes))
			try_probe(latency, *probe, NULL);
	changed |= rules_expire(&latency->rules, clock_ns(CLOCK_MONOTONIC));
	if (changed || (latency->modules && modules_fingerprint() != latency->modules))
		registry_refresh(latency);
	else
		registry_schedule(latency);
}
