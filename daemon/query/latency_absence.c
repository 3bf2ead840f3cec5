/*
 * Says why a call has nothing to show: it was watched and never made, it was made but filtered
 * out, it was not watched then, or no call has that name.
 */
#include "daemon/query/latency_census.h"
#include "lib/text.h"
#include "lib/timestamp.h"

#define MAX_RELATED 5
#define MIN_WORD_LENGTH 3

struct relative {
	const struct census_probe *probe;
	size_t likeness;
};

/* The letters in those words of `name`, between underscores, that occur in `other`. */
static size_t words_found(const char *name, const char *other)
{
	size_t letters = 0;

	while (*name) {
		size_t length = strcspn(name, "_:");

		if (length >= MIN_WORD_LENGTH && memmem(other, strlen(other), name, length))
			letters += length;
		name += length + (name[length] != '\0');
	}
	return letters;
}

static int compare_relatives(const void *left, const void *right)
{
	const struct relative *a = left, *b = right;

	return COMPARE(b->likeness, a->likeness) ?: COMPARE(b->probe->fired, a->probe->fired);
}

/* The calls that did fire and share a word with this one: ext4_sync_file for nfs_fsync. */
static json_t *related_json(const struct census *census)
{
	__cleanup(vec_free) VEC(struct relative) relatives = { 0 };
	const struct dict *dict = census->query->dict;
	json_auto_t *rows = json_array();

	vec_foreach(probe, &census->probes) {
		const char *name = dict_string(dict, probe->name);
		struct relative relative = { probe, words_found(census->name, name) +
							    words_found(name, census->name) };

		if (!probe->chosen && probe->fired && relative.likeness &&
		    vec_push(&relatives, relative) < 0)
			return NULL;
	}
	vec_sort(&relatives, compare_relatives);
	relatives.count = MIN(relatives.count, MAX_RELATED);
	vec_foreach(each, &relatives)
		if (json_push(rows,
			      json_pack("{ss sI}", "name", dict_string(dict, each->probe->name),
					"count", (json_int_t)each->probe->fired)) < 0)
			return NULL;
	return TAKE(rows);
}

/* What the whole store recalls of a name. */
struct history {
	struct query *query;
	const char *name;
	int64_t since_ns, until_ns; /* The first and last that it was watched. */
};

static int add_history(void *data, const struct interval *interval)
{
	struct history *history = data;

	vec_foreach(counter, &interval->counters) {
		const char *name = dict_string(interval->dict, counter->topic);

		if (counter->kind != COUNTER_PROBE)
			continue;
		if (streq(name, history->name)) {
			history->since_ns = history->since_ns ?: interval->start_ns;
			history->until_ns = interval->end_ns;
		}
	}
	return query_check(history->query, NULL);
}

static int read_history(struct history *history, struct error *error)
{
	struct scan scan = { .each = add_history, .data = history };

	query_reach(history->query, &scan.since_ns, &scan.until_ns);
	return query_read(history->query, &scan, error);
}

static int put_absence(json_t *reply, const char *absence, json_t *sentence)
{
	return json_put(reply, "empty", sentence)
		       ?: json_put(reply, "absence", json_string(absence));
}

static int explain_watched(const struct census *census, const struct census_probe *probe,
			   json_t *reply)
{
	const char *name = dict_string(census->query->dict, probe->name);
	const struct histogram *faster = &census->faster.histogram;

	if (faster->count)
		return put_absence(
			reply, "filtered",
			json_sprintf("No call to %s was slower than %s: the slowest of %s took %s.",
				     name, format_duration(census->slower_than_ns).text,
				     format_count(faster->count).text,
				     format_duration(faster->max_ns).text));
	if (probe->fired)
		return put_absence(reply, "filtered",
				   json_sprintf("No calls to %s match the filter; %s did not.",
						name, format_count(probe->fired).text));
	return put_absence(reply, "no_calls",
			   json_sprintf("No calls to %s, which was watched for %s of this window.",
					name, format_duration(probe->watched_ns).text));
}

/* `now` is the live entry of the probe, or NULL. */
static json_t *unwatched_sentence(const char *name, const json_t *now,
				  const struct history *history)
{
	const char *state = json_text(now, "state");

	if (history->until_ns)
		return json_sprintf(
			"The call %s was not watched then. It was watched between %s and %s.", name,
			format_time(history->since_ns).text, format_time(history->until_ns).text);
	if (streq(state, "available"))
		return json_sprintf(
			"The call %s was not watched then. 'profctl probe add %s' watches it.",
			name, json_text(now, "spec"));
	if (streq(state, "watched"))
		return json_sprintf("The call %s was not watched then, though it is now.", name);
	return json_sprintf("The call %s was not watched then. Its probe is %s: %s.", name, state,
			    json_text(now, "reason"));
}

static int refuse_unknown(const struct census *census, const json_t *probes, struct error *error)
{
	struct nearest nearest = { .typed = census->name };
	const json_t *entry;
	size_t i;

	vec_foreach(probe, &census->probes)
		nearest_offer(&nearest, dict_string(census->query->dict, probe->name));
	json_array_foreach(probes, i, entry) {
		const char *name = json_text(entry, "name");

		/* A SPEC in place of its name is no typing error, but has the same remedy. */
		if (streq(json_text(entry, "spec"), census->name)) {
			nearest.best = name;
			break;
		}
		nearest_offer(&nearest, name);
	}
	if (nearest.best)
		return error_set(error, -ENOENT, "no call named '%s' is known; did you mean '%s'?",
				 census->name, nearest.best);
	return error_set(
		error, -ENOENT,
		"no call named '%s' is known; 'profctl latency' lists those that were watched%s",
		census->name, probes ? ", and 'profctl probe list' those that can be" : "");
}

static const json_t *find_live(const json_t *probes, const char *name)
{
	const json_t *entry, *available = NULL;
	size_t i;

	json_array_foreach(probes, i, entry) {
		if (!streq(json_text(entry, "name"), name))
			continue;
		if (!streq(json_text(entry, "state"), "available"))
			return entry;
		available = entry;
	}
	return available;
}

static int explain_unwatched(const struct census *census, const struct live_probes *live,
			     json_t *reply, struct error *error)
{
	struct history history = { .query = census->query, .name = census->name };
	json_auto_t *probes = live->list(live->data);
	const json_t *now = find_live(probes, census->name);
	int result = read_history(&history, error);

	if (result < 0)
		return result;
	if (!now && !history.until_ns)
		return refuse_unknown(census, probes, error);
	return put_absence(reply, "not_watched", unwatched_sentence(census->name, now, &history));
}

int explain_absence(const struct census *census, const struct live_probes *live, json_t *reply,
		    struct error *error)
{
	const struct census_probe *probe = census_named(census);
	int result;

	if (probe && (probe->stats.histogram.count || probe->stats.in_flight))
		return 0;
	if (probe && (probe->fired || probe->watched_ns))
		result = explain_watched(census, probe, reply);
	else
		result = explain_unwatched(census, live, reply, error);
	return result < 0 ? result : json_put(reply, "related", related_json(census));
}
