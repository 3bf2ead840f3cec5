#include "daemon/enrich/idle.h"

#include <ctype.h>

#include "daemon/enrich/languages.h"
#include "daemon/enrich/names.h"
#include "lib/hash.h"

#define SAME_TIME_NS NS_PER_SEC	   /* The order of two sites tells nothing within this. */
#define RECENT_NS (5 * NS_PER_SEC) /* A site that was seen this lately is still in use. */

/* Ids last for one interval, so frames are hashed by what they stand for. */
static uint64_t hash_frame(uint64_t hash, const struct dict *dict, uint32_t frame, uint64_t offset)
{
	const char *dso = dso_of(dict, frame);

	return hash_u64(hash_u64(hash ^ hash_bytes(dso, strlen(dso))) ^ offset);
}

/* The threads of a pool differ only in their numbers. */
static uint64_t hash_thread_name(uint64_t hash, const char *name)
{
	for (; *name; name++)
		if (!isdigit((unsigned char)*name))
			hash = hash_u64(hash ^ (unsigned char)*name);
	return hash;
}

static bool is_thread_library(const struct dict *dict, uint32_t frame)
{
	return is_in_c_library(dict, frame) ||
	       has_any_prefix(dso_of(dict, frame), NAMES("libstdc++", "libc++")) ||
	       skip_prefix(function_of(dict, frame), "std::sys");
}

void idle_locate(struct idle_question *question, const struct dict *dict,
		 const struct sample *sample)
{
	uint64_t pid = strtoull(dict_label(dict, sample->labels, LABEL_PID), NULL, 10);
	struct wait_site site = question->site;
	size_t depth, steps = 0, managed_count = 0;
	const uint32_t *frames = dict_stack(dict, sample->stack, &depth);
	bool has_language = has_language_frames(dict, sample->stack);

	for (size_t i = depth; i-- > 0;) {
		const struct frame *frame = dict_frame(dict, frames[i]);
		bool generated = dict_object(dict, frame->object)->kind == OBJECT_ANON;
		bool managed = dict_frame_is_managed(dict, frames[i]);

		/* How a runtime gets from one function to the next changes as it optimizes them. */
		if (has_language && (managed_count || generated) &&
		    dict_frame_is_runtime(dict, frames[i]))
			continue;
		/* Generated code moves as it is compiled anew. */
		if (frames[i] <= FRAME_OTHER || generated || (managed && !has_language))
			return;
		if (dict_frame_is_kernel(dict, frames[i]) || is_thread_library(dict, frames[i]))
			continue;
		site.hash = hash_frame(site.hash, dict, frames[i], frame->offset);
		managed_count += managed;
		if (site.depth++ < SITE_PATH_FRAMES ||
		    (managed && managed_count <= SITE_PATH_FRAMES)) {
			site.path[steps++] = hash_frame(0, dict, frames[i], frame->start);
			site.path[steps++] = site.hash;
		}
	}
	if (!site.depth)
		return;
	question->pool = hash_thread_name(hash_u64(site.path[0]),
					  dict_label(dict, sample->labels, LABEL_THREAD));
	question->group = hash_u64(question->pool ^ pid);
	question->site = site;
}

static int64_t last_seen_ns(const struct thread_group *group)
{
	return MAX(group->resting.last_ns, group->candidate.last_ns);
}

static struct thread_group *find_group(struct resting_places *places, uint64_t key, bool create)
{
	struct thread_group *set = places->sets[key % ARRAY_SIZE(places->sets)], *oldest = set;

	for (struct thread_group *group = set; group < set + ARRAY_SIZE(*places->sets); group++) {
		if (group->key == key)
			return group;
		if (last_seen_ns(group) < last_seen_ns(oldest))
			oldest = group;
	}
	if (!create)
		return NULL;
	*oldest = (struct thread_group){ .key = key };
	return oldest;
}

/*
 * Many programs start every thread through one wrapper, which calls the real start routine through
 * a pointer. Stacks that part there enter different functions from the same call, and belong to
 * different groups. Resting and working part at different calls in the same function.
 */
static struct thread_group *group_of(struct resting_places *places,
				     const struct idle_question *question, bool create)
{
	struct thread_group *group = find_group(places, question->group, create);
	const uint16_t *path = question->site.path;

	for (size_t i = 0; group && group->resting.hash && i < ARRAY_SIZE(group->resting.path);) {
		if (path[i] == group->resting.path[i])
			i++;
		else if (i % 2 || !path[i] || !group->resting.path[i])
			break;
		else
			group = find_group(places, hash_u64(group->key + path[i++]), create);
	}
	return group;
}

/* A loop may wait for the same condition in two calls, such as with and without a timeout. */
static bool is_same_site(const struct wait_site *a, const struct wait_site *b)
{
	return a->hash == b->hash || (a->futex && a->futex == b->futex && a->depth == b->depth);
}

/* Makes `known` the site that was `seen`, keeping its start if it has been in use all along. */
static void extend(struct wait_site *known, const struct wait_site *seen)
{
	if (known->hash != seen->hash || seen->first_ns - known->last_ns > RECENT_NS)
		*known = *seen;
	known->last_ns = MAX(known->last_ns, seen->last_ns);
}

static bool displaces(const struct wait_site *candidate, const struct wait_site *resting,
		      bool usual)
{
	int64_t used_ns = resting->last_ns - resting->first_ns;
	int64_t unused_ns = candidate->last_ns - resting->last_ns;
	int64_t lead_ns = candidate->first_ns - resting->first_ns;
	int64_t patience_ns = MAX(WAIT_SHALLOWER_NS, WAIT_DISPLACE_FACTOR * lead_ns);

	if (!resting->hash)
		return usual;
	/* Jobs are called from the loop that waits for them, so their stacks tend to be deeper. */
	if (candidate->depth < resting->depth &&
	    (lead_ns < SAME_TIME_NS || candidate->last_ns - candidate->first_ns > patience_ns))
		return true;
	/* The first site was a step of starting up. */
	return usual && unused_ns > MAX(RECENT_NS, WAIT_DISPLACE_FACTOR * used_ns);
}

void idle_learn(struct resting_places *places, const struct idle_question *question)
{
	struct wait_site site = question->site;
	struct thread_group *group;

	if (question->program)
		extend(&find_group(places, question->program, true)->resting,
		       &(struct wait_site){ .first_ns = site.first_ns, .last_ns = site.last_ns });
	if (!question->group)
		return;
	group = group_of(places, question, true);
	if (is_same_site(&site, &group->resting)) {
		group->resting.last_ns = MAX(group->resting.last_ns, site.last_ns);
		return;
	}
	/* A wait that is idle by its nature is a resting place that no other displaces for long. */
	if (question->test == IDLE_ALWAYS) {
		group->resting = site;
		group->resting.depth = 0;
		return;
	}
	if (!(question->flags & WAIT_USUAL)) {
		group->job_hash = site.hash;
		group->job_seen_ns = site.last_ns;
	}
	/* Of several candidates, only the shallowest in use is followed. */
	if (site.hash == group->candidate.hash || site.depth < group->candidate.depth ||
	    site.first_ns - group->candidate.last_ns > RECENT_NS) {
		extend(&group->candidate, &site);
		site = group->candidate;
	}
	if (displaces(&site, &group->resting, question->flags & WAIT_USUAL)) {
		group->resting = site;
		group->candidate = (struct wait_site){ 0 };
	}
}

/* Whether the candidate could equally be the resting place, in which case neither is hidden. */
static bool is_in_doubt(const struct thread_group *group, int64_t now_ns)
{
	const struct wait_site *resting = &group->resting, *candidate = &group->candidate;
	int64_t lead_ns = candidate->first_ns - resting->first_ns;

	if (now_ns - candidate->last_ns > RECENT_NS)
		return false;
	/* Two sites that appeared in the same pass, equally deep, cannot be told apart. */
	if (candidate->depth == resting->depth)
		return lead_ns == 0;
	/* Either the threads were first seen held up, or they are held up now. */
	return candidate->depth < resting->depth &&
	       candidate->last_ns - candidate->first_ns >=
		       CLAMP(lead_ns, RECENT_NS, WAIT_SHALLOWER_NS);
}

/* A pool that is held up often grows, and its new threads have never slept anywhere else. */
static bool holds_up_others(const struct thread_group *group, const struct wait_site *site)
{
	return group && site->hash == group->job_hash &&
	       site->first_ns - group->job_seen_ns <= RECENT_NS;
}

static bool is_at_resting_place(struct resting_places *places, const struct idle_question *question)
{
	const struct thread_group *group =
		question->group ? group_of(places, question, false) : NULL;

	if (question->flags & WAIT_HABITUAL && !holds_up_others(group, &question->site))
		return true;
	if (!group)
		return question->flags & WAIT_USUAL;
	return !is_in_doubt(group, question->site.first_ns) &&
	       is_same_site(&question->site, &group->resting);
}

bool idle_is_undecided(struct resting_places *places, const struct idle_question *question)
{
	const struct thread_group *group =
		question->group ? group_of(places, question, false) : NULL;
	const struct wait_site *site = &question->site;

	if (!group)
		return question->flags & WAIT_YOUNG;
	if (is_in_doubt(group, site->first_ns))
		return is_same_site(site, &group->resting) ||
		       (is_same_site(site, &group->candidate) &&
			site->depth == group->resting.depth);
	/* A new group that has not been back to its first site may have been starting up there. */
	return question->flags & WAIT_YOUNG && group->resting.depth &&
	       is_same_site(site, &group->candidate) &&
	       site->last_ns - group->resting.first_ns < (int64_t)WAIT_LONG_NS &&
	       group->resting.last_ns - group->candidate.first_ns < SAME_TIME_NS;
}

/* A shell's loop starts a new `sleep` each time. Together they count as one old thread. */
static bool is_old(struct resting_places *places, const struct idle_question *question)
{
	const struct thread_group *program =
		question->program ? find_group(places, question->program, false) : NULL;

	return !(question->flags & WAIT_YOUNG) ||
	       (program &&
		question->site.first_ns - program->resting.first_ns >= (int64_t)WAIT_LONG_NS);
}

bool idle_decide(struct resting_places *places, const struct idle_question *question)
{
	switch (question->test) {
	case IDLE_IF_LONG:
		return question->flags & WAIT_LONG && is_at_resting_place(places, question);
	case IDLE_IF_OLD:
		return is_old(places, question) && is_at_resting_place(places, question);
	case IDLE_IF_RESTING:
		return is_at_resting_place(places, question);
	default:
		return question->test == IDLE_ALWAYS;
	}
}
