/*
 * The blockers collector. It watches the waits collector's passes, on that one's thread, and hooks
 * wake-ups only while some wait needs its waker. docs/internals/blockers.md has the method.
 */
#include "daemon/collect/blockers/collector.h"

#include "daemon/collect/blockers/chains.h"
#include "daemon/collect/blockers/locked_files.h"
#include "daemon/collect/blockers/owners.h"
#include "daemon/collect/blockers/programs.h"
#include "daemon/collect/blockers/sleepers.h"
#include "daemon/collect/stacks/stacks.h"
#include "daemon/collect/waits/collector.h"
#include "daemon/model/resting.h"
#include "lib/log.h"
#include "lib/worker.h"

#define TOPIC "blockers"
#define USUAL_MAX_SIGHTINGS 12288
#define SHORTEST_WAIT_NS NS_PER_MS /* Hooking wake-ups would slow shorter ones down. */
#define HOOK_LINGER_NS (5 * NS_PER_SEC)
#define HOOK_TURN_NS (10 * NS_PER_SEC) /* The governor gives it one turn in every few. */
#define HOOK_COST_NS 30		       /* For each wake-up. Measuring it would cost more. */
#define SEARCH_GAP_NS (500 * NS_PER_MS)
#define SEARCH_SHARE 500  /* Searches take no more than one part in this of a CPU. */
#define MOST_INTERRUPTS 8 /* In one pass. */

struct blockers {
	struct collect *collect;
	struct stacks *stacks;
	struct waits *waits;
	_Atomic uint32_t divisor;

	/* The programs are loaded in the background, when somebody is first held up. */
	struct worker *loading;
	pthread_mutex_t load_lock;
	struct blocker_programs programs;
	atomic_bool loaded, failed, hooked;
	struct error failure;
	pthread_mutex_t hook_lock; /* For attaching and detaching. */
	_Atomic int64_t hook_needed_ns;

	/* The passes' thread has these to itself. */
	struct channels channels;
	int64_t search_due_ns;
	struct sleepers sleepers;
	uint32_t resting_changes; /* As of the start of this pass. */
	int64_t pass_ns;	  /* When that was. */
	bool in_pass;

	pthread_mutex_t lock; /* Over the rest. */
	struct sightings sightings;
	struct chain_table table;
	struct locked_files files;
	uint64_t hooked_switches, hooked_passes;
};

static void load(void *argument)
{
	struct blockers *blockers = argument;
	LOCKED(&blockers->load_lock);
	int r = blocker_programs_load(&blockers->programs, blockers->collect, &blockers->failure);

	if (r < 0) {
		error_format(&blockers->failure, "%s", error_text(&blockers->failure, r));
		log_warning("blockers: %s", blockers->failure.message);
	}
	blockers->failed = r < 0;
	blockers->loaded = r == 0;
}

/* Many processes may use one end of a pipe, so its last waker says nothing about its next. */
static bool has_one_peer(const struct blockers *blockers, const struct wait_target *target,
			 const struct wake *wake)
{
	return target->channel && target->kind != TARGET_PIPE && !target_is_flock(target) &&
	       channels_end(&blockers->channels, target->channel, (int64_t)wake->time_ns) !=
		       END_SEVERAL;
}

/* A wake-up stays in the list if the wait that it ended has not been seen yet. */
static void apply_wakes(struct blockers *blockers)
{
	wake_list *wakes = &blockers->programs.wakes;
	size_t kept = 0;

	if (!blockers->loaded)
		return;
	hook_read_wakes(&blockers->programs);
	vec_foreach(wake, wakes) {
		const struct sighting *ended = sightings_wake(&blockers->sightings, wake);

		if (!ended)
			wakes->items[kept++] = *wake;
		else if (wake->waker_pid && has_one_peer(blockers, &ended->seen.target, wake))
			channels_learn(&blockers->channels, ended->seen.target.channel,
				       wake->waker_pid, (int64_t)wake->time_ns);
	}
	wakes->count = blockers->in_pass ? kept : 0;
}

static void begin_pass(struct blockers *blockers, uint32_t resting_changes, int64_t now_ns)
{
	sleepers_begin_pass(&blockers->sleepers, resting_changes != blockers->resting_changes);
	blockers->resting_changes = resting_changes;
	blockers->pass_ns = now_ns;
	blockers->in_pass = true;
}

static void on_threads(void *data, const struct seen_thread *threads, size_t count, int64_t now_ns)
{
	struct blockers *blockers = data;
	struct resting_sites *resting = collect_hooks(blockers->collect)->resting;
	LOCKED(&blockers->lock);

	if (now_ns != blockers->pass_ns)
		begin_pass(blockers, resting->changes, now_ns);
	apply_wakes(blockers);
	for (const struct seen_thread *seen = threads; seen < threads + count; seen++) {
		struct sighting *sighting;

		if (sleepers_skip(&blockers->sleepers, seen))
			continue;
		sighting = sightings_see(&blockers->sightings, seen, now_ns, blockers->hooked);
		if (!sighting)
			continue;
		sightings_set_resting(&blockers->sightings, sighting,
				      seen->record.facts.state == WAIT_SLEEPING &&
					      resting_sites_has(resting, wait_site(&seen->record)));
		if (!is_held_up(sighting))
			sleepers_add(&blockers->sleepers, seen);
	}
}

/* Known owners first. Any other running thread may turn out to be a waker. */
static void sample_running_threads(struct blockers *blockers, const struct snapshot *snapshot,
				   bool all)
{
	size_t count = snapshot->nodes.count, left = MOST_INTERRUPTS;
	size_t start = (size_t)snapshot->time_ns % count;

	for (size_t i = 0; left && i < (all ? 2 : 1) * count; i++) {
		const struct node *node = &snapshot->nodes.items[(start + i) % count];
		struct seen_thread *seen;

		if (i < count)
			node = node->pending_count ? snapshot_find(snapshot, node->owner) : NULL;
		seen = node ? &node->sighting->seen : NULL;
		if (!seen || !seen->running || seen->record.stack || node->sighting->interrupted)
			continue;
		node->sighting->interrupted = true;
		seen->record.stack = sample_running(&blockers->programs, seen);
		left--;
	}
}

/*
 * A build is full of new processes that wait for a child or for their input, and are gone before
 * they are known to be idle. The child or the pipe's other end is found without the hook.
 */
static bool is_worth_the_hook(const struct sighting *sighting, int64_t now_ns)
{
	const struct seen_thread *seen = &sighting->seen;
	const struct wait_facts *facts = &seen->record.facts;

	if (seen->target.kind == TARGET_CHILD ||
	    (seen->target.kind == TARGET_PIPE && facts->call != WAIT_CALL_WRITE &&
	     facts->flags & WAIT_YOUNG))
		return false;
	return seen->waited_ns >= SHORTEST_WAIT_NS || sighting->first_ns < now_ns;
}

static void take_snapshot(struct blockers *blockers, int64_t now_ns, uint64_t weight_ns)
{
	struct snapshot *snapshot = sightings_snapshot(&blockers->sightings, now_ns, weight_ns);
	bool any_waker = false;

	if (!snapshot)
		return;
	if (!blockers->loading && worker_new("profd-blockers", &blockers->loading) == 0)
		worker_post(blockers->loading, load, blockers);
	owners_find(&blockers->sightings, snapshot);
	vec_foreach(node, &snapshot->nodes) {
		const struct sighting *sighting = node->sighting;

		if (!needs_waker(node, &blockers->channels, now_ns))
			continue;
		if (is_worth_the_hook(sighting, now_ns))
			blockers->hook_needed_ns = now_ns;
		any_waker = now_ns - blockers->hook_needed_ns < HOOK_LINGER_NS;
		if (blockers->loaded && !sighting->ended)
			hook_mark(&blockers->programs, &sighting->seen);
	}
	if (blockers->loaded)
		sample_running_threads(blockers, snapshot, any_waker);
	vec_foreach(node, &snapshot->nodes)
		if (node->sighting->seen.target.kind == TARGET_FILE_LOCK &&
		    node->sighting->first_ns == now_ns)
			locked_files_note(&blockers->files, &node->sighting->seen);
}

static void steer_hook(struct blockers *blockers, int64_t now_ns)
{
	LOCKED(&blockers->hook_lock);
	uint32_t divisor = blockers->divisor;
	bool wanted = now_ns - blockers->hook_needed_ns < HOOK_LINGER_NS && divisor &&
		      now_ns / HOOK_TURN_NS % divisor == 0;
	int r = wanted && !blockers->hooked ? hook_attach(&blockers->programs) : 0;

	if (r < 0) {
		error_format(&blockers->failure, "cannot attach to sched_waking: %s", strerror(-r));
		blockers->failed = true;
	}
	if (!wanted)
		hook_detach(&blockers->programs);
	blockers->hooked = wanted && r == 0;
}

/* Only this thread changes the sightings, so it needs no lock to read them. */
static void search_ends(struct blockers *blockers, int64_t now_ns)
{
	__cleanup(vec_free) channel_end_list ends = { 0 };
	__cleanup(u64map_free) struct u64map wanted = { 0 };
	int64_t began_ns;

	if (now_ns < blockers->search_due_ns || !blockers->divisor ||
	    !blockers->sightings.snapshots.count)
		return;
	channels_list_unknown(&blockers->channels, &blockers->sightings, now_ns, &wanted);
	if (!wanted.count)
		return;
	began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	if (search_channels(&blockers->programs, &wanted, &ends) == 0)
		channels_learn_search(&blockers->channels, &wanted, ends.items, ends.count, now_ns);
	blockers->sightings.news = true;
	blockers->search_due_ns =
		now_ns +
		MAX(SEARCH_GAP_NS, SEARCH_SHARE * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns));
}

/* Whether nobody is held up, has ended, or has time that is still to be charged. */
static bool is_all_at_rest(const struct blockers *blockers)
{
	return blockers->sleepers.current.count == blockers->sightings.current.count &&
	       !blockers->sightings.snapshots.count;
}

static void end_pass(struct blockers *blockers, int64_t now_ns, uint64_t weight_ns)
{
	vec_foreach(sleeper, &blockers->sleepers.current)
		if (sleeper->skipped)
			sightings_see_again(&blockers->sightings, sleeper->tid, now_ns);
	sightings_end_pass(&blockers->sightings, now_ns);
	take_snapshot(blockers, now_ns, weight_ns);
}

static void on_pass(void *data, int64_t now_ns, uint64_t weight_ns)
{
	struct blockers *blockers = data;
	size_t three_quarters = blockers->sightings.limit / 4 * 3, before;

	pthread_mutex_lock(&blockers->lock);
	if (now_ns != blockers->pass_ns) /* It found no thread. */
		begin_pass(blockers, blockers->resting_changes, now_ns);
	blockers->in_pass = false;
	apply_wakes(blockers);
	if (!is_all_at_rest(blockers))
		end_pass(blockers, now_ns, weight_ns);
	blockers->hooked_switches += blockers->hooked ? blockers->sightings.switches : 0;
	blockers->hooked_passes += blockers->hooked;
	blockers->sightings.switches = 0;
	pthread_mutex_unlock(&blockers->lock);

	if (blockers->loaded && !blockers->failed) {
		steer_hook(blockers, now_ns);
		search_ends(blockers, now_ns);
	}

	LOCKED(&blockers->lock);
	before = blockers->table.totals.count;
	chains_follow(&blockers->sightings, &blockers->channels, now_ns, &blockers->table);
	if (before < three_quarters && blockers->table.totals.count >= three_quarters)
		collect_drain_soon(blockers->collect);
}

static bool is_enabled(const struct config *config)
{
	return config->blockers.enabled && config->waits.enabled;
}

static int start(struct collect *collect, void **ret_state, struct error *error)
{
	struct waits *waits = collect_state(collect, &waits_collector, error);
	struct blockers *blockers = waits ? malloc(sizeof(*blockers)) : NULL;

	if (!blockers)
		return waits ? -ENOMEM : -ENOTSUP;
	*blockers = (struct blockers){
		.collect = collect,
		.stacks = collect_state(collect, &stacks_collector, NULL),
		.waits = waits,
		.divisor = 1,
		.load_lock = PTHREAD_MUTEX_INITIALIZER,
		.hook_lock = PTHREAD_MUTEX_INITIALIZER,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.hook_needed_ns = -HOOK_LINGER_NS,
		.sightings.limit = config_scale(collect_config(collect), USUAL_MAX_SIGHTINGS),
	};
	waits_observe(waits, &(struct pass_observer){ blockers, on_threads, on_pass });
	*ret_state = blockers;
	return 0;
}

static int add_threads(struct blockers *blockers, const struct chain_table *table,
		       struct interval *interval)
{
	for (size_t i = 0; i < table->seen_ns.count; i++) {
		const struct chain_thread *thread = intern_data(&table->threads, i);
		struct raw_thread raw = { .running = thread->running, .link = thread->link };
		struct sample sample;

		waits_convert(blockers->waits, interval, &thread->record, &sample, &raw.wait);
		raw.wait.sample = (uint32_t)i;
		raw.wait.first_ns = raw.wait.last_ns = table->seen_ns.items[i];
		if (thread->file.inode)
			raw.file =
				dict_add_string(interval->dict, locked_file_id(&thread->file).text);
		if (vec_push(&interval->samples[SIGNAL_BLOCKERS], sample) < 0 ||
		    vec_push(&interval->raw_threads, raw) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_chains(const struct chain_table *table, struct interval *interval)
{
	for (size_t i = 0; i < table->totals.count; i++) {
		const struct chain *chain = intern_data(&table->chains, i);
		struct raw_chain raw = {
			.length = chain->length,
			.end = chain->end,
			.end_name = dict_add_field(interval->dict, chain->end_name,
						   sizeof(chain->end_name)),
			.quota_level = chain->quota_level,
			.whole_process = chain->whole_process,
			.count = table->totals.items[i].count,
			.ns = table->totals.items[i].ns,
		};

		memcpy(raw.threads, chain->threads, sizeof(raw.threads));
		if (vec_push(&interval->raw_chains, raw) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* There are no passes to do this while the daemon is paused. */
static void detach_unused_hook(struct blockers *blockers)
{
	if (!blockers->hooked ||
	    clock_ns(CLOCK_MONOTONIC) - blockers->hook_needed_ns < 2 * HOOK_LINGER_NS ||
	    pthread_mutex_trylock(&blockers->hook_lock))
		return;
	hook_detach(&blockers->programs);
	blockers->hooked = false;
	pthread_mutex_unlock(&blockers->hook_lock);
}

/* Those of the snapshots. The waits collector keeps the stacks that threads have now. */
static void keep_stacks(struct blockers *blockers)
{
	for (const struct sighting *sighting = LIST_FIRST(&blockers->sightings.all); sighting;
	     sighting = LIST_NEXT(sighting, link))
		stacks_keep(blockers->stacks, sighting->seen.record.stack);
}

static int drain(void *state, uint32_t side, struct interval *interval)
{
	__cleanup(chain_table_free) struct chain_table table = { 0 };
	struct blockers *blockers = state;
	int r;

	detach_unused_hook(blockers);
	pthread_mutex_lock(&blockers->lock);
	table = blockers->table;
	blockers->table = (struct chain_table){ 0 };
	if (blockers->sightings.snapshots.count)
		keep_stacks(blockers);
	interval_count(interval, COUNTER_COST, TOPIC, "", blockers->hooked_switches * HOOK_COST_NS);
	interval_count(interval, COUNTER_TALLY, TOPIC, "hooked_passes", blockers->hooked_passes);
	interval_count(interval, COUNTER_LOSS, TOPIC, "too_many_threads",
		       blockers->sightings.untracked);
	blockers->hooked_switches = blockers->hooked_passes = blockers->sightings.untracked = 0;
	pthread_mutex_unlock(&blockers->lock);

	interval_count(interval, COUNTER_LOSS, TOPIC, "table_full", table.dropped);
	if (blockers->failed)
		interval_notice(interval, TOPIC,
				"only blockers that a lock names were found: see 'profctl status'");
	r = blockers->loaded ? blocker_programs_count(&blockers->programs, interval) : 0;
	r = r ?: add_threads(blockers, &table, interval);
	return r ?: add_chains(&table, interval);
}

static int reload(void *state, struct error *error)
{
	struct blockers *blockers = state;
	LOCKED(&blockers->load_lock);

	return blockers->loaded
		       ? blocker_programs_reload(&blockers->programs, blockers->collect, error)
		       : 0;
}

static void throttle(void *state, const char *part, uint32_t divisor)
{
	((struct blockers *)state)->divisor = divisor;
}

static void status(void *state, json_t *entry)
{
	struct blockers *blockers = state;
	const char *summary = blockers->hooked ? "watching wake-ups, as threads are held up"
					       : "no wait needs wake-ups to be watched";

	json_put(entry, "loaded", json_boolean(blockers->loaded));
	json_put(entry, "hooked", json_boolean(blockers->hooked));
	json_put(entry, "summary",
		 json_clean_string(blockers->failed ? blockers->failure.message : summary));
}

char *blockers_locked_path(struct collect *collect, const char *lock)
{
	struct blockers *blockers = collect_state(collect, &blockers_collector, NULL);
	const struct locked_file_entry *entry;

	if (!blockers)
		return NULL;
	LOCKED(&blockers->lock);
	entry = locked_files_find(&blockers->files, lock);
	return entry ? strdup(entry->path) : NULL;
}

static void stop(void *state)
{
	struct blockers *blockers = state;

	waits_observe(blockers->waits, &(struct pass_observer){ 0 });
	worker_free(blockers->loading);
	blocker_programs_free(&blockers->programs);
	sightings_free(&blockers->sightings);
	sleepers_free(&blockers->sleepers);
	chain_table_free(&blockers->table);
	locked_files_free(&blockers->files);
	u64map_free(&blockers->channels.ends);
	free(blockers);
}

const struct collector blockers_collector = {
	.name = TOPIC,
	.enabled = is_enabled,
	.start = start,
	.drain = drain,
	.reload = reload,
	.throttle = throttle,
	.status = status,
	.stop = stop,
};
