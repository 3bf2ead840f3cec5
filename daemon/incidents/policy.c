#include "daemon/incidents/policy.h"

#include <fnmatch.h>

#include "daemon/incidents/classify.h"

#define MOST_PAST 1024
/* Timers have a random delay, and the clocks change in spring and autumn. */
#define SAME_HOUR_NS (65 * NS_PER_MIN)
#define DESKTOP_LEAK_NS (30 * NS_PER_MIN)

void policy_configure(struct policy *policy, const struct config *config)
{
	free(policy->mute);
	free(policy->mute_kinds);
	policy->mute = strdup(config->incidents.mute);
	policy->mute_kinds = strdup(config->incidents.mute_kinds);
}

void policy_free(struct policy *policy)
{
	free(policy->mute);
	free(policy->mute_kinds);
	vec_free(&policy->past);
}

/* Whether a glob in a list of words matches a name, with `suffix` added to it or not. */
static bool list_matches(const char *list, const char *name, const char *suffix, int flags)
{
	for (size_t length; list && *list && *name; list += length + strspn(list + length, " ")) {
		char glob[PATH_MAX], longer[PATH_MAX + 16];

		length = strcspn(list, " ");
		snprintf(glob, sizeof(glob), "%.*s", (int)length, list);
		snprintf(longer, sizeof(longer), "%s%s", glob, suffix);
		if (fnmatch(glob, name, flags | FNM_NOESCAPE) == 0 ||
		    fnmatch(longer, name, FNM_NOESCAPE) == 0)
			return true;
	}
	return false;
}

static bool is_muted(const struct policy *policy, const struct dict *dict,
		     const struct symptom *symptom)
{
	const char *command = dict_label(dict, symptom->labels, LABEL_COMMAND);
	const char *script = strrchr(command, ' ');
	const char *mute = policy->mute;

	return list_matches(policy->mute_kinds, measures[symptom->measure].kind, "", 0) ||
	       (symptom->measure == MEASURE_CRASHES &&
		from_millionths(symptom->level) >= CRASHES_IN_LOOP &&
		list_matches(policy->mute_kinds, measures[MEASURE_RESTARTS].kind, "", 0)) ||
	       list_matches(mute, dict_label(dict, symptom->labels, LABEL_UNIT), ".service", 0) ||
	       list_matches(mute, dict_label(dict, symptom->labels, LABEL_CGROUP), "",
			    FNM_LEADING_DIR) ||
	       list_matches(mute, dict_label(dict, symptom->labels, LABEL_CONTAINER), "", 0) ||
	       list_matches(mute, dict_label(dict, symptom->labels, LABEL_COMM), "", 0) ||
	       list_matches(mute, script ? script + 1 : command, "", 0);
}

/* A kill, a crash or a full disk is news however often it happens. */
static bool can_be_routine(enum measure measure)
{
	return !measure_is_event(measure) && measure != MEASURE_DISK_FULL;
}

void policy_remember(struct policy *policy, const struct dict *dict, const struct symptom *symptom)
{
	struct past_symptom fresh = { symptom_key(dict, symptom), symptom->since_ns,
				      symptom->until_ns, symptom->level };
	struct past_symptom *oldest = policy->past.items;

	if (!can_be_routine(symptom->measure))
		return;
	vec_foreach(past, &policy->past) {
		if (past->key == fresh.key && past->since_ns == fresh.since_ns) {
			*past = fresh;
			return;
		}
		if (past->since_ns < oldest->since_ns)
			oldest = past;
	}
	if (oldest && (policy->past.count == MOST_PAST ||
		       oldest->since_ns < fresh.since_ns - POLICY_MEMORY_NS))
		*oldest = fresh;
	else
		vec_push(&policy->past, fresh);
}

static bool repeats(const struct past_symptom *past, const struct symptom *symptom)
{
	int64_t ago_ns = symptom->since_ns - past->since_ns;

	return ago_ns > NS_PER_DAY / 2 && ago_ns < POLICY_MEMORY_NS &&
	       (ago_ns + SAME_HOUR_NS) % NS_PER_DAY <= 2 * SAME_HOUR_NS &&
	       symptom->level <= past->level + past->level / 2 &&
	       symptom->until_ns - symptom->since_ns <=
		       2 * (past->until_ns - past->since_ns) + NS_PER_MIN;
}

/* Desktops put their own programs in session.slice, and each application and terminal in a scope.
 */
static bool is_on_desktop(const char *cgroup)
{
	static const char *const globs[] = { "/user.slice/*/user@*/session.slice/*",
					     "/user.slice/*/user@*/app.slice/app-*",
					     "/user.slice/*/user@*/app.slice/*.scope" };

	for (size_t i = 0; i < ARRAY_SIZE(globs); i++)
		if (fnmatch(globs[i], cgroup, 0) == 0)
			return true;
	return false;
}

/* It is what its user asked for when a browser plays a film or opens pages, or a job is suspended.
 */
static bool is_desktop_work(const struct dict *dict, const struct symptom *symptom)
{
	enum measure measure = symptom->measure;

	return (measure == MEASURE_CPU || measure == MEASURE_COLLECTOR ||
		measure == MEASURE_STOPPED ||
		(measure == MEASURE_MEMORY_GROWTH &&
		 symptom->until_ns - symptom->since_ns < DESKTOP_LEAK_NS)) &&
	       is_on_desktop(dict_label(dict, symptom->labels, LABEL_CGROUP));
}

enum incident_state policy_judge(const struct policy *policy, const struct dict *dict,
				 const struct symptom *symptom)
{
	uint64_t key = symptom_key(dict, symptom);

	if (is_muted(policy, dict, symptom))
		return INCIDENT_MUTED;
	if (is_desktop_work(dict, symptom))
		return INCIDENT_ROUTINE;
	vec_foreach(past, &policy->past)
		if (past->key == key && repeats(past, symptom))
			return INCIDENT_ROUTINE;
	return INCIDENT_RAISED;
}
